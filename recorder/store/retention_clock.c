#include "recorder/store/retention_clock.h"

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/memory.h"

#include <inttypes.h>
#include <time.h>

/* A smaller step is an ordinary correction. */
#define JUMP_MS (60 * 1000)

int64_t retention_clock_read(struct retention_clock *clock, int64_t wall_ms, int64_t since_boot_ms)
{
    HOLD(&clock->lock);
    int64_t epoch_ms = wall_ms - since_boot_ms;
    if (clock->doubt_ends_ms && since_boot_ms >= clock->doubt_ends_ms) {
        clock->epoch_ms = clock->doubted_epoch_ms;
        clock->doubt_ends_ms = 0;
    }
    if (epoch_ms - JUMP_MS <= clock->epoch_ms) {
        clock->epoch_ms = epoch_ms;
        clock->doubt_ends_ms = 0;
    } else if (!clock->doubt_ends_ms) {
        log_warning("the clock has jumped %" PRId64 " s forwards; retention follows it in a day, "
                    "or after a restart",
                    (epoch_ms - clock->epoch_ms) / 1000);
        clock->doubted_epoch_ms = epoch_ms;
        clock->doubt_ends_ms = since_boot_ms + RETENTION_CLOCK_DOUBT_MS;
    }
    return clock->epoch_ms + since_boot_ms;
}

int64_t retention_clock_now_ms(struct retention_clock *clock)
{
    struct timespec up; /* unlike the monotonic clock, it counts the time that the host slept */
    clock_gettime(CLOCK_BOOTTIME, &up);
    return retention_clock_read(clock, clock_wall_ms(),
                                (int64_t)up.tv_sec * 1000 + up.tv_nsec / 1000000);
}
