/* What people may do to stored replays: hold, annotate and delete them, limit how many are kept,
 * and change the key. Each act is written to the journal, with its actor, before it is done. */
#pragma once

#include "recorder/store/store.h"

struct act {
    struct replay_store *store;
    struct index *index;
    const json_t *actor;
    const char *project; /* NULL reaches every project's replays */
    const char *reason;  /* UTF-8, or NULL */
    /* When the act was done to the archived copy, if this server is only repeating it. */
    const char *done_elsewhere_at;
};

/* Writes the act to the journal. Steals `details`; that and `replay` may be NULL. */
bool replay_admin_record(const struct act *act, const char *type, const struct replay *replay,
                         json_t *details, struct error *err);
/* Reads the replay's row, and refuses one that is held or running. It needs REPLAY_STORE_WRITING.
 */
bool replay_admin_may_change(const struct act *act, const char *id, struct replay *replay,
                             struct error *err);
/* The same for appending notes to the file `fd`, which must also be closed and sound. */
bool replay_admin_may_append(const struct act *act, const char *id, int fd, struct replay *replay,
                             struct error *err);

bool replay_admin_check_not_held(const struct act *act, const char *id, struct error *err);
/* A replay is neither erased from nor deleted while anyone holds it. Both return the replay. */
json_t *replay_admin_hold(const struct act *act, const char *id, struct error *err);
/* Lifts the hold of `holder`, or with NULL the actor's own. */
json_t *replay_admin_release(const struct act *act, const char *id, const char *holder,
                             struct error *err);
/* Appends a note with the `labels`, `score` and `comment` of `content`, and returns the annotation.
 */
json_t *replay_admin_annotate(const struct act *act, const char *id, const json_t *content,
                              struct error *err);
/* Adds the id to `deleted` once the file is gone, even if tidying up then fails. Deletions that
 * were done elsewhere come in batches, so for those replay_admin_scrub() is left to the caller. */
bool replay_admin_delete(const struct act *act, const char *id, json_t *deleted, struct error *err);
/* Removes a file that was borrowed from the archive, unless it has changed since. */
bool replay_admin_give_back(const struct act *act, const char *id, struct error *err);

/* {max_age_s, max_bytes, archive_max_age_s}, each a number or null. */
json_t *replay_admin_retention(struct replay_store *store, const char *project);
bool replay_admin_set_retention(const struct act *act, const json_t *retention, struct error *err);
/* Deletes what the projects' retention no longer keeps, oldest first, and adds the ids to
 * `deleted`. Their words stay in the index's free space until replay_admin_scrub(). With an
 * archive, it removes only this server's files, and only those that are archived. */
bool replay_admin_apply_retention(struct replay_store *store, struct index *index, int64_t now_ms,
                                  json_t *deleted, struct error *err);
bool replay_admin_scrub(struct replay_store *store, struct index *index, struct error *err);

bool replay_admin_rotate_key(const struct act *act, struct error *err);
