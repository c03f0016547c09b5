/* GET /files: a file from the guest, at the client's pace. It is always an attachment of no
 * particular type, since a signed URL is on the console's origin. */
#include "common/text.h"
#include "server/daemon/e2b/files.h"
#include "server/daemon/sessions/worker_call.h"

struct file_download {
    struct worker_call call;
    struct request *request;
    bool started;
};

static void download_start(struct file_download *download)
{
    if (download->started)
        return;
    const char *path = request_query(download->request, "path"), *slash = strrchr(path, '/');
    respond_as_attachment(download->request, slash ? slash + 1 : path);
    respond_start(download->request, 200, "application/octet-stream", download->call.size);
    download->started = true;
}

static void on_data(void *owner, const uint8_t *data, size_t size)
{
    struct file_download *download = owner;
    download_start(download);
    respond_write(download->request, data, size);
    if (respond_congested(download->request))
        stream_pause(download->call.stream);
}

static void download_finish(struct file_download *download, const struct error *err)
{
    worker_call_leave(&download->call);
    if (err && !download->started) {
        respond_error(download->request, err);
    } else {
        download_start(download);
        respond_finish(download->request, !err);
    }
    free(download);
}

static void on_answer(void *owner, json_t *body)
{
    struct file_download *download = owner;
    json_auto_t *answer = body;
    struct error err;
    bool sound =
        !e2b_file_failed(answer, &err) &&
        (download->call.in_pieces || error_set(&err, ERROR_BAD_REQUEST, "%.300s is a folder",
                                               request_query(download->request, "path")));
    download_finish(download, sound ? NULL : &err);
}

static void on_drain(void *owner)
{
    struct file_download *download = owner;
    stream_resume(download->call.stream);
}

static void on_leave(void *owner)
{
    struct file_download *download = owner;
    download_finish(download, request_why_left(download->request));
}

void e2b_download(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_drain = on_drain, .on_leave = on_leave};
    struct session *session = e2b_session(owner, request);
    if (!session)
        return;
    struct error err;
    json_t *params = e2b_file_params(request, request_query(request, "path") ?: "", &err);
    if (!params) {
        respond_error(request, &err);
        return;
    }
    struct file_download *download = NEW(struct file_download);
    *download =
        (struct file_download){{on_answer, download, on_data, .waits_for_room = true}, request};
    request_watch(request, &OPS, download);
    worker_call_start(&download->call, session, request_token(request), request_base_url(request),
                      "file_get", params);
}
