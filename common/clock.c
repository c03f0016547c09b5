#include "common/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_monotonic_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

struct timestamp clock_format(int64_t wall_ms)
{
    struct timestamp stamp = {0};
    uint64_t ms = wall_ms < 0 ? 0 : (uint64_t)wall_ms;
    time_t seconds = (time_t)(ms / 1000);
    struct tm fields = {0};
    gmtime_r(&seconds, &fields);
    size_t used = strftime(stamp.text, sizeof(stamp.text), "%Y-%m-%dT%H:%M:%S", &fields);
    snprintf(stamp.text + used, sizeof(stamp.text) - used, ".%03uZ", (unsigned)(ms % 1000));
    return stamp;
}

bool clock_parse(const char *text, int64_t *wall_ms)
{
    struct tm fields = {0};
    int ms = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (rest && *rest) {
        if (!strchr("Tt ", *rest) || !(rest = strptime(rest + 1, "%H:%M:%S", &fields)))
            return false;
        if (*rest == '.')
            for (int scale = 100; isdigit((unsigned char)*++rest); scale /= 10)
                ms += (*rest - '0') * scale;
        rest = *rest == 'z' ? rest + 1 : strptime(rest, "%z", &fields);
    }
    if (!rest || *rest)
        return false;

    int64_t offset = fields.tm_gmtoff;
    *wall_ms = (timegm(&fields) - offset) * 1000 + ms;
    return true;
}
