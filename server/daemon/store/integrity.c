#include "server/daemon/store/integrity.h"

#include "common/text.h"

#include <errno.h>
#include <string.h>

bool integrity_condemn(struct integrity *integrity, const char *cause, struct error *err)
{
    error_set(&integrity->damage, ERROR_INTERNAL,
              "deskbox.db is damaged (%.120s); with the server stopped, restore a backup, or move "
              "deskbox.db* and admin.token away to start without its tokens, policies and secrets",
              cause);
    /* What is left is for whoever salvages it. */
    if (integrity->sqlite)
        sqlite3_db_config(integrity->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    *err = integrity->damage;
    return false;
}

bool integrity_explain(struct integrity *integrity, struct error *err)
{
    sqlite3 *sqlite = integrity->sqlite;
    int code = sqlite3_errcode(sqlite);
    int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(sqlite) : 0;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return integrity_condemn(integrity, sqlite3_errmsg(sqlite), err);
    if (code == SQLITE_BUSY)
        return error_set(err, ERROR_UNAVAILABLE,
                         "another process has locked deskbox.db; try again once it lets go");
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
        return error_set(err, ERROR_RECORDING_FAILED,
                         "the data folder's disk is full; make room, as by deleting replays");
    return error_set(err, ERROR_INTERNAL, "database: %s%s%s", sqlite3_errmsg(sqlite),
                     cause ? ": " : "", cause ? strerror(cause) : "");
}

static bool look_at_file(const struct integrity *integrity, struct stat *file)
{
    return stat(sqlite3_db_filename(integrity->sqlite, "main"), file) == 0;
}

bool integrity_begin_write(struct integrity *integrity, struct error *err)
{
    return integrity->writing = integrity_check(integrity, err);
}

void integrity_end_write(struct integrity *integrity)
{
    struct stat file;
    integrity->writing = false;
    if (look_at_file(integrity, &file) && file.st_ino == integrity->seen.st_ino)
        integrity->seen = file;
}

static bool check_pages(struct integrity *integrity, struct error *err)
{
    sqlite3_stmt *check = NULL;
    sqlite3_db_release_memory(integrity->sqlite);
    sqlite3_prepare_v2(integrity->sqlite, "PRAGMA quick_check(1)", -1, &check, NULL);
    bool sound = (check && sqlite3_step(check) == SQLITE_ROW) || integrity_explain(integrity, err);
    if (sound && !text_equal((const char *)sqlite3_column_text(check, 0), "ok"))
        sound = integrity_condemn(integrity, "some of its pages make no sense", err);
    sqlite3_finalize(check);
    return sound;
}

static bool check_file(struct integrity *integrity, struct error *err)
{
    const struct stat *seen = &integrity->seen;
    struct stat file = {0};
    if (!look_at_file(integrity, &file) && errno != ENOENT)
        return error_errno(err, "cannot examine deskbox.db");
    if (!file.st_ino || (seen->st_ino && file.st_ino != seen->st_ino))
        return integrity_condemn(integrity, "it was removed or replaced while in use", err);
    if (seen->st_size && !file.st_size)
        return integrity_condemn(integrity, "it is empty", err);
    if (integrity->writing || (file.st_size == seen->st_size &&
                               !memcmp(&file.st_mtim, &seen->st_mtim, sizeof(file.st_mtim))))
        return true;
    if (!check_pages(integrity, err))
        return false;
    integrity->seen = file;
    return true;
}

bool integrity_check(struct integrity *integrity, struct error *err)
{
    if (!*integrity->damage.message)
        return check_file(integrity, err);
    *err = integrity->damage;
    return false;
}
