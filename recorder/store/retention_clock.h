/* The clock that retention uses. It is the host's, except that a jump forwards counts only after a
 * day, so that a wrong clock can be corrected before it deletes replays. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#define RETENTION_CLOCK_DOUBT_MS (INT64_C(24) * 60 * 60 * 1000)

/* An epoch is the wall clock less the time since boot, and so changes only when the clock is set.
 */
struct retention_clock {
    pthread_mutex_t lock;
    int64_t epoch_ms;
    int64_t doubted_epoch_ms;
    int64_t doubt_ends_ms; /* since boot, or 0 */
};

#define RETENTION_CLOCK_INITIALIZER          \
    {                                        \
        PTHREAD_MUTEX_INITIALIZER, INT64_MAX \
    }

/* Any thread may call. The first call takes the clock as it is. */
int64_t retention_clock_now_ms(struct retention_clock *clock);
/* The same, given what the two clocks show. */
int64_t retention_clock_read(struct retention_clock *clock, int64_t wall_ms, int64_t since_boot_ms);
