#include "server/profiles/handover.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/profiles/profiles.h"
#include "server/profiles/seal.h"
#include "server/session/folder.h"
#include "server/worker/profile.h"

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

/* The worker is not trusted to have left a plain file. */
#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

static const char *profile_of(const struct session *session)
{
    return json_get_string(session->record, "profile", NULL);
}

static char *stored_path(const struct session *session)
{
    return profiles_path(session->server, session->project, profile_of(session));
}

static struct seal *open_sealed(const struct session *session, const char *path, struct error *err)
{
    int fd = open(path, OPEN_FLAGS);
    if (fd >= 0)
        return seal_open(fd, session->server->vault, session->project, profile_of(session), err);
    error_errno(err, "cannot open its file");
    return NULL;
}

json_t *handover_order(const struct session *session)
{
    const char *name = profile_of(session);
    if (!name)
        return NULL;
    uint8_t key[VAULT_KEY_SIZE];
    char hex[2 * sizeof(key) + 1];
    seal_key(session->server->vault, session->project, name, session->id, key);
    text_from_bytes(hex, key, sizeof(key));
    /* If in doubt it is there: a session that started empty would save over it. */
    AUTO_FREE char *path = stored_path(session);
    bool stored = access(path, F_OK) == 0 || errno != ENOENT;
    return json_pack("{ss sb ss*}", "name", name, "stored", stored, "key",
                     profiles_written_by(session->record) ? hex : NULL);
}

uint64_t handover_grace_ms(const struct session *session)
{
    return profiles_written_by(session->record) ? PROFILE_WAKE_MS + LIMIT_PROFILE_SAVE_MS : 0;
}

/* To the worker */

struct handover {
    struct session *session;
    struct stream *stream;
    struct seal *seal;
};

static void on_close(void *owner, json_t *result, const struct error *err)
{
    AUTO_FREE struct handover *handover = owner;
    handover->session->handover = NULL;
    seal_free(handover->seal);
}

static void handover_send(void *owner)
{
    struct handover *handover = owner;
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;
    bool read;
    while ((read = seal_read(handover->seal, &piece, &err)) && piece.length > 0) {
        stream_write(handover->stream, piece.data, piece.length);
        if (stream_congested(handover->stream))
            return;
    }
    if (read)
        stream_close(handover->stream, NULL);
    else
        stream_fail(handover->stream, &err);
    on_close(handover, NULL, NULL);
}

void handover_accept(struct session *session, struct stream *stream)
{
    static const struct stream_ops OPS = {
        .on_drain = handover_send,
        .on_close = on_close,
        .bulk = true,
    };
    if (!profile_of(session) || session->handover) {
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "the server has nothing for this stream"));
        return;
    }
    struct error err;
    AUTO_FREE char *path = stored_path(session);
    struct seal *seal = open_sealed(session, path, &err);
    if (!seal) {
        stream_fail(stream, &err);
        return;
    }
    session->handover = NEW(struct handover);
    *session->handover = (struct handover){session, stream, seal};
    stream_accept(stream, &OPS, session->handover);
    handover_send(session->handover);
}

/* And back */

static bool check_whole(const struct session *session, const char *path, struct error *err)
{
    AUTO_SEAL struct seal *seal = open_sealed(session, path, err);
    AUTO_BUFFER struct buffer piece = {0};
    if (seal && !text_equal(seal_session(seal), session->id))
        return error_set(err, ERROR_INTERNAL, "its file is another session's");
    while (seal && seal_read(seal, &piece, err))
        if (piece.length == 0)
            return true;
    return false;
}

static bool sync_path(const char *path)
{
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    return fd >= 0 && fsync(fd) == 0;
}

static bool store(const char *left, const char *path, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    return file_make_folder(folder, 0700, err) &&
           ((sync_path(left) && rename(left, path) == 0 && sync_path(folder)) ||
            error_errno(err, "cannot store its file"));
}

static void read_failure(const struct session *session, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_WORK "/" SEAL_FAILURE, session->folder);
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    *err = (struct error){0};
    if (fd < 0)
        error_set(err, ERROR_GUEST_FAILED, "the session was gone before it could be saved");
    else if (read(fd, err->message, sizeof(err->message) - 1) <= 0)
        error_set(err, ERROR_RECORDING_FAILED,
                  "not even the reason could be written; the data folder's disk may be full");
}

void handover_collect(struct session *session)
{
    if (!profiles_written_by(session->record))
        return;
    AUTO_FREE char *left = xasprintf("%s/" FOLDER_WORK "/" SEAL_SAVED, session->folder);
    AUTO_FREE char *path = stored_path(session);
    struct error why, err;
    read_failure(session, &why);
    if (access(left, F_OK) == 0 && check_whole(session, left, &why))
        store(left, path, &why);

    /* The stored file has the last word, as an earlier server may have got this far. */
    AUTO_SEAL struct seal *seal = open_sealed(session, path, &err);
    session->profile_save =
        seal && text_equal(seal_session(seal), session->id)
            ? json_pack("{sb sI}", "saved", true, "bytes", (json_int_t)seal_size(seal))
            : json_pack("{sb so}", "saved", false, "error",
                        json_lossy(why.message, strlen(why.message)));
}

/* Its name, or else its document; null if that is lost. */
static json_t *last_policy(const struct session *session)
{
    json_t *name = json_object_get(session->record, "policy");
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_INLINE_POLICY, session->folder);
    json_t *policy = json_is_string(name) ? json_incref(name) : json_load_file(path, 0, NULL);
    return policy ? policy : json_null();
}

void handover_finish(struct session *session)
{
    json_t *save = STEAL(session->profile_save);
    if (!save)
        return;
    const char *name = profile_of(session);
    json_object_set_new(session->record, "profile_save", save);
    if (!json_get_boolean(save, "saved", false)) {
        log_session(LOG_LEVEL_WARNING, session->id, "the profile \"%s\" was not saved: %s", name,
                    json_get_string(save, "error", ""));
        return;
    }
    json_auto_t *now = json_time(clock_wall_ms());
    json_t *document = json_pack("{ss ss sO sO sO ss}", "name", name, "project", session->project,
                                 "bytes", json_object_get(save, "bytes"), "created_at", now,
                                 "saved_at", now, "saved_by", session->id);
    json_object_set_new(document, "policy", last_policy(session));
    /* Saved under another policy, it has none, so that no session loosens the next one's. */
    database_owe(
        session->server->database,
        "INSERT INTO profiles VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
        " SET document = json_set(?3, '$.created_at', document ->> 'created_at', '$.policy',"
        "   json(iif(document -> 'policy' != ?3 -> 'policy', 'null', ?3 -> 'policy')))",
        json_pack("[s s o]", session->project, name, document));
}
