#include "server/daemon/archive/notes.h"

#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/store/signer.h"

/* What a whole copy has from the end of a short one to the next keyframe, or to its own end. */
struct sequel {
    int64_t frames, to_ms;
    uint64_t end;
};

void notes_free(struct notes *notes)
{
    json_decref(notes->erasures);
    json_decref(notes->times);
}

bool notes_read(struct notes *notes, int fd, const struct key_set *keys, struct error *err)
{
    *notes = (struct notes){json_array(), json_array()};
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, keys);
    enum scan_status status;
    while ((status = scanner_next(&scanner, err)) == SCAN_RECORD) {
        const char *type = json_get_string(scanner.json, "type", NULL);
        if (scanner.record.kind != RECORD_NOTE) {
            notes->recorded = scanner.state.chain;
        } else if (text_equal(type, EVENT_ERASED) || text_equal(type, EVENT_FRAMES_ERASED)) {
            json_array_append(notes->erasures, scanner.json);
            json_array_append_new(notes->times, json_time(scanner.record.time_ms));
        }
    }
    notes->chain = scanner.state.chain;
    notes->phase = scanner.state.phase;
    notes->is_cut_short = notes->phase == PHASE_OPEN && notes->chain.records &&
                          (status != SCAN_BAD || signer_is_unfinished(&scanner));
    return notes->is_cut_short ? error_set(err, ERROR_INTERNAL, "it is cut short")
                               : status == SCAN_END;
}

bool notes_have(const struct notes *notes, const json_t *erasure)
{
    for (size_t i = 0; i < json_array_size(notes->erasures); i++)
        if (json_equal(json_array_get(notes->erasures, i), erasure))
            return true;
    return false;
}

static bool find_sequel(int whole, const struct chain *from, struct sequel *sequel)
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

    *sequel = (struct sequel){.to_ms = from->time_ms - started_ms, .end = from->offset};
    while (scanner_next(&scanner, &err) == SCAN_RECORD && record->kind != RECORD_NOTE) {
        if (record->kind == RECORD_KEYFRAME) {
            sequel->to_ms = record->time_ms - 1 - started_ms;
            break;
        }
        sequel->frames += record_is_frame(record->kind);
        sequel->to_ms = record->time_ms - started_ms;
        sequel->end = record_end(record);
    }
    return true;
}

bool notes_fit_to(struct notes *notes, int whole)
{
    struct sequel sequel;
    if (notes->phase != PHASE_RECOVERED || !find_sequel(whole, &notes->recorded, &sequel))
        return false;
    /* The frames that follow build on the short copy's last ones, and so go with them. */
    for (size_t i = 0; i < json_array_size(notes->erasures); i++) {
        json_t *data = json_object_get(json_array_get(notes->erasures, i), "data");
        if (json_get_integer(data, "end", 0) < (int64_t)notes->recorded.offset)
            continue;
        json_int_t frames = json_get_integer(data, "frames", 0) + sequel.frames;
        json_object_update_new(data,
                               json_pack("{sI sI sI}", "frames", frames, "to_ms",
                                         (json_int_t)sequel.to_ms, "end", (json_int_t)sequel.end));
    }
    return true;
}
