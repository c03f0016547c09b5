/* The state of the replay service, which the files of this folder share. */
#pragma once

#include "common/json.h"
#include "common/timer.h"

/* Separate queues, so that an export holds up neither a player nor the index. */
enum lane_name {
    LANE_QUICK,
    LANE_SLOW,
    LANE_SETS, /* exports of a search, which may take hours */
    LANE_UPKEEP,
    /* Only with an archive: */
    LANE_ARCHIVE, /* requests that wait for it */
    LANE_SYNC,
    LANE_COUNT,
};

struct upkeep {
    struct replays *replays;
    struct timer timer;
    uint64_t next_within_ms; /* the next run's delay, once this one ends */
    int64_t retention_due_ms;
    json_t *deleted;
    struct error reported; /* the last failure in the log */
};

/* Schedules the rounds that synchronise with the archive. */
struct archive_sync {
    struct replays *replays;
    bool is_running, is_wanted;  /* used only on the loop */
    int64_t pause_ms, resume_ms; /* after a failure */
    json_t *deleted;
    struct error reported;
};

struct replays {
    uv_loop_t *loop;
    struct replay_store *store;
    const char *node; /* its name in a fleet, or NULL */
    struct lane *lanes[LANE_COUNT];
    struct upkeep upkeep;
    struct archive *archive; /* may be NULL */
    bool had_archive;        /* an earlier run had one, and this one is configured without */
    struct archive_sync sync;
    struct database *database;
    json_t *unannounced; /* the ids of deleted replays that the owner has yet to hear of */
    struct timer announcing;
    void (*on_deleted)(void *owner, const char *id);
    void *owner;
};

/* Tells the owner of each id in the array, which it empties, and takes erasures to the database. */
void replays_announce(struct replays *replays, json_t *deleted);

/* Starts a round, or another after the one under way. Does nothing without an archive. */
void archive_sync_start(struct archive_sync *sync);
