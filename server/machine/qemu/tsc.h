/* The host's time stamp counter, which an emulated guest reads as its own. */
#pragma once

#include <stdint.h>

/* Measures its rate, which takes a tenth of a second and holds on a busy host too. */
uint64_t tsc_measure_khz(void);
