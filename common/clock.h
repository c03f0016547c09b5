/* Time in milliseconds, and its RFC 3339 form. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timestamp {
    char text[32];
};

/* Since 1970. It can jump: use it to label things, never to measure them. */
int64_t clock_wall_ms(void);
int64_t clock_monotonic_ms(void);

/* "2026-01-31T12:00:00.000Z" */
struct timestamp clock_format(int64_t wall_ms);
/* Reads an RFC 3339 time with any offset, or a bare date (midnight, UTC). */
bool clock_parse(const char *text, int64_t *wall_ms);
