#include "server/daemon/http/intake.h"

#include "common/limits.h"
#include "common/timer.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/route.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/err.h>

/* More than a TLS record, so that OpenSSL keeps back nothing that poll() cannot see. */
#define READ_SIZE (64 * KIB)
/* A shorter chunked body is not worth a second descriptor. */
#define DIRECT_AFTER_BYTES MIB

bool intake_open(struct request *request, struct error *err)
{
    AUTO_FREE char *encoding = request_header(request, WSI_TOKEN_HTTP_TRANSFER_ENCODING);
    AUTO_FREE char *length = request_header(request, WSI_TOKEN_HTTP_CONTENT_LENGTH);
    struct body *framing = &request->intake.framing;
    /* Only for POST, PUT and PATCH does libwebsockets take a missing length for a long body. It
     * would eat the next request. */
    bool endless = !length && request->verb[0] == 'P';
    request->last_on_connection = true;
    if (!body_begin(framing, encoding, length, err))
        return false;
    request->last_on_connection = endless || encoding;
    request->length = encoding ? -1 : (int64_t)framing->left;
    request->intake.unreadable = encoding && !endless;
    request->unread = request->length != 0 && !request->intake.unreadable;
    return true;
}

static bool check_size(const struct intake *intake, uint64_t size, struct error *err)
{
    const char *name = intake->limit_name;
    return size <= intake->most ||
           error_set(err, ERROR_TOO_LARGE,
                     "the body has %s%" PRIu64 " bytes, and may have %" PRIu64 "%s%s%s",
                     intake->framing.chunked ? "at least " : "", size, intake->most,
                     name ? " (limit " : "", name ?: "", name ? ")" : "");
}

bool request_limit_body(struct request *request, uint64_t most, const char *limit_name,
                        struct error *err)
{
    request->intake.most = most;
    request->intake.limit_name = limit_name;
    return check_size(&request->intake, (uint64_t)MAX(request->length, 0), err);
}

const struct error *request_why_left(const struct request *request)
{
    static const struct error LEFT = {.code = ERROR_CANCELLED, .message = "the client left"};
    return request->intake.refusal ?: &LEFT;
}

static bool wants_more(const struct request *request)
{
    return request->unread && !request->started && !request->intake.refusal;
}

static bool awaits_client(const struct request *request)
{
    return wants_more(request) && !request->paused && !request->intake.may_be_silent;
}

void intake_set_timeout(struct request *request)
{
    if (awaits_client(request))
        lws_set_timeout(request->wsi, PENDING_TIMEOUT_HTTP_CONTENT,
                        (int)request_limits(request)->socket_dead_s);
    else
        lws_set_timeout(request->wsi, NO_PENDING_TIMEOUT, 0);
}

void request_allow_silence(struct request *request)
{
    request->intake.may_be_silent = true;
    if (request->wsi && wants_more(request))
        intake_set_timeout(request);
}

static void refuse(struct request *request, const struct error *err)
{
    request->intake.refusal = NEW(struct error);
    *request->intake.refusal = *err;
    request->intake.on_refusal(request);
}

bool intake_check_readable(struct request *request)
{
    if (request->intake.unreadable)
        refuse(request, ERROR(ERROR_LENGTH_REQUIRED,
                              "only POST, PUT and PATCH take a chunked body; send Content-Length"));
    return !request->intake.unreadable;
}

/* A body can take hours, and its token was checked only with the head. */
static bool keeps_token(struct request *request)
{
    struct error err;
    if (!wants_more(request) || request_check_token(request, &err))
        return true;
    refuse(request, &err);
    return false;
}

static void take_chunks(struct request *request, const void *data, size_t size)
{
    struct intake *intake = &request->intake;
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;
    buffer_append(&intake->undecoded, data, size);
    enum parse_status status = body_read(&intake->framing, &intake->undecoded, &piece, &err);
    intake->arrived += size;
    intake->decoded += piece.length;
    if (status == PARSE_ERROR || !check_size(intake, intake->decoded, &err)) {
        refuse(request, &err);
        return;
    }
    if (status == PARSE_DONE && !keeps_token(request))
        return;
    request->unread = status != PARSE_DONE;
    intake->on_piece(request, piece.data, piece.length);
}

/* Returns 0 if nothing is ready, and -1 if nothing more will come. */
static ssize_t receive(struct request *request, void *data, size_t size)
{
    SSL *tls = lws_get_ssl(request->wsi);
    if (!tls) {
        ssize_t got = recv(request->intake.fd, data, size, 0);
        return got > 0 ? got : got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    }
    ERR_clear_error();
    int got = SSL_read(tls, data, (int)size);
    return got > 0 ? got : SSL_get_error(tls, got) == SSL_ERROR_WANT_READ ? 0 : -1;
}

static void stop_direct(struct intake *intake)
{
    if (!intake->poll)
        return;
    handle_free(STEAL(intake->poll));
    fd_close(&intake->fd);
}

/* libwebsockets does not write while it is stopped either, and would spin if it were asked to. */
static void stop_library(struct request *request, bool stopped)
{
    if (stopped == request->intake.library_stopped)
        return;
    request->intake.library_stopped = stopped;
    lws_rx_flow_control(request->wsi, !stopped);
    if (!stopped && request->output.length)
        lws_callback_on_writable(request->wsi);
}

static void on_readable(uv_poll_t *poll, int status, int events);

/* Chooses who reads the socket: libwebsockets, this file, or nobody. */
static void choose_reader(struct request *request)
{
    struct intake *intake = &request->intake;
    if (!wants_more(request))
        stop_direct(intake);
    stop_library(request, wants_more(request) && (request->paused || intake->poll));
    if (intake->poll && request->paused)
        uv_poll_stop(intake->poll);
    else if (intake->poll && !uv_is_active((uv_handle_t *)intake->poll))
        uv_poll_start(intake->poll, UV_READABLE, on_readable);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct request *request = poll->data;
    SCRATCH uint8_t data[READ_SIZE];
    ssize_t got = status < 0 ? -1 : receive(request, data, sizeof(data));
    if (got < 0) {
        /* libwebsockets then finds it closed. */
        shutdown(request->intake.fd, SHUT_RDWR);
        stop_direct(&request->intake);
    } else if (got > 0 && wants_more(request)) {
        take_chunks(request, data, (size_t)got);
        intake_set_timeout(request);
    }
    choose_reader(request);
}

/* libuv allows one watcher for a descriptor, and libwebsockets still writes to its own. */
static void start_direct(struct request *request)
{
    struct intake *intake = &request->intake;
    intake->fd = fcntl(lws_get_socket_fd(request->wsi), F_DUPFD_CLOEXEC, 0);
    if (intake->fd < 0) {
        refuse(request, ERROR(ERROR_INTERNAL, "cannot read a long body: %s", strerror(errno)));
        return;
    }
    intake->poll = NEW(uv_poll_t);
    uv_poll_init(request->http->loop, intake->poll, intake->fd);
    intake->poll->data = request;
}

void intake_feed(struct request *request, const void *data, size_t size)
{
    struct intake *intake = &request->intake;
    if (!intake->framing.chunked) {
        size = MIN(size, intake->framing.left);
        intake->framing.left -= size;
        if (intake->framing.left == 0)
            keeps_token(request);
        request->unread = intake->framing.left > 0;
        if (size > 0 && !request->started && !intake->refusal)
            intake->on_piece(request, data, size);
    } else if (wants_more(request)) {
        take_chunks(request, data, size);
        if (wants_more(request) && !intake->poll && intake->arrived > DIRECT_AFTER_BYTES)
            start_direct(request);
    }
    choose_reader(request);
}

void request_pause(struct request *request, bool paused)
{
    if (!request->wsi)
        return;
    request->paused = paused;
    choose_reader(request);
    if (wants_more(request))
        intake_set_timeout(request);
}

void intake_review(struct request *request)
{
    if (!request->upgrading && !keeps_token(request))
        choose_reader(request);
    if (!request->started && !request->upgrading && !awaits_client(request))
        intake_set_timeout(request);
}

void intake_close(struct intake *intake)
{
    stop_direct(intake);
    buffer_free(&intake->undecoded);
}
