#include "server/session/create.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/profiles/profiles.h"
#include "server/quotas/headroom.h"
#include "server/quotas/quotas.h"
#include "server/session/pool.h"
#include "server/session/region.h"
#include "server/session/sessions.h"
#include "server/snapshots/snapshots.h"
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

static int disk_mib_of(const struct limits *limits)
{
    return (int)(limits->session_disk_bytes / MIB);
}

json_t *session_default_record(struct server *server)
{
    AUTO_FREE char *id = server_new_id(server);
    const struct limits *limits = &server->config->limits;
    json_t *record = json_pack(
        "{ss ss ss si si sn sn ss ss ss si s{} si si so sn sn sn si s{ss} s{si si sn} sn}", "id",
        id, "state", "starting", "isolation", isolation_name(server->config->levels[0]), "width",
        (int)MIN(1280, limits->screen_width), "height", (int)MIN(800, limits->screen_height),
        "project", "subject", "policy", POLICY_DEFAULT_NAME, "image", "default", "size", "medium",
        "disk_mib", disk_mib_of(limits), "labels", "ttl_s", (int)limits->session_default_ttl_s,
        "idle_timeout_s", (int)limits->session_default_idle_s, "created_at",
        json_time(clock_wall_ms()), "expires_at", "ended_at", "end_reason", "seq", 0, "controller",
        "kind", "agent", "waiting", "approvals", 0, "downloads", 0, "help", "page");
    json_object_update_new(record, json_pack("{sn sb sn sn sn sn s[]}", "profile",
                                             "profile_read_only", false, "profile_save", "timezone",
                                             "locale", "expiring", "secrets"));
    return record;
}

struct session *session_enlist(struct server *server, const struct creator *creator, json_t *record,
                               json_t *order, struct error *err)
{
    const struct token *token = creator->token;
    struct session *session = pool_find(server->pool, record);
    json_object_set_new(record, "project", json_string(creator->project));
    json_object_set_new(record, "subject", json_string(token->subject));
    json_object_set(record, "policy", json_object_get(order, "name"));
    json_object_set_new(order, "actor", token_actor(token));
    if (session) {
        json_object_set_new(record, "id", json_string(session->id));
        session_set_record(session, record);
    } else {
        session = session_new(server, record);
    }
    session->phase = SESSION_QUEUED;
    session->order = order;
    session->creator = json_pack("{ss ss}", "token_id", token->id, "base_url", creator->base_url);

    session->owned = session_save_lightly(session, err);
    if (session->owned)
        return session;
    session_end(session, err->message, NULL, NULL);
    return NULL;
}

static bool check_disk(const struct server_config *config, const json_t *record, struct error *err)
{
    int most = disk_mib_of(&config->limits);
    return json_object_get(record, "parent") || json_get_integer(record, "disk_mib", 0) <= most ||
           error_set(err, ERROR_TOO_LARGE, "disk_mib may be %d at most (limit session_disk_bytes)",
                     most);
}

bool session_check_inheritance(struct server *server, const struct token *token,
                               const json_t *parent, struct error *err)
{
    const char *profile = json_get_string(parent, "profile", NULL);
    json_auto_t *grants = profile ? tokens_document(server->database, token->id, err) : NULL;
    return !profile || (grants && profiles_allow(token, grants, profile, err));
}

bool session_check_room(struct server *server, const char *project, const json_t *record,
                        size_t count, struct error *err)
{
    const char *size = json_get_string(record, "size", NULL);
    if (!quotas_admit_sessions(server, project, size, count, err) ||
        !sessions_admit_many(server->sessions, count, err))
        return false;
    if (pool_find(server->pool, record) ||
        headroom_admit(server, json_get_string(record, "isolation", NULL), size, count, err))
        return true;
    pool_give_way(server->pool); /* for the next try */
    return false;
}

bool session_check_record(struct server *server, const struct token *token, json_t *record,
                          struct error *err)
{
    json_auto_t *grants = tokens_document(server->database, token->id, err);
    return grants && check_labels(json_object_get(record, "labels"), err) &&
           check_disk(server->config, record, err) &&
           session_check_inheritance(server, token, json_object_get(record, "parent"), err) &&
           check_isolation(server->config, token, grants, json_get_string(record, "isolation", ""),
                           err) &&
           check_policy(token, grants, json_object_get(record, "policy"), err) &&
           region_check(record, err) && profiles_admit(server, token, grants, record, err);
}

struct session *session_create(struct server *server, const struct creator *creator, json_t *fields,
                               struct error *err)
{
    if (*creator->token->session) {
        error_set(err, ERROR_FORBIDDEN, "a session's own token cannot create sessions");
        return NULL;
    }
    json_auto_t *record = session_default_record(server);
    json_object_update_existing(record, fields);
    json_object_set_new(record, "project", json_string(creator->project));
    const char *snapshot = json_get_string(fields, "snapshot", NULL);
    if ((snapshot && !snapshots_shape_record(server, creator, fields, record, err)) ||
        (!json_object_get(fields, "policy") &&
         !profiles_choose_policy(server, creator->token, record, err)) ||
        !session_check_record(server, creator->token, record, err) ||
        !session_check_room(server, creator->project, record, 1, err))
        return NULL;
    json_t *order =
        policies_resolve(server, creator->project, json_object_get(record, "policy"), err);
    if (!order)
        return NULL;
    json_object_set(order, "url", json_object_get(fields, "url"));
    struct session *session = session_enlist(server, creator, STEAL(record), order, err);
    if (session && snapshot) {
        AUTO_FREE char *folder = snapshots_folder(server, snapshot);
        const json_t *parent = json_object_get(session->record, "parent");
        session->image = snapshots_image(server, folder, json_get_string(parent, "session", ""));
    }
    return session;
}
