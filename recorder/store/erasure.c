#include "recorder/store/erasure.h"

#include "common/lock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/format/tail.h"
#include "recorder/store/signer.h"

#include <inttypes.h>

struct erasure {
    const char *type;
    /* Returns the note's data. */
    json_t *(*describe)(const struct erasure *erasure, struct playback *playback,
                        struct error *err);
    int64_t seq, from_ms, to_ms;
};

static json_t *describe_event(const struct erasure *erasure, struct playback *playback,
                              struct error *err)
{
    struct moment moment;
    json_auto_t *event = playback_event(playback, erasure->seq, &moment, err);
    if (!event)
        return NULL;
    if (text_after(json_get_string(event, "type", ""), EVENT_NOTE_PREFIX))
        error_set(err, ERROR_BAD_REQUEST, "the server's own notes cannot be erased");
    else if (json_get_boolean(event, "erased", false))
        error_set(err, ERROR_CONFLICT, "that event is erased already");
    else
        return json_pack("{sI sO sO}", "seq", (json_int_t)erasure->seq, "type",
                         json_object_get(event, "type"), "actor", json_object_get(event, "actor"));
    return NULL;
}

static json_t *describe_frames(const struct erasure *erasure, struct playback *playback,
                               struct error *err)
{
    struct stretch stretch;
    if (!playback_stretch(playback, erasure->from_ms, erasure->to_ms, &stretch, err))
        return NULL;
    if (!stretch.frames)
        error_set(err, ERROR_CONFLICT, "no frame is left to erase between those times");
    else if (stretch.from_ms < erasure->from_ms || stretch.to_ms > erasure->to_ms)
        error_set(err, ERROR_CONFLICT,
                  "frames are erased from one keyframe to the next, so this takes from_ms %" PRId64
                  " and to_ms %" PRId64 "; ask for those if all of that may go",
                  stretch.from_ms, stretch.to_ms);
    else
        return json_pack("{sI sI sI sI sI}", "from_ms", (json_int_t)stretch.from_ms, "to_ms",
                         (json_int_t)stretch.to_ms, "frames", (json_int_t)stretch.frames, "start",
                         (json_int_t)stretch.start, "end", (json_int_t)stretch.end);
    return NULL;
}

static bool is_closed(const struct playback *playback, struct error *err)
{
    const struct replay *replay = &playback->replay;
    if (*replay->problem)
        return error_set(err, ERROR_WRONG_STATE,
                         "the replay is damaged, so it can only be deleted whole");
    return (replay->scanned.phase != PHASE_OPEN &&
            tail_is_at(playback->fd, replay->scanned.chain.offset)) ||
           error_set(err, ERROR_WRONG_STATE, "the replay is being written; try again");
}

static json_t *write_note(const struct act *act, const char *id, const struct erasure *erasure,
                          struct playback *playback, struct error *err)
{
    REPLAY_STORE_WRITING(act->store);
    struct replay *replay = &playback->replay;
    if (!replay_admin_may_change(act, id, replay, err) || !is_closed(playback, err))
        return NULL;
    json_auto_t *data = erasure->describe(erasure, playback, err);
    if (!data || !replay_admin_record(act, erasure->type, replay, erasure_summary(data), err))
        return NULL;

    json_object_update_new(data, json_pack("{ss*}", "reason", act->reason));
    AUTO_KEY EVP_PKEY *key = keyring_signer(act->store->keyring);
    struct chain chain = replay->scanned.chain;
    if (!signer_note(playback->fd, &chain, key, erasure->type, act->actor, data, err))
        return NULL;
    json_auto_t *note =
        json_pack("{ss sO sO}", "type", erasure->type, "actor", act->actor, "data", data);
    return playback_present(replay->started_ms, chain.seq, chain.time_ms, note);
}

static json_t *erase(const struct act *act, const char *id, const struct erasure *erasure,
                     struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {.index = act->index};
    playback.fd =
        replay_store_find(act->store, act->index, act->project, id, false, &playback.replay, err);
    json_auto_t *note = playback.fd < 0 ? NULL : write_note(act, id, erasure, &playback, err);
    if (!note)
        return NULL;
    /* This indexes the new note, and the indexer then blanks the records that it names. */
    AUTO_CLOSE int fd =
        replay_store_find(act->store, act->index, NULL, id, false, &playback.replay, err);
    return fd >= 0 && replay_admin_scrub(act->store, act->index, err) ? STEAL(note) : NULL;
}

json_t *erasure_summary(const json_t *data)
{
    return json_pack("{sO* sO* sO* sO*}", "seq", json_object_get(data, "seq"), "type",
                     json_object_get(data, "type"), "from_ms", json_object_get(data, "from_ms"),
                     "to_ms", json_object_get(data, "to_ms"));
}

json_t *erasure_of_event(const struct act *act, const char *id, int64_t seq, struct error *err)
{
    return erase(act, id, &(struct erasure){EVENT_ERASED, describe_event, .seq = seq}, err);
}

json_t *erasure_of_frames(const struct act *act, const char *id, int64_t from_ms, int64_t to_ms,
                          struct error *err)
{
    struct erasure erasure = {EVENT_FRAMES_ERASED, describe_frames, 0, from_ms, to_ms};
    return erase(act, id, &erasure, err);
}
