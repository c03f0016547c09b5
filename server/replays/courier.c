/* Runs the archive's rounds off the loop, one at a time, and backs off while they fail. */
#include "server/replays/service.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"

#define FIRST_PAUSE_MS 1000
#define LONGEST_PAUSE_MS 60000

static void run_round(struct task *task, struct index *index)
{
    struct courier *courier = (struct courier *)task;
    AUTO_VISIT struct visit visit = visit_begin(courier->replays->archive, index, courier->deleted);
    struct error err;
    if (archive_make_round(&visit, &err)) {
        if (courier->pause_ms)
            log_info("the archive is up to date again");
        courier->pause_ms = 0;
        courier->reported = (struct error){0};
        return;
    }
    if (!visit.cabinet->stopping && !text_equal(err.message, courier->reported.message))
        log_warning("%s; replays wait on this server meanwhile", err.message);
    courier->reported = err;
    courier->pause_ms = MIN(MAX(2 * courier->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    courier->resume_ms = clock_monotonic_ms() + courier->pause_ms;
}

static void finish_round(struct task *task, const struct error *refusal)
{
    struct courier *courier = (struct courier *)task;
    courier->is_out = false;
    replays_announce(courier->replays, courier->deleted);
    if (courier->is_wanted)
        courier_send(courier);
}

void courier_init(struct courier *courier, struct replays *replays)
{
    *courier = (struct courier){
        .task = {.run = run_round, .finish = finish_round},
        .replays = replays,
        .deleted = json_array(),
    };
}

void courier_send(struct courier *courier)
{
    struct replays *replays = courier->replays;
    courier->is_wanted = courier->is_out;
    if (!replays->archive || replays->cabinet->stopping || courier->is_out ||
        clock_monotonic_ms() < courier->resume_ms)
        return;
    courier->is_out = true;
    crew_submit(replays->lanes[LANE_COURIER], &courier->task);
}
