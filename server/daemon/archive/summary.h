/* What tells two copies of one replay apart: their notes, and where the recording ends. A backup
 * may have caught a replay half written, and the server that restores it closes it there. */
#pragma once

#include "recorder/format/scanner.h"

struct summary {
    json_t *notes; /* the erasures and annotations, as {type, actor, data, time} */
    json_t *seqs;  /* of those, by what identifies each in any copy */
    struct chain chain;
    struct chain recorded; /* before the first note */
    enum replay_phase phase;
    bool is_cut_short; /* the replay store would take such a file for a crashed worker's */
};

void summary_free(struct summary *summary);
#define AUTO_SUMMARY CLEANUP(summary_free)

/* NULL `keys` checks no signature. */
bool summary_read(struct summary *summary, int fd, const struct key_set *keys, struct error *err);
/* An annotation that was erased counts as there. */
bool summary_has(const struct summary *summary, const json_t *note);
/* Returns the notes of `other` that this copy lacks, ready to be appended to it. */
json_t *summary_adopt(struct summary *summary, const struct summary *other);

/* Whether `summary` describes a recovered copy whose recording is a prefix of the file `whole`. If
 * so, its erasures are extended to fit that file. */
bool summary_fit_to(struct summary *summary, int whole);
