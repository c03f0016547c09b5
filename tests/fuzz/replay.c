/* A replay file from someone who knows how to make its hashes and zstd frames, since mutation alone
 * would get past neither. The input is its records: each a piece of a kind and then the content.
 * One that starts as a replay does is taken as it is. */
#include "common/file.h"
#include "common/json.h"
#include "recorder/format/frame_decoder.h"
#include "recorder/format/scanner.h"
#include "recorder/format/verify.h"
#include "tests/fuzz/targets.h"

#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

/* Larger screens only take longer. */
#define EDGE_MASK 0xff

DEFINE_CLEANUP(ZSTD_CCtx, ZSTD_freeCCtx)

static void pack_frame(struct buffer *out, enum record_kind kind, struct reader plain,
                       ZSTD_CCtx *zstd)
{
    if (kind == RECORD_KEYFRAME) {
        buffer_put_u16(out, reader_u16(&plain) & EDGE_MASK);
        buffer_put_u16(out, reader_u16(&plain) & EDGE_MASK);
        ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
    }
    size_t room = ZSTD_compressBound(plain.remaining);
    ZSTD_outBuffer packed = {buffer_reserve(out, room), room};
    ZSTD_compressStream2(zstd, &packed, &(ZSTD_inBuffer){plain.data, plain.remaining},
                         ZSTD_e_flush);
    out->length += packed.pos;
}

static void forge(struct buffer *file, struct reader input)
{
    static const uint8_t SECRET[32] = {1};
    CLEANUP(EVP_PKEY_free_cleanup)
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, SECRET, sizeof(SECRET));
    CLEANUP(ZSTD_freeCCtx_cleanup) ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, 12);
    struct chain chain = chain_start(file);
    while (input.remaining > 0) {
        struct reader piece = next_piece(&input);
        enum record_kind kind = reader_u8(&piece);
        AUTO_BUFFER struct buffer content = {0};
        if (kind < RECORD_HEADER || kind > RECORD_NOTE)
            return;
        if (record_is_frame(kind))
            pack_frame(&content, kind, piece, zstd);
        else
            buffer_append(&content, piece.data, piece.remaining);
        chain_append(&chain, file, kind, 1000, span_of(&content), key);
    }
}

static void run(struct reader input)
{
    AUTO_BUFFER struct buffer file = {0};
    if (input.remaining > 3 && memcmp(input.data, REPLAY_MAGIC, 3) == 0)
        buffer_append(&file, input.data, input.remaining);
    else
        forge(&file, input);
    AUTO_CLOSE int fd = memfd_create("replay", MFD_CLOEXEC);
    REQUIRE(file_write_all(fd, file.data, file.length));

    struct error err;
    CLEANUP(scanner_free) struct scanner scanner = scanner_of(fd, NULL);
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    while (scanner_next(&scanner, &err) == SCAN_RECORD)
        if (record_is_frame(scanner.record.kind))
            frame_decoder_apply(decoder, scanner.record.kind,
                                record_content(&scanner.record, scanner.body), &err);

    /* No key is trusted. */
    enum verdict verdict;
    json_auto_t *report = replay_verify(fd, &(struct key_set){0}, NULL, &verdict, &err);
    REQUIRE(!report || (verdict != VERDICT_INTACT && verdict != VERDICT_RECOVERED));
}

#define KEY "0000000000000000000000000000000000000000000000000000000000000000"
#define HEADER "\0\165\1{\"session\":{\"id\":\"a\"},\"number\":1,\"worker_key\":\"" KEY "\"}   "

/* clang-format off */
const struct target replay_target = {"replay", run, SEEDS(
    SEED(HEADER "\0\50\2\0{\"type\":\"call\",\"actor\":null,\"data\":{}}" "\0\1\5" "\0\1\6"
         "\0\70\7\0{\"type\":\"replay.erased\",\"actor\":null,\"data\":{\"seq\":1}}"),
    SEED(HEADER "\0\34\3\0\2\0\2" "\0\1" "\0\0\0\0\0\0\0\3\0" "abcdefghijkl"
         "\0\22\4" "\0\1" "\0\0\0\1\0\0\0\2\1" "abcdef"),
    SEED(REPLAY_MAGIC "\1" "\1\0\0\0\200\0\0\0\0\0\0\0\0\0\0\0\1" KEY KEY KEY))};
/* clang-format on */
