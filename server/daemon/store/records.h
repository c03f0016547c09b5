/* What admins set: tokens, policies, secrets and quotas. These are the rows that a fleet shares, so
 * every change to one goes through here, as a record {kind, project, name, document}.
 *
 * A token's `name` is its id, and it also has `hash` and `parent`. A secret's document holds its
 * value. A quota's `name` is its project. A record with no `document` stands for a deletion. */
#pragma once

#include "server/protocol/limits.h"

/* `outcome` is borrowed. It is {"error"}, or else the answer that was given for the change. */
typedef void records_done(void *owner, json_t *outcome);

struct records {
    struct database *database;
    struct vault *vault;
    /* A fleet sets these. It then takes each change, and gives it to records_mirror() everywhere.
     */
    void (*share)(void *fleet, json_t *record, json_t *answer, records_done *done, void *owner);
    void *fleet;
};

/* Makes a change, and steals `record` and `answer`. `done` may come at once. */
void records_change(struct records *records, json_t *record, json_t *answer, records_done *done,
                    void *owner);
/* These two are for the kinds "policy" and "secret". A secret's document comes without its value.
 */
json_t *records_find(struct records *records, const char *kind, const char *project,
                     const char *name, struct error *err);
json_t *records_list(struct records *records, const char *kind, const char *project,
                     struct page page, struct error *err);

/* Makes the shared rows those of `entries`, all at once. Each entry is {index, record, fresh}:
 * `index` gives the row its place in lists, and only a `fresh` one is written. */
bool records_mirror(struct records *records, const json_t *entries, struct error *err);
/* How many rows there are that a fleet would share, or -1. */
int64_t records_count_shared(struct records *records, struct error *err);
