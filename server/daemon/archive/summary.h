/* What tells two copies of one replay apart: their erasures, and where the recording ends. A backup
 * may have caught a replay half written, and the server that restores it closes it there. */
#pragma once

#include "recorder/format/scanner.h"

struct summary {
    json_t *erasures; /* {type, actor, data} */
    json_t *times;    /* the time of each erasure */
    struct chain chain;
    struct chain recorded; /* before the first note */
    enum replay_phase phase;
    bool is_cut_short; /* the replay store would take such a file for a crashed worker's */
};

void summary_free(struct summary *summary);
#define AUTO_SUMMARY CLEANUP(summary_free)

/* NULL `keys` checks no signature. */
bool summary_read(struct summary *summary, int fd, const struct key_set *keys, struct error *err);
bool summary_has_erasure(const struct summary *summary, const json_t *erasure);

/* Whether `summary` describes a recovered copy whose recording is a prefix of the file `whole`. If
 * so, its erasures are extended to fit that file. */
bool summary_fit_to(struct summary *summary, int whole);
