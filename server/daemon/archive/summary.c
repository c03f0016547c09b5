#include "server/daemon/archive/summary.h"

#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/store/signer.h"

/* The part of a complete copy from where a truncated copy ends to the next keyframe, or to the end.
 */
struct continuation {
    int64_t frames, to_ms;
    uint64_t end;
};

void summary_free(struct summary *summary)
{
    json_decref(summary->notes);
    json_decref(summary->seqs);
}

/* What is the same for a note in every copy of a replay. The caller frees it. An annotation has
 * another seq in each, so it and its erasure go by its id. */
static char *key_of(const json_t *note)
{
    const json_t *data = json_object_get(note, "data");
    const char *type = json_get_string(note, "type", "");
    const char *id =
        json_get_string(data, text_equal(type, EVENT_ANNOTATED) ? "id" : "annotation", NULL);
    if (id)
        return xasprintf("%s %s", type, id);
    json_auto_t *content = json_pack("[s O? O?]", type, json_object_get(note, "actor"), data);
    return json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS);
}

static void remember(struct summary *summary, const json_t *note, int64_t seq)
{
    AUTO_FREE char *key = key_of(note);
    json_object_set_new(summary->seqs, key, json_integer(seq));
}

bool summary_read(struct summary *summary, int fd, const struct key_set *keys, struct error *err)
{
    *summary = (struct summary){json_array(), json_object()};
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, keys);
    enum scan_status status;
    while ((status = scanner_next(&scanner, err)) == SCAN_RECORD) {
        const char *type = json_get_string(scanner.json, "type", NULL);
        if (scanner.record.kind != RECORD_NOTE) {
            summary->recorded = scanner.state.chain;
        } else if (type && !text_equal(type, EVENT_RECOVERED)) {
            json_object_set_new(scanner.json, "time", json_time(scanner.record.time_ms));
            json_array_append(summary->notes, scanner.json);
            remember(summary, scanner.json, scanner.record.seq);
        }
    }
    summary->chain = scanner.state.chain;
    summary->phase = scanner.state.phase;
    summary->is_cut_short = summary->phase == PHASE_OPEN && summary->chain.records &&
                            (status != SCAN_BAD || signer_is_unfinished(&scanner));
    return summary->is_cut_short ? error_set(err, ERROR_INTERNAL, "it is cut short")
                                 : status == SCAN_END;
}

/* The seq of the note of that type about an annotation, or 0. */
static int64_t seq_of(const struct summary *summary, const char *type, const char *annotation)
{
    AUTO_FREE char *key = xasprintf("%s %s", type, annotation);
    return json_get_integer(summary->seqs, key, 0);
}

bool summary_has(const struct summary *summary, const json_t *note)
{
    AUTO_FREE char *key = key_of(note);
    const char *id = json_get_string(json_object_get(note, "data"), "id", "");
    return json_object_get(summary->seqs, key) || seq_of(summary, EVENT_ERASED, id);
}

json_t *summary_adopt(struct summary *summary, const struct summary *other)
{
    json_t *adopted = json_array(), *note;
    size_t i;
    json_array_foreach(other->notes, i, note) {
        if (summary_has(summary, note))
            continue;
        json_t *copy = json_deep_copy(note), *data = json_object_get(copy, "data");
        /* Even if this copy lacks the annotation, the erasure keeps a third from bringing it back.
         */
        const char *annotation = json_get_string(data, "annotation", NULL);
        if (annotation)
            json_object_set_new(data, "seq",
                                json_integer(seq_of(summary, EVENT_ANNOTATED, annotation)));
        json_array_append_new(adopted, copy);
        remember(summary, copy, summary->chain.seq + (int64_t)json_array_size(adopted));
    }
    return adopted;
}

static bool find_continuation(int whole, const struct chain *from,
                              struct continuation *continuation)
{
    struct error err;
    AUTO_SCANNER struct scanner scanner = scanner_of(whole, NULL);
    const struct record *record = &scanner.record;
    int64_t started_ms = 0;
    while (scanner.state.chain.offset < from->offset) {
        if (scanner_next(&scanner, &err) != SCAN_RECORD)
            return false;
        if (record->kind == RECORD_HEADER)
            started_ms = record->time_ms;
    }
    if (memcmp(scanner.state.chain.hash, from->hash, SHA256_SIZE) != 0)
        return false;

    *continuation = (struct continuation){.to_ms = from->time_ms - started_ms, .end = from->offset};
    while (scanner_next(&scanner, &err) == SCAN_RECORD && record->kind != RECORD_NOTE) {
        if (record->kind == RECORD_KEYFRAME) {
            continuation->to_ms = record->time_ms - 1 - started_ms;
            break;
        }
        continuation->frames += record_is_frame(record->kind);
        continuation->to_ms = record->time_ms - started_ms;
        continuation->end = record_end(record);
    }
    return true;
}

bool summary_fit_to(struct summary *summary, int whole)
{
    struct continuation continuation;
    if (summary->phase != PHASE_RECOVERED ||
        !find_continuation(whole, &summary->recorded, &continuation))
        return false;
    /* The frames that follow are deltas on the truncated copy's last ones, so they are erased with
     * them. */
    for (size_t i = 0; i < json_array_size(summary->notes); i++) {
        json_t *note = json_array_get(summary->notes, i), *data = json_object_get(note, "data");
        if (json_get_integer(data, "end", 0) < (int64_t)summary->recorded.offset)
            continue;
        json_int_t frames = json_get_integer(data, "frames", 0) + continuation.frames;
        json_object_update_new(data, json_pack("{sI sI sI}", "frames", frames, "to_ms",
                                               (json_int_t)continuation.to_ms, "end",
                                               (json_int_t)continuation.end));
        remember(summary, note, 0);
    }
    return true;
}
