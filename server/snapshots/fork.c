#include "server/snapshots/fork.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/session/sessions.h"
#include "server/snapshots/snapshots.h"
#include "server/store/policies.h"

struct child {
    struct fork *fork;
    char *id;
    json_t *answer;
    struct waiter waiter;
};

struct fork {
    struct server *server;
    struct stream *stream; /* NULL once it has failed, or its asker has left */
    char *folder;
    size_t count, pending;
    struct child children[LIMIT_FORK];
};

static size_t children_wanted(const struct petition *petition)
{
    return (size_t)json_get_integer(petition->params, "count", 1);
}

static json_t *child_record(const struct petition *petition)
{
    const json_t *parent = petition->session->record;
    json_t *record = session_default_record(petition->session->server);
    snapshots_inherit(record, parent);
    json_int_t most_s = petition->session->server->config->limits.session_ttl_s;
    json_object_update_new(
        record, json_pack("{sO sI sI sO}", "labels", json_object_get(parent, "labels"), "ttl_s",
                          MIN(most_s, json_get_integer(parent, "ttl_s", most_s)), "idle_timeout_s",
                          MIN(most_s, json_get_integer(parent, "idle_timeout_s", most_s)), "parent",
                          petition->moment));
    return record;
}

bool fork_permit(const struct petition *petition, struct error *err)
{
    struct session *parent = petition->session;
    json_auto_t *record = child_record(petition);
    const struct token *token = petition->creator.token;
    json_object_set(record, "policy", json_object_get(petition->policy, "name"));
    json_object_set_new(record, "project", json_string(parent->project));
    /* Its owner has the parent's policy and level already. Anyone else needs the grants. */
    bool owns = text_equal(token->subject, json_get_string(parent->record, "subject", NULL));
    return (owns ? session_check_inheritance(parent->server, token, petition->moment, err)
                 : session_check_record(parent->server, token, record, err)) &&
           session_check_room(parent->server, parent->project, record, children_wanted(petition),
                              err);
}

static void end_children(struct fork *fork, const char *reason)
{
    for (size_t i = 0; i < fork->count; i++) {
        struct session *child = sessions_find(fork->server->sessions, fork->children[i].id);
        if (child)
            session_end(child, reason, NULL, NULL);
    }
}

static void fork_fail(struct fork *fork, const struct error *err)
{
    stream_fail(STEAL(fork->stream), err);
    end_children(fork, "another child of its fork did not start");
}

static void let_go_ahead(struct session *child)
{
    static const struct stream_ops UNHEARD = {0};
    if (child && child->link)
        stream_open(child->link, json_pack("{ss}", "op", "go_ahead"), &UNHEARD, NULL);
}

static void fork_advance(struct fork *fork)
{
    if (--fork->pending > 0)
        return;
    for (size_t i = 0; i < fork->count && fork->stream; i++) {
        struct session *child = sessions_find(fork->server->sessions, fork->children[i].id);
        if (!child || child->phase != SESSION_RUNNING)
            fork_fail(fork,
                      ERROR(ERROR_GUEST_FAILED, "a child ended before the others had started"));
    }
    json_t *items = json_array();
    for (size_t i = 0; i < fork->count; i++) {
        let_go_ahead(sessions_find(fork->server->sessions, fork->children[i].id));
        json_array_append_new(items, fork->children[i].answer);
        free(fork->children[i].id);
    }
    stream_close(fork->stream, json_pack("{so}", "items", items));
    snapshots_discard(fork->server, fork->folder);
    free(fork->folder);
    free(fork);
}

static void on_child(void *owner, json_t *outcome)
{
    struct child *child = owner;
    struct error err;
    if (outcome_failed(outcome, &err))
        fork_fail(child->fork, &err);
    else
        child->answer = json_incref(outcome);
    fork_advance(child->fork);
}

/* Nobody else would learn the children's URLs. */
static void on_asker_gone(void *owner, json_t *result, const struct error *err)
{
    struct fork *fork = owner;
    fork->stream = NULL;
    end_children(fork, "its fork was cancelled");
}

static bool fork_add_child(struct fork *fork, const struct petition *petition, json_t *order,
                           struct error *err)
{
    struct session *session = session_enlist(fork->server, &petition->creator,
                                             child_record(petition), json_copy(order), err);
    if (!session)
        return false;
    struct child *child = &fork->children[fork->count++];
    *child = (struct child){fork, xstrdup(session->id), .waiter = {on_child, child}};
    fork->pending++;
    session->image = snapshots_image(fork->server, fork->folder, petition->session->id);
    session->creation = job_new(&child->waiter);
    return true;
}

bool fork_start(const struct petition *petition, struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_asker_gone};
    struct server *server = petition->session->server;
    json_auto_t *order = policies_resolve(server, petition->creator.project,
                                          json_object_get(petition->policy, "policy"), err);
    AUTO_FREE char *id = server_new_id(server);
    char *folder = order ? snapshots_take_saved(petition->session, id, err) : NULL;
    if (!folder)
        return false;
    json_object_set(order, "name", json_object_get(petition->policy, "name"));
    json_object_set_new(order, "stand_by", json_boolean(children_wanted(petition) > 1));

    struct fork *fork = NEW(struct fork);
    *fork = (struct fork){server, petition->stream, folder, .pending = 1};
    stream_accept(fork->stream, &OPS, fork);
    while (fork->stream && fork->count < children_wanted(petition))
        if (!fork_add_child(fork, petition, order, err))
            fork_fail(fork, err);
    sessions_start_queued(server->sessions);
    fork_advance(fork);
    return true;
}
