#include "server/daemon/e2b/volume_files.h"

#include "common/text.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/sessions/volume_access.h"
#include "server/daemon/sessions/worker_call.h"
#include "server/daemon/volumes/mounts.h"

#include <limits.h>

#define USER_ID 1000 /* of `user`, and of its group */
#define MODE_MAX 0777

/* One request, as a chain of calls. */
struct operation;
/* `result` is that of the last call, and is borrowed. */
typedef void step(struct operation *operation, json_t *result);

struct operation {
    struct request *request;
    struct volume_access access;
    struct worker_call call;
    step *next;
    bool takes_absence; /* `next` gets NULL in place of not_found */

    json_t *options; /* the query and the body */
    char *path;      /* "/a/b", or "" for the volume's top */
    bool force;

    bool changing, changed; /* the call under way changes files; one has, since the last save */
    int status;
    json_t *entry; /* the answer, while the save runs */

    struct buffer early; /* what came of an upload before its call began */
    bool uploading, has_body, answering;
};

/* The access borrows from the request, so this comes before the answer. */
static struct request *operation_end(struct operation *operation)
{
    struct request *request = operation->request;
    request_watch(request, NULL, NULL);
    worker_call_leave(&operation->call);
    if (operation->access.sessions)
        volume_access_close(&operation->access, operation->changed);
    free(operation->path);
    json_decref(operation->options);
    json_decref(operation->entry);
    buffer_free(&operation->early);
    free(operation);
    return request;
}

/* Steals `body`. */
static void finish(struct operation *operation, int status, json_t *body)
{
    respond_json(operation_end(operation), status, body);
}

static void fail(struct operation *operation, const struct error *err)
{
    if (operation->answering)
        respond_finish(operation_end(operation), false);
    else
        respond_error(operation_end(operation), err);
}

/* The SDKs take any 404 for a missing file, and exists() would say so. */
static void fail_to_reach(struct operation *operation, struct error err)
{
    if (err.code == ERROR_NOT_FOUND)
        err.code = ERROR_WRONG_STATE;
    error_prefix(&err, "cannot reach the volume's files");
    fail(operation, &err);
}

/* Steals `params`. Returns false if the operation is over. */
static bool call(struct operation *operation, const char *method, json_t *params, step *next)
{
    const struct volume_access *access = &operation->access;
    struct error err;
    struct session *session =
        sessions_running(access->sessions, access->caller.token, access->session, &err);
    if (!session) {
        json_decref(params);
        fail_to_reach(operation, err);
        return false;
    }
    operation->next = next;
    worker_call_start(&operation->call, session, access->caller.token, access->caller.base_url,
                      method, params);
    return true;
}

static void on_answer(void *owner, json_t *body)
{
    struct operation *operation = owner;
    json_auto_t *result = body;
    struct error err;
    bool failed = outcome_failed(result, &err), takes_absence = operation->takes_absence;
    operation->changed |= operation->changing && (!failed || err.code == ERROR_GUEST_FAILED);
    operation->changing = operation->takes_absence = operation->uploading = false;
    if (!failed || (takes_absence && err.code == ERROR_NOT_FOUND))
        operation->next(operation, failed ? NULL : result);
    else
        fail(operation, &err);
}

/* A link must not lead the volume's token to the rest of a sandbox. */
static json_t *params_for(const struct operation *operation, const char *path)
{
    const char *folder = operation->access.folder;
    return json_pack("{ss+ ss}", "path", folder, path, "within", folder);
}

static json_t *params_with_mode(const struct operation *operation)
{
    json_t *params = params_for(operation, operation->path);
    int mode = (int)json_get_integer(operation->options, "mode", -1);
    if (mode >= 0)
        json_object_set_new(params, "mode", json_sprintf("%04o", mode));
    return params;
}

static void look_at(struct operation *operation, const char *path, step *next)
{
    call(operation, "file_stat", params_for(operation, path), next);
}

static bool change(struct operation *operation, const char *method, json_t *params, step *next)
{
    operation->changing = true;
    return call(operation, method, params, next);
}

static json_t *translate(const char *path, const json_t *entry)
{
    const char *type = json_get_string(entry, "type", "");
    const char *modified = json_get_string(entry, "modified", "");
    return json_pack("{ss ss ss sI sI sI sI ss ss ss ss*}", "name",
                     *path ? strrchr(path, '/') + 1 : "/", "path", *path ? path : "/", "type",
                     text_equal(type, "file")     ? "file"
                     : text_equal(type, "folder") ? "directory"
                     : text_equal(type, "link")   ? "symlink"
                                                  : "unknown",
                     "size", (json_int_t)json_get_integer(entry, "size", 0), "mode",
                     (json_int_t)strtol(json_get_string(entry, "mode", ""), NULL, 8), "uid",
                     (json_int_t)json_get_integer(entry, "uid", USER_ID), "gid",
                     (json_int_t)json_get_integer(entry, "gid", USER_ID), "atime", modified,
                     "mtime", modified, "ctime", modified, "target",
                     json_get_string(entry, "target", NULL));
}

static void answer_entry(struct operation *operation, json_t *entry)
{
    finish(operation, 200, translate(operation->path, entry));
}

static void answer_saved(struct operation *operation, json_t *result)
{
    operation->changed = false;
    finish(operation, operation->status, translate(operation->path, operation->entry));
}

static void save(struct operation *operation, json_t *entry)
{
    operation->entry = json_incref(entry);
    call(operation, "save_volumes", json_pack("{ss}", "name", operation->access.name),
         answer_saved);
}

static void describe_and_save(struct operation *operation, json_t *result)
{
    look_at(operation, operation->path, save);
}

/* Describing and listing */

static void describe(struct operation *operation, json_t *none)
{
    look_at(operation, operation->path, answer_entry);
}

static void answer_list(struct operation *operation, json_t *folder)
{
    json_t *items = json_object_get(folder, "items"), *item;
    json_auto_t *list = json_array();
    bool partial = json_get_boolean(folder, "truncated", false);
    size_t index;
    json_array_foreach(items, index, item) {
        AUTO_FREE char *path =
            xasprintf("%s/%s", operation->path, json_get_string(item, "name", ""));
        json_array_append_new(list, translate(path, item));
        partial |= json_get_boolean(item, "unreadable", false);
    }
    if (!items)
        fail(operation, ERROR(ERROR_BAD_REQUEST, "%.300s is not a folder", operation->path));
    else if (partial)
        fail(operation, ERROR(ERROR_TOO_LARGE, "the list is too long, or has a folder that cannot "
                                               "be read; ask for less depth, or for a subfolder"));
    else
        finish(operation, 200, STEAL(list));
}

static void list(struct operation *operation, json_t *none)
{
    json_t *params = params_for(operation, operation->path);
    json_object_set(params, "depth", json_object_get(operation->options, "depth"));
    call(operation, "file_list", params, answer_list);
}

/* Reading */

static step finish_reading;

static void on_contents(void *owner, const uint8_t *data, size_t size)
{
    struct operation *operation = owner;
    if (operation->next != finish_reading)
        return;
    if (!operation->answering)
        respond_start(operation->request, 200, "application/octet-stream", operation->call.size);
    operation->answering = true;
    respond_write(operation->request, data, size);
    if (respond_congested(operation->request))
        stream_pause(operation->call.stream);
}

static void on_client_drain(void *owner)
{
    struct operation *operation = owner;
    stream_resume(operation->call.stream);
}

static void finish_reading(struct operation *operation, json_t *result)
{
    if (!operation->call.in_pieces) {
        fail(operation, ERROR(ERROR_BAD_REQUEST, "%.300s/ is a folder", operation->path));
        return;
    }
    on_contents(operation, NULL, 0);
    respond_finish(operation_end(operation), true);
}

static void read_file(struct operation *operation, json_t *none)
{
    call(operation, "file_get", params_for(operation, operation->path), finish_reading);
}

/* Changing */

static void on_body(void *owner, const void *data, size_t size)
{
    struct operation *operation = owner;
    struct stream *stream = operation->call.stream;
    operation->has_body = size == 0;
    if (!operation->uploading) {
        buffer_append(&operation->early, data, size);
    } else if (size == 0) {
        stream_end(stream);
    } else {
        stream_write(stream, data, size);
        request_pause(operation->request, stream_congested(stream));
    }
}

static void on_worker_drain(void *owner)
{
    struct operation *operation = owner;
    if (operation->uploading)
        request_pause(operation->request, false);
}

static void upload(struct operation *operation, json_t *existing)
{
    if (existing && !operation->force) {
        fail(operation,
             ERROR(ERROR_CONFLICT, "%.300s exists; pass force to replace it", operation->path));
        return;
    }
    if (!change(operation, "file_put", params_with_mode(operation), describe_and_save))
        return;
    operation->uploading = true;
    request_pause(operation->request, false);
    bool has_body = operation->has_body;
    if (operation->early.length)
        on_body(operation, operation->early.data, operation->early.length);
    if (has_body)
        on_body(operation, NULL, 0);
}

static void write_file(struct operation *operation, json_t *none)
{
    operation->takes_absence = true;
    look_at(operation, operation->path, upload);
}

static void set_mode(struct operation *operation, json_t *entry)
{
    change(operation, "file_mode", params_with_mode(operation), save);
}

static void finish_folder(struct operation *operation, json_t *folder)
{
    operation->changed = json_get_boolean(folder, "created", false);
    if (!operation->changed && !operation->force)
        fail(operation, ERROR(ERROR_CONFLICT, "%.300s/ exists", operation->path));
    else if (json_object_get(operation->options, "mode"))
        set_mode(operation, folder);
    else
        save(operation, folder);
}

static void create_folder(struct operation *operation, json_t *parent)
{
    change(operation, "folder_create", params_for(operation, operation->path), finish_folder);
}

static void make_folder(struct operation *operation, json_t *none)
{
    const char *path = operation->path;
    AUTO_FREE char *parent = xstrndup(path, *path ? (size_t)(strrchr(path, '/') - path) : 0);
    if (operation->force)
        create_folder(operation, NULL);
    else
        look_at(operation, parent, create_folder);
}

/* A session without `sudo` could neither give a file away, nor keep such an owner in a save. */
static bool check_owner(const struct operation *operation, const json_t *entry, struct error *err)
{
    for (const char *const *key = (const char *const[]){"uid", "gid", NULL}; *key; key++) {
        int64_t own = json_get_integer(entry, *key, USER_ID);
        if (json_get_integer(operation->options, *key, own) != own)
            return error_set(err, ERROR_UNSUPPORTED,
                             "a volume's files belong to `user`, whose uid and gid are %d; run "
                             "chown in a sandbox whose policy has `sudo`",
                             USER_ID);
    }
    return true;
}

static void update_entry(struct operation *operation, json_t *entry)
{
    struct error err;
    if (!check_owner(operation, entry, &err))
        fail(operation, &err);
    else if (json_object_get(operation->options, "mode"))
        set_mode(operation, entry);
    else
        answer_entry(operation, entry);
}

static void update(struct operation *operation, json_t *none)
{
    look_at(operation, operation->path, update_entry);
}

static void remove_path(struct operation *operation, json_t *none)
{
    if (!*operation->path) {
        fail(operation, ERROR(ERROR_BAD_REQUEST, "/ cannot be removed; destroy the volume"));
        return;
    }
    json_t *params = params_for(operation, operation->path);
    json_object_set_new(params, "recursive", json_true());
    change(operation, "file_delete", params, save);
}

/* The request */

static bool read_options(struct operation *operation, struct error *err)
{
    static const struct field OPTIONS[] = {
        {"path", FIELD_TEXT, "", true, 1, PATH_MAX},
        {"depth", FIELD_INTEGER, .min = 1, UINT32_MAX},
        {"force", FIELD_BOOLEAN},
        {"uid", FIELD_INTEGER, .max = UINT32_MAX},
        {"gid", FIELD_INTEGER, .max = UINT32_MAX},
        {"mode", FIELD_INTEGER, .max = MODE_MAX},
        {0},
    };
    json_t *body = request_body(operation->request);
    json_t *options = operation->options = route_query_params(operation->request, OPTIONS);
    json_object_update(options, body);
    if (!fields_check(OPTIONS, options, err) || (!body && !check_owner(operation, NULL, err)))
        return false;
    operation->force = json_get_boolean(options, "force", false);
    operation->path = mounts_plain_path(json_get_string(options, "path", ""));
    return operation->path || error_set(err, ERROR_BAD_REQUEST, "path may not have ..");
}

static void on_open(void *owner, const struct error *err)
{
    struct operation *operation = owner;
    if (err)
        fail_to_reach(operation, *err);
    else
        operation->next(operation, NULL);
}

static void on_leave(void *owner)
{
    struct operation *operation = owner;
    /* Only an upload that is cut short is known to have changed nothing. */
    operation->changed |= operation->changing && (!operation->uploading || operation->has_body);
    fail(operation, request_why_left(operation->request));
}

/* `status` is for a change, and 0 for a request that makes none. */
static void start(struct e2b *e2b, struct request *request, step *first, int status)
{
    static const struct request_ops OPS = {on_body, on_client_drain, on_leave};
    struct operation *operation = NEW(struct operation);
    *operation = (struct operation){
        .request = request,
        .call = {on_answer, operation, on_contents, on_worker_drain},
        .next = first,
        .status = status,
    };
    struct error err;
    if (!read_options(operation, &err)) {
        fail(operation, &err);
        return;
    }
    operation->access = (struct volume_access){
        .sessions = e2b->sessions,
        .caller = {request_token(request), request_project(request), request_base_url(request)},
        .name = request_part(request, "name"),
        .writes = status != 0,
        .on_open = on_open,
        .owner = operation,
    };
    request_watch(request, &OPS, operation);
    volume_access_open(&operation->access);
}

void volume_files_describe(void *owner, struct request *request)
{
    start(owner, request, describe, 0);
}

void volume_files_list(void *owner, struct request *request)
{
    start(owner, request, list, 0);
}

void volume_files_read(void *owner, struct request *request)
{
    start(owner, request, read_file, 0);
}

void volume_files_write(void *owner, struct request *request)
{
    struct error err;
    if (!request_limit_body(request, (uint64_t)request_limits(request)->file_bytes, "file_bytes",
                            &err)) {
        respond_error(request, &err);
        return;
    }
    request_pause(request, true);
    start(owner, request, write_file, 201);
}

void volume_files_make_folder(void *owner, struct request *request)
{
    start(owner, request, make_folder, 201);
}

void volume_files_update(void *owner, struct request *request)
{
    start(owner, request, update, 200);
}

void volume_files_remove(void *owner, struct request *request)
{
    start(owner, request, remove_path, 204);
}
