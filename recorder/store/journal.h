/* The record of who held, erased or deleted what, and the holds and retention settings that follow
 * from it. It is a file in the replay format that holds only notes, so it is signed and chained and
 * outlives both the replays and the index. Any thread may call. */
#pragma once

#include "common/json.h"
#include "recorder/store/holds.h"
#include "recorder/store/keyring.h"

#define JOURNAL_FILE "journal"

/* An entry's data names its `project`, and its `replay` if it concerns one. */
#define JOURNAL_HELD "replay.held"
#define JOURNAL_RELEASED "replay.released"
#define JOURNAL_DELETED "replay.deleted"
#define JOURNAL_EVICTED "replay.evicted"         /* from this server; the archive has it */
#define JOURNAL_TEXT_ERASED "replay.text_erased" /* lists its `events` */
#define JOURNAL_RETENTION_SET "replay.retention_set"
#define JOURNAL_KEY_ROTATED "replay.key_rotated"
/* In the data of a release: whose hold it lifts. */
#define JOURNAL_HOLDER "holder"
/* In the data of an act that was first done through another server: its time. */
#define JOURNAL_ELSEWHERE "done_elsewhere_at"
/* In the data of a removal that only made room on this server, and must reach no archive: true. */
#define JOURNAL_HERE_ONLY "here_only"

struct journal;

struct journal_query {
    const char *project; /* NULL for all */
    const char *replay;  /* NULL for all */
    uint64_t cursor;     /* 0 at first */
    size_t limit;
};

/* Borrows `folder` and `keyring`. Refuses a journal that does not verify, since it may hide a
 * hold. */
struct journal *journal_open(int folder, struct keyring *keyring, struct error *err);
/* Accepts NULL. */
void journal_free(struct journal *journal);

/* Waits for the disk. Steals `data`. */
bool journal_append(struct journal *journal, const char *type, const json_t *actor, json_t *data,
                    struct error *err);

bool journal_is_held(struct journal *journal, const char *replay);
/* Each returns a new value. */
json_t *journal_holds(struct journal *journal, const char *replay); /* or NULL */
json_t *journal_retention(struct journal *journal); /* {max_age_s, max_bytes} by project */
/* {items, next}, oldest first. A page may be short. Moves the query's cursor past it. */
json_t *journal_list(struct journal *journal, struct journal_query *query, struct error *err);
/* The {replay, type} of each event that was erased since the last call. The first call gives
 * the last few of earlier runs too, since a crash may have come before the caller could act. */
json_t *journal_take_erased(struct journal *journal);
