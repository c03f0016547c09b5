#include "server/daemon/snapshots/snapshots.h"

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/daemon/config/config.h"
#include "server/daemon/images/images.h"
#include "server/daemon/quotas/quotas.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/vault.h"
#include "server/machine/snapshot.h"
#include "server/protocol/folder.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

/* Checking a snapshot starts a QEMU, so further requests wait their turn. */
#define READERS 4

char *snapshots_folder(const struct snapshots *snapshots, const char *id)
{
    return xasprintf("%s/snapshots/%s", snapshots->config->data_dir, id);
}

char *snapshots_key(const struct snapshots *snapshots, const char *session)
{
    return vault_session_key(snapshots->vault, "machine", session);
}

struct image *snapshots_image(struct snapshots *snapshots, const char *folder, const char *session)
{
    AUTO_FREE char *key = snapshots_key(snapshots, session);
    return images_get_snapshot(snapshots->images, folder, key);
}

static char *temporary_folder(const struct snapshots *snapshots, const char *id)
{
    return xasprintf("%s/snapshots/%s.passing", snapshots->config->data_dir, id);
}

char *snapshots_saved_folder(const struct snapshots *snapshots, const char *session)
{
    return xasprintf("%s/snapshots/%s.saved", snapshots->config->data_dir, session);
}

/* Only a folder with a suffix can be left over, so losing the database loses no snapshot. One is
 * spared if its session's supervisor lives, as that may be saving to it now. */
static bool is_left_over(struct snapshots *snapshots, const char *name)
{
    size_t length = strcspn(name, ".");
    AUTO_FREE char *session =
        xasprintf("%s/sessions/%.*s", snapshots->config->data_dir, (int)length, name);
    return length > 0 && name[length] && !folder_supervisor(session);
}

void snapshots_close(struct snapshots *snapshots)
{
    thread_pool_free(snapshots->readers);
}

bool snapshots_open(struct snapshots *snapshots, struct error *err)
{
    snapshots->readers = thread_pool_new(READERS);
    AUTO_FREE char *path = xasprintf("%s/snapshots", snapshots->config->data_dir);
    if (!file_make_folder(path, 0700, err))
        return false;
    DIR *parent = opendir(path);
    if (!parent)
        return error_errno(err, "%s", path);
    for (struct dirent *entry; (entry = readdir(parent));) {
        AUTO_FREE char *folder = snapshots_folder(snapshots, entry->d_name);
        if (is_left_over(snapshots, entry->d_name))
            snapshots_discard(snapshots, folder);
    }
    closedir(parent);
    return true;
}

static void remove_folder(void *owner)
{
    char *folder = owner;
    struct error err;
    if (!file_remove_tree(folder, &err))
        log_error("removing a snapshot: %s", err.message);
    *strrchr(folder, '/') = '\0';
    machine_snapshots_sweep(folder);
}

void snapshots_discard(struct snapshots *snapshots, const char *folder)
{
    images_forget_snapshot(snapshots->images, folder);
    if (access(folder, F_OK) == 0)
        background_run(snapshots->loop, remove_folder, free, xstrdup(folder));
}

char *snapshots_take_saved(struct snapshots *snapshots, const char *session, const char *id,
                           struct error *err)
{
    AUTO_FREE char *saved = snapshots_saved_folder(snapshots, session);
    AUTO_FREE char *folder = temporary_folder(snapshots, id);
    if (rename(saved, folder) == 0)
        return STEAL(folder);
    error_errno(err, "taking the saved machine");
    return NULL;
}

/* A model can call `snapshot` with its session's own token, and must not fill the disk that way. */
bool snapshots_check_room(struct snapshots *snapshots, const char *project, const char *session,
                          uint64_t bytes, struct error *err)
{
    int64_t count = store_count_snapshots(snapshots->database, session, err);
    int most = (int)snapshots->config->limits.snapshots;
    if (count >= most)
        return error_set(err, ERROR_RATE_LIMITED,
                         "this session has its %d snapshots; delete one (limit snapshots)", most);
    return count >= 0 && quotas_admit_snapshot(snapshots->database, project, bytes, err) &&
           config_check_disk(snapshots->config, err);
}

/* A snapshot on its way to the disk. It is kept even if its session ends meanwhile. */
struct keeping {
    struct snapshots *snapshots;
    struct stream *stream;
    json_t *document;
    char *folder;
    bool synced;
    uint64_t bytes;
    struct error err;
};

/* Renames the folder to the snapshot's own, and syncs that change. */
static bool drop_suffix(struct keeping *keeping)
{
    AUTO_FREE char *temporary = xstrdup(keeping->folder);
    AUTO_FREE char *final = xstrndup(temporary, (size_t)(strrchr(temporary, '.') - temporary));
    if (rename(temporary, final) != 0)
        return error_errno(&keeping->err, "%s", final);
    free(keeping->folder);
    keeping->folder = STEAL(final);
    return file_sync_parent(AT_FDCWD, keeping->folder) ||
           error_errno(&keeping->err, "%s", keeping->folder);
}

static void sync_folder(void *owner)
{
    struct keeping *keeping = owner;
    keeping->synced = machine_snapshot_sync(keeping->folder, &keeping->err) && drop_suffix(keeping);
    keeping->bytes = machine_snapshot_size(keeping->folder);
}

static void on_synced(void *owner)
{
    AUTO_FREE struct keeping *keeping = owner;
    AUTO_FREE char *folder = keeping->folder;
    json_auto_t *document = keeping->document;
    struct snapshots *snapshots = keeping->snapshots;
    struct error *err = &keeping->err;
    json_object_set_new(document, "bytes", json_integer((json_int_t)keeping->bytes));
    if (keeping->synced &&
        snapshots_check_room(snapshots, json_get_string(document, "project", ""),
                             json_get_string(document, "session", ""), keeping->bytes, err) &&
        store_snapshot(snapshots->database, document, err)) {
        stream_close(keeping->stream, STEAL(document));
    } else {
        snapshots_discard(snapshots, folder);
        stream_fail(keeping->stream, err);
    }
}

static void on_asker_gone(void *owner, json_t *result, const struct error *err)
{
    struct keeping *keeping = owner;
    keeping->stream = NULL;
}

bool snapshots_keep(struct snapshots *snapshots, json_t *document, struct stream *stream,
                    struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_asker_gone};
    char *folder = snapshots_take_saved(snapshots, json_get_string(document, "session", ""),
                                        json_get_string(document, "id", ""), err);
    if (!folder) {
        json_decref(document);
        return false;
    }
    struct keeping *keeping = NEW(struct keeping);
    *keeping = (struct keeping){snapshots, stream, document, folder};
    stream_accept(stream, &OPS, keeping);
    background_run(snapshots->loop, sync_folder, on_synced, keeping);
    return true;
}

json_t *snapshots_delete(struct snapshots *snapshots, const struct token *token, const char *id,
                         struct error *err)
{
    json_auto_t *document = store_find_snapshot(snapshots->database, token, id, err);
    int64_t users = document ? store_count_snapshot_users(snapshots->database, id, err) : -1;
    if (users > 0)
        error_set(err, ERROR_CONFLICT,
                  "the snapshot is in use by %d live session(s); end them first", (int)users);
    if (users != 0 || !store_delete_snapshot(snapshots->database, id, err))
        return NULL;
    AUTO_FREE char *folder = snapshots_folder(snapshots, id);
    AUTO_FREE char *temporary = temporary_folder(snapshots, id);
    images_forget_snapshot(snapshots->images, folder);
    snapshots_discard(snapshots, rename(folder, temporary) == 0 ? temporary : folder);
    return STEAL(document);
}

static bool check_fields_agree(const json_t *fields, const struct session_record *record,
                               struct error *err)
{
    if (record->profile)
        return error_set(err, ERROR_BAD_REQUEST,
                         "a snapshot has its own browser state; give snapshot or profile");
    json_auto_t *inherited = session_record_write(record, SESSION_INHERITED);
    const char *name;
    json_t *value;
    json_object_foreach(inherited, name, value)
        if (json_object_get(fields, name) && !json_equal(json_object_get(fields, name), value))
            return error_set(err, ERROR_BAD_REQUEST, "%s comes from the snapshot; leave it out",
                             name);
    return true;
}

bool snapshots_shape_record(struct snapshots *snapshots, const struct token *token,
                            const json_t *fields, struct session_record *record, struct error *err)
{
    const char *id = json_get_string(fields, "snapshot", "");
    json_auto_t *document = store_find_snapshot(snapshots->database, token, id, err);
    session_record_read(record, SESSION_INHERITED, document);
    if (!document || !check_fields_agree(fields, record, err))
        return false;
    const char *project = json_get_string(document, "project", "");
    if (!text_equal(project, record->project))
        return error_set(err, ERROR_NOT_FOUND,
                         "the snapshot is in another project; add ?project=%s", project);
    if (!json_object_get(fields, "policy"))
        json_replace(&record->policy, json_incref(json_object_get(document, "policy")));
    if (!json_object_get(fields, "firewall"))
        json_replace(&record->firewall, json_incref(json_object_get(document, "firewall")));
    record->parent =
        json_pack("{sO sO sO sO sO* ss}", "session", json_object_get(document, "session"), "seq",
                  json_object_get(document, "seq"), "time", json_object_get(document, "created_at"),
                  "profile", json_object_get(document, "profile"), "volumes",
                  json_object_get(document, "volumes"), "snapshot", id);
    return true;
}
