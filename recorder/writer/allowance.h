/* How much of a replay the guest may fill by itself. Each type of event that a guest can cause has
 * an allowance of bytes, and so have the frames that nobody asked for. An allowance grows back with
 * time. What is over it is tallied, so that the replay can say what it lacks. */
#pragma once

#include "common/json.h"
#include "common/limits.h"

#define ALLOWANCE_EVENT_BYTES (16 * MIB)
#define ALLOWANCE_EVENT_BYTES_PER_S (32 * KIB)
#define ALLOWANCE_EVENT_LEAST 512 /* what a shorter event counts as */
/* Together 181 MB in the first hour. */
#define ALLOWANCE_FRAME_BYTES (32 * MIB)
#define ALLOWANCE_FRAME_BYTES_PER_S (40 * KIB)
#define ALLOWANCE_FRAME_DEBT (4 * MIB) /* the most that frames can be over it */
#define ALLOWANCE_HOSTS 20             /* named in one tally */

struct allowances *allowances_new(void);
void allowances_free(struct allowances *allowances);

/* False if the event is a guest's and over its allowance. It is then in the tally. */
bool allowances_admit(struct allowances *allowances, const char *type, const json_t *actor,
                      const json_t *data, int64_t now_ms);
/* Takes one type's tally, {type, count, bytes, hosts?}, or returns NULL if there is none left. */
json_t *allowances_take_tally(struct allowances *allowances);

void allowances_charge_frame(struct allowances *allowances, uint64_t bytes, int64_t now_ms);
/* How long until the frames are within their allowance again. */
int64_t allowances_frame_wait_ms(struct allowances *allowances, int64_t now_ms);
