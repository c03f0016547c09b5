#include "guest-desktop/agent/changes.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "guest-desktop/agent/path.h"
#include "guest-desktop/agent/task.h"
#include "guest-desktop/agent/transaction.h"

#define FILES_MAX 256
#define DATA_MAX (128 * MIB)
#define HISTORY_MAX 64
#define HISTORY_BYTES (16 * MIB)

/* One call. If it can be undone, it goes into the history once it has succeeded. */
struct change {
    struct changes *changes;
    TAILQ_ENTRY(change) in_history;
    struct stream *stream; /* NULL once the host has cancelled */
    json_t *items;
    struct buffer data;
    bool undoable, working, succeeded;
    struct error err;
    struct file_change *files;
    size_t count;
};

void changes_init(struct changes *changes, uv_loop_t *loop)
{
    *changes = (struct changes){.loop = loop};
    TAILQ_INIT(&changes->history);
}

static void change_free(struct change *change)
{
    for (size_t i = 0; i < change->count; i++)
        file_change_clear(&change->files[i]);
    free(change->files);
    json_decref(change->items);
    buffer_free(&change->data);
    free(change);
}

static size_t change_size(const struct change *change)
{
    return change->files->before.length + change->files->after.length;
}

static struct change *history_take(struct changes *changes, struct change *change)
{
    TAILQ_REMOVE(&changes->history, change, in_history);
    changes->count--;
    changes->size -= change_size(change);
    return change;
}

static void history_add(struct changes *changes, struct change *change)
{
    TAILQ_INSERT_TAIL(&changes->history, change, in_history);
    changes->count++;
    changes->size += change_size(change);
    struct change *oldest;
    TAILQ_FOREACH_SAFE(oldest, &changes->history, in_history)
        if (changes->count > HISTORY_MAX || changes->size > HISTORY_BYTES)
            change_free(history_take(changes, oldest));
}

static void work(void *owner)
{
    struct change *change = owner;
    change->succeeded = transaction_run(change->files, change->count, &change->err);
}

static void on_done(void *owner)
{
    struct change *change = owner;
    json_t *items = json_array();
    for (const struct file_change *file = change->files; file < change->files + change->count;
         file++)
        json_array_append_new(items, json_pack("{s:o, s:s}", "path", json_escaped_text(file->path),
                                               "action",
                                               !file->exists   ? "deleted"
                                               : file->existed ? "updated"
                                                               : "created"));
    json_auto_t *result = json_pack("{s:o}", "items", items);
    if (change->succeeded)
        stream_close(change->stream, STEAL(result));
    else
        stream_fail(change->stream, &change->err);
    if (change->succeeded && change->undoable && !change->files->overwrites)
        history_add(change->changes, change);
    else
        change_free(change);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct change *change = owner;
    change->stream = NULL;
    if (!change->working)
        change_free(change);
}

static void change_start(struct change *change)
{
    static const struct stream_ops OPS = {.on_close = on_close};
    change->working = true;
    stream_accept(change->stream, &OPS, change);
    task_run(change->changes->loop, &account_user, work, on_done, change);
}

static bool take_contents(struct buffer *data, const json_t *size, struct buffer *contents,
                          struct error *err)
{
    uint64_t length = (uint64_t)json_integer_value(size);
    if (length > data->length)
        return error_set(err, ERROR_BAD_REQUEST, "less data came than the items announce");
    buffer_append(contents, data->data, length);
    buffer_consume(data, length);
    return true;
}

static bool read_item(struct file_change *file, const json_t *item, struct buffer *data,
                      struct error *err)
{
    const json_t *before = json_object_get(item, "before"), *after = json_object_get(item, "after");
    json_auto_t *other = json_pack("{s:O?}", "path", json_object_get(item, "mode_of"));
    *file = (struct file_change){
        .mode_of = path_from_head(other, err),
        .existed = json_is_integer(before),
        .exists = json_is_integer(after),
        .overwrites = !before,
    };
    file->path = path_from_head(item, err);
    return file->path && take_contents(data, before, &file->before, err) &&
           take_contents(data, after, &file->after, err);
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct change *change = owner;
    if (buffer_append_within(&change->data, data, size, DATA_MAX))
        return;
    stream_fail(change->stream, ERROR(ERROR_TOO_LARGE, "the files are too large to change"));
    change_free(change);
}

static void on_end(void *owner)
{
    struct change *change = owner;
    struct error err;
    for (size_t i = 0; i < change->count; i++) {
        if (!read_item(&change->files[i], json_array_get(change->items, i), &change->data, &err)) {
            stream_fail(change->stream, &err);
            change_free(change);
            return;
        }
    }
    buffer_free(&change->data);
    change_start(change);
}

void changes_apply(struct changes *changes, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {
        .on_data = on_data, .on_end = on_end, .on_close = on_close};
    json_t *items = json_object_get(head, "items");
    size_t count = json_array_size(items);
    if (count == 0 || count > FILES_MAX) {
        stream_fail(stream, ERROR(ERROR_BAD_REQUEST, "items must list 1 to %d files", FILES_MAX));
        return;
    }
    struct change *change = NEW(struct change);
    *change = (struct change){
        .changes = changes,
        .stream = stream,
        .items = json_incref(items),
        .undoable = count == 1 && json_get_boolean(head, "undoable", false),
        .files = xcalloc(count, sizeof(struct file_change)),
        .count = count,
    };
    stream_accept(stream, &OPS, change);
}

void changes_undo(struct changes *changes, struct stream *stream, const json_t *head)
{
    struct error err;
    AUTO_FREE char *path = path_from_head(head, &err);
    struct change *change, *latest = NULL;
    TAILQ_FOREACH(change, &changes->history, in_history)
        if (text_equal(change->files->path, path))
            latest = change;
    if (!latest) {
        stream_fail(stream, ERROR(ERROR_NOT_FOUND, "there is no edit of %.300s to undo",
                                  path ?: "that file"));
        return;
    }
    change = history_take(changes, latest);
    struct file_change *file = change->files;
    *file = (struct file_change){.path = file->path,
                                 .mode_of = file->mode_of,
                                 .existed = file->exists,
                                 .exists = file->existed,
                                 .before = file->after,
                                 .after = file->before};
    change->undoable = false;
    change->stream = stream;
    change_start(change);
}
