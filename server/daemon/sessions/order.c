#include "server/daemon/sessions/order.h"

#include "common/limits.h"
#include "server/daemon/config/config.h"
#include "server/daemon/images/root_ca.h"
#include "server/daemon/profiles/transfer.h"
#include "server/daemon/sessions/event_stream.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/store/vault.h"
#include "server/daemon/volumes/transfer.h"
#include "server/protocol/limits.h"
#include "server/protocol/mapping.h"

/* A session can be extended to the longest life that any may have. One that sleeps gets a new
 * certificate as it wakes. */
#define CERTIFICATE_LIFETIME_S (LIMIT_SESSION_TTL_S + 3600)

static void on_carried_out(void *owner, json_t *status, const struct error *why)
{
    struct session *session = owner;
    if (why)
        return;
    if (status && session->phase & (SESSION_STARTING | SESSION_RESTORING))
        event_stream_take_status(session, status);
    session_advance(session, ON_READY);
}

char *order_issue_authority(const struct session *session, struct error *err)
{
    return root_ca_issue(session->sessions->root_ca, session->record.id, CERTIFICATE_LIFETIME_S,
                         err);
}

bool order_send(struct session *session, json_t *credentials, struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_carried_out};
    struct sessions *sessions = session->sessions;
    const struct config *config = sessions->config;
    const char *id = session->record.id;
    json_auto_t *limits = limits_to_json(&config->limits), *actor = token_actor(&session->creator);
    AUTO_FREE char *authority = NULL, *state_key = NULL, *profile_key = NULL;
    json_auto_t *volumes = volume_transfer_order(sessions->volumes, &session->record);
    /* It only borrows what it points to. */
    struct order order = {session->record, limits, sessions->guest_ca};

    if (session->phase != SESSION_WARMING) {
        if (!(authority = order_issue_authority(session, err)))
            return false;
        json_object_set_new(credentials, "limit", json_integer(config->limits.replay_bytes));
        order.policy = session->policy;
        order.profile = transfer_order(sessions->profiles, &session->record);
        profile_key = order.profile.key;
        order.volumes = volumes;
        order.actor = actor;
        order.url = session->url;
        order.env = session->env;
        order.stand_by = session->stand_by;
        order.credentials = credentials;
        order.authority = authority;
        order.state_key = state_key = vault_session_key(sessions->vault, "worker", id);
        order.upstream_ca = (char *)config->upstream_ca;
        order.upstream_proxy = (char *)config->upstream_proxy;
        order.own_port = sessions->own_port;
    }
    json_t *head = order_write(&order, MEMBERS_ALL);
    json_object_set_new(head, "op",
                        json_string(session->phase == SESSION_WARMING    ? "warm"
                                    : session->phase == SESSION_STARTING ? "start"
                                                                         : "restore"));
    stream_open(session->link, head, &OPS, session);
    session_policy_clear(&session->policy);
    json_decref(STEAL(session->env));
    session->stand_by = false;
    return true;
}
