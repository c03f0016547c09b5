/* An upload, passed to the session's worker as it arrives. The guest gets the file only once the
 * form has proved whole. */
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/http/multipart.h"
#include "server/daemon/http/request.h"
#include "server/daemon/sessions/relay.h"

struct upload {
    struct sessions *sessions;
    struct request *request;
    struct multipart form;
    struct stream *stream; /* once the file's name is known */
};

/* Steals `answer`, or gives `err` if that is NULL. */
static void upload_finish(struct upload *upload, json_t *answer, const struct error *err)
{
    stream_fail(upload->stream, ERROR(ERROR_CANCELLED, "the upload is over"));
    respond_outcome(upload->request, answer, err);
    multipart_free(&upload->form);
    free(upload);
}

static void on_worker_drain(void *owner)
{
    struct upload *upload = owner;
    request_pause(upload->request, false);
}

static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct upload *upload = owner;
    const char *path = json_get_string(result, "path", "");
    upload->stream = NULL;
    upload_finish(
        upload,
        err ? NULL : json_pack("{ss+ ss}", "message", "The file is at ", path, "path", path), err);
}

static bool upload_begin(struct upload *upload, struct error *err)
{
    static const struct stream_ops OPS = {
        .on_drain = on_worker_drain, .on_close = on_worker_close, .bulk = true};
    struct request *request = upload->request;
    const struct token *token = request_token(request);
    struct session *session =
        sessions_running(upload->sessions, token, request_part(request, "id"), err);
    if (session)
        upload->stream = session_open_stream(
            session, token, request_base_url(request),
            json_pack("{ss ss sb s{ss sb}}", "op", "ask", "method", "file_upload", "raw", true,
                      "params", "name", upload->form.file_name, "fixed_folder", true),
            &OPS, upload);
    return session;
}

static bool upload_feed(struct upload *upload, const void *data, size_t size, struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!multipart_feed(&upload->form, data, size, &contents, err) ||
        (upload->form.file_name && !upload->stream && !upload_begin(upload, err)))
        return false;
    if (contents.length == 0)
        return true;
    stream_write(upload->stream, contents.data, contents.length);
    if (stream_congested(upload->stream))
        request_pause(upload->request, true);
    return true;
}

static void on_body(void *owner, const void *data, size_t size)
{
    struct upload *upload = owner;
    struct error err;
    if (!(size ? upload_feed(upload, data, size, &err) : multipart_finish(&upload->form, &err)))
        upload_finish(upload, NULL, &err);
    else if (size == 0)
        stream_end(upload->stream);
}

static void on_leave(void *owner)
{
    upload_finish(owner, NULL, ERROR(ERROR_CANCELLED, "the client left"));
}

void browserbase_upload(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_body = on_body, .on_leave = on_leave};
    struct sessions *sessions = ((struct browserbase *)owner)->sessions;
    if (!relay_session(sessions, request))
        return;
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){sessions, request};
    AUTO_FREE char *type = request_header(request, WSI_TOKEN_HTTP_CONTENT_TYPE);
    int64_t most = request_limits(request)->file_bytes;
    struct error err;
    if (!request_limit_body(request, (uint64_t)most, "file_bytes", &err) ||
        !multipart_open(&upload->form, type, &err))
        upload_finish(upload, NULL, &err);
    else
        request_watch(request, &OPS, upload);
}
