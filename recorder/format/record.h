/* The records of a replay file, as bytes, and the hash chain that joins them. docs/replay-format.md
 * describes the format. No I/O happens here. */
#pragma once

#include "common/crypto.h"
#include "common/limits.h"
#include "recorder/format/signing.h"

#define REPLAY_MAGIC "DBXRPLY"
#define REPLAY_VERSION 1
#define REPLAY_PREAMBLE_SIZE 8

#define RECORD_HEAD_SIZE 53
#define RECORD_SALT_SIZE 16
#define RECORD_PROOF_SIZE (SIGNING_KEY_SIZE + SIGNATURE_SIZE)
#define RECORD_BODY_MAX (32 * MIB)

enum record_kind {
    RECORD_HEADER = 1, /* signed by the server: the session, and its worker's key */
    RECORD_EVENT,
    RECORD_KEYFRAME,
    RECORD_DELTA,
    RECORD_CHECKPOINT, /* signed by the worker */
    RECORD_SEAL,       /* signed by the worker */
    RECORD_NOTE,       /* an event that the server adds and signs */
};

/* Where a file has got to: all that reading or writing its next record needs. */
struct chain {
    uint64_t offset;
    uint64_t records;
    int64_t seq;     /* of the last event */
    int64_t time_ms; /* of the last record */
    uint8_t hash[SHA256_SIZE];
};

struct record {
    enum record_kind kind;
    size_t size; /* of the body: the salt, the proof if it is signed, and the content */
    int64_t seq;
    int64_t time_ms;
    uint8_t digest[SHA256_SIZE]; /* of the body */
    struct chain before;
};

struct span {
    const uint8_t *data;
    size_t size;
};

static inline struct span span_of(const struct buffer *buffer)
{
    return (struct span){buffer->data, buffer->length};
}

bool record_is_signed(enum record_kind kind);
bool record_is_event(enum record_kind kind);
bool record_is_frame(enum record_kind kind);

/* Appends the first bytes of a file to `out`, if it is given, and returns the chain after them. */
struct chain chain_start(struct buffer *out);
/* Appends a record to `out` and moves the chain past it. `key` is for the signed kinds. A time
 * before the last record's is raised to it. */
void chain_append(struct chain *chain, struct buffer *out, enum record_kind kind, int64_t time_ms,
                  struct span content, EVP_PKEY *key);
/* The same in two steps, with no copy: append the content after record_start(), and then give
 * chain_link() all `size` bytes from where the record starts. */
void record_start(struct buffer *out, enum record_kind kind);
void chain_link(struct chain *chain, uint8_t *head, size_t size, enum record_kind kind,
                int64_t time_ms, EVP_PKEY *key);
/* Checks that `head` can come next, and if so moves the chain past its record. */
bool chain_follow(struct chain *chain, const uint8_t head[RECORD_HEAD_SIZE], struct record *record,
                  struct error *err);

/* Takes a head apart without regard to the chain, for reading from the middle of a file. Of
 * `record->before` only the offset is set. */
bool record_parse_head(const uint8_t head[RECORD_HEAD_SIZE], uint64_t offset, struct record *record,
                       struct error *err);
uint64_t record_end(const struct record *record);

/* In these, `body` has the record's size. */
bool record_body_matches(const struct record *record, const uint8_t *body);
bool record_body_is_erased(const struct record *record, const uint8_t *body);
struct span record_content(const struct record *record, const uint8_t *body);
/* Checks the signature of a record that chain_follow() gave, and says whose it is. */
bool record_check_proof(const struct record *record, const uint8_t *body,
                        struct public_key *signer);
