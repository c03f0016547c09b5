#include "server/worker/cdp/window.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/client.h"

#define PROBE_MS 25
/* The state changes first, and the window's place and frame follow. */
#define STEADY_PROBES 3
/* A window manager may never grant the state. Probes are counted rather than time, since a slow
 * guest answers them slowly too. */
#define PROBES_MAX 120

struct cdp_window_change {
    struct cdp_client *client;
    struct cdp_message answer;
    json_t *window, *state;
    json_t *bounds; /* as the last probe found them */
    int probes, steady;
    struct timer next_probe;
    TAILQ_ENTRY(cdp_window_change) in_client;
};

static void change_free(struct cdp_window_change *change)
{
    struct cdp_client *client = change->client;
    TAILQ_REMOVE(&client->window_changes, change, in_client);
    client->in_flight--;
    cdp_pipe_forget(client->cdp->pipe, change);
    timer_free(&change->next_probe);
    json_decref(change->window);
    json_decref(change->state);
    json_decref(change->bounds);
    free(change);
}

static void change_finish(struct cdp_window_change *change, struct cdp_message answer)
{
    struct cdp_client *client = change->client;
    change_free(change);
    cdp_client_send(client, answer);
}

static void on_bounds(void *owner, json_t *result, const struct error *err)
{
    struct cdp_window_change *change = owner;
    json_t *bounds = json_object_get(result, "bounds");
    bool has_state = json_equal(json_object_get(bounds, "windowState"), change->state);
    change->steady = has_state && json_equal(bounds, change->bounds) ? change->steady + 1 : 0;
    json_replace(&change->bounds, json_incref(bounds));
    if (err || change->steady == STEADY_PROBES || ++change->probes == PROBES_MAX)
        change_finish(change, change->answer);
    else
        timer_start(&change->next_probe, PROBE_MS);
}

static void probe(void *owner)
{
    struct cdp_window_change *change = owner;
    cdp_pipe_ask(change->client->cdp->pipe, "", "Browser.getWindowBounds",
                 json_pack("{sO}", "windowId", change->window), on_bounds, change);
}

static void on_reply(void *owner, const struct cdp_message *reply)
{
    struct cdp_window_change *change = owner;
    if (!reply) {
        change_free(change);
    } else if (!text_equal(reply->body_name, "result")) {
        change_finish(change, *reply);
    } else {
        change->answer = *reply;
        change->answer.body = (struct cdp_span){"{}", 2};
        probe(change);
    }
}

bool cdp_window_change_state(struct cdp_client *client, const struct cdp_message *command,
                             const json_t *params)
{
    json_t *window = json_object_get(params, "windowId");
    json_t *state = json_object_get(json_object_get(params, "bounds"), "windowState");
    if (!json_is_integer(window) || !json_is_string(state))
        return false;
    struct cdp_window_change *change = NEW(struct cdp_window_change);
    *change = (struct cdp_window_change){client, .window = json_incref(window),
                                         .state = json_incref(state)};
    timer_init(&change->next_probe, client->cdp->loop, probe, change);
    TAILQ_INSERT_TAIL(&client->window_changes, change, in_client);
    client->in_flight++;
    cdp_pipe_forward(client->cdp->pipe, command, on_reply, change);
    return true;
}

void cdp_window_forget(struct cdp_client *client)
{
    struct cdp_window_change *change;
    TAILQ_FOREACH_SAFE(change, &client->window_changes, in_client)
        change_free(change);
}
