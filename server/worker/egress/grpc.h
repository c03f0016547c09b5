/* What the proxy knows of gRPC: where its messages end, how it encodes them and its metadata, and
 * how it reports an error. gRPC-Web and Connect's streams frame their messages in the same way. No
 * I/O happens here. */
#pragma once

#include "server/worker/egress/http_message.h"
#include "server/worker/egress/refusal.h"
#include "server/worker/egress/scrubber.h"

#define GRPC_PREFIX_SIZE 5
#define GRPC_INFLATED_MAX ((size_t)16 * 1024 * 1024)

/* Follows the messages of one body. A zeroed reader is between two. */
struct grpc_reader {
    unsigned prefix_read;
    uint32_t remaining;
    bool compressed; /* the message that was last stepped into */
};

/* Whether it is gRPC itself, whose clients read an error from grpc-status. */
bool grpc_is_native(const struct http_message *message);
/* Whether its body is a series of messages. */
bool grpc_has_messages(const struct http_message *message);

/* Steps over bytes up to the end of the current message at most, and returns how many. */
size_t grpc_step(struct grpc_reader *reader, const uint8_t *data, size_t size);
bool grpc_between_messages(const struct grpc_reader *reader);
/* Appends the content of a whole compressed message. It knows gzip and deflate. */
bool grpc_inflate(const struct buffer *message, struct buffer *out, struct error *err);

/* Asks the site not to compress the messages of its reply. */
void grpc_ask_for_identity(struct http_message *request);
/* Masks what gRPC has encoded in a header: a binary value, or the text of an error. */
void grpc_mask_header(struct scrubber *scrubber, struct http_header *header);
/* Adds the grpc-status and grpc-message that stand for a refusal. */
void grpc_add_status(struct http_message *fields, enum refusal_kind kind, const char *message);
