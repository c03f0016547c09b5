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
    json_decref(summary->erasures);
    json_decref(summary->times);
}

bool summary_read(struct summary *summary, int fd, const struct key_set *keys, struct error *err)
{
    *summary = (struct summary){json_array(), json_array()};
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, keys);
    enum scan_status status;
    while ((status = scanner_next(&scanner, err)) == SCAN_RECORD) {
        const char *type = json_get_string(scanner.json, "type", NULL);
        if (scanner.record.kind != RECORD_NOTE) {
            summary->recorded = scanner.state.chain;
        } else if (text_equal(type, EVENT_ERASED) || text_equal(type, EVENT_FRAMES_ERASED)) {
            json_array_append(summary->erasures, scanner.json);
            json_array_append_new(summary->times, json_time(scanner.record.time_ms));
        }
    }
    summary->chain = scanner.state.chain;
    summary->phase = scanner.state.phase;
    summary->is_cut_short = summary->phase == PHASE_OPEN && summary->chain.records &&
                            (status != SCAN_BAD || signer_is_unfinished(&scanner));
    return summary->is_cut_short ? error_set(err, ERROR_INTERNAL, "it is cut short")
                                 : status == SCAN_END;
}

bool summary_has_erasure(const struct summary *summary, const json_t *erasure)
{
    for (size_t i = 0; i < json_array_size(summary->erasures); i++)
        if (json_equal(json_array_get(summary->erasures, i), erasure))
            return true;
    return false;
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
    for (size_t i = 0; i < json_array_size(summary->erasures); i++) {
        json_t *data = json_object_get(json_array_get(summary->erasures, i), "data");
        if (json_get_integer(data, "end", 0) < (int64_t)summary->recorded.offset)
            continue;
        json_int_t frames = json_get_integer(data, "frames", 0) + continuation.frames;
        json_object_update_new(data, json_pack("{sI sI sI}", "frames", frames, "to_ms",
                                               (json_int_t)continuation.to_ms, "end",
                                               (json_int_t)continuation.end));
    }
    return true;
}
