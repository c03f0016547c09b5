/* What the bucket holds beside each replay's file: a metadata with its description, its holds and
 * whether it is deleted, and an empty object that lists it in order of time. docs/replay-format.md
 * describes them. A metadata may be hostile. */
#pragma once

#include "recorder/store/catalog.h"
#include "recorder/store/holds.h"
#include "server/daemon/archive/bucket.h"

#define METADATA_LISTINGS "listings/"
#define METADATA_CHANGES "changes/"

struct metadata {
    char id[REPLAY_ID_SIZE];
    json_t *json; /* NULL if the bucket has none */
    struct etag etag;
};

void metadata_free(struct metadata *metadata);
#define AUTO_METADATA CLEANUP(metadata_free)

/* A missing metadata is no failure. */
bool metadata_read(struct bucket *bucket, const char *id, struct metadata *metadata,
                   struct error *err);
/* Fails with ERROR_CONFLICT if the bucket's metadata has changed since it was read. */
bool metadata_write(struct bucket *bucket, const struct metadata *metadata, struct error *err);
/* Deletes the file and the listing, and leaves the metadata. */
bool metadata_purge(struct bucket *bucket, const struct metadata *metadata, struct error *err);

/* These return borrowed JSON, or NULL if there is none. A lifting and a deletion are actions:
 * {time, actor, reason}. */
json_t *metadata_replay(const struct metadata *metadata);
json_t *metadata_holds(const struct metadata *metadata); /* as in holds.h */
json_t *metadata_lifting(const struct metadata *metadata,
                         const char *holder); /* the latest for that holder */
json_t *metadata_deletion(const struct metadata *metadata);
bool metadata_is_held(const struct metadata *metadata);
const char *metadata_project(const struct metadata *metadata);
/* Whether the metadata has the same hash chain as this server's file. */
bool metadata_matches(const struct metadata *metadata, const struct replay *replay);

/* These change the metadata in memory. They steal their JSON. */
void metadata_describe(struct metadata *metadata, const struct replay *replay, json_t *description);
void metadata_set_deleted(struct metadata *metadata, json_t *deletion);
/* These borrow theirs, and do nothing if the metadata has a later change of that hold. A NULL
 * `holder` stands for all. */
void metadata_place_hold(struct metadata *metadata, json_t *hold);
void metadata_lift_hold(struct metadata *metadata, const char *holder, json_t *action);

/* The names of objects. The caller frees them. */
char *metadata_file_name(const char *id);
char *metadata_listing_name(const struct metadata *metadata);

/* Within METADATA_LISTINGS, where the replays that began before that time start. */
char *listing_after(int64_t wall_ms);
/* Takes a name within METADATA_LISTINGS apart. */
bool listing_parse(const char *name, char project[REPLAY_ID_SIZE], char id[REPLAY_ID_SIZE]);

/* Tells the other servers to read a metadata again. */
bool metadata_announce(struct bucket *bucket, const char *id, struct error *err);
/* Like listing_after() and listing_parse(), for METADATA_CHANGES, where later names sort last. */
char *change_after(int64_t wall_ms);
const char *change_parse(const char *name);
