/* Writes a request's answer, at the pace at which its client reads. */
#include "common/limits.h"
#include "common/log.h"
#include "common/percent.h"
#include "common/text.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/route.h"
#include "server/daemon/http/status.h"
#include "server/protocol/jobs.h"

#include <inttypes.h>
#include <unistd.h>

#define WRITE_SIZE MIB

void respond_header(struct request *request, const char *name, const char *value)
{
    AUTO_FREE char *printable = xstrdup(value);
    text_make_printable(printable);
    buffer_printf(&request->headers, "%s: %s\r\n", name, printable);
}

void respond_as_attachment(struct request *request, const char *file_name)
{
    AUTO_BUFFER struct buffer value = {0};
    buffer_append_text(&value, "attachment; filename*=UTF-8''");
    percent_encode(&value, file_name, "-._");
    respond_header(request, "Content-Disposition", buffer_text(&value));
}

static void response_wake(struct request *request)
{
    if (request->wsi && !request->upgrading && !request->woken)
        lws_callback_on_writable(request->wsi);
    request->woken = true;
}

static void respond_default_header(struct request *request, const char *name, const char *value)
{
    AUTO_FREE char *start = xasprintf("%s: ", name);
    if (!strstr(buffer_text(&request->headers), start))
        respond_header(request, name, value);
}

void respond_start(struct request *request, int status, const char *content_type, int64_t size)
{
    request->http->ops->on_answer(request->http->owner, request->route, status);
    request->started = true;
    request_pause(request, false);
    request->chunked = size < 0;
    bool from_file = request->file >= 0 || text_equal(content_type, "application/octet-stream");
    request->promised = request->chunked || from_file ? 0 : (uint64_t)size;
    request->last_on_connection |= request->unread || request->upgrading;

    respond_header(request, "Content-Type", content_type);
    respond_header(request, "X-Content-Type-Options", "nosniff");
    respond_header(request, "Referrer-Policy", "no-referrer");
    respond_default_header(request, "Cache-Control", "no-store");
    respond_default_header(request, "Content-Security-Policy", "sandbox; default-src 'none'");
    if (request->last_on_connection)
        respond_header(request, "Connection", "close");
    if (request->chunked)
        respond_header(request, "Transfer-Encoding", "chunked");
    else
        buffer_printf(&request->headers, "Content-Length: %" PRId64 "\r\n", size);

    buffer_printf(&request->output, "HTTP/1.1 %d %s\r\n%s\r\n", status, status_text(status),
                  buffer_text(&request->headers));
    response_wake(request);
}

void respond_write(struct request *request, const void *data, size_t size)
{
    request->promised -= MIN(size, request->promised);
    if (!request->wsi || size == 0 || text_equal(request->verb, "HEAD"))
        return;
    body_write(request->chunked, data, size, false, &request->output);
    response_wake(request);
}

bool respond_congested(const struct request *request)
{
    return request->output.length > WRITE_SIZE;
}

void respond_finish(struct request *request, bool whole)
{
    if (!whole)
        request->last_on_connection = true;
    else if (!text_equal(request->verb, "HEAD"))
        body_write(request->chunked, NULL, 0, true, &request->output);
    request->finished = true;
    response_wake(request);
    request_release(request);
}

static void respond_whole(struct request *request, int status, const char *content_type,
                          const void *data, size_t size)
{
    respond_start(request, status, content_type, (int64_t)size);
    respond_write(request, data, size);
    respond_finish(request, true);
}

void respond_bytes(struct request *request, const char *content_type, const void *data, size_t size)
{
    respond_whole(request, HTTP_STATUS_OK, content_type, data, size);
}

void respond_divert(struct request *request, struct diversion *diversion)
{
    diversion->outer = request->diversion;
    request->diversion = diversion;
}

static void respond_json_now(struct request *request, int status, json_t *body)
{
    struct diversion *diversion = request->diversion;
    if (diversion) {
        request->diversion = diversion->outer;
        request->ops = NULL;
        diversion->on_answer(diversion->owner, status, body);
        return;
    }
    const struct route_dialect *dialect = request->route ? request->route->dialect : NULL;
    struct error err;
    if (dialect && dialect->refuse && outcome_failed(body, &err) &&
        dialect->refuse(request->route_owner, request, &err)) {
        json_decref(body);
        return;
    }
    if (dialect && dialect->translate)
        body = dialect->translate(request, status, body);
    if (status == HTTP_STATUS_UNAUTHORIZED)
        respond_default_header(request, "WWW-Authenticate",
                               request->http->ops->challenge(request->http->owner, request->route)
                                   ?: "Bearer");
    if (status == HTTP_STATUS_SERVICE_UNAVAILABLE)
        respond_default_header(request, "Retry-After", "5");
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, body);
    json_decref(body);
    buffer_put_u8(&text, '\n');
    respond_whole(request, status, "application/json", text.data,
                  status == HTTP_STATUS_NO_CONTENT ? 0 : text.length);
}

struct pending_answer {
    struct request *request;
    int status;
    json_t *body;
};

static void on_synced(void *owner, const struct error *err)
{
    AUTO_FREE struct pending_answer *answer = owner;
    json_auto_t *body = answer->body;
    if (err)
        respond_error(answer->request, err);
    else
        respond_json_now(answer->request, answer->status, STEAL(body));
}

/* A change is confirmed only once the disk has it. */
void respond_json(struct request *request, int status, json_t *body)
{
    const struct error *refusal = request->intake.refusal;
    if (refusal && status >= HTTP_STATUS_BAD_REQUEST) {
        status = error_http_status(refusal->code);
        json_replace(&body, json_pack("{so}", "error", error_to_json(refusal)));
    }
    AUTO_FREE struct pending_answer *answer = NEW(struct pending_answer);
    *answer = (struct pending_answer){request, status, body};
    bool confirms = status < HTTP_STATUS_BAD_REQUEST && !text_equal(request->verb, "GET");
    if (confirms && request->http->ops->await_disk(request->http->owner, on_synced, answer)) {
        request->ops = NULL;
        answer = NULL;
    } else {
        respond_json_now(request, status, body);
    }
}

void respond_error(struct request *request, const struct error *err)
{
    if (err->code == ERROR_INTERNAL)
        log_error("%s %s: %s", request->verb, request->path, err->message);
    respond_json(request, error_http_status(err->code),
                 json_pack("{so}", "error", error_to_json(err)));
}

void respond_outcome(struct request *request, json_t *body, const struct error *err)
{
    if (body)
        respond_json(request, HTTP_STATUS_OK, body);
    else
        respond_error(request, err);
}

void respond_file(struct request *request, const char *content_type, int fd, uint64_t size)
{
    request->file = fd;
    request->file_left = text_equal(request->verb, "HEAD") ? 0 : size;
    lseek(fd, 0, SEEK_SET);
    respond_start(request, HTTP_STATUS_OK, content_type, (int64_t)size);
    respond_finish(request, true);
}

static bool response_read_file(struct request *request)
{
    size_t wanted = MIN(request->file_left, WRITE_SIZE);
    ssize_t got = read(request->file, buffer_reserve(&request->output, wanted), wanted);
    if (got <= 0)
        return false;
    request->output.length += (size_t)got;
    request->file_left -= (uint64_t)got;
    return true;
}

static int response_complete(struct request *request)
{
    struct lws *wsi = request->wsi;
    bool last = request->last_on_connection, still_sending = request->unread;
    int grace_s = (int)request_limits(request)->socket_ping_s;
    request_detach(request);
    if (!still_sending)
        return last || lws_http_transaction_completed(wsi) ? -1 : 0;
    /* Closing on unread data resets the connection, and the client would never see the refusal. */
    shutdown(lws_get_socket_fd(wsi), SHUT_WR);
    lws_set_timeout(wsi, PENDING_TIMEOUT_HTTP_CONTENT, grace_s);
    return 0;
}

int response_on_writable(struct request *request)
{
    struct lws *wsi = request->wsi;
    request->woken = false;
    if (request->file_left && request->output.length == 0 && !response_read_file(request))
        return -1;

    /* HTTP/1 puts nothing before the data, so this write needs no LWS_PRE. */
    bool was_congested = respond_congested(request);
    size_t size = MIN(request->output.length, WRITE_SIZE);
    if (size && lws_write(wsi, request->output.data, size, LWS_WRITE_HTTP) < 0)
        return -1;
    buffer_consume(&request->output, size);

    if (request->output.length || request->file_left || lws_partial_buffered(wsi)) {
        lws_set_timeout(wsi, PENDING_TIMEOUT_HTTP_CONTENT,
                        (int)request_limits(request)->socket_dead_s);
        lws_callback_on_writable(wsi);
    } else if (request->finished) {
        return response_complete(request);
    } else {
        intake_set_timeout(request);
    }
    if (was_congested && !respond_congested(request) && request->ops && request->ops->on_drain)
        request->ops->on_drain(request->owner);
    return 0;
}
