/* deskbox drain: stops a server from taking sessions, and waits for its last. */
#include "server/cli/commands.h"

#include "common/clock.h"
#include "common/limits.h"
#include "server/cli/client.h"
#include "server/cli/output.h"
#include "server/cli/progress.h"

#include <uv.h>

#define COLUMNS "draining sessions sleeping"
#define POLL_MS 250

static json_t *await_empty(json_t *first, int64_t wait_s, struct error *err)
{
    json_auto_t *state = first;
    char label[64];
    AUTO_PROGRESS struct progress progress = progress_start(label);
    for (long long left; (left = json_get_integer(state, "sessions", 0)) > 0;) {
        if (!json_get_boolean(state, "draining", false)) {
            error_set(err, ERROR_WRONG_STATE, "the server has stopped draining");
            return NULL;
        }
        if (clock_monotonic_ms() - progress.started_ms >= wait_s * 1000) {
            error_set(err, ERROR_TIMEOUT, "%lld still live; the server goes on draining", left);
            return NULL;
        }
        snprintf(label, sizeof(label), "Sessions left: %lld", left);
        progress_show(&progress, 0, 0);
        uv_sleep(POLL_MS);
        json_replace(&state, client_call("GET", "/v1/drain", NULL, err));
    }
    return STEAL(state);
}

static int start(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    json_t *state = client_call("PUT", "/v1/drain", json_object(), &err);
    if (state && json_object_get(options, "wait_s"))
        state = await_empty(state, json_get_integer(options, "wait_s", 0), &err);
    return output_answer(state, &err, as_json, COLUMNS);
}

static const struct field START_OPTIONS[] = {
    {"wait_s", FIELD_INTEGER, "Wait this long at most for the last session to end or sleep",
     .max = LIMIT_SESSION_TTL_S},
    {0},
};

static const struct verb VERBS[] = {
    {"start", "", "Refuses new sessions, and lets the others run on", .options = START_OPTIONS,
     .run = start, .example = "deskbox drain start --wait-s 3600"},
    {"status", "", "Says whether the server drains, and how many sessions are left", "GET",
     "/v1/drain", COLUMNS, .example = "deskbox drain status"},
    {"stop", "", "Takes new sessions again", "DELETE", "/v1/drain", COLUMNS,
     .example = "deskbox drain stop"},
    {0},
};

const struct command DRAIN_COMMAND = {"drain", "Empties the server, before a reboot", VERBS};
