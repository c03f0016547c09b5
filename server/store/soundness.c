#include "server/store/soundness.h"

#include "common/text.h"

#include <errno.h>
#include <string.h>

bool soundness_condemn(struct soundness *soundness, const char *cause, struct error *err)
{
    error_set(&soundness->damage, ERROR_INTERNAL,
              "deskbox.db is damaged (%.120s); with the server stopped, restore a backup, or move "
              "deskbox.db* and admin.token away to start without its tokens, policies and secrets",
              cause);
    /* What is left is for whoever salvages it. */
    if (soundness->sqlite)
        sqlite3_db_config(soundness->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    *err = soundness->damage;
    return false;
}

bool soundness_explain(struct soundness *soundness, struct error *err)
{
    sqlite3 *sqlite = soundness->sqlite;
    int code = sqlite3_errcode(sqlite);
    int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(sqlite) : 0;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return soundness_condemn(soundness, sqlite3_errmsg(sqlite), err);
    if (code == SQLITE_BUSY)
        return error_set(err, ERROR_UNAVAILABLE,
                         "another process has locked deskbox.db; try again once it lets go");
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
        return error_set(err, ERROR_RECORDING_FAILED,
                         "the data folder's disk is full; make room, as by deleting replays");
    return error_set(err, ERROR_INTERNAL, "database: %s%s%s", sqlite3_errmsg(sqlite),
                     cause ? ": " : "", cause ? strerror(cause) : "");
}

static bool look_at_file(const struct soundness *soundness, struct stat *file)
{
    return stat(sqlite3_db_filename(soundness->sqlite, "main"), file) == 0;
}

bool soundness_begin_write(struct soundness *soundness, struct error *err)
{
    return soundness->writing = soundness_check(soundness, err);
}

void soundness_end_write(struct soundness *soundness)
{
    struct stat file;
    soundness->writing = false;
    if (look_at_file(soundness, &file) && file.st_ino == soundness->seen.st_ino)
        soundness->seen = file;
}

static bool check_pages(struct soundness *soundness, struct error *err)
{
    sqlite3_stmt *check = NULL;
    sqlite3_db_release_memory(soundness->sqlite);
    sqlite3_prepare_v2(soundness->sqlite, "PRAGMA quick_check(1)", -1, &check, NULL);
    bool sound = (check && sqlite3_step(check) == SQLITE_ROW) || soundness_explain(soundness, err);
    if (sound && !text_equal((const char *)sqlite3_column_text(check, 0), "ok"))
        sound = soundness_condemn(soundness, "some of its pages make no sense", err);
    sqlite3_finalize(check);
    return sound;
}

static bool check_file(struct soundness *soundness, struct error *err)
{
    const struct stat *seen = &soundness->seen;
    struct stat file = {0};
    if (!look_at_file(soundness, &file) && errno != ENOENT)
        return error_errno(err, "cannot examine deskbox.db");
    if (!file.st_ino || (seen->st_ino && file.st_ino != seen->st_ino))
        return soundness_condemn(soundness, "it was removed or replaced while in use", err);
    if (seen->st_size && !file.st_size)
        return soundness_condemn(soundness, "it is empty", err);
    if (soundness->writing || (file.st_size == seen->st_size &&
                               !memcmp(&file.st_mtim, &seen->st_mtim, sizeof(file.st_mtim))))
        return true;
    if (!check_pages(soundness, err))
        return false;
    soundness->seen = file;
    return true;
}

bool soundness_check(struct soundness *soundness, struct error *err)
{
    if (!*soundness->damage.message)
        return check_file(soundness, err);
    *err = soundness->damage;
    return false;
}
