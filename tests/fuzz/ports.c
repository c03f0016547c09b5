#include "common/text.h"
#include "server/daemon/ports/rewrite.h"
#include "server/daemon/ports/view.h"
#include "tests/fuzz/targets.h"

#define SIGNATURE "0123456789abcdef0123456789abcdef"
#define NAME "80-abcdefgh-a-session"
#define KEY NAME ".admin." SIGNATURE
#define HOST "Host: " NAME ".localhost:8700\r\n"
#define BY_COOKIE "GET /a HTTP/1.1\r\n" HOST "Cookie: a=b; " VISIT_COOKIE "=" KEY "\r\n"
#define BY_PATH "POST " VISIT_KEY_PATH KEY "//a?b HTTP/1.1\r\nHost: 127.0.0.1\r\n"

static const struct port_settings SETTINGS = {{{PORTS_LOCAL_DOMAIN}, 8700}};

static bool is_genuine(const void *owner, const struct port_key *key)
{
    AUTO_FREE char *text = port_key_text(key);
    return text_equal(text, KEY);
}

/* What is written reads back as the same headers, so no value can add one. */
static void require_sound(const struct head *head)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_HEAD struct head again = {0};
    struct error err;
    buffer_append_text(&text, "line\r\n");
    head_write(head, &text);
    if (head_read(&again, &text, &err) == PARSE_DONE)
        REQUIRE(again.count == head->count && text.length == 0);
    else
        REQUIRE(err.code == ERROR_TOO_LARGE);
    REQUIRE(!head_get(head, "Content-Length") && !head_get(head, "Transfer-Encoding"));
}

/* Reads a request that arrives `step` bytes at a time. */
static enum parse_status read_request(struct reader input, size_t step, struct visit *visit,
                                      struct buffer *body)
{
    AUTO_BUFFER struct buffer arrived = {0};
    enum parse_status status = PARSE_NEED_MORE;
    bool has_head = false;
    struct error err;
    while (status == PARSE_NEED_MORE && input.remaining) {
        size_t size = MIN(step, input.remaining);
        buffer_append(&arrived, reader_bytes(&input, size), size);
        if (!has_head)
            has_head = (status = visit_read(visit, &arrived, &err)) == PARSE_DONE;
        if (has_head)
            status = body_read(&visit->body, &arrived, body, &err);
    }
    return status;
}

/* However a request is split it means the same. It gets in only with the key, and no header that
 * goes to the guest has that. */
static void run_request(struct reader input)
{
    AUTO_VISIT struct visit visit = {0}, bytewise = {0};
    AUTO_BUFFER struct buffer body = {0}, bytewise_body = {0};
    enum parse_status status = read_request(input, SIZE_MAX, &visit, &body);
    REQUIRE(read_request(input, 1, &bytewise, &bytewise_body) == status);
    REQUIRE(body.length == bytewise_body.length &&
            memcmp(buffer_text(&body), buffer_text(&bytewise_body), body.length) == 0);
    struct error err;
    if (status != PARSE_DONE || !visit_admit(&visit, &SETTINGS, is_genuine, NULL, &err))
        return;
    REQUIRE(memmem(input.data, input.remaining, KEY, strlen(KEY)) && *visit.target == '/');

    AUTO_HEAD struct head head = {0}, redirect = {0};
    rewrite_request(&visit, &head);
    require_sound(&head);
    REQUIRE(head_count(&head, "Host") == 1 && text_equal(head_get(&head, "Host"), "localhost:80"));
    for (size_t i = 0; i < head.count; i++)
        REQUIRE(!strstr(head.headers[i].value, SIGNATURE));
    rewrite_redirect(&visit, &redirect);
    require_sound(&redirect);
    REQUIRE(text_after(head_get(&redirect, "Location"), "http://" NAME ".localhost:8700/"));
}

const struct target port_request_target = {
    "port_request",
    run_request,
    SEEDS(SEED(BY_COOKIE "Referer: http://" NAME ".localhost:8700/b\r\n\r\n"),
          SEED(BY_COOKIE "Connection: a, Upgrade\r\nUpgrade: websocket\r\nOrigin: null\r\n\r\n"),
          SEED(BY_COOKIE "Sec-Fetch-Site: same-origin\r\nService-Worker: script\r\n\r\n"),
          SEED(BY_PATH "Authorization: Bearer dbx_a\r\nContent-Length: 3\r\n\r\nabcGET"),
          SEED(BY_PATH "Transfer-Encoding: chunked\r\n\r\n2;a\r\nbc\r\n0\r\nA: b\r\n\r\n")),
};

#define SANDBOX "a-session0123"
#define TO_SANDBOX "HTTP/1.1\r\nHost: 80-" SANDBOX "." PORTS_LOCAL_SANDBOX_DOMAIN ":8700\r\n"

/* A request by a sandbox's name, and then the frames of the live view's socket. The guest gets the
 * proper Host and no token, and what the frames give is no longer than they were. */
static void run_sandbox(struct reader input)
{
    AUTO_VISIT struct visit visit = {0};
    AUTO_BUFFER struct buffer text = {0}, bytes = {0}, output = {0};
    struct error err;
    buffer_append(&text, input.data, input.remaining);
    AUTO_FREE char *sandbox =
        visit_read(&visit, &text, &err) == PARSE_DONE ? visit_sandbox(&visit, &SETTINGS) : NULL;
    if (!text_equal(sandbox, SANDBOX))
        return;
    visit_admit_to_sandbox(&visit, &SETTINGS, false);
    AUTO_HEAD struct head head = {0}, acceptance = {0};
    AUTO_FREE char *host =
        xasprintf("%u-" SANDBOX "." PORTS_LOCAL_SANDBOX_DOMAIN ":8700", visit.key.port);
    rewrite_request(&visit, &head);
    require_sound(&head);
    REQUIRE(visit.key.port > 0 && text_equal(head_get(&head, "Host"), host));
    REQUIRE(head_count(&head, "Host") == 1 && !head_get(&head, VISIT_TRAFFIC_HEADER));

    AUTO_FREE char *name = view_file_name(&visit);
    json_auto_t *password = view_password(&visit);
    REQUIRE(json_is_string(password) && !text_equal(name, "index.html"));
    if (!view_accept_socket(&visit, &acceptance, &err))
        return;
    require_sound(&acceptance);
    struct websocket_frame frame = {0};
    size_t sent = text.length;
    bool goes_on = view_read_frames(&frame, &text, &bytes, &output, &err);
    REQUIRE(bytes.length + output.length <= sent && (!goes_on || text.length < 14));
}

const struct target port_sandbox_target = {
    "port_sandbox",
    run_sandbox,
    SEEDS(SEED("GET /index.html?a&password=%41 " TO_SANDBOX VISIT_TRAFFIC_HEADER ": a\r\n\r\n"),
          SEED("GET /websockify " TO_SANDBOX
               "Sec-WebSocket-Key: a\r\nSec-WebSocket-Version: 13\r\n\r\n"
               "\x82\x82maskno\x89\x81mask?\x02\x7e\x00\x01x\x80\x00\x88\x00")),
};

static void require_own_cookie(const char *cookie)
{
    AUTO_FREE char *parts = xstrdup(cookie);
    char *rest = parts;
    REQUIRE(!visit_cookie_key(strsep(&rest, ";")));
    for (char *setting; (setting = strsep(&rest, ";"));)
        REQUIRE(strcasecmp(text_trim(strsep(&setting, "="), " \t"), "Domain") != 0);
}

/* No reply sets our cookie, or one for another host. */
static void run_reply(struct reader input)
{
    static const char *const REQUESTS[] = {BY_COOKIE "\r\n", BY_PATH "\r\n"};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_HEAD struct head reply = {0};
    struct error err;
    buffer_append(&text, input.data, input.remaining);
    if (head_read(&reply, &text, &err) != PARSE_DONE)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(REQUESTS); i++) {
        AUTO_VISIT struct visit visit = {0};
        AUTO_HEAD struct head head = {0};
        REQUIRE(read_request(reader_of(REQUESTS[i], strlen(REQUESTS[i])), SIZE_MAX, &visit,
                             &text) == PARSE_DONE);
        REQUIRE(visit_admit(&visit, &SETTINGS, is_genuine, NULL, &err));
        rewrite_reply(&visit, &reply, &head);
        require_sound(&head);
        for (size_t j = 0; j < head.count; j++)
            if (strcasecmp(head.headers[j].name, "Set-Cookie") == 0)
                require_own_cookie(head.headers[j].value);
    }
}

const struct target port_reply_target = {
    "port_reply",
    run_reply,
    SEEDS(SEED("200\r\nSet-Cookie: a=b; Path=/; domain = localhost; HttpOnly\r\n\r\n"),
          SEED("200\r\nset-cookie: " VISIT_COOKIE "=a\r\nContent-Length: 1\r\n\r\n"),
          SEED("302\r\nLocation: http://localhost:80//a\r\nAlt-Svc: h2=\":1\"\r\n\r\n")),
};
