/* Reads a replay file from start to end and checks each record: its place in the chain, its digest,
 * its signature and whether it may stand where it does. The file may be hostile, and may be
 * growing. A scanner holds one record at a time. */
#pragma once

#include "common/json.h"
#include "recorder/format/record.h"

enum replay_phase {
    PHASE_OPEN,
    PHASE_SEALED,
    PHASE_RECOVERED,
};

/* All that a later scanner needs to go on from the same place. */
struct scan_state {
    struct chain chain;
    enum replay_phase phase;
    struct public_key worker;
};

enum scan_status {
    SCAN_RECORD,
    SCAN_END,
    SCAN_TORN,   /* an open file ends within a record */
    SCAN_BAD,    /* the record at `state.chain` fails a check, which the error names */
    SCAN_FAILED, /* the file cannot be read */
};

struct scanner {
    int fd;
    const struct key_set *keys; /* trusted server keys; NULL checks no signature */
    struct scan_state state;
    bool is_torn; /* the file, open or closed, ends within the next record */

    /* The last record, valid until the next call. */
    struct record record;
    const uint8_t *body;
    json_t *json; /* a header's content or an event; NULL if the event is erased */
    bool is_erased;
    struct public_key signer;

    struct buffer window; /* the file's bytes from `window_offset` */
    uint64_t window_offset;
    /* The data of the notes, once an erased record has been met. */
    json_t *erasures;      /* by seq */
    json_t *erased_frames; /* an array */
};

#define AUTO_SCANNER CLEANUP(scanner_free)

/* Borrows `fd` and `keys`. */
struct scanner scanner_of(int fd, const struct key_set *keys);
void scanner_free(struct scanner *scanner);
/* Goes on from `state`, and reads the file afresh. It keeps the erasures that it knows of. */
void scanner_move(struct scanner *scanner, const struct scan_state *state);
enum scan_status scanner_next(struct scanner *scanner, struct error *err);

/* For an erased event, the data of the note that allows it: {seq, type, actor, reason}. */
json_t *scanner_erasure(const struct scanner *scanner);

/* Reads the one record at `offset`, checking only its digest. */
bool record_read(int fd, uint64_t offset, struct record *record, struct buffer *body,
                 struct error *err);
