/* Writing, verifying and recovering a replay file. */
#include "recorder/format/event.h"
#include "tests/unit/recording.h"

#include <signal.h>
#include <sys/resource.h>

enum {
    RECORDS_MAX = 32
};

/* A file with a record of every kind that a sealed one can have, and an erasure. */
struct sample {
    struct recording recording;
    struct buffer bytes;
    struct record records[RECORDS_MAX];
    size_t count;
    size_t sealed_size;
};

static void take_stock(struct sample *sample, struct chain *end)
{
    struct error err;
    AUTO_SCANNER struct scanner scanner = scanner_of(sample->recording.fd, &sample->recording.keys);
    for (sample->count = 0; scanner_next(&scanner, &err) == SCAN_RECORD;)
        sample->records[sample->count++] = scanner.record;
    *end = scanner.state.chain;
    buffer_clear(&sample->bytes);
    uint8_t *room = buffer_reserve(&sample->bytes, end->offset);
    sample->bytes.length = (size_t)pread(sample->recording.fd, room, end->offset, 0);
}

static int make_sample(void **state)
{
    struct sample *sample = *state = NEW(struct sample);
    sample->recording = recording_begin();
    struct replay_writer *writer = recording_writer(&sample->recording);
    struct picture picture = {0};
    picture_resize(&picture, 40, 8);
    struct error err;
    assert_int_equal(write_text(writer, "call", "first", &err), 1);
    assert_true(replay_writer_frame(writer, &picture, &err));
    assert_int_equal(write_text(writer, "call", "private", &err), 2);
    assert_true(replay_writer_tick(writer, &err));
    picture.pixels[3] = 0x123456;
    picture_touch(&picture, (struct rect){3, 0, 1, 1});
    assert_true(replay_writer_frame(writer, &picture, &err));
    assert_int_equal(write_text(writer, "result", "last", &err), 3);
    assert_true(replay_writer_seal(writer, &err));
    replay_writer_free(writer);
    picture_free(&picture);

    struct chain end;
    take_stock(sample, &end);
    sample->sealed_size = end.offset;
    json_auto_t *erasure = json_pack("{si ss}", "seq", 2, "type", "call");
    assert_true(signer_note(sample->recording.fd, &end, sample->recording.key, EVENT_ERASED, NULL,
                            erasure, &err));
    assert_true(signer_blank(sample->recording.fd, sample->records[3].before.offset, 2, &err));
    take_stock(sample, &end);
    assert_int_equal(sample->count, 9);
    return 0;
}

static int free_sample(void **state)
{
    AUTO_FREE struct sample *sample = *state;
    recording_free(&sample->recording);
    buffer_free(&sample->bytes);
    return 0;
}

static void put_file(const struct sample *sample, const uint8_t *data, size_t size)
{
    assert_int_equal(ftruncate(sample->recording.fd, 0), 0);
    assert_true(tail_write(sample->recording.fd, 0, (struct span){data, size}));
}

/* The number of the first bad record, or -1. */
static int64_t first_bad(const struct sample *sample, const struct buffer *bytes)
{
    put_file(sample, bytes->data, bytes->length);
    enum verdict verdict;
    struct error err;
    json_auto_t *report =
        replay_verify(sample->recording.fd, &sample->recording.keys, NULL, &verdict, &err);
    int64_t number = json_get_integer(json_object_get(report, "bad_record"), "number", -1);
    assert_int_equal(verdict == VERDICT_ALTERED, number >= 0);
    return number;
}

static void append_record(struct buffer *out, const struct sample *sample, size_t number)
{
    const struct record *record = &sample->records[number];
    buffer_append(out, sample->bytes.data + record->before.offset, RECORD_HEAD_SIZE + record->size);
}

static void an_erased_file_is_intact(void **state)
{
    struct sample *sample = *state;
    assert_int_equal(recording_verdict(&sample->recording), VERDICT_INTACT);
    assert_non_null(memmem(sample->bytes.data, sample->bytes.length, "first", 5));
    assert_null(memmem(sample->bytes.data, sample->bytes.length, "private", 7));
}

static void every_flipped_byte_is_found(void **state)
{
    struct sample *sample = *state;
    uint64_t seed = 1;
    int64_t number = 0;
    for (size_t at = 0; at < sample->bytes.length; at++) {
        number += at == record_end(&sample->records[number]);
        uint8_t flip = (uint8_t)(1 + random_below(&seed, 255));
        sample->bytes.data[at] ^= flip;
        /* Damage on the way to its note leaves the erased record, 3, unaccounted for. */
        int64_t bad = first_bad(sample, &sample->bytes);
        assert_true(bad == number || (number > 3 && bad == 3));
        sample->bytes.data[at] ^= flip;
    }
    assert_int_equal(first_bad(sample, &sample->bytes), -1);
}

static void rearranged_records_are_found(void **state)
{
    struct sample *sample = *state;
    enum {
        DROP,
        SWAP,
        REPEAT,
        EDITS
    };
    for (int edit = 0; edit < EDITS; edit++)
        for (size_t a = 0; a < sample->count; a++)
            for (size_t b = a + (edit == SWAP); b < (edit == DROP ? a + 1 : sample->count); b++) {
                AUTO_BUFFER struct buffer bytes = {0};
                chain_start(&bytes);
                for (size_t i = 0; i < sample->count; i++) {
                    if (edit == SWAP && (i == a || i == b))
                        append_record(&bytes, sample, a + b - i);
                    else if (edit != DROP || i != a)
                        append_record(&bytes, sample, i);
                    if (edit == REPEAT && i == b)
                        append_record(&bytes, sample, a);
                }
                assert_true(first_bad(sample, &bytes) >= 0);
            }
}

static void nothing_can_follow_without_the_servers_key(void **state)
{
    struct sample *sample = *state;
    AUTO_KEY EVP_PKEY *worker =
        signing_import(json_get_string(sample->recording.credentials, "key", ""));
    struct chain end;
    take_stock(sample, &end);
    for (enum record_kind kind = RECORD_HEADER; kind <= RECORD_NOTE; kind++) {
        AUTO_BUFFER struct buffer content = {0};
        struct error err;
        assert_true(
            event_encode(&content, kind == RECORD_NOTE ? EVENT_ERASED : "call", NULL, NULL, &err));
        AUTO_BUFFER struct buffer bytes = {0};
        buffer_append(&bytes, sample->bytes.data, sample->bytes.length);
        struct chain chain = end;
        chain_append(&chain, &bytes, kind, 0, span_of(&content), worker);
        assert_int_equal(first_bad(sample, &bytes), sample->count);
    }
    buffer_put_u8(&sample->bytes, 0);
    assert_int_equal(first_bad(sample, &sample->bytes), sample->count);
}

static void a_recomputed_chain_fails_at_the_next_signature(void **state)
{
    struct sample *sample = *state;
    AUTO_KEY EVP_PKEY *forger = signing_generate();
    AUTO_BUFFER struct buffer content = {0};
    struct error err;
    assert_true(event_encode(&content, "call", NULL, NULL, &err));

    AUTO_BUFFER struct buffer bytes = {0};
    struct chain chain = sample->records[1].before;
    buffer_append(&bytes, sample->bytes.data, chain.offset);
    chain_append(&chain, &bytes, RECORD_EVENT, 0, span_of(&content), NULL);
    chain_append(&chain, &bytes, RECORD_SEAL, 0, (struct span){0}, forger);
    assert_int_equal(first_bad(sample, &bytes), 2);
}

static void another_servers_file_is_not_trusted(void **state)
{
    struct sample *sample = *state;
    sample->recording.keys.keys[0].bytes[0] ^= 1;
    assert_int_equal(first_bad(sample, &sample->bytes), 0);
}

static void a_file_cut_anywhere_is_not_intact(void **state)
{
    struct sample *sample = *state;
    uint64_t seed = 2;
    for (size_t size = 0; size < sample->bytes.length; size += 1 + random_below(&seed, 12)) {
        put_file(sample, sample->bytes.data, size);
        bool is_sound =
            size >= record_end(&sample->records[0]) && size < record_end(&sample->records[3]);
        assert_int_equal(recording_verdict(&sample->recording),
                         is_sound ? VERDICT_UNSEALED : VERDICT_ALTERED);
    }
    put_file(sample, sample->bytes.data, sample->sealed_size);
    assert_int_equal(recording_verdict(&sample->recording), VERDICT_ALTERED);
}

static void recovery_drops_a_torn_end_and_keeps_evidence(void **state)
{
    struct sample *sample = *state;
    size_t whole = record_end(&sample->records[2]);
    put_file(sample, sample->bytes.data, whole + 20);
    assert_true(recording_recover(&sample->recording));
    assert_int_equal(recording_verdict(&sample->recording), VERDICT_RECOVERED);
    assert_false(recording_recover(&sample->recording));

    put_file(sample, sample->bytes.data, whole);
    assert_int_equal(ftruncate(sample->recording.fd, 9000), 0); /* as after a power cut */
    assert_true(recording_recover(&sample->recording));
    assert_int_equal(recording_verdict(&sample->recording), VERDICT_RECOVERED);

    sample->bytes.data[record_end(&sample->records[1]) - 5] ^= 1;
    put_file(sample, sample->bytes.data, whole);
    assert_false(recording_recover(&sample->recording));
    assert_true(tail_is_at(sample->recording.fd, whole));
}

static void a_live_writer_is_not_recovered(void **state)
{
    AUTO_RECORDING struct recording recording = recording_begin();
    struct replay_writer *writer = recording_writer(&recording);
    bool changed;
    struct error err;
    assert_false(signer_recover(recording.fd, recording.key, &recording.keys, &changed, &err));
    assert_int_equal(err.code, ERROR_WRONG_STATE);
    replay_writer_free(writer);
    assert_true(recording_recover(&recording));
}

static void assert_refuses_calls_and_still_concludes(const struct recording *recording,
                                                     struct replay_writer *writer, const char *why)
{
    struct error err;
    char text[400] = {0};
    memset(text, 'x', sizeof(text) - 1);
    for (int i = 0; write_text(writer, "call", text, &err) > 0; i++)
        assert_in_range(i, 0, 2000);
    assert_int_equal(err.code, ERROR_RECORDING_FAILED);
    assert_contains(err.message, why);

    int64_t seq = replay_writer_seq(writer);
    assert_int_equal(write_text(writer, "result", text, &err), seq + 1);
    assert_int_equal(write_text(writer, "session.ended", "", &err), seq + 2);
    assert_true(replay_writer_seal(writer, &err));
    assert_int_equal(write_text(writer, "result", "", &err), -1);
    replay_writer_free(writer);
    assert_int_equal(recording_verdict(recording), VERDICT_INTACT);
}

static void the_size_limit_leaves_room_to_conclude(void **state)
{
    AUTO_RECORDING struct recording recording = recording_begin();
    json_object_set_new(recording.credentials, "limit", json_integer(260 * KIB));
    assert_refuses_calls_and_still_concludes(&recording, recording_writer(&recording),
                                             "size limit");
}

static void a_write_that_fails_half_way_leaves_no_trace(void **state)
{
    AUTO_RECORDING struct recording recording = recording_begin();
    struct replay_writer *writer = recording_writer(&recording);
    struct error err;
    assert_int_equal(write_text(writer, "call", "one", &err), 1);

    off_t size = lseek(recording.fd, 0, SEEK_END);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)size + 30, usual.rlim_max});
    int64_t seq = write_text(writer, "call", "two", &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(seq, -1);
    assert_int_equal(err.code, ERROR_RECORDING_FAILED);
    assert_true(tail_is_at(recording.fd, (uint64_t)size));

    assert_int_equal(write_text(writer, "call", "three", &err), 2);
    assert_true(replay_writer_seal(writer, &err));
    replay_writer_free(writer);
    assert_int_equal(recording_verdict(&recording), VERDICT_INTACT);
}

static void an_event_that_no_reader_would_take_is_refused(void **state)
{
    AUTO_RECORDING struct recording recording = recording_begin();
    struct replay_writer *writer = recording_writer(&recording);
    struct error err;
    json_auto_t *with_nul = json_pack("{ss#}", "text", "a\0b", 3);
    assert_int_equal(replay_writer_event(writer, "call", NULL, with_nul, &err), -1);
    assert_int_equal(write_text(writer, "Two words", "", &err), -1);
    assert_int_equal(write_text(writer, EVENT_ERASED, "", &err), -1);
    assert_true(replay_writer_seal(writer, &err));
    replay_writer_free(writer);
    assert_int_equal(recording_verdict(&recording), VERDICT_INTACT);
}

#define with_sample(test) cmocka_unit_test_setup_teardown(test, make_sample, free_sample)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_sample(an_erased_file_is_intact),
        with_sample(every_flipped_byte_is_found),
        with_sample(rearranged_records_are_found),
        with_sample(nothing_can_follow_without_the_servers_key),
        with_sample(a_recomputed_chain_fails_at_the_next_signature),
        with_sample(another_servers_file_is_not_trusted),
        with_sample(a_file_cut_anywhere_is_not_intact),
        with_sample(recovery_drops_a_torn_end_and_keeps_evidence),
        cmocka_unit_test(a_live_writer_is_not_recovered),
        cmocka_unit_test(the_size_limit_leaves_room_to_conclude),
        cmocka_unit_test(a_write_that_fails_half_way_leaves_no_trace),
        cmocka_unit_test(an_event_that_no_reader_would_take_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
