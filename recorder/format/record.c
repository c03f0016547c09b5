#include "recorder/format/record.h"

#include "common/reader.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum {
    FIELDS_SIZE = 17, /* kind, size, seq and time */
    CHECK_SIZE = 4,
    LINKED_SIZE = FIELDS_SIZE + SHA256_SIZE,
};

/* The year 9999. Sums and differences of such times cannot overflow. */
#define TIME_MAX_MS 253402300799999

static_assert(LINKED_SIZE + CHECK_SIZE == RECORD_HEAD_SIZE, "the parts of a head fill it");

bool record_is_signed(enum record_kind kind)
{
    return kind != RECORD_EVENT && !record_is_frame(kind);
}

bool record_is_event(enum record_kind kind)
{
    return kind == RECORD_EVENT || kind == RECORD_NOTE;
}

bool record_is_frame(enum record_kind kind)
{
    return kind == RECORD_KEYFRAME || kind == RECORD_DELTA;
}

static size_t content_offset(enum record_kind kind)
{
    return RECORD_SALT_SIZE + (record_is_signed(kind) ? RECORD_PROOF_SIZE : 0);
}

static void put_fields(struct buffer *out, const struct record *record)
{
    buffer_put_u8(out, (uint8_t)record->kind);
    buffer_put_u32(out, (uint32_t)record->size);
    buffer_put_u32(out, (uint32_t)record->seq);
    buffer_put_u64(out, (uint64_t)record->time_ms);
}

static void put_signed_message(struct buffer *out, const struct record *record, const uint8_t *salt,
                               struct span content)
{
    chain_start(out);
    buffer_append(out, record->before.hash, SHA256_SIZE);
    put_fields(out, record);
    buffer_append(out, salt, RECORD_SALT_SIZE);
    buffer_append(out, content.data, content.size);
}

static struct chain chain_after(const struct record *record, const uint8_t head[LINKED_SIZE])
{
    struct chain after = {
        .offset = record_end(record),
        .records = record->before.records + 1,
        .seq = record->seq,
        .time_ms = record->time_ms,
    };
    uint8_t link[SHA256_SIZE + LINKED_SIZE];
    memcpy(link, record->before.hash, SHA256_SIZE);
    memcpy(link + SHA256_SIZE, head, LINKED_SIZE);
    crypto_sha256_bytes(link, sizeof(link), after.hash);
    return after;
}

struct chain chain_start(struct buffer *out)
{
    uint8_t preamble[REPLAY_PREAMBLE_SIZE] = REPLAY_MAGIC;
    preamble[REPLAY_PREAMBLE_SIZE - 1] = REPLAY_VERSION;
    if (out)
        buffer_append(out, preamble, sizeof(preamble));
    struct chain chain = {.offset = sizeof(preamble)};
    crypto_sha256_bytes(preamble, sizeof(preamble), chain.hash);
    return chain;
}

void record_start(struct buffer *out, enum record_kind kind)
{
    size_t size = RECORD_HEAD_SIZE + content_offset(kind);
    buffer_reserve(out, size);
    out->length += size;
}

void chain_link(struct chain *chain, uint8_t *head, size_t size, enum record_kind kind,
                int64_t time_ms, EVP_PKEY *key)
{
    struct record record = {
        .kind = kind,
        .size = size - RECORD_HEAD_SIZE,
        .seq = chain->seq + record_is_event(kind),
        .time_ms = MAX(time_ms, chain->time_ms),
        .before = *chain,
    };
    assert(record.size <= RECORD_BODY_MAX);
    AUTO_BUFFER struct buffer fields = {0};
    put_fields(&fields, &record);
    memcpy(head, fields.data, FIELDS_SIZE);

    uint8_t *body = head + RECORD_HEAD_SIZE;
    crypto_random(body, RECORD_SALT_SIZE);
    if (record_is_signed(kind)) {
        AUTO_BUFFER struct buffer message = {0};
        put_signed_message(&message, &record, body, record_content(&record, body));
        struct public_key signer = signing_public(key);
        memcpy(body + RECORD_SALT_SIZE, signer.bytes, SIGNING_KEY_SIZE);
        signing_sign(key, &message, body + RECORD_SALT_SIZE + SIGNING_KEY_SIZE);
    }
    crypto_sha256_bytes(body, record.size, head + FIELDS_SIZE);
    *chain = chain_after(&record, head);
    memcpy(head + LINKED_SIZE, chain->hash, CHECK_SIZE);
}

void chain_append(struct chain *chain, struct buffer *out, enum record_kind kind, int64_t time_ms,
                  struct span content, EVP_PKEY *key)
{
    size_t start = out->length;
    record_start(out, kind);
    buffer_append(out, content.data, content.size);
    chain_link(chain, out->data + start, out->length - start, kind, time_ms, key);
}

bool record_parse_head(const uint8_t head[RECORD_HEAD_SIZE], uint64_t offset, struct record *record,
                       struct error *err)
{
    struct reader reader = reader_of(head, RECORD_HEAD_SIZE);
    uint8_t kind = reader_u8(&reader);
    uint32_t size = reader_u32(&reader);
    uint32_t seq = reader_u32(&reader);
    uint64_t time_ms = reader_u64(&reader);
    if (kind < RECORD_HEADER || kind > RECORD_NOTE)
        return error_set(err, ERROR_INTERNAL, "its kind, %u, is unknown", kind);
    if (size < content_offset(kind) || size > RECORD_BODY_MAX)
        return error_set(err, ERROR_INTERNAL, "its size, %" PRIu32 ", is impossible", size);
    if (time_ms > TIME_MAX_MS)
        return error_set(err, ERROR_INTERNAL, "its time is impossible");

    *record = (struct record){
        .kind = kind,
        .size = size,
        .seq = seq,
        .time_ms = (int64_t)time_ms,
        .before.offset = offset,
    };
    memcpy(record->digest, reader_bytes(&reader, SHA256_SIZE), SHA256_SIZE);
    return true;
}

bool chain_follow(struct chain *chain, const uint8_t head[RECORD_HEAD_SIZE], struct record *record,
                  struct error *err)
{
    if (!record_parse_head(head, chain->offset, record, err))
        return false;
    record->before = *chain;
    struct chain after = chain_after(record, head);
    if (memcmp(after.hash, head + LINKED_SIZE, CHECK_SIZE) != 0)
        return error_set(err, ERROR_INTERNAL, "it does not continue the hash chain");
    if (record->seq != chain->seq + record_is_event(record->kind))
        return error_set(err, ERROR_INTERNAL, "its seq is out of order");
    if (record->time_ms < chain->time_ms)
        return error_set(err, ERROR_INTERNAL, "its time runs backwards");
    *chain = after;
    return true;
}

uint64_t record_end(const struct record *record)
{
    return record->before.offset + RECORD_HEAD_SIZE + record->size;
}

bool record_body_matches(const struct record *record, const uint8_t *body)
{
    uint8_t digest[SHA256_SIZE];
    crypto_sha256_bytes(body, record->size, digest);
    return memcmp(digest, record->digest, sizeof(digest)) == 0;
}

bool record_body_is_erased(const struct record *record, const uint8_t *body)
{
    return body[0] == 0 && memcmp(body, body + 1, record->size - 1) == 0;
}

struct span record_content(const struct record *record, const uint8_t *body)
{
    size_t skipped = content_offset(record->kind);
    return (struct span){body + skipped, record->size - skipped};
}

bool record_check_proof(const struct record *record, const uint8_t *body, struct public_key *signer)
{
    AUTO_BUFFER struct buffer message = {0};
    put_signed_message(&message, record, body, record_content(record, body));
    memcpy(signer->bytes, body + RECORD_SALT_SIZE, SIGNING_KEY_SIZE);
    return signing_check(signer, &message, body + RECORD_SALT_SIZE + SIGNING_KEY_SIZE);
}
