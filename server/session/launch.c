#include "server/session/launch.h"

#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/api/listener.h"
#include "server/egress/authority.h"
#include "server/metrics/metrics.h"
#include "server/profiles/handover.h"
#include "server/replays/replays.h"
#include "server/session/folder.h"
#include "server/session/images.h"
#include "server/session/keeper.h"
#include "server/session/news.h"
#include "server/session/petition.h"
#include "server/session/pool.h"
#include "server/session/sessions.h"
#include "server/snapshots/snapshots.h"
#include "server/store/vault.h"

/* A session can be extended to the longest life that any may have. */
#define CERTIFICATE_LIFETIME_S (LIMIT_SESSION_TTL_S + 3600)

static json_t *session_with_urls(struct session *session, struct error *err)
{
    const char *base = json_get_string(session->creator, "base_url", "");
    const char *parent = json_get_string(session->creator, "token_id", "");
    const char *subject = json_get_string(session->record, "subject", "");
    json_auto_t *token = session_token(session, "agent", parent, subject, 0, err);
    json_t *view_url = token ? session_view_url(session, base, parent, subject, 0, err) : NULL;
    if (!view_url)
        return NULL;

    AUTO_FREE char *root = xasprintf("ws%s/v1/sessions/%s", text_after(base, "http"), session->id);
    const char *secret = json_get_string(token, "token", "");
    json_t *answer = json_deep_copy(session->record);
    json_object_set_new(answer, "control_url", json_sprintf("%s/control?token=%s", root, secret));
    json_object_set_new(answer, "cdp_url", json_sprintf("%s/cdp?token=%s", root, secret));
    json_object_set_new(answer, "view_url", view_url);
    return answer;
}

static void on_started(void *owner, json_t *status, const struct error *why)
{
    struct session *session = owner;
    struct database *database = session->server->database;
    if (why || session->phase != SESSION_STARTING)
        return; /* the keeper's exit will tell the story */
    image_release(STEAL(session->image));
    news_apply_status(session, status);
    json_object_set_new(session->record, "state", json_string("running"));
    struct error err;
    database_set_durable(database, false);
    json_t *answer = session_save(session, &err) ? session_with_urls(session, &err) : NULL;
    database_set_durable(database, true);
    if (!answer) {
        session_fail(session, &err);
        return;
    }
    log_session(LOG_LEVEL_INFO, session->id, "runs, isolation %s",
                json_get_string(session->record, "isolation", ""));
    metrics_note_start(session->server->metrics, session->record);
    session->phase = SESSION_RUNNING;
    job_finish(STEAL(session->creation), answer, true);
    sessions_start_queued(session->server->sessions);
}

/* What a replay's signed header says of its session: the part of the record that never changes. */
static json_t *session_facts(const struct session *session)
{
    static const char *const FACTS[] = {"id",     "project", "subject",  "labels", "isolation",
                                        "image",  "size",    "width",    "height", "created_at",
                                        "parent", "profile", "timezone", "locale"};
    json_t *facts = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(FACTS); i++)
        json_object_set(facts, FACTS[i], json_object_get(session->record, FACTS[i]));
    return facts;
}

bool launch_complete_order(struct session *session, json_t *order, json_t *credentials,
                           struct error *err)
{
    struct server *server = session->server;
    const struct server_config *config = server->config;
    AUTO_FREE char *authority =
        authority_issue(server->authority, session->id, CERTIFICATE_LIFETIME_S, err);
    AUTO_FREE char *state_key = vault_session_key(server->vault, "worker", session->id);
    json_object_set_new(credentials, "limit", json_integer(config->limits.replay_bytes));
    json_object_update_new(
        order, json_pack("{sO ss ss* ss ss* ss* si}", "credentials", credentials, "ca_pem",
                         server->guest_ca, "authority", authority, "state_key", state_key,
                         "upstream_ca", config->upstream_ca, "upstream_proxy",
                         config->upstream_proxy, "own_port", listener_port(server->listener)));
    return authority != NULL;
}

static bool order_start(struct session *session, struct error *err)
{
    static const struct stream_ops STARTING = {.on_close = on_started};
    struct server *server = session->server;
    json_auto_t *facts = session_facts(session);
    json_auto_t *credentials = replays_begin(server->replays, facts, err);
    session->has_replay = credentials != NULL;
    if (!credentials || !petition_warrant_policy(session, session->order, err) ||
        !folder_name_replay(session->folder, json_get_string(credentials, "path", ""), err) ||
        !launch_complete_order(session, session->order, credentials, err))
        return false;

    json_object_update_new(session->order,
                           json_pack("{ss sO so so*}", "op", "start", "session", session->record,
                                     "limits", limits_to_json(&server->config->limits), "profile",
                                     handover_order(session)));
    stream_open(session->link, STEAL(session->order), &STARTING, session);
    return true;
}

static void on_warm(void *owner, json_t *result, const struct error *why)
{
    struct session *session = owner;
    if (why || session->phase != SESSION_WARMING)
        return;
    session->phase = SESSION_SPARE;
    pool_note_warm(session->server->pool, true);
}

static void order_warm(struct session *session)
{
    static const struct stream_ops WARMING = {.on_close = on_warm};
    stream_open(session->link,
                json_pack("{ss sO ss so}", "op", "warm", "session", session->record, "ca_pem",
                          session->server->guest_ca, "limits",
                          limits_to_json(&session->server->config->limits)),
                &WARMING, session);
}

bool launch_keeper(struct session *session, json_t *description, struct error *err)
{
    AUTO_CLOSE int listener = folder_listen(session->folder, err);
    if (listener < 0)
        return false;
    json_t *image = json_copy(description);
    json_object_set(image, "disk_mib", json_object_get(session->record, "disk_mib"));
    AUTO_FREE char *saved = snapshots_saved_folder(session->server, session->id);
    AUTO_FREE char *key = snapshots_key(session->server, session->id);
    json_auto_t *order =
        json_pack("{ss ss ss ss so* ss*}", "id", session->id, "folder", session->folder, "saved",
                  saved, "key", key, "image", image, "scanner", session->server->config->scanner);
    pid_t keeper = keeper_spawn(order, listener, err);
    return keeper > 0 && session_connect(session, keeper, err);
}

static void on_image(void *owner, json_t *description)
{
    struct session *session = owner;
    struct error err;
    if (outcome_failed(description, &err) || !folder_make(session->folder, &err) ||
        !launch_keeper(session, description, &err) ||
        (session->owned && !order_start(session, &err)))
        session_fail(session, &err);
    else if (!session->owned)
        order_warm(session);
}

static void await_image(struct session *session, void (*on_outcome)(void *owner, json_t *outcome))
{
    waiter_leave(&session->waiter);
    session->waiter = (struct waiter){on_outcome, session};
    image_wait(session->image, &session->waiter);
}

static void choose_image(struct session *session)
{
    const json_t *record = session->record;
    enum isolation level;
    struct error err;
    isolation_parse(json_get_string(record, "isolation", ""), &level, &err);
    if (!session->image)
        session->image =
            images_get(session->server->images, level, json_get_string(record, "image", ""),
                       json_get_string(record, "size", ""));
}

static void on_prepared(void *owner, json_t *description)
{
    struct session *session = owner;
    sessions_start_queued(session->server->sessions);
}

bool launch_prepare(struct session *session)
{
    if (session->link)
        return true;
    choose_image(session);
    if (!image_is_pending(session->image))
        return true;
    await_image(session, on_prepared);
    return false;
}

void launch_session(struct session *session)
{
    struct error err;
    session->phase = SESSION_STARTING;
    if (!session->link)
        await_image(session, on_image);
    else if (!order_start(session, &err))
        session_fail(session, &err);
}

void launch_spare(struct session *session)
{
    session->phase = SESSION_WARMING;
    choose_image(session);
    await_image(session, on_image);
}
