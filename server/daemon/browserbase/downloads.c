/* A session's released downloads: all in a zip file, as a list, or one by one. */
#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/browserbase/download_reader.h"
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/browserbase/zip.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/request.h"

#define PAGE_DEFAULT 20

static const struct field LIST_FIELDS[] = {
    {"sessionId", FIELD_TEXT, .required = true, .min = 1, 63},
    {"filename", FIELD_TEXT},
    {"mimeType", FIELD_TEXT},
    {"minSize", FIELD_INTEGER},
    {"maxSize", FIELD_INTEGER},
    {"createdAfter", FIELD_TEXT},
    {"createdBefore", FIELD_TEXT},
    {"limit", FIELD_INTEGER, .min = 1, 1000},
    {"offset", FIELD_INTEGER, .min = 0, INT32_MAX},
    {0},
};

struct fetch {
    struct request *request;
    char *session;
    json_t *params; /* of a list; or {id}, for one download */
    struct download_reader *reader;
    bool wants_bytes, started, broken;

    json_t *files; /* that are yet to be sent, the current one first */
    struct zip *zip;
    struct buffer zipped;
};

static void fetch_free(struct fetch *fetch)
{
    download_reader_free(fetch->reader);
    zip_free(fetch->zip);
    buffer_free(&fetch->zipped);
    json_decref(fetch->params);
    json_decref(fetch->files);
    free(fetch->session);
    free(fetch);
}

static void fetch_answer(struct fetch *fetch, json_t *answer)
{
    respond_json(fetch->request, 200, answer);
    fetch_free(fetch);
}

static void on_failure(void *owner, const struct error *err)
{
    struct fetch *fetch = owner;
    if (fetch->started)
        respond_finish(fetch->request, false);
    else
        respond_error(fetch->request, err);
    fetch_free(fetch);
}

static void on_leave(void *owner)
{
    on_failure(owner, ERROR(ERROR_CANCELLED, "the client left"));
}

static void on_drain(void *owner)
{
    struct fetch *fetch = owner;
    download_reader_pause(fetch->reader, false);
}

static int64_t time_of(const json_t *object, const char *name, int64_t fallback)
{
    int64_t ms;
    return clock_parse(json_get_string(object, name, ""), &ms) ? ms : fallback;
}

static bool is_released(const json_t *download)
{
    return text_equal(json_get_string(download, "state", NULL), "released");
}

static const struct error *why_withheld(const struct fetch *fetch, const json_t *download,
                                        struct error *err)
{
    const char *state = json_get_string(download, "state", "");
    AUTO_FREE char *remedy =
        text_equal(state, "held")
            ? xasprintf("; an operator can run `deskbox session release %s %.32s`", fetch->session,
                        json_get_string(download, "id", ""))
            : xstrdup("");
    return error_made(err, ERROR_WRONG_STATE, "the download \"%.100s\" is %.20s: %.200s%s",
                      json_get_string(download, "name", ""), state,
                      json_get_string(download, "reason", "it is not released"), remedy);
}

/* Bytes */

/* The answer starts only with the first of them, so that an early failure still has a message. */
static void send_bytes(struct fetch *fetch, const void *data, size_t size)
{
    if (!fetch->started) {
        const json_t *file = json_array_get(fetch->files, 0);
        respond_as_attachment(fetch->request,
                              fetch->zip ? "downloads.zip" : json_get_string(file, "name", ""));
        respond_start(fetch->request, 200,
                      fetch->zip ? "application/zip" : "application/octet-stream", -1);
    }
    fetch->started = true;
    respond_write(fetch->request, data, size);
    if (respond_congested(fetch->request))
        download_reader_pause(fetch->reader, true);
}

static void on_data(void *owner, const void *data, size_t size)
{
    struct fetch *fetch = owner;
    if (!fetch->zip) {
        send_bytes(fetch, data, size);
        return;
    }
    fetch->broken |= !zip_write(fetch->zip, data, size);
    send_bytes(fetch, fetch->zipped.data, fetch->zipped.length);
    buffer_clear(&fetch->zipped);
}

static void read_first_file(struct fetch *fetch)
{
    json_t *file = json_array_get(fetch->files, 0);
    if (fetch->zip)
        fetch->broken |= !zip_add(fetch->zip, json_get_string(file, "name", ""),
                                  time_of(file, "created", 0), json_get_integer(file, "size", 0));
    download_reader_read(fetch->reader, file);
}

static void on_file_end(void *owner)
{
    struct fetch *fetch = owner;
    bool last = json_array_size(fetch->files) == 1;
    if (fetch->broken || (last && fetch->zip && !zip_finish(fetch->zip))) {
        on_failure(fetch, ERROR(ERROR_INTERNAL, "the zip file could not be written"));
    } else if (last) {
        send_bytes(fetch, fetch->zipped.data, fetch->zipped.length);
        respond_finish(fetch->request, true);
        fetch_free(fetch);
    } else {
        json_array_remove(fetch->files, 0);
        read_first_file(fetch);
    }
}

/* What each route makes of the list */

/* Leaves the released ones in `files`, and returns the last that will not come by itself. One that
 * is held and has no reason yet is still being scanned or released. */
static const json_t *choose_released(struct fetch *fetch, json_t *downloads)
{
    const json_t *withheld = NULL;
    size_t index, count = 0;
    json_t *download;
    json_array_foreach(downloads, index, download)
        if (is_released(download)) {
            json_array_append(fetch->files, download);
        } else if (json_get_string(download, "reason", NULL) ||
                   !text_equal(json_get_string(download, "state", NULL), "held")) {
            withheld = download;
            count++;
        }
    AUTO_FREE char *text = xasprintf("%zu", count);
    respond_header(fetch->request, "X-Deskbox-Withheld", text);
    return withheld;
}

/* Browserbase's examples ask again until the answer has any bytes, so no files give none. */
static void on_list_for_zip(void *owner, json_t *downloads)
{
    struct fetch *fetch = owner;
    const json_t *withheld = choose_released(fetch, downloads);
    struct error err;
    if (json_array_size(fetch->files)) {
        fetch->zip = zip_new(&fetch->zipped);
        read_first_file(fetch);
    } else if (withheld) {
        on_failure(fetch, why_withheld(fetch, withheld, &err));
    } else {
        respond_bytes(fetch->request, "application/zip", "", 0);
        fetch_free(fetch);
    }
}

static json_t *describe(const struct fetch *fetch, const json_t *download)
{
    return json_pack("{ss++ ss ss ss sI ss ss}", "id", fetch->session, ".",
                     json_get_string(download, "id", ""), "sessionId", fetch->session, "filename",
                     json_get_string(download, "name", ""), "mimeType",
                     json_get_string(download, "type", ""), "size",
                     (json_int_t)json_get_integer(download, "size", 0), "checksum",
                     json_get_string(download, "sha256", ""), "createdAt",
                     json_get_string(download, "created", ""));
}

static bool passes_filters(const json_t *params, const json_t *download)
{
    const char *name = json_get_string(download, "name", "");
    const char *type = json_get_string(download, "type", "");
    int64_t size = json_get_integer(download, "size", 0), time_ms = time_of(download, "created", 0);
    return text_equal(name, json_get_string(params, "filename", name)) &&
           text_equal(type, json_get_string(params, "mimeType", type)) &&
           size >= json_get_integer(params, "minSize", 0) &&
           size <= json_get_integer(params, "maxSize", INT64_MAX) &&
           time_ms >= time_of(params, "createdAfter", 0) &&
           time_ms <= time_of(params, "createdBefore", INT64_MAX);
}

static void on_list_for_page(void *owner, json_t *downloads)
{
    struct fetch *fetch = owner;
    json_int_t limit = json_get_integer(fetch->params, "limit", PAGE_DEFAULT);
    json_int_t offset = json_get_integer(fetch->params, "offset", 0), total = 0;
    json_t *page = json_array(), *download;
    size_t index;
    choose_released(fetch, downloads);
    json_array_foreach(fetch->files, index, download)
        if (passes_filters(fetch->params, download) && total++ >= offset && total <= offset + limit)
            json_array_append_new(page, describe(fetch, download));
    fetch_answer(fetch, json_pack("{so sI sI sI}", "downloads", page, "total", total, "limit",
                                  limit, "offset", offset));
}

static void on_list_for_one(void *owner, json_t *downloads)
{
    struct fetch *fetch = owner;
    json_t *download = NULL;
    for (size_t i = 0; i < json_array_size(downloads); i++)
        if (json_equal(json_object_get(json_array_get(downloads, i), "id"),
                       json_object_get(fetch->params, "id")))
            download = json_array_get(downloads, i);
    struct error err;
    if (!download) {
        on_failure(fetch, ERROR(ERROR_NOT_FOUND, "the session has no such download"));
    } else if (!is_released(download)) {
        on_failure(fetch, why_withheld(fetch, download, &err));
    } else if (fetch->wants_bytes) {
        json_array_append(fetch->files, download);
        read_first_file(fetch);
    } else {
        fetch_answer(fetch, describe(fetch, download));
    }
}

/* Steals `params`. */
static struct fetch *fetch_start(const struct browserbase *browserbase, struct request *request,
                                 const char *session, json_t *params,
                                 const struct download_reader_ops *ops)
{
    static const struct request_ops CLIENT = {.on_drain = on_drain, .on_leave = on_leave};
    struct fetch *fetch = NEW(struct fetch);
    *fetch = (struct fetch){request, xstrdup(session), params, .files = json_array()};
    fetch->reader = download_reader_new(browserbase->sessions, request, session, ops, fetch);
    request_watch(request, &CLIENT, fetch);
    return fetch;
}

void browserbase_zip_downloads(void *owner, struct request *request)
{
    static const struct download_reader_ops OPS = {on_list_for_zip, on_data, on_file_end,
                                                   on_failure};
    fetch_start(owner, request, request_part(request, "id"), NULL, &OPS);
}

static bool check_time(const json_t *params, const char *name, struct error *err)
{
    return !json_object_get(params, name) || time_of(params, name, -1) >= 0 ||
           error_set(err, ERROR_BAD_REQUEST, "%s must be a time such as 2026-01-31T12:00:00Z",
                     name);
}

void browserbase_list_downloads(void *owner, struct request *request)
{
    static const struct download_reader_ops OPS = {on_list_for_page, .on_failure = on_failure};
    json_auto_t *params = route_query_params(request, LIST_FIELDS);
    struct error err;
    if (fields_check(LIST_FIELDS, params, &err) && check_time(params, "createdAfter", &err) &&
        check_time(params, "createdBefore", &err))
        fetch_start(owner, request, request_query(request, "sessionId"), STEAL(params), &OPS);
    else
        respond_error(request, &err);
}

/* Its id is its session's, a dot, and its own. */
void browserbase_get_download(void *owner, struct request *request)
{
    static const struct download_reader_ops OPS = {on_list_for_one, on_data, on_file_end,
                                                   on_failure};
    AUTO_FREE char *session = xstrdup(request_part(request, "id"));
    char *id = session;
    strsep(&id, ".");
    AUTO_FREE char *accept = request_header(request, WSI_TOKEN_HTTP_ACCEPT);
    struct fetch *fetch =
        fetch_start(owner, request, session, json_pack("{ss}", "id", id ?: ""), &OPS);
    fetch->wants_bytes = accept && strstr(accept, "application/octet-stream");
}
