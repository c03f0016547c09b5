#include "server/snapshots/snapshots.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/background.h"
#include "server/machine/snapshot.h"
#include "server/quotas/quotas.h"
#include "server/session/folder.h"
#include "server/session/images.h"
#include "server/session/sessions.h"
#include "server/store/vault.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

static const char *const INHERITED[] = {"isolation", "image",  "size",     "disk_mib",
                                        "width",     "height", "timezone", "locale"};

char *snapshots_folder(const struct server *server, const char *id)
{
    return xasprintf("%s/snapshots/%s", server->config->data_dir, id);
}

char *snapshots_key(const struct server *server, const char *session)
{
    return vault_session_key(server->vault, "machine", session);
}

struct image *snapshots_image(struct server *server, const char *folder, const char *session)
{
    AUTO_FREE char *key = snapshots_key(server, session);
    return images_get_snapshot(server->images, folder, key);
}

static char *passing_folder(const struct server *server, const char *id)
{
    return xasprintf("%s/snapshots/%s.passing", server->config->data_dir, id);
}

char *snapshots_saved_folder(const struct server *server, const char *session)
{
    return xasprintf("%s/snapshots/%s.saved", server->config->data_dir, session);
}

/* Only a name with a suffix is, so losing the database loses no snapshot's folder. The keeper of a
 * session that outlived the last server may be saving just now. */
static bool is_left_over(struct server *server, const char *name)
{
    size_t length = strcspn(name, ".");
    AUTO_FREE char *session =
        xasprintf("%s/sessions/%.*s", server->config->data_dir, (int)length, name);
    return length > 0 && name[length] && !folder_keeper(session);
}

bool snapshots_open(struct server *server, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/snapshots", server->config->data_dir);
    if (!file_make_folder(path, 0700, err))
        return false;
    DIR *parent = opendir(path);
    if (!parent)
        return error_errno(err, "%s", path);
    for (struct dirent *entry; (entry = readdir(parent));) {
        AUTO_FREE char *folder = snapshots_folder(server, entry->d_name);
        if (is_left_over(server, entry->d_name))
            snapshots_discard(server, folder);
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

void snapshots_discard(struct server *server, const char *folder)
{
    images_forget_snapshot(server->images, folder);
    if (access(folder, F_OK) == 0)
        background_run(server->loop, remove_folder, free, xstrdup(folder));
}

char *snapshots_take_saved(struct session *session, const char *id, struct error *err)
{
    AUTO_FREE char *saved = snapshots_saved_folder(session->server, session->id);
    AUTO_FREE char *folder = passing_folder(session->server, id);
    if (rename(saved, folder) == 0)
        return STEAL(folder);
    error_errno(err, "taking the saved machine");
    return NULL;
}

void snapshots_inherit(json_t *to, const json_t *from)
{
    for (size_t i = 0; i < ARRAY_SIZE(INHERITED); i++)
        json_object_set(to, INHERITED[i], json_object_get(from, INHERITED[i]));
}

/* A model can call `snapshot` with its session's own token, and must not fill the disk that way. */
static bool check_room(struct server *server, const char *project, const char *session,
                       uint64_t bytes, struct error *err)
{
    json_auto_t *count = database_row(
        server->database, "SELECT count(*) FROM snapshots WHERE document ->> 'session' = ?",
        json_pack("[s]", session), err);
    int most = (int)server->config->limits.snapshots;
    if (json_integer_value(count) >= most)
        return error_set(err, ERROR_RATE_LIMITED,
                         "this session has its %d snapshots; delete one (limit snapshots)", most);
    return count && quotas_admit_snapshot(server, project, bytes, err) &&
           sessions_check_disk(server->sessions, err);
}

bool snapshots_permit(const struct petition *petition, struct error *err)
{
    struct session *session = petition->session;
    return check_room(session->server, session->project, session->id, 0, err);
}

/* A snapshot on its way to the disk. It is kept even if its session ends meanwhile. */
struct keeping {
    struct server *server;
    struct stream *stream;
    json_t *document;
    char *folder;
    bool synced;
    uint64_t bytes;
    struct error err;
};

/* Drops the folder's suffix, for good. */
static bool settle_in(struct keeping *keeping)
{
    AUTO_FREE char *passing = xstrdup(keeping->folder);
    AUTO_FREE char *final = xstrndup(passing, (size_t)(strrchr(passing, '.') - passing));
    if (rename(passing, final) != 0)
        return error_errno(&keeping->err, "%s", final);
    free(keeping->folder);
    keeping->folder = STEAL(final);
    AUTO_CLOSE int parent = open(dirname(passing), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fsync(parent) == 0 || error_errno(&keeping->err, "%s", keeping->folder);
}

static void sync_folder(void *owner)
{
    struct keeping *keeping = owner;
    keeping->synced = machine_snapshot_sync(keeping->folder, &keeping->err) && settle_in(keeping);
    keeping->bytes = machine_snapshot_size(keeping->folder);
}

static void on_synced(void *owner)
{
    AUTO_FREE struct keeping *keeping = owner;
    AUTO_FREE char *folder = keeping->folder;
    json_auto_t *document = keeping->document;
    struct server *server = keeping->server;
    struct error *err = &keeping->err;
    json_object_set_new(document, "bytes", json_integer((json_int_t)keeping->bytes));
    if (keeping->synced &&
        check_room(server, json_get_string(document, "project", ""),
                   json_get_string(document, "session", ""), keeping->bytes, err) &&
        database_run(server->database,
                     "INSERT INTO snapshots"
                     " VALUES (?1 ->> 'id', ?1 ->> 'project', ?1 ->> 'subject', ?1)",
                     json_pack("[O]", document), err)) {
        stream_close(keeping->stream, STEAL(document));
    } else {
        snapshots_discard(server, folder);
        stream_fail(keeping->stream, err);
    }
}

static void on_asker_gone(void *owner, json_t *result, const struct error *err)
{
    struct keeping *keeping = owner;
    keeping->stream = NULL;
}

static json_t *document_new(const struct petition *petition, const char *id)
{
    json_t *name = json_object_get(petition->policy, "name");
    json_t *document = json_pack(
        "{ss ss? ss ss sO sO}", "id", id, "name", json_get_string(petition->params, "name", NULL),
        "project", petition->creator.project, "subject", petition->creator.token->subject,
        "created_at", json_object_get(petition->moment, "time"), "policy",
        json_is_string(name) ? name : json_object_get(petition->policy, "policy"));
    json_object_update(document, petition->moment);
    json_object_del(document, "time");
    snapshots_inherit(document, petition->session->record);
    return document;
}

bool snapshots_keep(const struct petition *petition, struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_asker_gone};
    struct server *server = petition->session->server;
    AUTO_FREE char *id = server_new_id(server);
    char *folder = snapshots_take_saved(petition->session, id, err);
    if (!folder)
        return false;
    struct keeping *keeping = NEW(struct keeping);
    *keeping = (struct keeping){server, petition->stream, document_new(petition, id), folder};
    stream_accept(petition->stream, &OPS, keeping);
    background_run(server->loop, sync_folder, on_synced, keeping);
    return true;
}

json_t *snapshots_find(struct server *server, const struct token *token, const char *id,
                       struct error *err)
{
    json_auto_t *document = database_row(
        server->database, "SELECT document FROM snapshots WHERE id = ?", json_pack("[s]", id), err);
    if (document && sessions_visible(token, json_get_string(document, "session", ""), document))
        return STEAL(document);
    if (document || err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no snapshot \"%.64s\"", id);
    return NULL;
}

static bool check_unused(struct server *server, const char *id, struct error *err)
{
    json_auto_t *count =
        database_row(server->database,
                     "SELECT count(*) FROM sessions"
                     " WHERE " SESSIONS_LIVE_SQL " AND document ->> '$.parent.snapshot' = ?",
                     json_pack("[s]", id), err);
    if (json_integer_value(count) > 0)
        return error_set(err, ERROR_CONFLICT,
                         "the snapshot is in use by %lld live session(s); end them first",
                         json_integer_value(count));
    return count;
}

json_t *snapshots_delete(struct server *server, const struct token *token, const char *id,
                         struct error *err)
{
    json_auto_t *document = snapshots_find(server, token, id, err);
    if (!document || !check_unused(server, id, err) ||
        !database_run(server->database, "DELETE FROM snapshots WHERE id = ?", json_pack("[s]", id),
                      err))
        return NULL;
    AUTO_FREE char *folder = snapshots_folder(server, id);
    AUTO_FREE char *passing = passing_folder(server, id);
    images_forget_snapshot(server->images, folder);
    snapshots_discard(server, rename(folder, passing) == 0 ? passing : folder);
    return STEAL(document);
}

static bool check_fields_agree(const json_t *fields, const json_t *document, struct error *err)
{
    if (json_get_string(fields, "profile", NULL))
        return error_set(err, ERROR_BAD_REQUEST,
                         "a snapshot has its own browser state; give snapshot or profile");
    for (size_t i = 0; i < ARRAY_SIZE(INHERITED); i++) {
        json_t *given = json_object_get(fields, INHERITED[i]);
        if (given && !json_equal(given, json_object_get(document, INHERITED[i])))
            return error_set(err, ERROR_BAD_REQUEST, "%s comes from the snapshot; leave it out",
                             INHERITED[i]);
    }
    return true;
}

bool snapshots_shape_record(struct server *server, const struct creator *creator,
                            const json_t *fields, json_t *record, struct error *err)
{
    const char *id = json_get_string(fields, "snapshot", "");
    json_auto_t *document = snapshots_find(server, creator->token, id, err);
    if (!document || !check_fields_agree(fields, document, err))
        return false;
    const char *project = json_get_string(document, "project", "");
    if (!text_equal(project, creator->project))
        return error_set(err, ERROR_NOT_FOUND,
                         "the snapshot is in another project; add ?project=%s", project);
    snapshots_inherit(record, document);
    if (!json_object_get(fields, "policy"))
        json_object_set(record, "policy", json_object_get(document, "policy"));
    json_object_set_new(
        record, "parent",
        json_pack("{sO sO sO sO ss}", "session", json_object_get(document, "session"), "seq",
                  json_object_get(document, "seq"), "time", json_object_get(document, "created_at"),
                  "profile", json_object_get(document, "profile"), "snapshot", id));
    return true;
}
