#include "server/daemon/browserbase/download_reader.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/quarantine/quarantine.h"
#include "server/daemon/sessions/life.h"
#include "server/protocol/folder.h"

#include <unistd.h>

#define PIECE_BYTES MIB

struct download_reader {
    struct sessions *sessions;
    const struct request *request;
    char *session;
    const struct download_reader_ops *ops; /* NULL once it is freed, but for a recording */
    void *owner;
    struct timer turn;
    struct waiter ending;
    struct stream *stream;
    bool paused;

    json_t *listed, *download; /* the second is NULL while it lists */
    int64_t offset;
    bool has_head; /* the worker's first message, which precedes the bytes, has passed */
    int fd;
    bool recording; /* that a kept file is read */
};

static void fail(struct download_reader *reader, const struct error *err)
{
    reader->ops->on_failure(reader->owner, err);
}

static int64_t bytes_left(const struct download_reader *reader)
{
    return json_get_integer(reader->download, "size", 0) - reader->offset;
}

static void end_file(struct download_reader *reader)
{
    fd_close(&reader->fd);
    if (bytes_left(reader) == 0)
        reader->ops->on_end(reader->owner);
    else
        fail(reader, ERROR(ERROR_GUEST_FAILED, "a download does not have the size that it had"));
}

/* From the worker */

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct download_reader *reader = owner;
    if (!reader->has_head) {
        reader->has_head = last;
        return;
    }
    reader->offset += (int64_t)size;
    if (size && bytes_left(reader) >= 0)
        reader->ops->on_data(reader->owner, data, size);
}

static void take_page(struct download_reader *reader, const json_t *page)
{
    json_t *items = json_object_get(page, "items");
    json_array_extend(reader->listed, items);
    size_t count = json_array_size(reader->listed);
    if (json_get_string(page, "next", NULL) && json_array_size(items) && count < DOWNLOADS_MAX)
        timer_start(&reader->turn, 0);
    else
        reader->ops->on_list(reader->owner, reader->listed);
}

static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct download_reader *reader = owner;
    const struct session *session = sessions_find(reader->sessions, reader->session);
    reader->stream = NULL;
    if (err && (!session || session_is_ending(session)))
        timer_start(&reader->turn, 0);
    else if (err)
        fail(reader, err);
    else if (reader->download)
        end_file(reader);
    else
        take_page(reader, result);
}

static void ask_worker(struct download_reader *reader)
{
    static const struct stream_ops OPS = {.on_data = on_worker_data, .on_close = on_worker_close};
    const struct token *token = request_token(reader->request);
    struct error err;
    struct session *session = sessions_running(reader->sessions, token, reader->session, &err);
    if (!session) {
        fail(reader, &err);
        return;
    }
    json_t *head =
        reader->download
            ? json_pack("{ss ss sb s{ss}}", "op", "ask", "method", "download_content", "raw", true,
                        "params", "id", json_get_string(reader->download, "id", ""))
            : json_pack("{ss ss s{si}}", "op", "ask", "method", "download_list", "params", "cursor",
                        (int)json_array_size(reader->listed));
    reader->has_head = false;
    reader->stream =
        session_open_stream(session, token, request_base_url(reader->request), head, &OPS, reader);
    download_reader_pause(reader, reader->paused);
}

/* From the quarantine */

static void list_kept(struct download_reader *reader)
{
    struct error err;
    json_auto_t *page =
        store_list(reader->sessions->database, TABLE_DOWNLOADS, request_token(reader->request),
                   reader->session, NULL, (struct page){0, DOWNLOADS_MAX}, &err);
    if (!page) {
        fail(reader, &err);
        return;
    }
    const json_t *items = json_object_get(page, "items");
    json_array_clear(reader->listed);
    for (size_t i = json_array_size(items); i-- > 0;)
        json_array_append(reader->listed, json_array_get(items, i));
    reader->ops->on_list(reader->owner, reader->listed);
}

static void read_piece(struct download_reader *reader)
{
    AUTO_FREE void *piece = xmalloc(PIECE_BYTES);
    size_t wanted = (size_t)MIN(MAX(bytes_left(reader), 0), (int64_t)PIECE_BYTES);
    ssize_t size = pread(reader->fd, piece, wanted, reader->offset);
    if (size <= 0) {
        end_file(reader);
        return;
    }
    reader->offset += size;
    timer_start(&reader->turn, 1);
    reader->ops->on_data(reader->owner, piece, (size_t)size);
}

static void on_recorded(void *owner, json_t *download, const struct error *err)
{
    struct download_reader *reader = owner;
    reader->recording = false;
    if (!reader->ops)
        free(reader);
    else if (download)
        download_reader_pause(reader, reader->paused);
    else
        fail(reader, err);
}

static void open_kept(struct download_reader *reader)
{
    struct sessions *sessions = reader->sessions;
    struct error err;
    json_auto_t *kept = store_find_download(sessions->database, reader->session,
                                            json_get_string(reader->download, "id", ""), &err);
    if (kept && !text_equal(json_get_string(kept, "state", NULL), "released"))
        error_set(&err, ERROR_WRONG_STATE, "the download is no longer kept: %s",
                  json_get_string(kept, "reason", ""));
    else if (kept)
        reader->fd = quarantine_open_file(sessions->quarantine, kept, &err);
    if (reader->fd < 0) {
        fail(reader, &err);
        return;
    }
    json_auto_t *actor = token_actor(request_token(reader->request));
    reader->recording = true;
    quarantine_act(sessions->quarantine, QUARANTINE_READ, kept, actor, NULL, on_recorded, reader);
}

/* Either */

static void on_session_end(void *owner, json_t *outcome)
{
    struct download_reader *reader = owner;
    struct error err;
    if (outcome_failed(outcome, &err))
        fail(reader, &err);
    else
        timer_start(&reader->turn, 0);
}

static void on_turn(void *owner)
{
    struct download_reader *reader = owner;
    if (reader->fd >= 0) {
        read_piece(reader);
        return;
    }
    struct session *session = sessions_find(reader->sessions, reader->session);
    struct error err;
    json_auto_t *record =
        sessions_record(reader->sessions, request_token(reader->request), reader->session, &err);
    if (!record)
        fail(reader, &err);
    else if (session && session->phase < SESSION_ENDED && session_is_ending(session))
        session_end(session, "", NULL, &reader->ending);
    else if (session && session->phase < SESSION_ENDED)
        ask_worker(reader);
    else if (reader->download)
        open_kept(reader);
    else if (json_get_boolean(record, "keep_downloads", false))
        list_kept(reader);
    else
        fail(reader,
             ERROR(ERROR_WRONG_STATE, "the session has ended, and only one that was created "
                                      "through this API keeps its released downloads"));
}

struct download_reader *download_reader_new(struct sessions *sessions,
                                            const struct request *request, const char *session,
                                            const struct download_reader_ops *ops, void *owner)
{
    struct download_reader *reader = NEW(struct download_reader);
    *reader = (struct download_reader){sessions,
                                       request,
                                       xstrdup(session),
                                       ops,
                                       owner,
                                       .ending = {on_session_end, reader},
                                       .listed = json_array(),
                                       .fd = -1};
    timer_init(&reader->turn, sessions->loop, on_turn, reader);
    timer_start(&reader->turn, 0);
    return reader;
}

void download_reader_free(struct download_reader *reader)
{
    stream_fail(reader->stream, ERROR(ERROR_CANCELLED, "the request is over"));
    waiter_leave(&reader->ending);
    timer_free(&reader->turn);
    fd_close(&reader->fd);
    json_decref(reader->listed);
    json_decref(reader->download);
    free(reader->session);
    reader->ops = NULL;
    if (!reader->recording)
        free(reader);
}

void download_reader_read(struct download_reader *reader, json_t *download)
{
    json_replace(&reader->download, json_incref(download));
    reader->offset = 0;
    timer_start(&reader->turn, 0);
}

void download_reader_pause(struct download_reader *reader, bool paused)
{
    bool reads_file = reader->fd >= 0 && !reader->recording;
    reader->paused = paused;
    if (reader->stream)
        (paused ? stream_pause : stream_resume)(reader->stream);
    else if (reads_file && paused)
        timer_stop(&reader->turn);
    else if (reads_file)
        timer_start(&reader->turn, 0);
}
