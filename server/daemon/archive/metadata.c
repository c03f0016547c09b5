#include "server/daemon/archive/metadata.h"

#include "common/clock.h"
#include "common/text.h"

#include <inttypes.h>

#define METADATA_VERSION 2
/* Listings count down from here, so that the newest sorts first. */
#define TIME_END_MS INT64_C(99999999999999)
#define TIME_FORMAT "%014" PRId64

void metadata_free(struct metadata *metadata)
{
    json_decref(STEAL(metadata->json));
}

static char *metadata_name(const char *id)
{
    return xasprintf("replays/%s.json", id);
}

char *metadata_file_name(const char *id)
{
    return xasprintf("replays/%s.replay", id);
}

static json_t *object_in(const json_t *holder, const char *name)
{
    json_t *value = json_object_get(holder, name);
    return json_is_object(value) ? value : NULL;
}

/* Version 1 has either one hold or the time at which it was lifted. That lifting is kept as
 * `all_lifted`, which applies to every earlier hold. */
static void upgrade(struct metadata *metadata)
{
    json_t *hold = object_in(metadata_replay(metadata), "hold");
    if (json_get_integer(metadata->json, "version", 0) < METADATA_VERSION) {
        json_object_set_new(metadata->json, "holds",
                            hold ? json_pack("{sO}", hold_holder(hold), hold) : json_object());
        json_object_set(metadata->json, "all_lifted",
                        hold ? NULL : object_in(metadata->json, "hold_change"));
        json_object_del(metadata->json, "hold_change");
    }
    json_object_update_missing_new(metadata->json, json_pack("{s{} s{}}", "holds", "lifted"));
    json_object_set_new(metadata->json, "version", json_integer(METADATA_VERSION));
    if (!metadata_deletion(metadata))
        holds_describe(metadata_replay(metadata), metadata_holds(metadata));
}

bool metadata_read(struct bucket *bucket, const char *id, struct metadata *metadata,
                   struct error *err)
{
    AUTO_FREE char *name = metadata_name(id);
    AUTO_BUFFER struct buffer text = {0};
    metadata_free(metadata);
    text_copy(metadata->id, sizeof(metadata->id), id);
    if (!bucket_get(bucket, name, &text, &metadata->etag, err))
        return err->code == ERROR_NOT_FOUND;

    metadata->json = json_parse(text.data, text.length, err);
    if (json_get_integer(metadata->json, "version", 0) > METADATA_VERSION)
        return error_set(err, ERROR_UNSUPPORTED, "the archive's %s is from a newer Deskbox", name);
    upgrade(metadata);
    return (text_equal(json_get_string(metadata_replay(metadata), "id", NULL), id) &&
            replay_id_is_valid(metadata_project(metadata))) ||
           error_set(err, ERROR_WRONG_STATE, "the archive's %s is damaged", name);
}

bool metadata_write(struct bucket *bucket, const struct metadata *metadata, struct error *err)
{
    AUTO_FREE char *name = metadata_name(metadata->id);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, metadata->json);
    return bucket_put(bucket, name, text.data, text.length, &metadata->etag, err);
}

bool metadata_purge(struct bucket *bucket, const struct metadata *metadata, struct error *err)
{
    /* With no metadata, an upload may still have got as far as the file. */
    AUTO_FREE char *file = metadata_file_name(metadata->id);
    AUTO_FREE char *listing = metadata->json ? metadata_listing_name(metadata) : NULL;
    return bucket_delete(bucket, file, err) && (!listing || bucket_delete(bucket, listing, err));
}

json_t *metadata_replay(const struct metadata *metadata)
{
    return object_in(metadata->json, "replay");
}

json_t *metadata_holds(const struct metadata *metadata)
{
    return object_in(metadata->json, "holds");
}

bool metadata_is_held(const struct metadata *metadata)
{
    return json_object_size(metadata_holds(metadata)) > 0;
}

json_t *metadata_lifting(const struct metadata *metadata, const char *holder)
{
    json_t *lifting = object_in(object_in(metadata->json, "lifted"), holder);
    return lifting ? lifting : object_in(metadata->json, "all_lifted");
}

json_t *metadata_deletion(const struct metadata *metadata)
{
    return object_in(metadata->json, "deleted");
}

const char *metadata_project(const struct metadata *metadata)
{
    return json_get_string(metadata_replay(metadata), "project", "");
}

static struct sha256_hex chain_of(const struct replay *replay)
{
    struct sha256_hex hex;
    text_from_bytes(hex.text, replay->scanned.chain.hash, SHA256_SIZE);
    return hex;
}

bool metadata_matches(const struct metadata *metadata, const struct replay *replay)
{
    return text_equal(json_get_string(metadata->json, "chain", NULL), chain_of(replay).text);
}

void metadata_describe(struct metadata *metadata, const struct replay *replay, json_t *description)
{
    /* A new metadata takes this server's holds. After that they change only one by one. */
    if (!metadata->json) {
        metadata->json = json_pack("{si s{} s{}}", "version", METADATA_VERSION, "holds", "lifted");
        size_t i;
        json_t *hold;
        json_array_foreach(json_object_get(description, "holds"), i, hold)
            metadata_place_hold(metadata, hold);
    }
    holds_describe(description, metadata_holds(metadata));
    json_object_set_new(description, "archived", json_true());
    json_object_set_new(metadata->json, "replay", description);
    json_object_set_new(metadata->json, "chain", json_string(chain_of(replay).text));
}

static bool is_outdated(const struct metadata *metadata, const char *holder, const json_t *action)
{
    return hold_is_before(action, json_object_get(metadata_holds(metadata), holder)) ||
           hold_is_before(action, metadata_lifting(metadata, holder));
}

void metadata_place_hold(struct metadata *metadata, json_t *hold)
{
    if (is_outdated(metadata, hold_holder(hold), hold))
        return;
    json_object_set(metadata_holds(metadata), hold_holder(hold), hold);
    holds_describe(metadata_replay(metadata), metadata_holds(metadata));
}

void metadata_lift_hold(struct metadata *metadata, const char *holder, json_t *action)
{
    json_auto_t *holders = holder ? json_pack("{sn}", holder) : json_copy(metadata_holds(metadata));
    json_t *unused;
    json_object_foreach(holders, holder, unused) {
        if (is_outdated(metadata, holder, action))
            continue;
        json_object_del(metadata_holds(metadata), holder);
        json_object_set(object_in(metadata->json, "lifted"), holder, action);
    }
    holds_describe(metadata_replay(metadata), metadata_holds(metadata));
}

void metadata_set_deleted(struct metadata *metadata, json_t *deletion)
{
    json_object_set_new(metadata->json, "replay",
                        json_pack("{ss ss ss}", "id", metadata->id, "project",
                                  metadata_project(metadata), "started_at",
                                  json_get_string(metadata_replay(metadata), "started_at", "")));
    json_object_set_new(metadata->json, "deleted", deletion);
}

char *listing_after(int64_t wall_ms)
{
    return xasprintf(TIME_FORMAT, TIME_END_MS - MIN(MAX(wall_ms, 1), TIME_END_MS) + 1);
}

char *metadata_listing_name(const struct metadata *metadata)
{
    int64_t started_ms = 0;
    clock_parse(json_get_string(metadata_replay(metadata), "started_at", ""), &started_ms);
    AUTO_FREE char *place = listing_after(started_ms + 1);
    return xasprintf(METADATA_LISTINGS "%s.%s.%s", place, metadata_project(metadata), metadata->id);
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

bool metadata_announce(struct bucket *bucket, const char *id, struct error *err)
{
    AUTO_FREE char *place = change_after(clock_wall_ms());
    AUTO_FREE char *name = xasprintf(METADATA_CHANGES "%s.%s", place, id);
    return bucket_put(bucket, name, "", 0, NULL, err);
}

const char *change_parse(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot && replay_id_is_valid(dot + 1) ? dot + 1 : NULL;
}
