/* The inside of the replay service, for the files of this folder. */
#pragma once

#include "common/timer.h"
#include "recorder/cabinet.h"
#include "server/replays/crew.h"
#include "server/replays/replays.h"

/* Separate queues, so that an export holds up neither a player nor the index. */
enum lane {
    LANE_QUICK,
    LANE_SLOW,
    LANE_UPKEEP,
    LANE_COUNT,
};

struct upkeep {
    struct task task;
    struct replays *replays;
    struct timer timer;
    int64_t retention_due_ms, scrub_due_ms;
    json_t *deleted;
    struct error reported; /* the last failure in the log */
};

struct replays {
    struct cabinet *cabinet;
    struct crew *lanes[LANE_COUNT];
    struct upkeep upkeep;
    const struct replays_ops *ops;
    void *owner;
};

/* Tells the owner of each id in the array, and empties it. */
void replays_announce_deleted(struct replays *replays, json_t *deleted);
