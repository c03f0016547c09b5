/* What the proxy reads: HTTP both ways, the start of TLS, and a SOCKS5 server's answers. */
#include "common/text.h"
#include "server/worker/egress/client_hello.h"
#include "server/worker/egress/form.h"
#include "server/worker/egress/http_message.h"
#include "server/worker/egress/sniff.h"
#include "server/worker/egress/socks5.h"
#include "tests/fuzz/targets.h"

/* `step` bytes arrive at a time. True if the message was whole and good. */
static bool read_message(struct http_message *message, const char *method, struct reader input,
                         size_t step, struct buffer *body, size_t *left)
{
    AUTO_BUFFER struct buffer arrived = {0};
    enum parse_status status = PARSE_NEED_MORE;
    struct error err;
    http_message_expect(message, method);
    while (input.remaining > 0 && status != PARSE_ERROR && !message->done) {
        size_t size = MIN(step, input.remaining);
        buffer_append(&arrived, reader_bytes(&input, size), size);
        if (!message->head_done)
            status = http_message_read_head(message, &arrived, &err);
        if (status != PARSE_ERROR && message->head_done && !message->done)
            status = http_message_read_body(message, &arrived, input.remaining == 0, body, &err);
    }
    *left = arrived.length + input.remaining;
    return status != PARSE_ERROR && message->done;
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->length == b->length && (a->length == 0 || memcmp(a->data, b->data, a->length) == 0);
}

/* What the proxy sends on must end where the proxy saw it end, or a second request could hide in
 * it.
 */
static void check_rewritten(struct http_message *request, const struct buffer *body)
{
    AUTO_BUFFER struct buffer out = {0};
    AUTO_BUFFER struct buffer again = {0};
    CLEANUP(http_message_free) struct http_message reread = {0};
    size_t left;
    http_message_strip_hops(request);
    buffer_append_text(&out, "POST / HTTP/1.1\r\n");
    http_message_write_headers(request, request->framing, &out);
    buffer_append_text(&out, "\r\n");
    http_message_write_body(request->framing, body, true, &out);
    REQUIRE(read_message(&reread, NULL, reader_of(out.data, out.length), SIZE_MAX, &again, &left));
    REQUIRE(left == 0 && same_bytes(body, &again));
}

static void run_http(struct reader input)
{
    const char *method = input.remaining >= 5 && memcmp(input.data, "HTTP/", 5) == 0 ? "GET" : NULL;
    CLEANUP(http_message_free) struct http_message whole = {0};
    CLEANUP(http_message_free) struct http_message trickled = {0};
    AUTO_BUFFER struct buffer body = {0};
    AUTO_BUFFER struct buffer trickled_body = {0};
    size_t left, trickled_left;
    if (!read_message(&whole, method, input, SIZE_MAX, &body, &left))
        return;
    if (read_message(&trickled, method, input, 3, &trickled_body, &trickled_left))
        REQUIRE(left == trickled_left && same_bytes(&body, &trickled_body));

    const char *disposition = http_message_get(&whole, "Content-Disposition");
    free(disposition ? sniff_file_name(disposition) : NULL);
    if (body.length > 0)
        REQUIRE(sniff_body(body.data, body.length, true) != SNIFF_UNDECIDED);
    if (!method)
        check_rewritten(&whole, &body);
}

const struct target http_target = {
    "http", run_http,
    SEEDS(
        SEED("CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n"),
        SEED("POST http://a.test/x HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nConnection: "
             "close, x\r\nX: 1\r\n\r\nhiGET"),
        SEED(
            "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nT: 1\r\n\r\n"),
        SEED("HTTP/1.1 200 OK\r\nContent-Disposition: attachment; filename*=UTF-8''a%20b; "
             "filename=\"c\"\r\n\r\n#!/bin/sh"))};

/* The first line is the Content-Type. A value that is put in place of a field's reads back, and no
 * other field changes. */
static void run_form(struct reader input)
{
    static const char VALUE[] = "a&b=c\r\n\"d\" 100%";
    const uint8_t *end = input.remaining ? memchr(input.data, '\n', input.remaining) : NULL;
    if (!end)
        return;
    size_t length = (size_t)(end - input.data);
    AUTO_FREE char *type = xstrndup((const char *)reader_bytes(&input, length + 1), length);
    AUTO_BUFFER struct buffer body = {0}, filled = {0};
    buffer_append(&body, input.data, input.remaining);
    AUTO_FORM struct form form = {0}, again = {0};
    if (!form_open(&form, type, &body) || !form_next(&form))
        return;
    buffer_append(&filled, body.data, form.value_start);
    if (!form_write_value(&form, VALUE, &filled))
        return;
    buffer_append(&filled, body.data + form.value_end, body.length - form.value_end);

    REQUIRE(form_open(&again, type, &filled) && form_next(&again));
    REQUIRE(same_bytes(&form.name, &again.name) && text_equal(buffer_text(&again.value), VALUE));
    while (form_next(&form))
        REQUIRE(form_next(&again) && same_bytes(&form.name, &again.name) &&
                same_bytes(&form.value, &again.value));
    REQUIRE(!form_next(&again));
}

const struct target form_target = {
    "form", run_form,
    SEEDS(SEED("application/x-www-form-urlencoded; charset=UTF-8\na%2Eb=c+d&&e&f="),
          SEED("multipart/form-data; boundary=\"x\"\n--x\r\nContent-Disposition: form-data; "
               "name=\"a\"\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nb\r\n--x\r\n"
               "Content-Disposition: form-data; name=c\r\n\r\n\r\n--x--\r\n"))};

static void run_client_hello(struct reader input)
{
    struct host name, earlier;
    if (client_hello_server_name(input.data, input.remaining, &name) != PARSE_DONE)
        return;
    /* However it is cut into packets, it names one host. */
    enum parse_status half = client_hello_server_name(input.data, input.remaining / 2, &earlier);
    REQUIRE(half == PARSE_NEED_MORE || (half == PARSE_DONE && text_equal(name.name, earlier.name)));
}

#define RANDOM "0123456789abcdef0123456789abcdef"
#define HELLO_REST     \
    "\3\3" RANDOM "\0" \
    "\0\2\23\1"        \
    "\1\0"             \
    "\0\17"            \
    "\0\0\0\13\0\11\0\0\6a.test"

const struct target client_hello_target = {"client_hello", run_client_hello,
                                           SEEDS(SEED("\26\3\1\0\76"
                                                      "\1\0\0\72" HELLO_REST),
                                                 SEED("\26\3\1\0\4"
                                                      "\1\0\0\72"
                                                      "\26\3\1\0\72" HELLO_REST))};

static enum parse_status shake_hands(struct reader input, size_t step, struct buffer *sent,
                                     size_t *left)
{
    static const struct upstream_proxy PROXY = {UPSTREAM_SOCKS5, .user = "me",
                                                .password = "canary"};
    static const struct endpoint SITE = {{"a.test"}, PORT_HTTPS};
    AUTO_BUFFER struct buffer arrived = {0};
    enum parse_status status = PARSE_NEED_MORE;
    struct socks5 socks;
    struct error err;
    socks5_start(&socks, &PROXY, &SITE, sent);
    while (input.remaining > 0 && status == PARSE_NEED_MORE) {
        size_t size = MIN(step, input.remaining);
        buffer_append(&arrived, reader_bytes(&input, size), size);
        status = socks5_advance(&socks, &arrived, sent, &err);
    }
    *left = arrived.length + input.remaining;
    return status;
}

/* However the answers are split, the site's bytes start at the same place, and the password goes
 * only to a server that asked for it. */
static void run_socks5(struct reader input)
{
    AUTO_BUFFER struct buffer whole = {0}, trickled = {0};
    size_t left, trickled_left;
    enum parse_status status = shake_hands(input, SIZE_MAX, &whole, &left);
    REQUIRE(status == shake_hands(input, 1, &trickled, &trickled_left));
    REQUIRE(same_bytes(&whole, &trickled) && left == trickled_left);
    bool asked = input.remaining >= 2 && memcmp(input.data, "\5\2", 2) == 0;
    REQUIRE(asked == (memmem(whole.data, whole.length, "canary", 6) != NULL));
    REQUIRE(status != PARSE_DONE || memmem(whole.data, whole.length, "\6a.test\1\273", 9));
}

const struct target socks5_target = {"socks5", run_socks5,
                                     SEEDS(SEED("\5\0\5\0\0\1\0\0\0\0\0\0SSH-2.0-"),
                                           SEED("\5\2\1\0\5\0\0\3\6p.test\4\0"), SEED("\5\2\1\1"),
                                           SEED("\5\0\5\5\0\4"))};
