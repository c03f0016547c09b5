/* The list of sessions. No index covers `userMetadata`, so a search reads the token's sessions a
 * few at a time, and lets the loop turn in between. */
#include "common/text.h"
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/browserbase/user_metadata.h"
#include "server/daemon/http/handlers.h"
#include "server/protocol/mapping.h"

#include <inttypes.h>

#define ROWS_PER_TURN 100

struct search {
    struct sessions *sessions;
    struct request *request;
    char *status; /* or NULL */
    json_t *query, *found;
    size_t limit;
    struct page page;
    struct timer turn;
};

static void search_finish(struct search *search, const struct error *err)
{
    respond_outcome(search->request,
                    err ? NULL : json_pack("{sO sn}", "items", search->found, "next"), err);
    timer_free(&search->turn);
    json_decref(search->query);
    json_decref(search->found);
    free(search->status);
    free(search);
}

static void search_consider(struct search *search, const json_t *record)
{
    json_auto_t *described = browserbase_describe_session(record);
    if (json_array_size(search->found) < search->limit &&
        (!search->status || text_equal(search->status, json_get_string(described, "status", ""))) &&
        user_metadata_matches(json_object_get(record, "user_metadata"), search->query))
        json_array_append(search->found, described);
}

static void search_consider_live(struct search *search, const struct session *session)
{
    json_auto_t *record = session_record_write(&session->record, MEMBERS_ALL);
    search_consider(search, record);
}

static void search_live_sessions(struct search *search)
{
    const struct session *session;
    TAILQ_FOREACH_REVERSE(session, &search->sessions->all, session_list, in_sessions)
    if (session->has_row &&
        token_sees(request_token(search->request), session_record_ownership(&session->record)))
        search_consider_live(search, session);
    search_finish(search, NULL);
}

static void on_turn(void *owner)
{
    struct search *search = owner;
    const char *state = !search->status                       ? NULL
                        : text_equal(search->status, "ERROR") ? "failed"
                                                              : "ended";
    struct error err;
    json_auto_t *page = store_list(search->sessions->database, TABLE_SESSIONS,
                                   request_token(search->request), NULL, state, search->page, &err);
    size_t index;
    json_t *record;
    json_array_foreach(json_object_get(page, "items"), index, record) {
        const struct session *live =
            sessions_find(search->sessions, json_get_string(record, "id", ""));
        if (live)
            search_consider_live(search, live);
        else
            search_consider(search, record);
    }
    const char *next = json_get_string(page, "next", NULL);
    if (next && json_array_size(search->found) < search->limit &&
        text_to_unsigned(next, INT64_MAX, &search->page.cursor))
        timer_start(&search->turn, 1);
    else
        search_finish(search, page ? NULL : &err);
}

static void on_leave(void *owner)
{
    search_finish(owner, ERROR(ERROR_CANCELLED, "the client left"));
}

static bool search_read_request(struct search *search, struct error *err)
{
    static const struct field FIELDS[] = {
        {"status", FIELD_TEXT, .choices = "PENDING, RUNNING, ERROR, TIMED_OUT, COMPLETED"},
        {"q", FIELD_TEXT, .min = 1, USER_METADATA_BYTES},
        {"limit", FIELD_INTEGER},
        {0}};
    json_auto_t *params = route_query_params(search->request, FIELDS);
    if (!fields_check(FIELDS, params, err) ||
        !request_list_limit(search->request, &search->limit, err))
        return false;
    const char *query = json_get_string(params, "q", NULL);
    search->status = json_copy_string(params, "status");
    search->query = query ? user_metadata_parse_query(query, err) : NULL;
    return !query || search->query;
}

void browserbase_widen_list(struct request *request)
{
    if (!request_query(request, "limit"))
        json_object_set_new(
            request_queries(request), "limit",
            json_pack("[o]", json_sprintf("%" PRId64, request_limits(request)->list_items)));
}

void browserbase_list_sessions(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_leave = on_leave};
    struct sessions *sessions = ((struct browserbase *)owner)->sessions;
    struct search *search = NEW(struct search);
    *search = (struct search){sessions, request, .found = json_array(), .page = {0, ROWS_PER_TURN}};
    timer_init(&search->turn, sessions->loop, on_turn, search);
    request_watch(request, &OPS, search);
    browserbase_widen_list(request);
    struct error err;
    if (!search_read_request(search, &err))
        search_finish(search, &err);
    else if (text_equal(search->status, "PENDING") || text_equal(search->status, "RUNNING"))
        search_live_sessions(search);
    else
        on_turn(search);
}
