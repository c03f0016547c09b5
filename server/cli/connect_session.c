/* The session behind the bridge, and the tasks that make requests of it. */
#include "server/cli/connect.h"

#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"

static void on_work(void *owner)
{
    struct task *task = owner;
    if (task->bridge->stopping)
        error_set(&task->err, ERROR_CANCELLED, "deskbox connect is stopping");
    else
        task->result = task->work(task, &task->err);
}

static void on_done(void *owner)
{
    struct task *task = owner;
    task->done(task);
    json_decref(task->input);
    json_decref(task->result);
    free(task);
}

void task_start(enum lane lane, const struct task *task)
{
    struct task *copy = NEW(struct task);
    *copy = *task;
    thread_pool_run(task->bridge->lanes[lane], task->bridge->loop, on_work, on_done, copy);
}

json_t *task_request(const struct task *task, const char *route, struct client_request request,
                     struct error *err)
{
    AUTO_FREE char *id = client_escape(task->session.id);
    AUTO_FREE char *path = xasprintf("/v1/sessions/%s%s", id, route);
    request.path = path;
    request.token = request.token ?: task->session.token;
    request.in_background = true;
    request.cancelled = task->cancelled ?: &task->bridge->stopping;
    return client_send(&request, err);
}

/* It is not cancelled when the bridge stops, because the session could then not be ended. */
static json_t *create_session(struct bridge *bridge, struct error *err)
{
    json_t *record = client_send(
        &(struct client_request){"POST", "/v1/sessions", bridge->create, .in_background = true},
        err);
    if (!record) {
        error_prefix(err, "cannot start a session");
        return NULL;
    }
    const char *token = strstr(json_get_string(record, "cdp_url", ""), "token=");
    struct remote *session = &bridge->session;
    text_copy(session->id, sizeof(session->id), json_get_string(record, "id", ""));
    text_copy(session->token, sizeof(session->token), token ? token + strlen("token=") : "");

    /* The log would mask the link's token, which can only watch. */
    AUTO_FREE char *link = xstrdup(json_get_string(record, "view_url", ""));
    text_make_printable(link);
    fprintf(stderr, "deskbox: watch session %s at %s\n", session->id, link);
    return record;
}

static json_t *find_session(struct task *task, struct error *err)
{
    struct bridge *bridge = task->bridge;
    if (!bridge->session.id[0])
        return create_session(bridge, err);

    /* A session's own token ends with it, so the user's asks. */
    AUTO_FREE char *token = client_token(err);
    task->session = bridge->session;
    json_auto_t *record =
        token ? task_request(task, "", (struct client_request){"GET", .token = token}, err) : NULL;
    const char *state = json_get_string(record, "state", NULL);
    if (!text_equal(state, "ended") && !text_equal(state, "failed"))
        return STEAL(record);
    error_set(err, ERROR_WRONG_STATE, "session %s has ended: %s", bridge->session.id,
              json_get_string(record, "end_reason", state));
    if (!bridge->create)
        return NULL;
    log_warning("%s; starting another", err->message);
    bridge->session = (struct remote){0};
    return create_session(bridge, err);
}

json_t *task_find_session(struct task *task, struct error *err)
{
    json_t *record = find_session(task, err);
    task->session = task->bridge->session;
    return record;
}

void bridge_end_session(struct bridge *bridge)
{
    if (!bridge->create || !bridge->session.id[0])
        return;
    struct error err;
    AUTO_FREE char *path = xasprintf("/v1/sessions/%s", bridge->session.id);
    json_auto_t *record = client_call("DELETE", path, NULL, &err);
    if (!record)
        log_warning("cannot end session %s: %s", bridge->session.id, err.message);
}
