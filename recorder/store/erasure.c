#include "recorder/store/erasure.h"

#include "common/lock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/store/occurrences.h"
#include "recorder/store/signer.h"

#include <inttypes.h>

struct erasure {
    const char *type;
    /* Returns the note's data. */
    json_t *(*describe)(const struct erasure *erasure, struct playback *playback,
                        struct error *err);
    int64_t seq, from_ms, to_ms;
};

/* An annotation is named by its id too, since its seq may differ in another server's copy. So is a
 * download, whose row in the database repeats the event. */
static json_t *data_of_event(const json_t *event)
{
    bool is_annotation = text_equal(json_get_string(event, "type", NULL), EVENT_ANNOTATED);
    bool is_download = text_after(json_get_string(event, "type", ""), "download.");
    json_t *id = json_object_get(json_object_get(event, "data"), "id");
    return json_pack("{sO sO sO sO* sO*}", "seq", json_object_get(event, "seq"), "type",
                     json_object_get(event, "type"), "actor", json_object_get(event, "actor"),
                     "annotation",
                     is_annotation ? id ?: json_object_get(event, "annotation") : NULL, "download",
                     is_download ? id ?: json_object_get(event, "download") : NULL);
}

static json_t *data_of_frames(const struct stretch *stretch)
{
    return json_pack("{sI sI sI sI sI}", "from_ms", (json_int_t)stretch->from_ms, "to_ms",
                     (json_int_t)stretch->to_ms, "frames", (json_int_t)stretch->frames, "start",
                     (json_int_t)stretch->start, "end", (json_int_t)stretch->end);
}

static json_t *describe_event(const struct erasure *erasure, struct playback *playback,
                              struct error *err)
{
    struct moment moment;
    json_auto_t *event = playback_event(playback, erasure->seq, &moment, err);
    if (!event)
        return NULL;
    if (!event_is_erasable(json_get_string(event, "type", "")))
        error_set(err, ERROR_BAD_REQUEST, "the server's own notes cannot be erased");
    else if (json_get_boolean(event, "erased", false))
        error_set(err, ERROR_CONFLICT, "that event is erased already");
    else
        return data_of_event(event);
    return NULL;
}

/* Refuses a stretch that would take more of the screen than was asked for. */
static bool find_stretch(struct playback *playback, int64_t from_ms, int64_t to_ms,
                         struct stretch *stretch, struct error *err)
{
    return playback_stretch(playback, from_ms, to_ms, stretch, err) &&
           (!stretch->frames || (stretch->from_ms >= from_ms && stretch->to_ms <= to_ms) ||
            error_set(err, ERROR_CONFLICT,
                      "frames are erased up to the next keyframe, so this takes from_ms %" PRId64
                      " and to_ms %" PRId64 "; ask for those if all of that may go",
                      stretch->from_ms, stretch->to_ms));
}

static json_t *describe_frames(const struct erasure *erasure, struct playback *playback,
                               struct error *err)
{
    struct stretch stretch;
    if (!find_stretch(playback, erasure->from_ms, erasure->to_ms, &stretch, err))
        return NULL;
    if (stretch.frames)
        return data_of_frames(&stretch);
    error_set(err, ERROR_CONFLICT, "no frame is left to erase between those times");
    return NULL;
}

static json_t *write_note(const struct act *act, const char *id, const struct erasure *erasure,
                          struct playback *playback, struct error *err)
{
    REPLAY_STORE_WRITING(act->store);
    struct replay *replay = &playback->replay;
    if (!replay_admin_may_append(act, id, playback->fd, replay, err))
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

static bool open_replay(const struct act *act, const char *id, struct playback *playback,
                        struct error *err)
{
    playback->index = act->index;
    playback->fd =
        replay_store_find(act->store, act->index, act->project, id, false, &playback->replay, err);
    return playback->fd >= 0;
}

/* Indexes the new notes, and the indexer then blanks the records that they name. */
static bool carry_out(const struct act *act, const char *id, struct error *err)
{
    AUTO_CLOSE int fd =
        replay_store_find(act->store, act->index, NULL, id, false, &(struct replay){0}, err);
    return fd >= 0 && replay_admin_scrub(act->store, act->index, err);
}

static json_t *erase(const struct act *act, const char *id, const struct erasure *erasure,
                     struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {0};
    json_auto_t *note =
        open_replay(act, id, &playback, err) ? write_note(act, id, erasure, &playback, err) : NULL;
    return note && carry_out(act, id, err) ? STEAL(note) : NULL;
}

json_t *erasure_summary(const json_t *data)
{
    return json_pack("{sO* sO* sO* sO* sO* sO*}", "download", json_object_get(data, "download"),
                     "annotation", json_object_get(data, "annotation"), "seq",
                     json_object_get(data, "seq"), "type", json_object_get(data, "type"), "from_ms",
                     json_object_get(data, "from_ms"), "to_ms", json_object_get(data, "to_ms"));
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

static bool find_text(const struct act *act, const char *id, const struct text_pattern *pattern,
                      struct playback *playback, struct occurrences *found, struct error *err)
{
    if (!open_replay(act, id, playback, err))
        return false;
    if (*playback->replay.problem)
        return error_set(err, ERROR_WRONG_STATE,
                         "the replay is damaged, so not all of it can be looked through");
    return occurrences_find(found, playback, pattern, &act->store->stopping, err);
}

json_t *erasure_preview(const struct act *act, const char *id, const char *text, struct error *err)
{
    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    AUTO_PLAYBACK struct playback playback = {0};
    AUTO_OCCURRENCES struct occurrences found = {0};
    return text_pattern_make(&pattern, text, err) &&
                   find_text(act, id, &pattern, &playback, &found, err)
               ? occurrences_describe(&found)
               : NULL;
}

/* Adds a note to `notes`, and its summary to the journal's `list`. Steals `data`. */
static void add_note(const struct act *act, const char *type, json_t *data, json_t *notes,
                     json_t *list)
{
    json_array_append_new(list, erasure_summary(data));
    json_object_update_new(data, json_pack("{ss*}", "reason", act->reason));
    json_array_append_new(notes,
                          json_pack("{ss sO so}", "type", type, "actor", act->actor, "data", data));
}

static bool write_notes(const struct act *act, const char *id, const struct occurrences *found,
                        const struct playback *playback, struct error *err)
{
    REPLAY_STORE_WRITING(act->store);
    struct replay replay;
    if (!replay_admin_may_append(act, id, playback->fd, &replay, err))
        return false;
    if (memcmp(replay.scanned.chain.hash, playback->replay.scanned.chain.hash, SHA256_SIZE) != 0)
        return error_set(err, ERROR_CONFLICT, "replay %s has just changed; try again", id);

    /* The screen comes first: if a crash cuts this short, the events are still there to find. */
    json_auto_t *notes = json_array();
    json_auto_t *entry = json_pack("{s[] s[]}", "events", "screen");
    if (found->screen.frames)
        add_note(act, EVENT_FRAMES_ERASED, data_of_frames(&found->screen), notes,
                 json_object_get(entry, "screen"));
    for (size_t i = 0; i < json_array_size(found->events); i++)
        add_note(act, EVENT_ERASED, data_of_event(json_array_get(found->events, i)), notes,
                 json_object_get(entry, "events"));
    AUTO_KEY EVP_PKEY *key = keyring_signer(act->store->keyring);
    return !json_array_size(notes) ||
           (replay_admin_record(act, JOURNAL_TEXT_ERASED, &replay, STEAL(entry), err) &&
            signer_notes(playback->fd, &replay.scanned.chain, key, notes, err));
}

json_t *erasure_of_text(const struct act *act, const char *id, const char *text, int64_t from_ms,
                        int64_t to_ms, struct error *err)
{
    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    AUTO_PLAYBACK struct playback playback = {0};
    AUTO_OCCURRENCES struct occurrences found = {0};
    if (!text_pattern_make(&pattern, text, err))
        return NULL;
    if (act->reason && text_pattern_match(&pattern, act->reason) == TEXT_MATCH_WHOLE) {
        error_set(err, ERROR_BAD_REQUEST,
                  "the reason holds the text, and a reason is kept for good; word it otherwise");
        return NULL;
    }
    if (!find_text(act, id, &pattern, &playback, &found, err))
        return NULL;
    if (from_ms >= 0) {
        found.cause = "asked";
        if (!find_stretch(&playback, from_ms, to_ms, &found.screen, err))
            return NULL;
    }
    return write_notes(act, id, &found, &playback, err) && carry_out(act, id, err)
               ? occurrences_describe(&found)
               : NULL;
}
