/* `view`: a text file, a picture or a folder, as a model can read it. */
#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/editor/image.h"
#include "server/worker/editor/view.h"
#include "server/worker/guest_file.h"
#include "server/worker/runs.h"

#define CHARACTERS_DEFAULT 50000

struct viewing {
    struct guest_file file;
    size_t first, last, max_characters;
    char *path; /* in full */
};

static void viewing_free(void *state)
{
    struct viewing *viewing = state;
    buffer_free(&viewing->file.contents);
    free(viewing->path);
    free(viewing);
}

/* Steals `view`. If that is NULL, `err` says why. */
static void finish(struct call *call, const char *type, json_t *view, struct error *err)
{
    const struct viewing *viewing = call->state;
    if (!view) {
        error_prefix(err, "cannot show %.200s", viewing->path);
        call_fail(call, err);
        return;
    }
    json_t *result = json_pack("{ss ss}", "path", viewing->path, "type", type);
    json_object_update_new(result, view);
    call_finish(call, result);
}

static void finish_image(struct call *call, const struct buffer *contents)
{
    struct error err;
    json_t *view = image_view(contents, &err);
    if (view) {
        json_t *recorded = json_copy(view);
        json_object_del(recorded, "image");
        json_object_set_new(recorded, "sha256",
                            json_string(crypto_sha256(contents->data, contents->length).text));
        call->public_outcome = json_pack("{so}", "result", recorded);
    }
    finish(call, "image", view, &err);
}

static void on_read(struct call *call, const struct error *failure)
{
    struct viewing *viewing = call->state;
    struct buffer *contents = &viewing->file.contents;
    struct error err;
    if (failure)
        call_fail(call, failure);
    else if (image_format(contents))
        finish_image(call, contents);
    else if (!view_decode(contents, &err))
        finish(call, "text", NULL, &err);
    else
        finish(call, "text",
               guest_file_view(call, contents, viewing->first, viewing->last,
                               viewing->max_characters, &err),
               &err);
}

static void finish_folder(struct call *call, const json_t *entry)
{
    const struct viewing *viewing = call->state;
    AUTO_BUFFER struct buffer listing = {0};
    buffer_append_text(&listing, json_get_string(entry, "text", ""));
    struct error err;
    json_t *view = guest_file_view(call, &listing, viewing->first, viewing->last,
                                   viewing->max_characters, &err);
    if (json_get_boolean(entry, "truncated", false))
        json_object_set_new(view, "truncated", json_true());
    finish(call, "folder", view, &err);
}

static void on_entry(void *owner, json_t *entry, const struct error *err)
{
    struct call *call = owner;
    struct viewing *viewing = call->state;
    call->guest = NULL;
    viewing->path = xstrdup(json_get_string(entry, "name", ""));
    if (err)
        call_fail(call, err);
    else if (text_equal(json_get_string(entry, "type", NULL), "folder"))
        finish_folder(call, entry);
    else
        guest_file_read(&viewing->file, call, viewing->path, on_read);
}

static bool read_range(struct viewing *viewing, const json_t *lines, struct error *err)
{
    json_int_t first = lines ? json_integer_value(json_array_get(lines, 0)) : 1;
    json_int_t last = lines ? json_integer_value(json_array_get(lines, 1)) : -1;
    if (first < 1 || (last < first && last != -1) || json_array_size(lines) > 2)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the range of lines must be [first, last], counted from 1; a last of -1 "
                         "is the end");
    viewing->first = (size_t)first;
    viewing->last = last == -1 ? SIZE_MAX : (size_t)last;
    return true;
}

void run_view(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_entry};
    struct viewing *viewing = call->state = NEW(struct viewing);
    call->free_state = viewing_free;
    viewing->max_characters =
        (size_t)json_get_integer(call->params, "max_characters", CHARACTERS_DEFAULT);
    struct error err;
    if (read_range(viewing, json_object_get(call->params, "lines"), &err))
        call_guest(call, "file_tree", call->params, &OPS);
    else
        call_fail(call, &err);
}
