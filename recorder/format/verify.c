#include "recorder/format/verify.h"

#include "common/text.h"

#include <inttypes.h>

struct tally {
    json_t *id;
    json_t *keys;
    int64_t signed_seq;
    int64_t erased, erased_frames;
};

const char *verdict_name(enum verdict verdict)
{
    static const char *const NAMES[] = {
        [VERDICT_INTACT] = "intact",
        [VERDICT_UNSEALED] = "unsealed",
        [VERDICT_RECOVERED] = "recovered",
        [VERDICT_ALTERED] = "altered",
    };
    return NAMES[verdict];
}

static void count_record(struct tally *tally, const struct scanner *scanner)
{
    enum record_kind kind = scanner->record.kind;
    if (kind == RECORD_HEADER)
        tally->id = json_incref(json_object_get(json_object_get(scanner->json, "session"), "id"));
    if (kind == RECORD_HEADER || (kind == RECORD_NOTE && !scanner->is_erased)) {
        struct key_id key = public_key_id(&scanner->signer);
        if (!json_array_has_string(tally->keys, key.text))
            json_array_append_new(tally->keys, json_string(key.text));
    }
    if (record_is_signed(kind))
        tally->signed_seq = scanner->record.seq;
    tally->erased += scanner->is_erased && record_is_event(kind);
    tally->erased_frames += scanner->is_erased && record_is_frame(kind);
}

static json_t *explain(enum verdict verdict, const struct chain *chain, const struct tally *tally,
                       const struct error *fault)
{
    switch (verdict) {
    case VERDICT_INTACT:
        return json_string("the replay is sealed and every record checks out");
    case VERDICT_RECOVERED:
        return json_string("every record checks out, but the server closed the replay after its "
                           "worker stopped without sealing it");
    case VERDICT_UNSEALED:
        return json_sprintf("the replay has no seal, so it is still recording or was cut short; "
                            "signatures cover %" PRId64 " of its %" PRId64 " events",
                            tally->signed_seq, chain->seq);
    default:
        return json_sprintf("record %" PRIu64 " at byte %" PRIu64 ", after seq %" PRId64 ": %s",
                            chain->records, chain->offset, chain->seq, fault->message);
    }
}

json_t *replay_verify(int fd, const struct key_set *keys, const char *id, enum verdict *verdict,
                      struct error *err)
{
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, keys);
    struct tally tally = {.keys = json_array()};
    enum scan_status status;
    while ((status = scanner_next(&scanner, err)) == SCAN_RECORD) {
        count_record(&tally, &scanner);
        if (id && !text_equal(json_string_value(tally.id), id)) {
            error_set(err, ERROR_INTERNAL, "the header is another session's");
            scanner.state.chain = scanner.record.before;
            status = SCAN_BAD;
            break;
        }
    }
    json_auto_t *found_id = tally.id;
    json_auto_t *used_keys = tally.keys;
    if (status == SCAN_FAILED)
        return NULL;

    static const enum verdict BY_PHASE[] = {
        [PHASE_OPEN] = VERDICT_UNSEALED,
        [PHASE_SEALED] = VERDICT_INTACT,
        [PHASE_RECOVERED] = VERDICT_RECOVERED,
    };
    *verdict = status == SCAN_BAD ? VERDICT_ALTERED : BY_PHASE[scanner.state.phase];

    const struct chain *chain = &scanner.state.chain;
    json_t *bad_record =
        status != SCAN_BAD ? NULL
                           : json_pack("{sI sI sI}", "number", (json_int_t)chain->records, "offset",
                                       (json_int_t)chain->offset, "seq", (json_int_t)chain->seq);
    return json_pack("{ss so sO? sI sI sI sI sI sO so?}", "verdict", verdict_name(*verdict),
                     "message", explain(*verdict, chain, &tally, err), "id", found_id, "records",
                     (json_int_t)chain->records, "events", (json_int_t)chain->seq, "signed_events",
                     (json_int_t)tally.signed_seq, "erased", (json_int_t)tally.erased,
                     "erased_frames", (json_int_t)tally.erased_frames, "keys", used_keys,
                     "bad_record", bad_record);
}
