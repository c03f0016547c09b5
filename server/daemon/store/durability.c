#include "server/daemon/store/durability.h"

#include "common/file.h"
#include "common/list.h"
#include "common/log.h"
#include "common/thread_pool.h"
#include "common/timer.h"

#include <unistd.h>

#define LOG_PAGES_MAX 1000
/* How long the loop stands still for another process's lock, and a checkpoint waits for readers. */
#define BUSY_MS 5
#define CHECKPOINT_BUSY_MS 20
#define CHECKPOINT_LOCK_MS_MAX 2000

struct disk_waiter {
    void (*on_synced)(void *owner, const struct error *err);
    void *owner;
    TAILQ_ENTRY(disk_waiter) in_durability;
};

TAILQ_HEAD(disk_waiters, disk_waiter);

struct durability {
    uv_loop_t *loop;
    struct integrity *integrity;
    struct timer start; /* so that a run never begins within a transaction */
    bool wanted;
    bool needs_sync, needs_flush; /* what the next run has to do */
    bool flush_held_up;           /* by a reader, as a backup is, so it waits for a review */
    struct disk_waiters waiting;  /* for the next run */

    /* The run under way. */
    bool running, flushes, flushed;
    struct disk_waiters served;
    sqlite3 *checkpointer;
    struct error err;
};

/* Even at NORMAL, SQLite syncs the log's header whenever it begins the log anew. That guards
 * against old pages behind new ones, which a truncated log does not have. So the loop's connection
 * needs it only from the start of a checkpoint until the log has been truncated. */
static void guard_log(struct durability *durability, bool guarded)
{
    sqlite3_exec(durability->integrity->sqlite,
                 guarded ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = OFF", NULL, NULL,
                 NULL);
}

/* The first pass does the bulk, and keeps no writer waiting. */
static bool empty_log(struct durability *durability)
{
    sqlite3 *sqlite = durability->checkpointer;
    int pages, copied;
    if (sqlite3_wal_checkpoint_v2(sqlite, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages, &copied) ||
        copied < pages)
        return false;
    return sqlite3_wal_checkpoint_v2(sqlite, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
           SQLITE_OK;
}

static void sync_log(void *owner)
{
    struct durability *durability = owner;
    const char *path = sqlite3_filename_wal(sqlite3_db_filename(durability->checkpointer, "main"));
    durability->flushed = durability->flushes && empty_log(durability);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    durability->err = (struct error){0};
    if (fd < 0 || fdatasync(fd) != 0)
        error_errno(&durability->err, "the database's last changes may not be on the disk");
}

static bool flush_is_due(const struct durability *durability)
{
    return durability->needs_flush && !durability->flush_held_up;
}

static void start_soon(struct durability *durability)
{
    if (!durability->running && !timer_running(&durability->start) &&
        (durability->needs_sync || flush_is_due(durability)))
        timer_start(&durability->start, 0);
}

static void on_synced(void *owner)
{
    struct durability *durability = owner;
    const struct error *err = *durability->err.message ? &durability->err : NULL;
    if (err)
        log_error("%s", err->message);
    if (durability->flushes) {
        integrity_end_write(durability->integrity);
        durability->needs_flush |= durability->flush_held_up = !durability->flushed;
        guard_log(durability, !durability->flushed);
    }
    durability->running = false;
    for (struct disk_waiter *waiter; (waiter = TAILQ_FIRST(&durability->served));) {
        TAILQ_REMOVE(&durability->served, waiter, in_durability);
        waiter->on_synced(waiter->owner, err);
        free(waiter);
    }
    start_soon(durability);
}

static void on_start(void *owner)
{
    struct durability *durability = owner;
    struct error damage;
    durability->flushes =
        flush_is_due(durability) && integrity_begin_write(durability->integrity, &damage);
    if (durability->flushes) {
        durability->needs_flush = false;
        guard_log(durability, true);
    } else {
        durability->flush_held_up = durability->needs_flush;
    }
    durability->needs_sync = false;
    durability->running = true;
    TAILQ_CONCAT(&durability->served, &durability->waiting, in_durability);
    background_run(durability->loop, sync_log, on_synced, durability);
}

static int on_commit(void *owner, sqlite3 *sqlite, const char *name, int pages)
{
    struct durability *durability = owner;
    durability->needs_sync |= durability->wanted;
    durability->needs_flush |=
        pages > LOG_PAGES_MAX && !(durability->running && durability->flushes);
    start_soon(durability);
    return SQLITE_OK;
}

static int on_busy(void *owner, int tries)
{
    struct durability *durability = owner;
    bool is_ours = durability->running && durability->flushes;
    if (tries >= (is_ours ? CHECKPOINT_LOCK_MS_MAX : BUSY_MS))
        return false;
    sqlite3_sleep(1);
    return true;
}

struct durability *durability_new(uv_loop_t *loop, struct integrity *integrity, struct error *err)
{
    struct durability *durability = NEW(struct durability);
    *durability = (struct durability){loop, integrity, .wanted = true};
    TAILQ_INIT(&durability->waiting);
    TAILQ_INIT(&durability->served);
    timer_init(&durability->start, loop, on_start, durability);

    const char *path = sqlite3_db_filename(integrity->sqlite, "main");
    sqlite3 **second = &durability->checkpointer;
    if (sqlite3_open_v2(path, second, SQLITE_OPEN_READWRITE, NULL) ||
        sqlite3_db_config(*second, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL) ||
        sqlite3_busy_timeout(*second, CHECKPOINT_BUSY_MS) ||
        sqlite3_exec(*second, "SELECT 1 FROM sqlite_schema", NULL, NULL, NULL) ||
        !file_sync_parent(AT_FDCWD, path)) {
        error_set(err, ERROR_INTERNAL, "database: %s", sqlite3_errmsg(*second));
        durability_free(durability);
        return NULL;
    }
    guard_log(durability, !empty_log(durability));
    integrity_end_write(integrity);
    sqlite3_wal_hook(integrity->sqlite, on_commit, durability);
    sqlite3_busy_handler(integrity->sqlite, on_busy, durability);
    return durability;
}

void durability_free(struct durability *durability)
{
    if (!durability)
        return;
    /* The loop's connection makes the last checkpoint, as it closes. */
    guard_log(durability, true);
    sqlite3_wal_hook(durability->integrity->sqlite, NULL, NULL);
    sqlite3_busy_timeout(durability->integrity->sqlite, BUSY_MS);
    sqlite3_close(durability->checkpointer);
    timer_free(&durability->start);
    free(durability);
}

void durability_set_wanted(struct durability *durability, bool wanted)
{
    durability->wanted = wanted;
}

void durability_flush(struct durability *durability)
{
    durability->needs_flush = true;
    durability_review(durability);
}

void durability_review(struct durability *durability)
{
    durability->flush_held_up = false;
    start_soon(durability);
}

bool durability_await(struct durability *durability,
                      void (*on_done)(void *owner, const struct error *err), void *owner)
{
    bool needs_next_run = durability->needs_sync || flush_is_due(durability);
    if (!needs_next_run && !durability->running)
        return false;
    struct disk_waiter *waiter = NEW(struct disk_waiter);
    *waiter = (struct disk_waiter){on_done, owner};
    TAILQ_INSERT_TAIL(needs_next_run ? &durability->waiting : &durability->served, waiter,
                      in_durability);
    durability->needs_sync |= needs_next_run;
    return true;
}
