#include "server/worker/egress/grpc.h"

#include "common/crypto.h"
#include "common/percent.h"
#include "common/text.h"

#define ZLIB_CONST
#include <zlib.h>

#define INFLATE_STEP ((size_t)64 * 1024)
#define ZLIB_OR_GZIP 32
#define STATUS_TEXT_MAX 2048 /* clients limit their trailers to 8 KiB, and escapes triple this */
#define STATUS_PUNCTUATION " !\"#$&'()*+,-./:;<=>?@[\\]^_`{|}~"

/* Whether the Content-Type is `type`, alone or with a suffix such as +proto. */
static bool type_is(const struct http_message *message, const char *type)
{
    const char *actual = http_message_get(message, "Content-Type");
    return actual && strncasecmp(actual, type, strlen(type)) == 0 &&
           strchr("+; ", actual[strlen(type)]);
}

bool grpc_is_native(const struct http_message *message)
{
    return type_is(message, "application/grpc");
}

bool grpc_has_messages(const struct http_message *message)
{
    return grpc_is_native(message) || type_is(message, "application/grpc-web") ||
           type_is(message, "application/connect");
}

size_t grpc_step(struct grpc_reader *reader, const uint8_t *data, size_t size)
{
    size_t used = 0;
    for (; used < size && reader->prefix_read < GRPC_PREFIX_SIZE; used++) {
        if (reader->prefix_read++ == 0)
            reader->compressed = data[used] & 1;
        else
            reader->remaining = reader->remaining << 8 | data[used];
    }
    if (reader->prefix_read < GRPC_PREFIX_SIZE)
        return used;
    size_t content = MIN(size - used, reader->remaining);
    reader->remaining -= (uint32_t)content;
    if (reader->remaining == 0)
        reader->prefix_read = 0;
    return used + content;
}

bool grpc_between_messages(const struct grpc_reader *reader)
{
    return reader->prefix_read == 0;
}

bool grpc_inflate(const struct buffer *message, struct buffer *out, struct error *err)
{
    z_stream zlib = {.next_in = message->data + GRPC_PREFIX_SIZE,
                     .avail_in = (uInt)(message->length - GRPC_PREFIX_SIZE)};
    if (zlib.avail_in == 0)
        return true;
    int status = inflateInit2(&zlib, MAX_WBITS + ZLIB_OR_GZIP);
    while (status == Z_OK && zlib.total_out <= GRPC_INFLATED_MAX) {
        zlib.next_out = buffer_reserve(out, INFLATE_STEP);
        zlib.avail_out = INFLATE_STEP;
        status = inflate(&zlib, Z_NO_FLUSH);
        out->length += INFLATE_STEP - zlib.avail_out;
    }
    inflateEnd(&zlib);
    if (zlib.total_out > GRPC_INFLATED_MAX)
        return error_set(err, ERROR_TOO_LARGE, "unpacks to more than 16 MiB");
    /* A client would go on to unpack whatever follows the first gzip member. */
    return (status == Z_STREAM_END && zlib.avail_in == 0) ||
           error_set(err, ERROR_BAD_REQUEST, "is not plain gzip or deflate");
}

void grpc_ask_for_identity(struct http_message *request)
{
    static const char *const NAMES[] = {"grpc-accept-encoding", "connect-accept-encoding"};
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++) {
        if (!http_message_get(request, NAMES[i]))
            continue;
        http_message_remove(request, NAMES[i]);
        http_message_add(request, NAMES[i], "identity");
    }
}

/* The value is a list of base64, with or without padding. */
static void mask_binary(struct scrubber *scrubber, struct http_header *header)
{
    AUTO_FREE char *list = xstrdup(header->value);
    AUTO_BUFFER struct buffer shown = {0};
    bool masked = false;
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        AUTO_BUFFER struct buffer padded = {0}, bytes = {0};
        buffer_append_text(&padded, text_trim(item, " \t"));
        buffer_append(&padded, "===", -padded.length % 4);
        if (crypto_base64_decode(&bytes, buffer_text(&padded), padded.length) &&
            scrubber_mask(scrubber, bytes.data, bytes.length)) {
            masked = true;
            crypto_base64_encode(&shown, bytes.data, bytes.length);
        } else {
            buffer_append_text(&shown, item);
        }
        buffer_append_text(&shown, rest ? "," : "");
    }
    if (masked)
        text_replace(&header->value, buffer_text(&shown));
}

/* Each implementation escapes other characters, so the text is searched with none escaped. */
static void mask_status_text(struct scrubber *scrubber, struct http_header *header)
{
    AUTO_BUFFER struct buffer plain = {0}, shown = {0};
    percent_decode(&plain, header->value, strlen(header->value));
    if (!scrubber_mask(scrubber, plain.data, plain.length))
        return;
    percent_encode(&shown, buffer_text(&plain), STATUS_PUNCTUATION);
    text_replace(&header->value, buffer_text(&shown));
}

void grpc_mask_header(struct scrubber *scrubber, struct http_header *header)
{
    size_t length = strlen(header->name), suffix = strlen("-bin");
    if (length > suffix && strcasecmp(header->name + length - suffix, "-bin") == 0)
        mask_binary(scrubber, header);
    else if (strcasecmp(header->name, "grpc-message") == 0)
        mask_status_text(scrubber, header);
}

void grpc_add_status(struct http_message *fields, enum refusal_kind kind, const char *message)
{
    const char *status = kind == REFUSAL_MALFORMED                             ? "3"
                         : kind == REFUSAL_TOO_LARGE                           ? "8"
                         : kind == REFUSAL_UNREACHABLE || kind == REFUSAL_BUSY ? "14"
                                                                               : "7";
    AUTO_FREE char *text =
        xasprintf("Deskbox: %.*s", (int)text_fitting(message, STATUS_TEXT_MAX), message);
    AUTO_BUFFER struct buffer encoded = {0};
    percent_encode(&encoded, text, STATUS_PUNCTUATION);
    http_message_add(fields, "grpc-status", status);
    http_message_add(fields, "grpc-message", buffer_text(&encoded));
}
