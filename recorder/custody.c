#include "recorder/custody.h"

#include "common/text.h"
#include "recorder/event.h"
#include "recorder/lock.h"
#include "recorder/notary.h"
#include "recorder/tail.h"

#include <errno.h>
#include <unistd.h>

/* Steals `details`. */
static bool record_act(const struct act *act, const char *type, const struct replay *replay,
                       json_t *details, struct error *err)
{
    json_t *data = json_pack("{ss? ss* ss*}", "project", replay ? replay->project : act->project,
                             "replay", replay ? replay->id : NULL, "reason", act->reason);
    if (details)
        json_object_update_new(data, details);
    return journal_append(act->cabinet->journal, type, act->actor, data, err);
}

static bool is_held(struct cabinet *cabinet, const char *id)
{
    json_auto_t *hold = journal_hold(cabinet->journal, id);
    return hold;
}

/* Reads the row again, since another thread may have acted before this one got its turn. */
static bool is_still_there(const struct act *act, const char *id, struct replay *replay,
                           struct error *err)
{
    return catalog_find(act->index, id, replay) ||
           (index_check(act->index, err) &&
            error_set(err, ERROR_NOT_FOUND, "there is no replay %s", id));
}

static bool may_change(const struct act *act, const struct replay *replay, struct error *err)
{
    if (is_held(act->cabinet, replay->id))
        return error_set(err, ERROR_CONFLICT, "replay %s is under a legal hold; lift that first",
                         replay->id);
    if (cabinet_is_running(act->cabinet, replay->id))
        return error_set(err, ERROR_WRONG_STATE, "session %s is still running; end it first",
                         replay->id);
    return true;
}

json_t *custody_hold(const struct act *act, const char *id, bool held, struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd =
        cabinet_find(act->cabinet, act->index, act->project, id, true, &replay, err);
    if (fd < 0)
        return NULL;
    CABINET_WRITING(act->cabinet);
    if (!is_still_there(act, id, &replay, err))
        return NULL;
    if ((held || is_held(act->cabinet, id)) &&
        !record_act(act, held ? JOURNAL_HELD : JOURNAL_RELEASED, &replay, NULL, err))
        return NULL;
    return cabinet_describe(act->cabinet, act->index, &replay);
}

static bool may_erase(const struct playback *playback, const json_t *event, struct error *err)
{
    const struct replay *replay = &playback->replay;
    if (*replay->problem)
        return error_set(err, ERROR_WRONG_STATE,
                         "the replay is damaged, so it can only be deleted whole");
    if (replay->scanned.phase == PHASE_OPEN ||
        !tail_is_at(playback->fd, replay->scanned.chain.offset))
        return error_set(err, ERROR_WRONG_STATE, "the replay is being written; try again");
    if (text_after(json_get_string(event, "type", ""), EVENT_NOTE_PREFIX))
        return error_set(err, ERROR_BAD_REQUEST, "the server's own notes cannot be erased");
    if (json_get_boolean(event, "erased", false))
        return error_set(err, ERROR_CONFLICT, "that event is erased already");
    return true;
}

static json_t *write_erasure(const struct act *act, const char *id, struct playback *playback,
                             int64_t seq, struct error *err)
{
    CABINET_WRITING(act->cabinet);
    struct replay *replay = &playback->replay;
    if (!is_still_there(act, id, replay, err) || !may_change(act, replay, err))
        return NULL;
    struct moment moment;
    json_auto_t *event = playback_event(playback, seq, &moment, err);
    if (!event || !may_erase(playback, event, err) ||
        !record_act(act, EVENT_ERASED, replay, json_pack("{sI}", "seq", (json_int_t)seq), err))
        return NULL;

    json_auto_t *note =
        json_pack("{ss sO s{sI sO sO ss*}}", "type", EVENT_ERASED, "actor", act->actor, "data",
                  "seq", (json_int_t)seq, "type", json_object_get(event, "type"), "actor",
                  json_object_get(event, "actor"), "reason", act->reason);
    AUTO_KEY EVP_PKEY *key = keyring_signer(act->cabinet->keyring);
    struct chain chain = replay->scanned.chain;
    if (!notary_note(playback->fd, &chain, key, EVENT_ERASED, act->actor,
                     json_object_get(note, "data"), err))
        return NULL;
    return playback_present(replay->started_ms, chain.seq, chain.time_ms, note);
}

json_t *custody_erase(const struct act *act, const char *id, int64_t seq, struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {.index = act->index};
    playback.fd =
        cabinet_find(act->cabinet, act->index, act->project, id, false, &playback.replay, err);
    json_auto_t *note = playback.fd < 0 ? NULL : write_erasure(act, id, &playback, seq, err);
    if (!note)
        return NULL;
    /* Indexing the note is what blanks the event. */
    AUTO_CLOSE int fd =
        cabinet_find(act->cabinet, act->index, NULL, id, false, &playback.replay, err);
    return fd >= 0 && custody_scrub(act->cabinet, act->index, err) ? STEAL(note) : NULL;
}

static bool delete_replay(const struct act *act, const char *id, json_t *deleted, struct error *err)
{
    CABINET_WRITING(act->cabinet);
    struct replay replay;
    if (!is_still_there(act, id, &replay, err) || !may_change(act, &replay, err))
        return false;

    /* With the end of its chain on record, a copy made earlier can still be shown to be whole. */
    const struct chain *chain = &replay.scanned.chain;
    struct sha256_hex hash;
    text_from_bytes(hash.text, chain->hash, sizeof(chain->hash));
    json_t *details =
        json_pack("{so sI sI ss}", "started_at", json_time(replay.started_ms), "events",
                  (json_int_t)chain->seq, "size", (json_int_t)chain->offset, "chain", hash.text);
    if (!record_act(act, JOURNAL_DELETED, &replay, details, err))
        return false;

    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    if (unlinkat(act->cabinet->folder, name, 0) < 0 && errno != ENOENT)
        return error_errno(err, "cannot delete replay %s", id);
    json_array_append_new(deleted, json_string(id));
    index_run(act->index, "BEGIN IMMEDIATE", "");
    catalog_remove(act->index, replay.number);
    index_run(act->index, "COMMIT", "");
    return index_check(act->index, err);
}

bool custody_delete(const struct act *act, const char *id, json_t *deleted, struct error *err)
{
    struct replay replay;
    int fd = cabinet_find(act->cabinet, act->index, act->project, id, true, &replay, err);
    if (fd < 0)
        return false;
    close(fd); /* or unlinking would free no space for the index to work in */
    return delete_replay(act, id, deleted, err) && custody_scrub(act->cabinet, act->index, err);
}

json_t *custody_retention(struct cabinet *cabinet, const char *project)
{
    json_auto_t *all = journal_retention(cabinet->journal);
    json_t *retention = json_pack("{sn sn}", "max_age_s", "max_bytes");
    json_object_update_existing(retention, json_object_get(all, project));
    return retention;
}

bool custody_set_retention(const struct act *act, const json_t *retention, struct error *err)
{
    return record_act(act, JOURNAL_RETENTION_SET, NULL, json_pack("{sO}", "retention", retention),
                      err);
}

static bool trim_project(struct act *act, const json_t *retention, int64_t now_ms, json_t *deleted,
                         struct error *err)
{
    int64_t age_s = json_get_integer(retention, "max_age_s", 0);
    int64_t cutoff_ms = age_s ? now_ms - age_s * 1000 : 0;
    int64_t excess = catalog_size_of(act->index, act->project) -
                     json_get_integer(retention, "max_bytes", INT64_MAX);

    struct replay replay = {.number = -1};
    while (!act->cabinet->stopping &&
           catalog_find_after_in(act->index, act->project, replay.number, &replay) &&
           (excess > 0 || replay.started_ms < cutoff_ms)) {
        bool is_old = replay.ended_ms < cutoff_ms;
        if (!is_old && excess <= 0)
            continue;
        act->reason = is_old ? "older than max_age_s" : "beyond max_bytes";
        if (delete_replay(act, replay.id, deleted, err))
            excess -= (int64_t)replay.scanned.chain.offset;
        else if (err->code == ERROR_INTERNAL || err->code == ERROR_RECORDING_FAILED)
            return false;
    }
    return index_check(act->index, err);
}

bool custody_apply_retention(struct cabinet *cabinet, struct index *index, int64_t now_ms,
                             json_t *deleted, struct error *err)
{
    json_auto_t *actor = json_pack("{ss ss}", "kind", "server", "subject", "retention");
    json_auto_t *all = journal_retention(cabinet->journal);
    struct act act = {.cabinet = cabinet, .index = index, .actor = actor};
    json_t *retention;
    json_object_foreach(all, act.project, retention)
        if (!trim_project(&act, retention, now_ms, deleted, err))
            return false;
    return true;
}

bool custody_scrub(struct cabinet *cabinet, struct index *index, struct error *err)
{
    CABINET_WRITING(cabinet);
    index_scrub(index);
    return index_check(index, err);
}

bool custody_rotate_key(const struct act *act, struct error *err)
{
    CABINET_WRITING(act->cabinet);
    AUTO_KEY EVP_PKEY *key = signing_generate();
    struct public_key public = signing_public(key);
    /* The old key signs this entry, and so vouches for the new one. */
    return record_act(act, JOURNAL_KEY_ROTATED, NULL,
                      json_pack("{ss}", "key", public_key_hex(&public).text), err) &&
           keyring_rotate(act->cabinet->keyring, key, err);
}
