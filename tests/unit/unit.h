/* What every unit test needs: cmocka, and a seeded generator for property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                     \
    do {                                                                \
        if (!strstr(text, part))                                        \
            fail_msg("\"%s\" does not contain \"%s\"", (text), (part)); \
    } while (0)

/* SplitMix64. `*seed` is the whole state. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t value = *seed += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static inline size_t random_below(uint64_t *seed, size_t bound)
{
    return random_next(seed) % bound;
}

static inline void random_fill(uint64_t *seed, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)random_next(seed);
}
