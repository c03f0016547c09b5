/* What the bucket holds beside each replay's file: a card with its description, its holds and
 * whether it is deleted, and an empty object that lists it in order of time. docs/replay-format.md
 * describes them. A card may be hostile. */
#pragma once

#include "recorder/catalog.h"
#include "recorder/holds.h"
#include "server/archive/bucket.h"

#define CARD_LISTINGS "listings/"
#define CARD_CHANGES "changes/"

struct card {
    char id[REPLAY_ID_SIZE];
    json_t *json; /* NULL if the bucket has none */
    struct etag etag;
};

void card_free(struct card *card);
#define AUTO_CARD CLEANUP(card_free)

/* A missing card is no failure. */
bool card_read(struct bucket *bucket, const char *id, struct card *card, struct error *err);
/* Fails with ERROR_CONFLICT if the bucket's card has changed since it was read. */
bool card_write(struct bucket *bucket, const struct card *card, struct error *err);
/* Deletes the file and the listing, and leaves the card. */
bool card_purge(struct bucket *bucket, const struct card *card, struct error *err);

/* Borrowed, and NULL if there is none. The last two are deeds: {time, actor, reason}. */
json_t *card_replay(const struct card *card);
json_t *card_holds(const struct card *card);                       /* as in holds.h */
json_t *card_lifting(const struct card *card, const char *holder); /* the last of that one's hold */
json_t *card_deletion(const struct card *card);
bool card_is_held(const struct card *card);
const char *card_project(const struct card *card);
/* Whether the card is of a file that ends as this one does. */
bool card_matches(const struct card *card, const struct replay *replay);

/* These change the card in memory. They steal their JSON. */
void card_describe(struct card *card, const struct replay *replay, json_t *description);
void card_set_deleted(struct card *card, json_t *deletion);
/* These borrow theirs, and do nothing if the card has a later change of that hold. A NULL `holder`
 * stands for all. */
void card_place_hold(struct card *card, json_t *hold);
void card_lift_hold(struct card *card, const char *holder, json_t *deed);

/* The names of objects. The caller frees them. */
char *card_file_name(const char *id);
char *card_listing_name(const struct card *card);

/* Within CARD_LISTINGS, where the replays that began before that time start. */
char *listing_after(int64_t wall_ms);
/* Takes a name within CARD_LISTINGS apart. */
bool listing_parse(const char *name, char project[REPLAY_ID_SIZE], char id[REPLAY_ID_SIZE]);

/* Tells the other servers to read a card again. */
bool card_announce(struct bucket *bucket, const char *id, struct error *err);
/* The same two for CARD_CHANGES, where later ones sort last. */
char *change_after(int64_t wall_ms);
const char *change_parse(const char *name);
