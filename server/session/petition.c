#include "server/session/petition.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/session/folder.h"
#include "server/snapshots/fork.h"
#include "server/snapshots/snapshots.h"
#include "server/store/tokens.h"
#include "server/worker/methods.h"

#define CALLERS_KEPT 64

struct caller {
    struct token token;
    char *base_url;
    TAILQ_ENTRY(caller) in_session;
};

static void caller_free(struct session *session, struct caller *caller)
{
    TAILQ_REMOVE(&session->callers, caller, in_session);
    free(caller->base_url);
    free(caller);
}

void petition_forget_callers(struct session *session)
{
    struct caller *caller;
    TAILQ_FOREACH_SAFE(caller, &session->callers, in_session)
        caller_free(session, caller);
}

void petition_note_caller(struct session *session, const struct token *token, const char *base_url)
{
    if (!(token->role & ROLES_DRIVE))
        return;
    size_t count = 0;
    struct caller *caller;
    TAILQ_FOREACH_SAFE(caller, &session->callers, in_session)
        if (text_equal(caller->token.id, token->id) || ++count >= CALLERS_KEPT)
            caller_free(session, caller);
    caller = NEW(struct caller);
    *caller = (struct caller){*token, xstrdup(base_url)};
    TAILQ_INSERT_HEAD(&session->callers, caller, in_session);
}

static const struct caller *find_caller(struct session *session, const char *id, struct error *err)
{
    const struct caller *caller;
    TAILQ_FOREACH(caller, &session->callers, in_session)
        if (text_equal(caller->token.id, id))
            break;
    if (!caller) {
        error_set(err, ERROR_UNAUTHORIZED, "the server no longer knows this caller; connect again");
        return NULL;
    }
    json_auto_t *unrevoked = tokens_document(session->server->database, id, err);
    return unrevoked ? caller : NULL;
}

static char *warrant_path(const struct session *session, const char *warrant)
{
    return xasprintf("%s/" FOLDER_POLICY "-%s", session->folder,
                     crypto_sha256(warrant, strlen(warrant)).text);
}

bool petition_warrant_policy(struct session *session, json_t *resolved, struct error *err)
{
    char warrant[17];
    crypto_random_name(warrant, sizeof(warrant));
    json_object_set_new(resolved, "warrant", json_string(warrant));
    json_auto_t *policy = json_pack("{sO sO}", "name", json_object_get(resolved, "name"), "policy",
                                    json_object_get(resolved, "policy"));
    AUTO_FREE char *path = warrant_path(session, warrant);
    AUTO_FREE char *unnamed = xasprintf("%s/" FOLDER_INLINE_POLICY, session->folder);
    return (json_dump_file(policy, path, JSON_COMPACT) == 0 &&
            (json_get_string(policy, "name", NULL) ||
             json_dump_file(json_object_get(policy, "policy"), unnamed, JSON_COMPACT) == 0)) ||
           error_errno(err, "%s", path);
}

static json_t *warranted_policy(const struct session *session, const char *warrant,
                                struct error *err)
{
    AUTO_FREE char *path = warrant_path(session, warrant);
    json_t *policy = json_load_file(path, 0, NULL);
    if (!policy)
        error_set(err, ERROR_FORBIDDEN, "the session's policy is not one that it was given");
    return policy;
}

static bool permit_always(const struct petition *petition, struct error *err)
{
    return true;
}

struct syncing {
    struct disk_waiter waiter;
    struct stream *stream;
};

static void on_record_synced(void *owner, const struct error *err)
{
    AUTO_FREE struct syncing *syncing = owner;
    if (err)
        stream_fail(syncing->stream, err);
    else
        stream_close(syncing->stream, NULL);
}

static void on_pauser_gone(void *owner, json_t *result, const struct error *err)
{
    struct syncing *syncing = owner;
    syncing->stream = NULL;
}

/* Before a pause to disk. A live session's row and tokens are otherwise not synced. */
static bool sync_record(const struct petition *petition, struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_pauser_gone};
    if (!session_save(petition->session, err))
        return false;
    struct syncing *syncing = NEW(struct syncing);
    *syncing = (struct syncing){{on_record_synced, syncing}, petition->stream};
    stream_accept(petition->stream, &OPS, syncing);
    if (!database_await(petition->session->server->database, &syncing->waiter))
        on_record_synced(syncing, NULL);
    return true;
}

static const struct kind {
    const char *method;
    bool for_own_token; /* the session's own token, which is the one that a model gets */
    bool (*permit)(const struct petition *petition, struct error *err);
    /* Ends the stream, now or later, unless it fails. */
    bool (*deliver)(const struct petition *petition, struct error *err);
} KINDS[] = {
    {"snapshot", true, snapshots_permit, snapshots_keep},
    {"fork", false, fork_permit, fork_start},
    {"extend", false, permit_always},
    {"pause", true, permit_always, sync_record},
    {0},
};

static bool check_kind(const struct kind *kind, const struct petition *petition, struct error *err)
{
    enum isolation level;
    const char *isolation = json_get_string(petition->session->record, "isolation", "");
    if (!isolation_parse(isolation, &level, err))
        return false;
    json_auto_t *unsupported = isolation_unsupported(level);
    if (json_array_has_string(unsupported, kind->method))
        return error_set(err, ERROR_UNSUPPORTED, "%s needs a VM, and this session is a %s",
                         kind->method, isolation);
    if (*petition->creator.token->session && !kind->for_own_token)
        return error_set(err, ERROR_FORBIDDEN,
                         "a session's own token cannot %s it; use the token that created it",
                         kind->method);
    return fields_check(method_find(kind->method)->fields, petition->params, err) &&
           kind->permit(petition, err);
}

static json_t *moment_of(const struct session *session, const json_t *head)
{
    /* Whoever may not use a profile may not use a copy of its logins either. */
    const char *profile = json_get_string(
        session->record, "profile",
        json_get_string(json_object_get(session->record, "parent"), "profile", NULL));
    return json_pack("{ss sI so ss?}", "session", session->id, "seq",
                     (json_int_t)json_get_integer(head, "seq", 0), "time",
                     json_time(clock_wall_ms()), "profile", profile);
}

static bool petition_run(struct session *session, struct stream *stream, json_t *head,
                         struct error *err)
{
    const char *op = json_get_string(head, "op", NULL);
    const struct kind *kind = KINDS;
    while (kind->method && !text_equal(kind->method, json_get_string(head, "method", NULL)))
        kind++;
    bool deliver = text_equal(op, "deliver") && kind->deliver;
    if (!kind->method || !(deliver || text_equal(op, "permit")))
        return error_set(err, ERROR_UNSUPPORTED, "this server has no such op");
    if (session->phase != SESSION_RUNNING)
        return error_set(err, ERROR_WRONG_STATE, "the session is not running");
    const struct caller *caller = find_caller(session, json_get_string(head, "token_id", ""), err);
    json_auto_t *policy =
        caller ? warranted_policy(session, json_get_string(head, "warrant", ""), err) : NULL;
    if (!policy)
        return false;

    json_auto_t *moment = moment_of(session, head);
    struct petition petition = {
        .session = session,
        .stream = stream,
        .creator = {&caller->token, session->project, caller->base_url},
        .params = json_object_get(head, "params"),
        .policy = policy,
        .moment = moment,
    };
    if (!check_kind(kind, &petition, err))
        return false;
    if (deliver)
        return kind->deliver(&petition, err);
    stream_close(stream, NULL);
    return true;
}

void petition_accept(void *session, struct stream *stream, json_t *head)
{
    struct error err;
    if (!petition_run(session, stream, head, &err))
        stream_fail(stream, &err);
}
