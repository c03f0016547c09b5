#include "server/session/create.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/session/sessions.h"
#include "server/store/policies.h"
#include "server/store/tokens.h"

static bool check_labels(json_t *labels, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(labels, name, value)
        if (strlen(name) > LIMIT_LABEL || json_string_length(value) > LIMIT_LABEL)
            return error_set(err, ERROR_TOO_LARGE, "the label \"%.60s\" is over %d bytes", name,
                             LIMIT_LABEL);
    return true;
}

static bool check_isolation(const struct server_config *config, const struct token *token,
                            const json_t *grants, const char *level, struct error *err)
{
    for (size_t i = 0; i < config->level_count; i++)
        if (text_equal(level, isolation_name(config->levels[i])))
            return i == 0 || token->role == ROLE_ADMIN ||
                   json_array_has_string(json_object_get(grants, "isolation"), level) ||
                   error_set(err, ERROR_FORBIDDEN, "this token has no grant for isolation \"%s\"",
                             level);
    return error_set(err, ERROR_UNSUPPORTED,
                     "this server does not run \"%s\"; add it to deskbox serve --isolation", level);
}

static bool check_policy(const struct token *token, const json_t *grants, const json_t *policy,
                         struct error *err)
{
    if (token->role == ROLE_ADMIN)
        return true;
    if (!json_is_string(policy))
        return error_set(err, ERROR_FORBIDDEN, "only an admin may supply a policy; name one");
    return json_array_has_string(json_object_get(grants, "policies"), json_string_value(policy)) ||
           error_set(err, ERROR_FORBIDDEN, "this token has no grant for the policy \"%.64s\"",
                     json_string_value(policy));
}

static json_t *record_new(struct server *server, const struct creator *creator, json_t *fields)
{
    AUTO_FREE char *id = server_new_id(server);
    json_t *record = json_pack(
        "{ss ss ss si si ss ss ss ss ss s{} si si so sn sn sn si s{ss} s{si si sn} sn}", "id", id,
        "state", "starting", "isolation", isolation_name(server->config->levels[0]), "width", 1280,
        "height", 800, "project", creator->project, "subject", creator->token->subject, "policy",
        POLICY_DEFAULT_NAME, "image", "default", "size", "medium", "labels", "ttl_s",
        LIMIT_SESSION_TTL_DEFAULT_S, "idle_timeout_s", LIMIT_SESSION_IDLE_DEFAULT_S, "created_at",
        json_time(clock_wall_ms()), "expires_at", "ended_at", "end_reason", "seq", 0, "controller",
        "kind", "agent", "waiting", "approvals", 0, "downloads", 0, "help", "page");
    json_object_update_existing(record, fields);
    return record;
}

struct session *session_create(struct server *server, const struct creator *creator, json_t *fields,
                               struct error *err)
{
    const struct token *token = creator->token;
    if (*token->session) {
        error_set(err, ERROR_FORBIDDEN, "a session's own token cannot create sessions");
        return NULL;
    }
    json_auto_t *record = record_new(server, creator, fields);
    json_auto_t *grants = tokens_document(server->database, token->id, err);
    json_t *policy = json_object_get(record, "policy");
    if (!grants || !check_labels(json_object_get(record, "labels"), err) ||
        !check_isolation(server->config, token, grants, json_get_string(record, "isolation", ""),
                         err) ||
        !check_policy(token, grants, policy, err) || !sessions_admit(server->sessions, err))
        return NULL;
    json_t *order = policies_resolve(server, creator->project, policy, err);
    if (!order)
        return NULL;
    json_object_set(record, "policy", json_object_get(order, "name"));
    json_object_set(order, "url", json_object_get(fields, "url"));
    json_object_set_new(order, "actor", token_actor(token));

    struct session *session = session_new(server, STEAL(record));
    session->order = order;
    session->creator = json_pack("{ss ss}", "token_id", token->id, "base_url", creator->base_url);
    if (session_save(session, err))
        return session;
    session_abandon(session);
    return NULL;
}
