#include "guest-desktop/agent/files.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "guest-desktop/agent/path.h"
#include "guest-desktop/agent/sender.h"
#include "guest-desktop/agent/task.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LISTED_MAX 10000
#define TREE_MAX (256 * KIB)
#define TREE_DEPTH 2

struct request {
    uv_loop_t *loop;
    struct stream *stream; /* NULL once the host has cancelled */
    char *path;
    bool recursive;
    /* Runs on a thread, and leaves a result or an open file. */
    bool (*work)(struct request *request, struct error *err);

    bool succeeded;
    struct error err;
    json_t *result;
    int fd;
    uint64_t size;
};

static bool open_file(struct request *request, struct error *err)
{
    struct stat status;
    request->fd = open(request->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (request->fd < 0 || fstat(request->fd, &status) < 0)
        return path_error(err, "read", request->path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_BAD_REQUEST, "%.300s is not a regular file", request->path);
    request->size = (uint64_t)status.st_size;
    return request->size <= LIMIT_FILE ||
           error_set(err, ERROR_TOO_LARGE, "%.300s is larger than 2 GiB; split it", request->path);
}

static json_t *describe(const char *name, const struct stat *status)
{
    const char *type = S_ISREG(status->st_mode)   ? "file"
                       : S_ISDIR(status->st_mode) ? "folder"
                       : S_ISLNK(status->st_mode) ? "link"
                                                  : "other";
    char mode[8];
    snprintf(mode, sizeof(mode), "%04o", status->st_mode & 07777);
    return json_pack("{s:o, s:s, s:I, s:s, s:o}", "name", json_escaped_text(name), "type", type,
                     "size", (json_int_t)status->st_size, "mode", mode, "modified",
                     json_time(status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000));
}

static int is_listed(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

static bool list_path(struct request *request, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int folder = open(request->path, O_PATH | O_CLOEXEC);
    if (folder < 0 || fstat(folder, &status) < 0)
        return path_error(err, "find", request->path);
    AUTO_FREE char *scratch = xstrdup(request->path);
    request->result = describe(basename(scratch), &status);
    if (!S_ISDIR(status.st_mode))
        return true;

    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_listed, alphasort);
    if (count < 0)
        return path_error(err, "list", request->path);
    json_t *items = json_array();
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (i < LISTED_MAX && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            json_array_append_new(items, describe(name, &status));
        free(entries[i]);
    }
    json_object_set_new(request->result, "items", items);
    json_object_set_new(request->result, "truncated", json_boolean(count > LISTED_MAX));
    return true;
}

static int is_shown(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Adds a line for each thing in the folder `name`, whose own line is `prefix`. */
static bool add_tree(struct buffer *out, int parent, const char *name, const char *prefix,
                     int depth)
{
    AUTO_CLOSE int folder = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct dirent **entries = NULL;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, is_shown, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        struct stat status;
        if (out->length > TREE_MAX ||
            fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        AUTO_FREE char *line =
            xasprintf("%s%s%s", prefix, entry->d_name, S_ISDIR(status.st_mode) ? "/" : "");
        buffer_printf(out, "%s\n", line);
        if (S_ISDIR(status.st_mode) && depth > 1)
            add_tree(out, folder, entry->d_name, line, depth - 1);
    }
    return count >= 0;
}

static bool list_tree(struct request *request, struct error *err)
{
    const char *path = request->path;
    struct stat status;
    if (stat(path, &status) < 0)
        return path_error(err, "find", path);
    request->result = describe(path, &status);
    if (!S_ISDIR(status.st_mode))
        return true;
    AUTO_BUFFER struct buffer lines = {0};
    if (!add_tree(&lines, AT_FDCWD, path, "", TREE_DEPTH))
        return path_error(err, "list", path);
    json_object_update_new(request->result,
                           json_pack("{s:o, s:b}", "text", json_escaped_text(buffer_text(&lines)),
                                     "truncated", lines.length > TREE_MAX));
    return true;
}

static bool delete_path(struct request *request, struct error *err)
{
    /* Whatever stops this first try other than the contents, such as the permissions of the folder
     * above, is a reason to leave the contents alone. */
    if (remove(request->path) == 0)
        return true;
    if (errno != ENOTEMPTY)
        return path_error(err, "delete", request->path);
    /* For this name the kernel says "not empty" before it looks at anything else. */
    AUTO_FREE char *copy = xstrdup(request->path);
    if (text_equal(basename(copy), ".."))
        return error_set(err, ERROR_BAD_REQUEST, "a path that ends in .. cannot be deleted");
    if (!request->recursive)
        return error_set(err, ERROR_CONFLICT, "%.300s is not empty; set recursive to delete it all",
                         request->path);
    /* Resolve the path first, since it may lead through a folder that is about to be deleted. */
    AUTO_FREE char *folder = realpath(request->path, NULL);
    if (!folder)
        return path_error(err, "delete", request->path);
    if (file_remove_tree(folder, err))
        return true;
    err->code = ERROR_GUEST_FAILED; /* a refusal would say that nothing was deleted */
    return false;
}

static void request_work(void *owner)
{
    struct request *request = owner;
    request->succeeded = request->work(request, &request->err);
}

static void on_done(void *owner)
{
    struct request *request = owner;
    if (!request->succeeded)
        stream_fail(request->stream, &request->err);
    else if (request->fd >= 0 && request->stream)
        sender_start(request->loop, request->stream, fd_steal(&request->fd), request->size, NULL,
                     NULL);
    else
        stream_close(request->stream, STEAL(request->result));
    fd_close(&request->fd);
    json_decref(request->result);
    free(request->path);
    free(request);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct request *request = owner;
    request->stream = NULL;
}

static void request_start(uv_loop_t *loop, struct stream *stream, const json_t *head,
                          bool (*work)(struct request *request, struct error *err))
{
    static const struct stream_ops OPS = {.on_close = on_close};
    struct error err;
    char *path = path_from_head(head, &err);
    if (!path) {
        stream_fail(stream, &err);
        return;
    }
    struct request *request = NEW(struct request);
    *request = (struct request){
        .loop = loop,
        .stream = stream,
        .path = path,
        .recursive = json_get_boolean(head, "recursive", false),
        .work = work,
        .fd = -1,
    };
    stream_accept(stream, &OPS, request);
    task_run(loop, &account_user, request_work, on_done, request);
}

void files_get(uv_loop_t *loop, struct stream *stream, const json_t *head)
{
    request_start(loop, stream, head, open_file);
}

void files_list(uv_loop_t *loop, struct stream *stream, const json_t *head)
{
    request_start(loop, stream, head, list_path);
}

void files_tree(uv_loop_t *loop, struct stream *stream, const json_t *head)
{
    request_start(loop, stream, head, list_tree);
}

void files_delete(uv_loop_t *loop, struct stream *stream, const json_t *head)
{
    request_start(loop, stream, head, delete_path);
}
