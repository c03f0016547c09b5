#include "server/worker/egress/socks5.h"

#include <string.h>
#include <sys/socket.h>

#define VERSION_SOCKS 5
#define VERSION_PASSWORD 1
#define COMMAND_CONNECT 1
#define SUCCEEDED 0

enum method {
    METHOD_NONE = 0,
    METHOD_PASSWORD = 2,
};

enum address_type {
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
};

static const char *const FAILURES[] = {
    [2] = "its rules do not allow the connection", [3] = "it cannot reach that network",
    [4] = "it cannot find or reach that host",     [5] = "the site refused the connection",
    [6] = "the site did not answer in time",       [7] = "it does not make connections",
    [8] = "it does not take that kind of address",
};

static void put_text(struct buffer *out, const char *text)
{
    buffer_put_u8(out, (uint8_t)strlen(text));
    buffer_append_text(out, text);
}

static enum parse_status fail(struct error *err, const char *reason)
{
    error_set(err, ERROR_INTERNAL, "%s", reason);
    return PARSE_ERROR;
}

void socks5_start(struct socks5 *socks, const struct upstream_proxy *proxy,
                  const struct endpoint *to, struct buffer *out)
{
    *socks = (struct socks5){proxy, to, SOCKS5_GREETED};
    uint8_t methods = proxy->user ? 2 : 1;
    buffer_append(out, (uint8_t[]){VERSION_SOCKS, methods, METHOD_NONE, METHOD_PASSWORD},
                  2u + methods);
}

static void ask_to_connect(struct socks5 *socks, struct buffer *out)
{
    const struct host *host = &socks->to->host;
    enum address_type type = host->address.family == AF_INET    ? TYPE_IPV4
                             : host->address.family == AF_INET6 ? TYPE_IPV6
                                                                : TYPE_NAME;
    buffer_append(out, (uint8_t[]){VERSION_SOCKS, COMMAND_CONNECT, 0, type}, 4);
    if (type == TYPE_NAME)
        put_text(out, host->name);
    else
        buffer_append(out, host->address.bytes, type == TYPE_IPV4 ? 4 : 16);
    buffer_put_u16(out, socks->to->port);
    socks->step = SOCKS5_CONNECTING;
}

static void sign_in(struct socks5 *socks, struct buffer *out)
{
    buffer_put_u8(out, VERSION_PASSWORD);
    put_text(out, socks->proxy->user);
    put_text(out, socks->proxy->password);
    socks->step = SOCKS5_SIGNING_IN;
}

/* The last answer ends with the address that the proxy connected from, which is of no use here. */
static enum parse_status skip_address(struct reader *answer, struct error *err)
{
    reader_u8(answer);
    uint8_t type = reader_u8(answer);
    if (!answer->failed && type != TYPE_IPV4 && type != TYPE_IPV6 && type != TYPE_NAME)
        return fail(err, "its answer is malformed");
    reader_bytes(answer, type == TYPE_IPV4 ? 4 : type == TYPE_IPV6 ? 16 : reader_u8(answer));
    reader_u16(answer);
    return answer->failed ? PARSE_NEED_MORE : PARSE_DONE;
}

/* Every answer starts with a version and a status, which for the greeting is the chosen method. */
static enum parse_status read_answer(struct socks5 *socks, struct reader *answer,
                                     struct buffer *out, struct error *err)
{
    uint8_t version = reader_u8(answer), status = reader_u8(answer);
    if (answer->failed)
        return PARSE_NEED_MORE;
    /* Servers disagree on the version that answers a password. */
    if (version != VERSION_SOCKS && socks->step != SOCKS5_SIGNING_IN)
        return fail(err, "it does not speak SOCKS5");

    if (socks->step == SOCKS5_CONNECTING && status == SUCCEEDED)
        return skip_address(answer, err);
    if (socks->step == SOCKS5_CONNECTING)
        return fail(err, status < ARRAY_SIZE(FAILURES) && FAILURES[status] ? FAILURES[status]
                                                                           : "it failed");
    if (status == SUCCEEDED)
        ask_to_connect(socks, out);
    else if (socks->step == SOCKS5_GREETED && status == METHOD_PASSWORD && socks->proxy->user)
        sign_in(socks, out);
    else
        return fail(err, socks->proxy->user ? "it refused the user name and password"
                                            : "it wants a user name and password");
    return PARSE_DONE;
}

enum parse_status socks5_advance(struct socks5 *socks, struct buffer *in, struct buffer *out,
                                 struct error *err)
{
    for (bool last = false; !last;) {
        last = socks->step == SOCKS5_CONNECTING;
        struct reader answer = reader_of(in->data, in->length);
        enum parse_status status = read_answer(socks, &answer, out, err);
        if (status != PARSE_DONE)
            return status;
        buffer_consume(in, in->length - answer.remaining);
    }
    return PARSE_DONE;
}
