/* Runs the archive's rounds off the loop, one at a time, and backs off while they fail. */
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/store/index.h"
#include "server/daemon/archive/archive.h"
#include "server/daemon/replays/internal.h"
#include "server/daemon/replays/replays.h"

#define FIRST_PAUSE_MS 1000
#define LONGEST_PAUSE_MS 60000

static void run_round(void *owner, struct index *index)
{
    struct archive_sync *sync = owner;
    AUTO_ARCHIVE_CLIENT struct archive_client client =
        archive_client_open(sync->replays->archive, index, sync->deleted);
    struct error err;
    if (archive_synchronize(&client, &err)) {
        if (sync->pause_ms)
            log_info("the archive is up to date again");
        sync->pause_ms = 0;
        sync->reported = (struct error){0};
        return;
    }
    if (!client.store->stopping && !text_equal(err.message, sync->reported.message))
        log_warning("%s; replays wait on this server meanwhile", err.message);
    sync->reported = err;
    sync->pause_ms = MIN(MAX(2 * sync->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    sync->resume_ms = clock_monotonic_ms() + sync->pause_ms;
}

static void finish_round(void *owner, const struct error *refusal)
{
    struct archive_sync *sync = owner;
    sync->is_running = false;
    replays_announce(sync->replays, sync->deleted);
    if (sync->is_wanted)
        archive_sync_start(sync);
}

void archive_sync_start(struct archive_sync *sync)
{
    struct replays *replays = sync->replays;
    sync->is_wanted = sync->is_running;
    if (!replays->archive || replays->store->stopping || sync->is_running ||
        clock_monotonic_ms() < sync->resume_ms)
        return;
    sync->is_running = true;
    lane_submit(replays->lanes[LANE_SYNC], run_round, finish_round, sync);
}
