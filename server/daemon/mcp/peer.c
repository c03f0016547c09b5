#include "server/daemon/mcp/peer.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/mcp/options.h"
#include "server/daemon/mcp/rpc.h"
#include "server/daemon/mcp/tool_call.h"
#include "server/daemon/mcp/tools.h"
#include "server/daemon/sessions/create.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/session.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/store/policies.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/tokens.h"

#define PEERS_OF_A_TOKEN 1000
#define FORGET_MS (3600 * 1000)
#define LABEL "mcp"

static void close_stream(struct peer *peer)
{
    timer_stop(&peer->keepalive);
    if (peer->stream)
        respond_finish(STEAL(peer->stream), true);
}

static void forget_session(struct peer *peer)
{
    waiter_leave(&peer->opening);
    free(STEAL(peer->session));
    free(STEAL(peer->view_url));
    peer->owns = peer->link_sent = false;
}

static void peer_free(struct peer *peer)
{
    tool_calls_cancel(peer, NULL);
    close_stream(peer);
    forget_session(peer);
    TAILQ_REMOVE(&peer->peers->all, peer, in_peers);
    timer_free(&peer->keepalive);
    timer_free(&peer->expiry);
    json_decref(peer->options);
    free(peer->id);
    free(peer->base_url);
    free(peer);
}

void peers_close(struct peers *peers)
{
    struct peer *peer;
    TAILQ_FOREACH_SAFE(peer, &peers->all, in_peers)
        peer_free(peer);
}

static struct session *own_session(const struct peer *peer)
{
    return peer->owns ? sessions_find(peer->peers->sessions, peer->session) : NULL;
}

static bool is_busy(const struct peer *peer)
{
    return peer->stream || !TAILQ_EMPTY(&peer->calls);
}

static void on_expiry(void *owner)
{
    struct peer *peer = owner;
    bool vanished = peer->vanished;
    peer->vanished = false;
    struct session *session = own_session(peer);
    if (vanished && session && !is_busy(peer))
        session_end(session, "its MCP client vanished", NULL, NULL);
    if (vanished || is_busy(peer))
        timer_start(&peer->expiry, FORGET_MS);
    else
        peer_free(peer);
}

static void on_stream_gone(void *owner)
{
    struct peer *peer = owner;
    close_stream(peer);
    peer->vanished = true;
    timer_start(&peer->expiry,
                1000 * json_get_integer(peer->options, "linger_s", MCP_LINGER_DEFAULT_S));
}

static void on_keepalive(void *owner)
{
    struct peer *peer = owner;
    struct error err;
    json_auto_t *token = tokens_document(peer->peers->sessions->database, peer->token.id, &err);
    if (!token) {
        on_stream_gone(peer);
        return;
    }
    rpc_stream_keepalive(peer->stream);
    timer_start(&peer->keepalive, RPC_KEEPALIVE_MS);
}

void peer_listen(struct peer *peer, struct request *request)
{
    static const struct request_ops OPS = {.on_leave = on_stream_gone};
    close_stream(peer);
    peer->stream = request;
    request_watch(request, &OPS, peer);
    rpc_stream_start(request);
    timer_start(&peer->keepalive, RPC_FIRST_KEEPALIVE_MS);
}

void peer_leave(struct peer *peer, struct request *request)
{
    struct session *session = own_session(peer);
    json_auto_t *actor = token_actor(&peer->token);
    peer->left = true;
    tool_calls_cancel(peer, NULL);
    close_stream(peer);
    forget_session(peer);
    if (session)
        session_end(session, "its MCP client left", actor, route_waiter(request, 200));
    else
        respond_json(request, 200, json_object());
}

static void on_opened(void *owner, json_t *outcome)
{
    struct peer *peer = owner;
    struct error err;
    bool failed = outcome_failed(outcome, &err);
    if (failed)
        forget_session(peer);
    else if (!json_get_boolean(peer->options, "sign_in",
                               config_others_can_reach(peer->peers->sessions->config)))
        peer->view_url = xstrdup(json_get_string(outcome, "view_url", ""));
    tool_calls_proceed(peer, failed ? &err : NULL);
}

static struct sha256_hex label_of(const struct peer *peer)
{
    struct sha256_hex hash = crypto_sha256(peer->id, strlen(peer->id));
    hash.text[16] = '\0';
    return hash;
}

bool peer_open_session(struct peer *peer, struct error *err)
{
    if (peer->session)
        return true;
    struct sessions *sessions = peer->peers->sessions;
    json_auto_t *fields = mcp_options_for_session(peer->options);
    json_t *labels = json_pack("{ss}", LABEL, label_of(peer).text);
    json_object_update_missing(labels, json_object_get(fields, "labels"));
    json_object_set_new(fields, "labels", labels);
    struct creator creator = {&peer->token, peer->token.project, peer->base_url};
    struct session *session = session_create(sessions, &creator, fields, err);
    if (!session)
        return false;
    peer->session = xstrdup(session->record.id);
    peer->owns = true;
    session->creation = job_new(&peer->opening);
    sessions_start_queued(sessions);
    return true;
}

bool peer_is_opening(const struct peer *peer)
{
    return peer->opening.job;
}

struct session *peer_session(struct peer *peer, struct error *err)
{
    struct session *session =
        sessions_running(peer->peers->sessions, &peer->token, peer->session, err);
    struct session *own = own_session(peer);
    if (!session && peer->owns && (!own || !(own->phase & SESSION_LIVE))) {
        forget_session(peer);
        *err = *ERROR(ERROR_WRONG_STATE, "%.300s. The next call opens a new, empty desktop",
                      err->message);
    }
    return session;
}

char *peer_link(const struct peer *peer)
{
    return peer->view_url ? xstrdup(peer->view_url)
                          : xasprintf("%s/console/#session=%s", peer->base_url, peer->session);
}

/* Forgets the token's least recent peer, if it has too many. */
static bool make_room(struct peers *peers, const struct token *token, struct error *err)
{
    size_t count = 0;
    struct peer *peer, *spare = NULL;
    TAILQ_FOREACH(peer, &peers->all, in_peers) {
        if (!text_equal(peer->token.id, token->id))
            continue;
        count++;
        spare = spare || is_busy(peer) ? spare : peer;
    }
    if (count >= PEERS_OF_A_TOKEN && !spare)
        return error_set(err, ERROR_RATE_LIMITED, "this token has %d MCP clients already",
                         PEERS_OF_A_TOKEN);
    if (count >= PEERS_OF_A_TOKEN)
        peer_free(spare);
    return true;
}

static bool check_session(struct peers *peers, const struct token *token, const char *id,
                          struct error *err)
{
    json_auto_t *record = id ? sessions_record(peers->sessions, token, id, err) : NULL;
    if (id)
        return record;
    return token->role & ROLES_DRIVE ||
           error_set(err, ERROR_FORBIDDEN,
                     "a viewer cannot open a session; name one with the option \"session\"");
}

/* Hides the shell tools if the options name a policy that forbids them. Under any other policy they
 * are listed, and may be refused when called. */
static void fit_tools_to_policy(struct peers *peers, const struct token *token, json_t *options)
{
    const char *name = json_get_string(options, "policy", NULL);
    struct error err;
    json_auto_t *policy =
        name ? policies_get(peers->sessions->database, token->project, name, &err) : NULL;
    if (!json_get_boolean(policy, "shell", true))
        tools_drop_shell(options);
}

static struct peer *peer_add(struct peers *peers, struct request *request, const char *id,
                             struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *options = route_query_params(request, mcp_option_fields());
    if (*token->session && !json_object_get(options, "session"))
        json_object_set_new(options, "session", json_string(token->session));
    const char *session = json_get_string(options, "session", NULL);
    if (!mcp_options_check(options, &peers->sessions->config->limits, err) ||
        !check_session(peers, token, session, err) || !make_room(peers, token, err))
        return NULL;
    fit_tools_to_policy(peers, token, options);

    struct peer *peer = NEW(struct peer);
    *peer = (struct peer){
        .peers = peers,
        .id = xstrdup(id),
        .base_url = xstrdup(request_base_url(request)),
        .token = *token,
        .options = STEAL(options),
        .session = session ? xstrdup(session) : NULL,
        .opening = {on_opened, peer},
    };
    TAILQ_INIT(&peer->calls);
    TAILQ_INSERT_TAIL(&peers->all, peer, in_peers);
    timer_init(&peer->keepalive, peers->sessions->loop, on_keepalive, peer);
    timer_init(&peer->expiry, peers->sessions->loop, on_expiry, peer);
    timer_start(&peer->expiry, FORGET_MS);
    return peer;
}

/* `stem`, and a check that ties it to this token and node. The id need not be secret, since each
 * request also needs the token. */
static char *id_of(const struct peers *peers, const struct token *token, const char *stem)
{
    const char *node = peers->sessions->config->node;
    AUTO_FREE char *text = xasprintf("%s %s %s", stem, token->id, node ? node : "");
    return xasprintf("%s.%.16s", stem, crypto_sha256(text, strlen(text)).text);
}

struct peer *peer_new(struct peers *peers, struct request *request, struct error *err)
{
    AUTO_FREE char *stem = config_new_id(peers->sessions->config);
    AUTO_FREE char *id = id_of(peers, request_token(request), stem);
    return peer_add(peers, request, id, err);
}

static void find_own_session(struct peer *peer)
{
    struct error err;
    json_auto_t *record = store_find_mcp_session(peer->peers->sessions->database, &peer->token,
                                                 label_of(peer).text, &err);
    if (!record || peer->session)
        return;
    peer->session = xstrdup(json_get_string(record, "id", ""));
    peer->owns = peer->link_sent = true;
}

struct peer *peer_known(struct peers *peers, struct request *request, const char *id)
{
    struct peer *peer;
    TAILQ_FOREACH(peer, &peers->all, in_peers)
        if (text_equal(peer->id, id) && text_equal(peer->token.id, request_token(request)->id))
            break;
    return peer;
}

struct peer *peer_find(struct peers *peers, struct request *request, const char *id,
                       struct error *err)
{
    AUTO_FREE char *stem = xstrndup(id, strcspn(id, "."));
    AUTO_FREE char *expected = id_of(peers, request_token(request), stem);
    struct peer *peer = peer_known(peers, request, id);
    if (!text_equal(id, expected) || (peer && peer->left)) {
        error_set(err, ERROR_NOT_FOUND, "that Mcp-Session-Id is unknown or over; initialize again");
        return NULL;
    }
    if (!peer) {
        peer = peer_add(peers, request, id, err);
        if (!peer)
            return NULL;
        find_own_session(peer);
    }
    TAILQ_REMOVE(&peers->all, peer, in_peers);
    TAILQ_INSERT_TAIL(&peers->all, peer, in_peers);
    peer->vanished = false;
    timer_start(&peer->expiry, FORGET_MS);
    return peer;
}
