#include "recorder/calendar.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "recorder/lock.h"

#include <inttypes.h>
#include <time.h>

/* A smaller step is an ordinary correction. */
#define JUMP_MS (60 * 1000)

int64_t calendar_read(struct calendar *calendar, int64_t wall_ms, int64_t since_boot_ms)
{
    HOLD(&calendar->lock);
    int64_t epoch_ms = wall_ms - since_boot_ms;
    if (calendar->doubt_ends_ms && since_boot_ms >= calendar->doubt_ends_ms) {
        calendar->epoch_ms = calendar->doubted_epoch_ms;
        calendar->doubt_ends_ms = 0;
    }
    if (epoch_ms - JUMP_MS <= calendar->epoch_ms) {
        calendar->epoch_ms = epoch_ms;
        calendar->doubt_ends_ms = 0;
    } else if (!calendar->doubt_ends_ms) {
        log_warning("the clock has jumped %" PRId64 " s forwards; retention follows it in a day, "
                    "or after a restart",
                    (epoch_ms - calendar->epoch_ms) / 1000);
        calendar->doubted_epoch_ms = epoch_ms;
        calendar->doubt_ends_ms = since_boot_ms + CALENDAR_DOUBT_MS;
    }
    return calendar->epoch_ms + since_boot_ms;
}

int64_t calendar_now_ms(struct calendar *calendar)
{
    struct timespec up; /* unlike the monotonic clock, it counts the time that the host slept */
    clock_gettime(CLOCK_BOOTTIME, &up);
    return calendar_read(calendar, clock_wall_ms(),
                         (int64_t)up.tv_sec * 1000 + up.tv_nsec / 1000000);
}
