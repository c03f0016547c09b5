/* The index's row for each replay: who it belongs to, and how much of its file has been read. */
#pragma once

#include "recorder/format/scanner.h"
#include "recorder/store/index.h"

#define REPLAY_ID_SIZE 65

struct replay {
    int64_t number; /* rises with the time at which the replay began */
    char id[REPLAY_ID_SIZE];
    char project[REPLAY_ID_SIZE];
    int64_t started_ms;
    int64_t ended_ms; /* the time of the worker's last record so far */
    int64_t frames;
    struct scan_state scanned;
    char problem[256];    /* why the rest of the file cannot be read, or empty */
    char alteration[256]; /* what the last verification found wrong, or empty */
    uint64_t archived;    /* the size that it had when it last agreed with the archive, or 0 */
    int64_t borrowed_ms;  /* when it was fetched from the archive; 0 if it is this server's */
};

static inline bool replay_is_archived(const struct replay *replay)
{
    return replay->archived && replay->archived == replay->scanned.chain.offset;
}

/* Why the replay counts as damaged, or NULL. */
static inline const char *replay_problem(const struct replay *replay)
{
    return *replay->problem ? replay->problem : *replay->alteration ? replay->alteration : NULL;
}

bool replay_id_is_valid(const char *id);

bool catalog_find(struct index *index, const char *id, struct replay *replay);
bool catalog_find_number(struct index *index, int64_t number, struct replay *replay);
/* The replay with the next higher number. */
bool catalog_find_after(struct index *index, int64_t number, struct replay *replay);
/* The same among a project's that started before that time. */
bool catalog_find_after_in(struct index *index, const char *project, int64_t before_ms,
                           int64_t number, struct replay *replay);
/* The same among those that are not archived as they are now. */
bool catalog_find_unarchived(struct index *index, int64_t number, struct replay *replay);
/* The same among those that were borrowed before that time. */
bool catalog_find_borrowed(struct index *index, int64_t before_ms, int64_t number,
                           struct replay *replay);
int64_t catalog_last_number(struct index *index);
/* The bytes that a project's replays take, not counting borrowed ones. */
int64_t catalog_size_of(struct index *index, const char *project);
/* {replays, events, damaged} */
json_t *catalog_totals(struct index *index);
/* What the replay's header says of its session, or NULL. */
json_t *catalog_session(struct index *index, int64_t number);
/* The members of a description that annotations set, as they are without any. */
json_t *catalog_unannotated(void);
/* The replay as the API gives it, without its holds. */
json_t *catalog_describe(struct index *index, const struct replay *replay);

/* These need a transaction. catalog_add() raises the replay's number if that is taken. */
void catalog_add(struct index *index, struct replay *replay, const json_t *session);
void catalog_save(struct index *index, const struct replay *replay);

/* Stores `archived` and `borrowed_ms`, which catalog_save() leaves alone. */
void catalog_save_archived(struct index *index, const struct replay *replay);
void catalog_save_alteration(struct index *index, const struct replay *replay);
/* Marks every replay as not archived. With `keep_borrowed`, borrowed ones become this store's own.
 */
void catalog_forget_archived(struct index *index, bool keep_borrowed);
/* Removes the row with its events and frames. Call shards_scrub() afterwards. */
bool catalog_forget(struct index *index, int64_t number, struct error *err);
