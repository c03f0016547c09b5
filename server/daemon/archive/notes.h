/* What tells two copies of one replay apart: their erasures, and where the recording ends. A backup
 * may have caught a replay half written, and the server that restores it closes it there. */
#pragma once

#include "recorder/format/scanner.h"

struct notes {
    json_t *erasures; /* {type, actor, data} */
    json_t *times;    /* of each */
    struct chain chain;
    struct chain recorded; /* before the first note */
    enum replay_phase phase;
    bool is_cut_short; /* and so the replay store would take it for a crashed worker's */
};

void notes_free(struct notes *notes);
#define AUTO_NOTES CLEANUP(notes_free)

/* NULL `keys` checks no signature. */
bool notes_read(struct notes *notes, int fd, const struct key_set *keys, struct error *err);
bool notes_have(const struct notes *notes, const json_t *erasure);

/* Whether `notes` are of a recovered copy whose recording the file `whole` begins with. If so,
 * their erasures are changed to suit that file. */
bool notes_fit_to(struct notes *notes, int whole);
