/* The only code of the bridge that reads or writes this machine's files. It reads those that a
 * client's command names. It writes new ones, in a folder that the client or the user has named. */
#include "server/cli/connect.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define NUMBERED_NAMES_MAX 10000
#define SAVED_MAX 4096
#define FILES_MAX 1000
#define GUEST_HOME "/home/user/"

DEFINE_CLEANUP(FILE, fclose)
DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)

/* Downloads */

static bool fetch(const struct task *task, const json_t *download, int fd, struct error *err)
{
    CLEANUP(fclose_cleanup) FILE *out = fdopen(fd, "w");
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *hash = crypto_sha256_start();
    AUTO_FREE char *id = client_escape(json_get_string(download, "id", ""));
    AUTO_FREE char *route = xasprintf("/downloads/%s/content", id);
    json_auto_t *done =
        task_request(task, route, (struct client_request){"GET", .download = out, hash}, err);
    if (!done)
        return false;
    if (!text_equal(crypto_sha256_finish(hash).text, json_get_string(download, "sha256", NULL)))
        return error_set(err, ERROR_CONFLICT, "what arrived does not have the file's SHA-256");
    return fsync(fd) == 0 || error_errno(err, "cannot write");
}

static const char *extension_of(const char *name)
{
    const char *last = strrchr(name, '.') ?: name + strlen(name);
    const char *before = memrchr(name, '.', (size_t)(last - name));
    return before && text_after(before, ".tar.") ? before : last;
}

/* Gives the draft the first of "a.csv", "a (1).csv" and so on that is free, and returns its path.
 */
static char *publish(const char *draft, const char *folder, const char *name, unsigned tries,
                     struct error *err)
{
    const char *extension = extension_of(name);
    for (unsigned number = 0; number < tries; number++) {
        AUTO_FREE char *path = number ? xasprintf("%s/%.*s (%u)%s", folder, (int)(extension - name),
                                                  name, number, extension)
                                      : xasprintf("%s/%s", folder, name);
        if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
            return STEAL(path);
        if (errno != EEXIST)
            break;
    }
    error_errno(err, "cannot write %s in %s", name, folder);
    return NULL;
}

/* The draft ends as Chromium's do, because programs that watch the folder pass over those. */
static char *save(const struct task *task, const char *folder, const char *name, unsigned tries,
                  struct error *err)
{
    if (!name[0] || name[0] == '.' || strchr(name, '/')) {
        error_set(err, ERROR_BAD_REQUEST, "its name is not that of a plain file");
        return NULL;
    }
    if (access(folder, F_OK) < 0 && !file_make_folder(folder, 0755, err))
        return NULL;
    char random[NAME_SIZE / 4];
    crypto_random_name(random, sizeof(random));
    AUTO_FREE char *real = realpath(folder, NULL);
    AUTO_FREE char *draft = xasprintf("%s/%s.crdownload", folder, random);
    int fd = real ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (fd < 0) {
        error_errno(err, "cannot write in %s", folder);
        return NULL;
    }
    char *path = fetch(task, json_object_get(task->input, "download"), fd, err)
                     ? publish(draft, real, name, tries, err)
                     : NULL;
    if (!path)
        unlink(draft);
    return path;
}

json_t *task_save_download(struct task *task, struct error *err)
{
    const json_t *download = json_object_get(task->input, "download");
    const char *folder = json_get_string(task->input, "folder", "");
    const char *guid = json_get_string(task->input, "guid", NULL);
    const char *name = guid ?: json_get_string(download, "name", "");

    json_t *saved = task->bridge->saved;
    AUTO_FREE char *key = xasprintf("%s %s/%s", json_get_string(download, "id", ""), folder, name);
    if (json_object_get(saved, key))
        return json_deep_copy(json_object_get(saved, key));
    AUTO_FREE char *path = save(task, folder, name, guid ? 1 : NUMBERED_NAMES_MAX, err);
    if (!path)
        return NULL;
    json_t *result = json_pack("{so}", "filePath", json_lossy_text(path));
    if (json_object_size(saved) == SAVED_MAX)
        json_object_clear(saved);
    json_object_set_new_nocheck(saved, key, json_deep_copy(result));
    return result;
}

/* Uploads */

json_t *command_files(const json_t *command)
{
    const char *method = json_get_string(command, "method", NULL);
    const json_t *params = json_object_get(command, "params");
    if (text_equal(method, "Input.dispatchDragEvent"))
        return json_object_get(json_object_get(params, "data"), "files");
    return text_equal(method, "DOM.setFileInputFiles") ? json_object_get(params, "files") : NULL;
}

struct upload {
    const struct task *task;
    const char *name;
    bool announced;
};

/* An upload that takes a while may be waiting for a person, who has to be told. */
static void on_upload_tick(void *owner)
{
    struct upload *upload = owner;
    const struct task *task = upload->task;
    if (upload->announced)
        return;
    AUTO_FREE char *id = client_escape(task->session.id), *server = client_url();
    AUTO_FREE char *path = xasprintf("/v1/approvals?state=pending&session=%s", id);
    json_auto_t *pending =
        client_send(&(struct client_request){"GET", path, .token = task->session.token,
                                             .in_background = true, .cancelled = task->cancelled},
                    &(struct error){0});
    size_t index;
    json_t *approval;
    json_array_foreach(json_object_get(pending, "items"), index, approval) {
        const char *name = json_get_string(json_object_get(approval, "params"), "name", NULL);
        if (!text_equal(json_get_string(approval, "method", NULL), "file_upload") ||
            !text_equal(name, upload->name))
            continue;
        log_info(
            "the upload of \"%s\" needs approval. An operator decides at %s/console/#inbox, or "
            "with: deskbox approval allow %s",
            name, server, json_get_string(approval, "id", ""));
        upload->announced = true;
    }
}

/* Returns the file's path in the guest. */
static json_t *upload(const struct task *task, const char *path, struct error *err)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for its writer. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && text_after(path, GUEST_HOME) && errno == ENOENT)
        return json_string(path);
    CLEANUP(fclose_cleanup) FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
    struct stat status;
    if (!in || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        error_set(err, ERROR_BAD_REQUEST, "cannot upload %.300s: %s", path,
                  in ? "it is not a plain file, and only those cross the bridge" : strerror(errno));
        return NULL;
    }
    AUTO_FREE char *name = client_escape(basename(path));
    AUTO_FREE char *route = xasprintf("/uploads?name=%s", name);
    struct upload progress = {task, basename(path)};
    struct client_request request = {"PUT", .upload = in, (uint64_t)status.st_size,
                                     .on_tick = on_upload_tick, &progress};
    json_auto_t *written = task_request(task, route, request, err);
    if (!written)
        error_prefix(err, "cannot upload %.200s", path);
    return written ? json_string(json_get_string(written, "path", "")) : NULL;
}

json_t *task_upload_files(struct task *task, struct error *err)
{
    json_auto_t *command = json_deep_copy(task->input);
    json_t *files = command_files(command);
    if (json_array_size(files) > FILES_MAX) {
        error_set(err, ERROR_TOO_LARGE, "a command may name %d files at most", FILES_MAX);
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(files); i++) {
        json_t *path = upload(task, json_string_value(json_array_get(files, i)) ?: "", err);
        if (!path)
            return NULL;
        json_array_set_new(files, i, path);
    }
    return STEAL(command);
}
