#include "server/daemon/mcp/peer.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/mcp/options.h"
#include "server/daemon/mcp/rpc.h"
#include "server/daemon/mcp/tool_call.h"
#include "server/daemon/mcp/tools.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/session.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/store/policies.h"
#include "server/daemon/store/tokens.h"

#define PEERS_OF_A_TOKEN 1000
#define FORGET_MS (3600 * 1000)
#define OPENS_LINKS "-links"

static void close_stream(struct peer *peer)
{
    timer_stop(&peer->keepalive);
    if (peer->stream)
        respond_finish(STEAL(peer->stream), true);
}

static void peer_free(struct peer *peer)
{
    tool_calls_cancel(peer, NULL);
    close_stream(peer);
    peer_forget_session(peer);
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

static bool is_busy(const struct peer *peer)
{
    return peer->stream || tool_calls_awaited(peer);
}

static void on_expiry(void *owner)
{
    struct peer *peer = owner;
    bool vanished = peer->vanished;
    peer->vanished = false;
    struct session *session = peer_own_session(peer);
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
    /* A handle's stream is there only for the sake of its session. */
    if (peer->is_handle && !peer_own_session(peer)) {
        close_stream(peer);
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

void peer_leave(struct peer *peer, struct waiter *waiter)
{
    struct session *session = peer_own_session(peer);
    json_auto_t *actor = token_actor(&peer->token);
    peer->left = true;
    tool_calls_cancel(peer, NULL);
    close_stream(peer);
    peer_forget_session(peer);
    if (session)
        session_end(session, "its MCP client left", actor, waiter);
    else if (waiter)
        job_finish(job_new(waiter), json_object(), false);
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

json_t *peers_options(struct peers *peers, struct request *request, struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *options = route_query_params(request, mcp_option_fields());
    if (*token->session && !json_object_get(options, "session"))
        json_object_set_new(options, "session", json_string(token->session));
    if (!mcp_options_check(options, &peers->sessions->config->limits, err) ||
        !check_session(peers, token, json_get_string(options, "session", NULL), err))
        return NULL;
    fit_tools_to_policy(peers, token, options);
    return STEAL(options);
}

static struct peer *peer_add(struct peers *peers, struct request *request, const char *id,
                             struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *options = peers_options(peers, request, err);
    if (!options || !make_room(peers, token, err))
        return NULL;
    const char *session = json_get_string(options, "session", NULL);
    struct peer *peer = NEW(struct peer);
    *peer = (struct peer){
        .peers = peers,
        .id = xstrdup(id),
        .base_url = xstrdup(request_base_url(request)),
        .token = *token,
        .options = STEAL(options),
        .session = session ? xstrdup(session) : NULL,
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

struct peer *peer_new(struct peers *peers, struct request *request, bool opens_links,
                      struct error *err)
{
    AUTO_FREE char *random = config_new_id(peers->sessions->config);
    AUTO_FREE char *stem = xasprintf("%s%s", random, opens_links ? OPENS_LINKS : "");
    AUTO_FREE char *id = id_of(peers, request_token(request), stem);
    return peer_add(peers, request, id, err);
}

bool peer_opens_links(const struct peer *peer)
{
    return strstr(peer->id, OPENS_LINKS ".");
}

struct peer *peer_of_options(struct peers *peers, struct request *request, const json_t *options,
                             struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, options);
    AUTO_FREE char *id =
        id_of(peers, request_token(request), crypto_sha256(text.data, text.length).text);
    return peer_find(peers, request, id, err);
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
        peer_recover_session(peer);
    }
    TAILQ_REMOVE(&peers->all, peer, in_peers);
    TAILQ_INSERT_TAIL(&peers->all, peer, in_peers);
    peer->vanished = false;
    timer_start(&peer->expiry, FORGET_MS);
    return peer;
}
