/* The bridge's port. Whoever gets through can read the user's files, so a connection must come from
 * a process of the same user and not from a web page, and must know the random key in the address
 * unless the user asked for a fixed one. */
#include "server/cli/connect.h"

#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/route.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define HOST "127.0.0.1"
#define BROWSER "/devtools/browser"
#define FIXED_KEY "deskbox"
/* A client on this machine that is stopped in a debugger has not gone away. */
#define SILENCE_S 3600

/* Who may connect */

/* Asks the kernel who owns the other end. A socket that has closed has no owner, and reads as
 * root's. */
static bool check_peer(int fd, struct error *err)
{
    struct sockaddr_in ours = {0}, theirs = {0};
    getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){sizeof(ours)});
    getpeername(fd, (struct sockaddr *)&theirs, &(socklen_t){sizeof(theirs)});
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {sizeof(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {AF_INET, IPPROTO_TCP,
         .id = {theirs.sin_port,
                ours.sin_port,
                {theirs.sin_addr.s_addr},
                {ours.sin_addr.s_addr},
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    AUTO_CLOSE int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &question, sizeof(question), 0) < 0 ||
        recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
        answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return error_set(err, ERROR_FORBIDDEN,
                         "the kernel does not say who is connecting; it needs tcp_diag");
    return (answer.body.idiag_state == TCP_ESTABLISHED && answer.body.idiag_inode != 0 &&
            answer.body.idiag_uid == geteuid()) ||
           error_set(err, ERROR_FORBIDDEN, "only the user who runs deskbox connect may use it");
}

static bool check_key(const struct bridge *bridge, const char *key, struct error *err)
{
    return bridge->port ||
           (key && strlen(key) == strlen(bridge->key) &&
            CRYPTO_memcmp(key, bridge->key, strlen(key)) == 0) ||
           error_set(err, ERROR_FORBIDDEN,
                     "use the whole address that deskbox connect gave, or start it with --port");
}

/* The router has already refused a Host that may be a page's own name. */
static bool on_authenticate(void *owner, struct request *request, const char *secret,
                            const char *ticket, struct error *err)
{
    AUTO_FREE char *origin = request_header(request, WSI_TOKEN_ORIGIN);
    if (origin)
        return error_set(err, ERROR_FORBIDDEN, "web pages may not use deskbox connect");
    request->token = (struct token){.roles = ROLE_AGENT};
    return check_peer(lws_get_socket_fd(request->wsi), err) &&
           check_key(owner, request_part(request, "key"), err);
}

/* Routes */

char *bridge_address(const struct bridge *bridge)
{
    return xasprintf("ws://" HOST ":%d" BROWSER "/%s", http_port(&bridge->http), bridge->key);
}

static json_t *discover(struct task *task, struct error *err)
{
    json_auto_t *record = task_find_session(task, err);
    return record ? task_request(task, json_string_value(task->input),
                                 (struct client_request){"GET"}, err)
                  : NULL;
}

static void on_discovered(struct task *task)
{
    AUTO_FREE char *address = bridge_address(task->bridge);
    size_t index;
    json_t *tab;
    json_array_foreach(task->result, index, tab)
        json_object_set_new(tab, "webSocketDebuggerUrl",
                            json_sprintf("%s/page/%s", address, json_get_string(tab, "id", "")));
    if (json_is_object(task->result))
        json_object_set_new(task->result, "webSocketDebuggerUrl", json_string(address));
    respond_outcome(task->owner, json_incref(task->result), &task->err);
}

static void start_discovery(struct bridge *bridge, struct request *request, const char *route)
{
    task_start(LANE_SESSION, &(struct task){bridge, .input = json_string(route), discover,
                                            on_discovered, request});
}

static void get_version(void *owner, struct request *request)
{
    start_discovery(owner, request, "/cdp/json/version");
}

static void get_list(void *owner, struct request *request)
{
    start_discovery(owner, request, "/cdp/json/list");
}

static void open_socket(void *owner, struct request *request)
{
    relay_accept(owner, request, request_part(request, "target"));
}

static const struct route ROUTES[] = {
    {"GET", BROWSER "/{key}", ROLE_AGENT, open_socket, BODY_SOCKET},
    {"GET", BROWSER "/{key}/page/{target}", ROLE_AGENT, open_socket, BODY_SOCKET},
    {"GET", BROWSER "/{key}/json/version", ROLE_AGENT, get_version},
    {"GET", BROWSER "/{key}/json/list", ROLE_AGENT, get_list},
    /* Chromium's own addresses, which have no key and so need --port. */
    {"GET", BROWSER, ROLE_AGENT, open_socket, BODY_SOCKET},
    {"GET", "/devtools/page/{target}", ROLE_AGENT, open_socket, BODY_SOCKET},
    {"GET", "/json/version", ROLE_AGENT, get_version},
    {"GET", "/json/list", ROLE_AGENT, get_list},
    {"GET", "/json", ROLE_AGENT, get_list},
    {0},
};

/* The transport */

static bool on_check_token(void *owner, const char *id, struct error *err)
{
    return true;
}

static void on_dispatch(void *owner, struct request *request)
{
    request_handle(request);
}

static bool on_await_disk(void *owner, void (*on_synced)(void *waiter, const struct error *err),
                          void *waiter)
{
    return false;
}

static const char *on_challenge(void *owner, const struct route *route)
{
    return NULL;
}

static void on_answer(void *owner, const struct route *route, int status)
{
}

bool bridge_listen(struct bridge *bridge, struct error *err)
{
    static const struct http_ops OPS = {on_authenticate, on_check_token, on_dispatch,
                                        on_await_disk,   on_challenge,   on_answer};
    if (bridge->port)
        text_copy(bridge->key, sizeof(bridge->key), FIXED_KEY);
    else
        crypto_random_name(bridge->key, sizeof(bridge->key));
    limits_read(&bridge->limits, NULL, err);
    bridge->limits.socket_dead_s = SILENCE_S;
    bridge->limits.token_buffer_bytes = 4 * LIMIT_CDP_MESSAGE;
    bridge->http = (struct http){
        {HOST, bridge->port, .limits = &bridge->limits, .tokenless = true}, &OPS, bridge};
    http_add_routes(&bridge->http, ROUTES, bridge);
    if (http_open(&bridge->http, bridge->loop, err))
        return true;
    if (text_after(err->message, "cannot listen"))
        error_set(err, err->code, "port %d is in use or below 1024; choose another with --port",
                  bridge->port);
    return false;
}
