#include "server/daemon/volumes/transfer.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/daemon/config/config.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static json_t *find_mount(const struct session_record *record, const char *name)
{
    size_t index;
    json_t *mount;
    json_array_foreach(record->volumes, index, mount)
        if (text_equal(json_get_string(mount, "name", NULL), name))
            return mount;
    return NULL;
}

static bool is_written(const json_t *mount)
{
    return !json_get_boolean(mount, "read_only", true);
}

bool volume_transfer_saves(const struct session_record *record)
{
    for (size_t i = 0; i < json_array_size(record->volumes); i++)
        if (is_written(json_array_get(record->volumes, i)))
            return true;
    return false;
}

bool volume_transfer_saves_any(const struct session_record *record, const json_t *mounts)
{
    size_t i, j;
    json_t *own, *mount;
    json_array_foreach(record->volumes, i, own)
        json_array_foreach(mounts, j, mount)
            if (is_written(own) &&
                json_equal(json_object_get(own, "name"), json_object_get(mount, "name")))
                return true;
    return false;
}

/* A row that cannot be read is no reason to lose a save. */
static int64_t quota_of(struct volumes *volumes, const char *project, const char *name)
{
    struct error ignored;
    json_auto_t *volume = store_find_volume(volumes->database, project, name, &ignored);
    return json_get_integer(volume, "quota_bytes", volumes->config->limits.volume_bytes);
}

json_t *volume_transfer_order(struct volumes *volumes, const struct session_record *record)
{
    json_t *order = record->volumes ? json_object() : NULL, *mount;
    size_t index;
    json_array_foreach(record->volumes, index, mount) {
        const char *name = json_get_string(mount, "name", "");
        struct sealed file = volumes_file(volumes, record->project, name);
        AUTO_FREE char *key = sealed_key(&file, record->id);
        if (is_written(mount))
            json_object_set_new(order, name,
                                json_pack("{ss sI}", "key", key, "quota_bytes",
                                          (json_int_t)quota_of(volumes, record->project, name)));
    }
    return order;
}

static void note_saved(struct volumes *volumes, const char *project, const char *name,
                       const char *session, int64_t bytes)
{
    store_volume_change(volumes->database, project, name,
                        json_pack("{sI so ss sn}", "bytes", (json_int_t)bytes, "saved_at",
                                  json_time(clock_wall_ms()), "saved_by", session, "failure"));
}

/* Whoever stores a session's volumes holds this lock, so that an older save never lands on top of a
 * newer. */
static int lock_folder(const char *folder, int flags)
{
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX | flags)) == 0 ? fd_steal(&fd) : -1;
}

/* While the session lives */

bool volume_transfer_is_storing(const char *folder)
{
    AUTO_CLOSE int lock = lock_folder(folder, LOCK_NB);
    return lock < 0 && errno == EWOULDBLOCK;
}

/* It may outlive both its stream and its session. */
struct storing {
    struct volumes *volumes;
    struct stream *stream;
    int lock;
    struct sealed file;
    char *session, *left;
    int64_t quota_bytes, bytes;
    struct error err;
};

static void store(void *owner)
{
    struct storing *storing = owner;
    storing->bytes = sealed_store(&storing->file, storing->session, storing->left,
                                  (uint64_t)storing->quota_bytes, &storing->err);
}

static void on_stored(void *owner)
{
    AUTO_FREE struct storing *storing = owner;
    if (storing->bytes < 0) {
        stream_fail(storing->stream, &storing->err);
    } else {
        note_saved(storing->volumes, storing->file.project, storing->file.name, storing->session,
                   storing->bytes);
        stream_close(storing->stream, NULL);
    }
    fd_close(&storing->lock);
    free(storing->session);
    free(storing->left);
}

static void on_worker_gone(void *owner, json_t *result, const struct error *err)
{
    struct storing *storing = owner;
    storing->stream = NULL;
}

static bool store_begin(struct volumes *volumes, const struct session_record *record,
                        const char *folder, const char *name, struct stream *stream,
                        struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_worker_gone};
    int lock = lock_folder(folder, LOCK_NB);
    if (lock < 0)
        return error_set(err, ERROR_CONFLICT, "an earlier save is still being stored");
    /* The policy comes first, so that no session gets the files without it. */
    store_volume_policy(volumes->database, record->project, name, sealed_policy(record, folder));
    struct storing *storing = NEW(struct storing);
    *storing = (struct storing){volumes,
                                stream,
                                lock,
                                volumes_file(volumes, record->project, name),
                                xstrdup(record->id),
                                xasprintf("%s/" FOLDER_WORK "/" FOLDER_VOLUME "%s", folder, name),
                                quota_of(volumes, record->project, name)};
    stream_accept(stream, &OPS, storing);
    background_run(volumes->loop, store, on_stored, storing);
    return true;
}

/* A reader gets its files later than its policy was chosen, and after a reset much later. */
static bool check_policy_stands(struct volumes *volumes, const struct session_record *record,
                                const json_t *volume, struct error *err)
{
    const json_t *policy = json_object_get(volume, "policy");
    if (json_is_string(policy) && json_equal(policy, record->policy))
        return true;
    int64_t changed = store_count_volume_policy_changes(volumes->database, record->project,
                                                        json_get_string(volume, "name", ""),
                                                        record->created_at, err);
    return changed == 0 ||
           (changed > 0 && error_set(err, ERROR_FORBIDDEN,
                                     "it has been saved under another policy since this session "
                                     "was created; create a new one"));
}

static bool serve(struct volumes *volumes, const struct session_record *record, const char *folder,
                  struct stream *stream, const json_t *head, bool *sending, struct error *err)
{
    const char *name = json_get_string(head, "name", "");
    const char *action = json_get_string(head, "action", "");
    const json_t *mount = find_mount(record, name);
    if (!mount)
        return error_set(err, ERROR_FORBIDDEN, "the session has no such volume");
    json_auto_t *volume = store_find_volume(volumes->database, record->project, name, err);
    struct sealed file = volumes_file(volumes, record->project, name);
    if (!volume)
        return false;

    if (text_equal(action, "store") && is_written(mount))
        return store_begin(volumes, record, folder, name, stream, err);
    if (text_equal(action, "describe")) {
        bool stored = json_get_string(volume, "saved_by", NULL) || sealed_may_exist(&file);
        stream_close(stream, json_pack("{sb sO}", "stored", stored, "quota_bytes",
                                       json_object_get(volume, "quota_bytes")));
        return true;
    }
    if (!text_equal(action, "read"))
        return error_set(err, ERROR_UNSUPPORTED, "this server has no such op");
    if (!is_written(mount) && !check_policy_stands(volumes, record, volume, err))
        return false;
    sealed_send(&file, volumes->loop, stream, sending);
    return true;
}

void volume_transfer_accept(struct volumes *volumes, const struct session_record *record,
                            const char *folder, struct stream *stream, const json_t *head,
                            bool *sending)
{
    struct error err;
    if (!serve(volumes, record, folder, stream, head, sending, &err))
        stream_fail(stream, &err);
}

/* At its end. A plan is {NAME: {quota_bytes}}, and collecting adds `save` and `stored_bytes`. */

static char *last_path(const char *folder, const char *name)
{
    return xasprintf("%s/" FOLDER_WORK "/" FOLDER_VOLUME "%s" FOLDER_VOLUME_LAST, folder, name);
}

json_t *volume_transfer_plan(struct volumes *volumes, const struct session_record *record,
                             const char *folder)
{
    json_auto_t *plan = json_object();
    size_t index;
    json_t *mount;
    json_array_foreach(record->volumes, index, mount) {
        const char *name = json_get_string(mount, "name", "");
        if (!is_written(mount) || json_get_boolean(mount, "transient", false) ||
            json_is_object(json_object_get(mount, "save")))
            continue;
        AUTO_FREE char *left = last_path(folder, name);
        if (access(left, F_OK) == 0)
            store_volume_policy(volumes->database, record->project, name,
                                sealed_policy(record, folder));
        json_object_set_new(
            plan, name,
            json_pack("{sI}", "quota_bytes", (json_int_t)quota_of(volumes, record->project, name)));
    }
    return json_object_size(plan) > 0 ? STEAL(plan) : NULL;
}

void volume_transfer_collect(struct volumes *volumes, const struct session_record *record,
                             const char *folder, json_t *plan)
{
    AUTO_CLOSE int lock = plan ? lock_folder(folder, 0) : -1;
    const char *name;
    json_t *entry;
    json_object_foreach(plan, name, entry) {
        struct sealed file = volumes_file(volumes, record->project, name);
        AUTO_FREE char *left = last_path(folder, name);
        struct error why;
        sealed_drop_draft(&file);
        sealed_read_failure(left, &why);
        int64_t bytes =
            access(left, F_OK) != 0
                ? -1
                : sealed_store(&file, record->id, left,
                               (uint64_t)json_get_integer(entry, "quota_bytes", 0), &why);
        json_object_set_new(
            entry, "save",
            bytes >= 0
                ? json_pack("{sb sI}", "saved", true, "bytes", (json_int_t)bytes)
                : json_pack("{sb so}", "saved", false, "error", json_lossy_text(why.message)));
        json_object_set_new(entry, "stored_bytes",
                            json_integer(sealed_size_if_saved_by(&file, record->id)));
    }
}

static void note_failed(struct volumes *volumes, const struct session_record *record,
                        const char *name, const json_t *entry)
{
    json_t *error = json_object_get(json_object_get(entry, "save"), "error");
    /* An earlier daemon may have died between storing a save on demand and noting it. */
    struct error ignored;
    json_auto_t *volume = store_find_volume(volumes->database, record->project, name, &ignored);
    int64_t bytes = json_get_integer(entry, "stored_bytes", -1);
    if (bytes >= 0 && (bytes != json_get_integer(volume, "bytes", 0) ||
                       !text_equal(json_get_string(volume, "saved_by", NULL), record->id)))
        note_saved(volumes, record->project, name, record->id, bytes);
    /* A session that never ran has had no work to lose. */
    if (record->state == STATE_STARTING)
        return;
    log_session(LOG_LEVEL_WARNING, record->id, "the volume \"%s\" was not saved: %s", name,
                json_string_value(error));
    store_volume_change(volumes->database, record->project, name,
                        json_pack("{s{ss so sO}}", "failure", "session", record->id, "time",
                                  json_time(clock_wall_ms()), "error", error));
}

void volume_transfer_finish(struct volumes *volumes, struct session_record *record, json_t *plan)
{
    json_auto_t *collected = plan;
    if (!collected)
        return;
    /* Answers that have been given may share the list. */
    json_replace(&record->volumes, json_deep_copy(record->volumes));
    const char *name;
    json_t *entry;
    json_object_foreach(collected, name, entry) {
        json_t *save = json_object_get(entry, "save");
        json_object_set(find_mount(record, name), "save", save);
        if (json_get_boolean(save, "saved", false))
            note_saved(volumes, record->project, name, record->id,
                       json_get_integer(save, "bytes", 0));
        else
            note_failed(volumes, record, name, entry);
    }
    /* The folder goes next, and a later daemon could then not tell what was saved. */
    store_session_change(volumes->database, record);
}
