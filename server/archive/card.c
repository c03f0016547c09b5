#include "server/archive/card.h"

#include "common/clock.h"
#include "common/text.h"

#include <inttypes.h>

#define CARD_VERSION 2
/* Listings count down from here, so that the newest sorts first. */
#define TIME_END_MS INT64_C(99999999999999)
#define TIME_FORMAT "%014" PRId64

void card_free(struct card *card)
{
    json_decref(STEAL(card->json));
}

static char *card_name(const char *id)
{
    return xasprintf("replays/%s.json", id);
}

char *card_file_name(const char *id)
{
    return xasprintf("replays/%s.replay", id);
}

static json_t *object_in(const json_t *holder, const char *name)
{
    json_t *value = json_object_get(holder, name);
    return json_is_object(value) ? value : NULL;
}

/* A card of version 1 has one hold, or the time at which that was lifted. Such a lifting stays, as
 * one of every hold before it. */
static void upgrade(struct card *card)
{
    json_t *hold = object_in(card_replay(card), "hold");
    if (json_get_integer(card->json, "version", 0) < CARD_VERSION) {
        json_object_set_new(card->json, "holds",
                            hold ? json_pack("{sO}", hold_holder(hold), hold) : json_object());
        json_object_set(card->json, "all_lifted",
                        hold ? NULL : object_in(card->json, "hold_change"));
        json_object_del(card->json, "hold_change");
    }
    json_object_update_missing_new(card->json, json_pack("{s{} s{}}", "holds", "lifted"));
    json_object_set_new(card->json, "version", json_integer(CARD_VERSION));
    if (!card_deletion(card))
        holds_describe(card_replay(card), card_holds(card));
}

bool card_read(struct bucket *bucket, const char *id, struct card *card, struct error *err)
{
    AUTO_FREE char *name = card_name(id);
    AUTO_BUFFER struct buffer text = {0};
    card_free(card);
    text_copy(card->id, sizeof(card->id), id);
    if (!bucket_get(bucket, name, &text, &card->etag, err))
        return err->code == ERROR_NOT_FOUND;

    card->json = json_parse(text.data, text.length, err);
    if (json_get_integer(card->json, "version", 0) > CARD_VERSION)
        return error_set(err, ERROR_UNSUPPORTED, "the archive's %s is from a newer Deskbox", name);
    upgrade(card);
    return (text_equal(json_get_string(card_replay(card), "id", NULL), id) &&
            replay_id_is_valid(card_project(card))) ||
           error_set(err, ERROR_WRONG_STATE, "the archive's %s is damaged", name);
}

bool card_write(struct bucket *bucket, const struct card *card, struct error *err)
{
    AUTO_FREE char *name = card_name(card->id);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, card->json);
    return bucket_put(bucket, name, text.data, text.length, &card->etag, err);
}

bool card_purge(struct bucket *bucket, const struct card *card, struct error *err)
{
    /* With no card, an upload may still have got as far as the file. */
    AUTO_FREE char *file = card_file_name(card->id);
    AUTO_FREE char *listing = card->json ? card_listing_name(card) : NULL;
    return bucket_delete(bucket, file, err) && (!listing || bucket_delete(bucket, listing, err));
}

json_t *card_replay(const struct card *card)
{
    return object_in(card->json, "replay");
}

json_t *card_holds(const struct card *card)
{
    return object_in(card->json, "holds");
}

bool card_is_held(const struct card *card)
{
    return json_object_size(card_holds(card)) > 0;
}

json_t *card_lifting(const struct card *card, const char *holder)
{
    json_t *lifting = object_in(object_in(card->json, "lifted"), holder);
    return lifting ? lifting : object_in(card->json, "all_lifted");
}

json_t *card_deletion(const struct card *card)
{
    return object_in(card->json, "deleted");
}

const char *card_project(const struct card *card)
{
    return json_get_string(card_replay(card), "project", "");
}

static struct sha256_hex chain_of(const struct replay *replay)
{
    struct sha256_hex hex;
    text_from_bytes(hex.text, replay->scanned.chain.hash, SHA256_SIZE);
    return hex;
}

bool card_matches(const struct card *card, const struct replay *replay)
{
    return text_equal(json_get_string(card->json, "chain", NULL), chain_of(replay).text);
}

void card_describe(struct card *card, const struct replay *replay, json_t *description)
{
    /* A new card takes this server's holds. After that they change only one by one. */
    if (!card->json) {
        card->json = json_pack("{si s{} s{}}", "version", CARD_VERSION, "holds", "lifted");
        size_t i;
        json_t *hold;
        json_array_foreach(json_object_get(description, "holds"), i, hold)
            card_place_hold(card, hold);
    }
    holds_describe(description, card_holds(card));
    json_object_set_new(description, "archived", json_true());
    json_object_set_new(card->json, "replay", description);
    json_object_set_new(card->json, "chain", json_string(chain_of(replay).text));
}

static bool is_outdated(const struct card *card, const char *holder, const json_t *deed)
{
    return hold_is_before(deed, json_object_get(card_holds(card), holder)) ||
           hold_is_before(deed, card_lifting(card, holder));
}

void card_place_hold(struct card *card, json_t *hold)
{
    if (is_outdated(card, hold_holder(hold), hold))
        return;
    json_object_set(card_holds(card), hold_holder(hold), hold);
    holds_describe(card_replay(card), card_holds(card));
}

void card_lift_hold(struct card *card, const char *holder, json_t *deed)
{
    json_auto_t *holders = holder ? json_pack("{sn}", holder) : json_copy(card_holds(card));
    json_t *unused;
    json_object_foreach(holders, holder, unused) {
        if (is_outdated(card, holder, deed))
            continue;
        json_object_del(card_holds(card), holder);
        json_object_set(object_in(card->json, "lifted"), holder, deed);
    }
    holds_describe(card_replay(card), card_holds(card));
}

void card_set_deleted(struct card *card, json_t *deletion)
{
    json_object_set_new(card->json, "replay",
                        json_pack("{ss ss ss}", "id", card->id, "project", card_project(card),
                                  "started_at",
                                  json_get_string(card_replay(card), "started_at", "")));
    json_object_set_new(card->json, "deleted", deletion);
}

char *listing_after(int64_t wall_ms)
{
    return xasprintf(TIME_FORMAT, TIME_END_MS - MIN(MAX(wall_ms, 1), TIME_END_MS) + 1);
}

char *card_listing_name(const struct card *card)
{
    int64_t started_ms = 0;
    clock_parse(json_get_string(card_replay(card), "started_at", ""), &started_ms);
    AUTO_FREE char *place = listing_after(started_ms + 1);
    return xasprintf(CARD_LISTINGS "%s.%s.%s", place, card_project(card), card->id);
}

bool listing_parse(const char *name, char project[REPLAY_ID_SIZE], char id[REPLAY_ID_SIZE])
{
    AUTO_FREE char *copy = xstrdup(name);
    char *rest = copy;
    strsep(&rest, ".");
    const char *middle = strsep(&rest, ".");
    return rest && replay_id_is_valid(middle) && replay_id_is_valid(rest) &&
           text_copy(project, REPLAY_ID_SIZE, middle) && text_copy(id, REPLAY_ID_SIZE, rest);
}

char *change_after(int64_t wall_ms)
{
    return xasprintf(TIME_FORMAT, MAX(wall_ms, 0));
}

bool card_announce(struct bucket *bucket, const char *id, struct error *err)
{
    AUTO_FREE char *place = change_after(clock_wall_ms());
    AUTO_FREE char *name = xasprintf(CARD_CHANGES "%s.%s", place, id);
    return bucket_put(bucket, name, "", 0, NULL, err);
}

const char *change_parse(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot && replay_id_is_valid(dot + 1) ? dot + 1 : NULL;
}
