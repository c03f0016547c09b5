/* `edit` and `patch`: they read the guest's files, work out the new contents here, and have the
 * guest swap all of them in at once. */
#include "common/text.h"
#include "server/worker/editor/edit.h"
#include "server/worker/editor/hunks.h"
#include "server/worker/guest_file.h"
#include "server/worker/runs.h"

#define CONTEXT_LINES 4
#define EXCERPT_CHARACTERS 4000

/* A file as it was and as it will be. */
struct draft {
    char *path;
    const char *mode_of; /* the file that it was moved from, or NULL */
    bool known;          /* it was read, so the guest checks that it is still so */
    bool existed, exists;
    struct buffer before, after;
};

struct editing {
    struct guest_file file;
    struct draft drafts[2 * PATCH_FILES_MAX];
    size_t count, size; /* `size` is of all that were read */
    struct edited edited;
    struct patch patch;
    size_t applied; /* of the patch's files */
    int64_t effort;
};

static void editing_free(void *state)
{
    struct editing *editing = state;
    for (size_t i = 0; i < editing->count; i++) {
        free(editing->drafts[i].path);
        buffer_free(&editing->drafts[i].before);
        buffer_free(&editing->drafts[i].after);
    }
    buffer_free(&editing->file.contents);
    patch_clear(&editing->patch);
    free(editing);
}

static struct editing *editing_start(struct call *call)
{
    call->state = NEW(struct editing);
    call->free_state = editing_free;
    return call->state;
}

/* A relative path starts at the call's `cwd`, if it has one. The draft is new if it has to be. */
static struct draft *draft_for(struct call *call, const char *path)
{
    struct editing *editing = call->state;
    const char *cwd = json_get_string(call->params, "cwd", NULL);
    path = text_after(path, "./") ?: path;
    AUTO_FREE char *full =
        cwd && *cwd && !strchr("/~", *path) ? xasprintf("%s/%s", cwd, path) : xstrdup(path);
    for (size_t i = 0; i < editing->count; i++)
        if (text_equal(editing->drafts[i].path, full))
            return &editing->drafts[i];
    editing->drafts[editing->count].path = STEAL(full);
    return &editing->drafts[editing->count++];
}

static void draft_take(struct draft *draft, struct buffer *contents)
{
    draft->known = draft->existed = draft->exists = true;
    draft->before = *contents;
    *contents = (struct buffer){0};
    buffer_append(&draft->after, draft->before.data, draft->before.length);
}

static json_t *size_or_null(bool exists, const struct buffer *contents)
{
    return exists ? json_integer((json_int_t)contents->length) : json_null();
}

static void commit(struct call *call, bool undoable, const struct stream_ops *ops)
{
    struct editing *editing = call->state;
    struct draft *end = editing->drafts + editing->count;
    json_t *items = json_array();
    for (struct draft *draft = editing->drafts; draft < end; draft++)
        if (draft->exists || draft->existed || !draft->known)
            json_array_append_new(
                items, json_pack("{ss ss* so* so}", "path", draft->path, "mode_of", draft->mode_of,
                                 "before",
                                 draft->known ? size_or_null(draft->existed, &draft->before) : NULL,
                                 "after", size_or_null(draft->exists, &draft->after)));
    json_auto_t *head = json_pack("{so sb}", "items", items, "undoable", undoable);
    call_guest(call, "file_change", head, ops);
    for (struct draft *draft = editing->drafts; draft < end; draft++) {
        stream_write(call->guest, buffer_text(&draft->before), draft->before.length);
        stream_write(call->guest, buffer_text(&draft->after), draft->after.length);
    }
    stream_end(call->guest);
}

static void fail_at(struct call *call, const char *path, struct error *err)
{
    error_prefix(err, "nothing was changed: %.150s", path);
    call_fail(call, err);
}

/* edit */

static void on_edited(void *owner, json_t *answer, const struct error *err)
{
    struct call *call = owner;
    const struct editing *editing = call->state;
    const json_t *item = json_array_get(json_object_get(answer, "items"), 0);
    json_auto_t *result = json_pack("{ss ss}", "path", json_get_string(item, "path", ""), "action",
                                    json_get_string(item, "action", "updated"));
    if (!err && editing->edited.first) {
        struct error unused;
        size_t first = MAX(editing->edited.first, CONTEXT_LINES + 1) - CONTEXT_LINES;
        json_object_update_new(result, guest_file_view(call, &editing->drafts->after, first,
                                                       editing->edited.last + CONTEXT_LINES,
                                                       EXCERPT_CHARACTERS, &unused));
    }
    call_on_result(call, result, err);
}

static const struct stream_ops EDIT_OPS = {.on_close = on_edited, .bulk = true};

static bool change_text(struct editing *editing, const json_t *params, struct error *err)
{
    struct buffer *file = &editing->drafts->after;
    const char *text = json_get_string(params, "text", "");
    const char *old = json_get_string(params, "old_text", NULL);
    size_t line = (size_t)json_get_integer(params, "after_line", 0);
    return edit_check_text(file, err) &&
           (old ? edit_replace(file, old, text, &editing->edited, err)
                : edit_insert(file, line, text, &editing->edited, err));
}

static bool writes_whole_file(const json_t *params)
{
    return !json_object_get(params, "old_text") && !json_object_get(params, "after_line");
}

/* A file that is written whole is read only so that this can be undone. */
static void on_read_for_edit(struct call *call, const struct error *failure)
{
    struct editing *editing = call->state;
    struct draft *draft = editing->drafts;
    struct error err;
    if (!failure)
        draft_take(draft, &editing->file.contents);
    if (writes_whole_file(call->params)) {
        draft->known |= failure && failure->code == ERROR_NOT_FOUND;
        draft->exists = true;
        buffer_clear(&draft->after);
        buffer_append_text(&draft->after, json_get_string(call->params, "text", ""));
    } else if (failure) {
        call_fail(call, failure);
        return;
    } else if (!change_text(editing, call->params, &err)) {
        fail_at(call, draft->path, &err);
        return;
    }
    /* Undoing a person's edit would show the agent what a private takeover had taken out. */
    commit(call, !call->by_person, &EDIT_OPS);
}

void run_edit(struct call *call)
{
    struct editing *editing = editing_start(call);
    json_t *params = call->params;
    bool undo = json_get_boolean(params, "undo", false);
    if (undo == !!json_object_get(params, "text") || (undo && !writes_whole_file(params)))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give either text or undo"));
    else if (json_object_get(params, "old_text") && json_object_get(params, "after_line"))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give old_text or after_line, and not both"));
    else if (undo)
        call_guest(call, "file_undo", params, &EDIT_OPS);
    else
        guest_file_read(&editing->file, call,
                        draft_for(call, json_get_string(params, "path", ""))->path,
                        on_read_for_edit);
}

/* patch */

static bool draft_create(struct draft *draft, struct error *err)
{
    if (draft->exists)
        return error_set(err, ERROR_CONFLICT, "%.200s exists already", draft->path);
    draft->exists = true;
    return true;
}

/* `is_new` says that the patch has not named this file before. */
static bool apply_change(struct call *call, const struct patch_file *change, struct draft *draft,
                         bool is_new, struct error *err)
{
    struct editing *editing = call->state;
    if (change->action == PATCH_CREATE) {
        draft->known |= is_new;
        return draft_create(draft, err) &&
               hunks_apply(change, &draft->after, &editing->effort, err);
    }
    if (!is_new && !draft->exists)
        return error_set(err, ERROR_NOT_FOUND, "the patch has deleted or moved it already");
    if (change->action == PATCH_DELETE) {
        draft->exists = false;
        buffer_clear(&draft->after);
        return true;
    }
    if (change->count > 0 && (!edit_check_text(&draft->after, err) ||
                              !hunks_apply(change, &draft->after, &editing->effort, err)))
        return false;

    size_t count = editing->count;
    struct draft *moved = change->move_to ? draft_for(call, change->move_to) : draft;
    if (moved == draft)
        return true;
    moved->known |= editing->count > count;
    moved->mode_of = draft->mode_of ?: draft->path;
    draft->exists = false;
    buffer_append(&moved->after, draft->after.data, draft->after.length);
    buffer_clear(&draft->after);
    return draft_create(moved, err);
}

static void on_read_for_patch(struct call *call, const struct error *failure);

static void patch_advance(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = call_on_result, .bulk = true};
    struct editing *editing = call->state;
    for (; editing->applied < editing->patch.count; editing->applied++) {
        const struct patch_file *change = &editing->patch.files[editing->applied];
        size_t count = editing->count;
        struct draft *draft = draft_for(call, change->path);
        bool is_new = editing->count > count;
        struct error err;
        if (is_new && change->action == PATCH_UPDATE) {
            guest_file_read(&editing->file, call, draft->path, on_read_for_patch);
            return;
        }
        if (!apply_change(call, change, draft, is_new, &err)) {
            fail_at(call, change->path, &err);
            return;
        }
    }
    commit(call, false, &OPS);
}

static void on_read_for_patch(struct call *call, const struct error *failure)
{
    struct editing *editing = call->state;
    editing->size += editing->file.contents.length;
    if (failure) {
        call_fail(call, failure);
    } else if (editing->size > GUEST_FILE_MAX) {
        call_fail(call, ERROR(ERROR_TOO_LARGE, "the files of one patch may have %d MiB in all",
                              (int)(GUEST_FILE_MAX / MIB)));
    } else {
        draft_take(&editing->drafts[editing->count - 1], &editing->file.contents);
        patch_advance(call);
    }
}

static bool parse_patch(struct patch *patch, const json_t *params, struct error *err)
{
    const char *path = json_get_string(params, "path", NULL);
    const char *action = json_get_string(params, "action", NULL);
    struct span text = span_of(json_get_string(params, "patch", ""));
    if (!path)
        return action ? error_set(err, ERROR_BAD_REQUEST, "action needs a path")
                      : patch_parse(patch, text, err);
    return patch_parse_file(patch,
                            text_equal(action, "create")   ? PATCH_CREATE
                            : text_equal(action, "delete") ? PATCH_DELETE
                                                           : PATCH_UPDATE,
                            path, text, err);
}

void run_patch(struct call *call)
{
    struct editing *editing = editing_start(call);
    editing->effort = HUNKS_EFFORT;
    struct error err;
    if (parse_patch(&editing->patch, call->params, &err))
        patch_advance(call);
    else
        call_fail(call, &err);
}
