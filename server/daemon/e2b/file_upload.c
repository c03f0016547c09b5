/* POST /files: one file as it is, or a form of them, either perhaps in gzip. Each goes to the guest
 * as a call of its own while it arrives, and takes its place there only once it is whole. */
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/files.h"
#include "server/daemon/e2b/signed_url.h"
#include "server/daemon/http/gunzip.h"
#include "server/daemon/http/multipart.h"
#include "server/daemon/http/request.h"
#include "server/daemon/sessions/worker_call.h"

#include <errno.h>

#define FILES_MAX 10000
/* For a form's headers and gzip's, around a file of the greatest size. */
#define FRAMING_MAX MIB

struct file_upload {
    struct e2b *e2b;
    struct request *request;
    const char *path; /* or NULL, for the names in the form */
    bool is_form, is_gzip;

    struct buffer input; /* as it came */
    bool input_ended;
    struct gunzip gunzip;
    struct multipart form;

    struct worker_call call;
    bool committing; /* the call has all of its file */
    bool sent_last;
    json_t *written;
};

static bool is_disk_full(const struct error *err)
{
    return text_ends_with(err->message, strerror(ENOSPC)) ||
           text_ends_with(err->message, strerror(EDQUOT));
}

static void upload_finish(struct file_upload *upload, const struct error *why)
{
    worker_call_leave(&upload->call);
    struct error err = why ? *why : (struct error){0};
    if (why && json_array_size(upload->written) > 0)
        error_prefix(&err, "after writing %zu of the files", json_array_size(upload->written));
    if (!why)
        e2b_respond(upload->request, 200, json_incref(upload->written));
    else if (is_disk_full(why))
        e2b_respond_failure(upload->request, 507, err.message);
    else
        respond_error(upload->request, &err);
    buffer_free(&upload->input);
    gunzip_free(&upload->gunzip);
    multipart_free(&upload->form);
    json_decref(upload->written);
    free(upload);
}

static bool check_name(const struct file_upload *upload, const char *name, struct error *err)
{
    if (json_array_size(upload->written) == FILES_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a form may have %d files", FILES_MAX);
    return !signed_url_is_used(upload->request) || !strchr(name, '/') ||
           error_set(err, ERROR_BAD_REQUEST,
                     "a URL that was signed with no path takes only a file's name, with no folder");
}

static bool start_file(struct file_upload *upload, struct error *err)
{
    struct request *request = upload->request;
    const char *path = upload->path ?: upload->form.file_name;
    struct session *session = e2b_running(upload->e2b, request_token(request), err);
    json_t *params = session && (upload->path || check_name(upload, path, err))
                         ? e2b_file_params(request, path, err)
                         : NULL;
    if (!params)
        return false;
    if (!upload->is_form && !upload->is_gzip && request_length(request) >= 0)
        json_object_set_new(params, "size", json_integer(request_length(request)));
    worker_call_start(&upload->call, session, request_token(request), request_base_url(request),
                      "file_put", params);
    return true;
}

static void commit_file(struct file_upload *upload)
{
    worker_call_end_data(&upload->call);
    upload->committing = true;
}

static bool send_piece(struct file_upload *upload, const struct buffer *piece, struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (upload->is_form) {
        if (!multipart_feed(&upload->form, piece->data, piece->length, &contents, err))
            return false;
        if (!upload->form.file_name)
            return true;
        piece = &contents;
    }
    if (!worker_call_is_under_way(&upload->call) && !start_file(upload, err))
        return false;
    if (piece->length > 0)
        worker_call_write(&upload->call, piece->data, piece->length);
    if (upload->form.state != MULTIPART_BETWEEN)
        return true;
    if (upload->path)
        return error_set(err, ERROR_BAD_REQUEST, "with ?path=, the form must have one file");
    commit_file(upload);
    multipart_next(&upload->form);
    return true;
}

static bool is_held_up(const struct file_upload *upload)
{
    return upload->committing || worker_call_congested(&upload->call);
}

/* Passes on what has come, for as long as the worker takes it. */
static bool send_input(struct file_upload *upload, struct error *err)
{
    for (bool more = true; more && !is_held_up(upload);) {
        AUTO_BUFFER struct buffer piece = {0};
        /* Nothing is added to what a form kept back at the end of a file, so that stays bounded. */
        bool behind = upload->form.pending.length > 2 * MULTIPART_HEAD_MAX;
        if (!behind && !upload->is_gzip) {
            piece = upload->input;
            upload->input = (struct buffer){0};
        } else if (!behind && !gunzip_step(&upload->gunzip, &upload->input, &piece, err)) {
            return false;
        }
        more = behind || piece.length > 0 || upload->input.length > 0;
        if (!send_piece(upload, &piece, err))
            return false;
    }
    request_pause(upload->request, is_held_up(upload) && !upload->input_ended);
    if (is_held_up(upload) || !upload->input_ended)
        return true;
    if ((upload->is_gzip && !gunzip_finish(&upload->gunzip, err)) ||
        (upload->is_form && !multipart_finish(&upload->form, err)))
        return false;
    commit_file(upload);
    upload->sent_last = true;
    return true;
}

static void upload_advance(void *owner)
{
    struct error err;
    if (!send_input(owner, &err))
        upload_finish(owner, &err);
}

static void on_written(void *owner, json_t *body)
{
    struct file_upload *upload = owner;
    json_auto_t *answer = body;
    struct error err;
    if (e2b_file_failed(answer, &err)) {
        upload_finish(upload, &err);
        return;
    }
    if (!upload->committing) {
        upload_finish(upload, ERROR(ERROR_GUEST_FAILED, "the guest did not take all of the file"));
        return;
    }
    const char *path = json_get_string(answer, "path", ""), *slash = strrchr(path, '/');
    json_array_append_new(upload->written, json_pack("{ss ss ss}", "name", slash ? slash + 1 : path,
                                                     "type", "file", "path", path));
    upload->committing = false;
    if (upload->sent_last)
        upload_finish(upload, NULL);
    else
        upload_advance(upload);
}

/* Only a raw call can have a body. This one's answer is always JSON. */
static void on_data(void *owner, const uint8_t *data, size_t size)
{
}

static void on_body(void *owner, const void *data, size_t size)
{
    struct file_upload *upload = owner;
    buffer_append(&upload->input, data, size);
    upload->input_ended = size == 0;
    upload_advance(upload);
}

static void on_leave(void *owner)
{
    struct file_upload *upload = owner;
    upload_finish(upload, request_why_left(upload->request));
}

static bool upload_admit(struct file_upload *upload, struct error *err)
{
    struct request *request = upload->request;
    if (!request->wsi)
        return error_set(err, ERROR_CANCELLED, "the client left");
    AUTO_FREE char *type = request_header(request, WSI_TOKEN_HTTP_CONTENT_TYPE);
    AUTO_FREE char *encoding = request_header(request, WSI_TOKEN_HTTP_CONTENT_ENCODING);
    const char *path = request_query(request, "path");
    upload->path = path && *path ? path : NULL;
    upload->is_form = type && strncasecmp(type, "multipart/", strlen("multipart/")) == 0;
    upload->is_gzip = encoding && strcasecmp(encoding, "gzip") == 0;
    upload->gunzip.most = (uint64_t)request_limits(request)->file_bytes + FRAMING_MAX;
    if (encoding && !upload->is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_BAD_REQUEST, "the only Content-Encoding is gzip");
    if (!upload->is_form && !upload->path)
        return error_set(err, ERROR_BAD_REQUEST, "a body that is not a form needs ?path=");
    if (upload->is_form && !multipart_open(&upload->form, type, err))
        return false;
    AUTO_FREE char *fetch_mode = request_custom_header(request, "sec-fetch-mode:");
    upload->form.several = true;
    upload->form.name_is_optional = upload->path;
    upload->form.from_fetch = fetch_mode;
    return request_limit_body(request, upload->gunzip.most, "file_bytes", err);
}

void e2b_upload(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_body = on_body, .on_leave = on_leave};
    struct file_upload *upload = NEW(struct file_upload);
    *upload = (struct file_upload){
        .e2b = owner,
        .request = request,
        .call = {on_written, upload, on_data, upload_advance, .waits_for_room = true},
        .written = json_array(),
    };
    struct error err;
    if (upload_admit(upload, &err))
        request_watch(request, &OPS, upload);
    else
        upload_finish(upload, &err);
}
