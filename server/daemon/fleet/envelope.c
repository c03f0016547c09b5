#include "server/daemon/fleet/envelope.h"

#include "common/crypto.h"
#include "server/daemon/fleet/bounds.h"

#include <string.h>
#include <zstd.h>

#define ENVELOPE_VERSION 1

struct envelope_key envelope_key_from(const char *fleet_key)
{
    static const uint8_t PURPOSE[] = "deskbox fleet seal";
    struct envelope_key key;
    crypto_hmac_bytes(fleet_key, strlen(fleet_key), PURPOSE, sizeof(PURPOSE) - 1, key.bytes);
    return key;
}

static struct crypto_seal seal_of(const struct envelope_key *key, const char *label)
{
    return (struct crypto_seal){ENVELOPE_VERSION, key->bytes, label, .key_per_message = true};
}

static void pack(struct buffer *text)
{
    size_t room = ZSTD_compressBound(text->length);
    AUTO_FREE uint8_t *packed = xmalloc(room);
    size_t size = ZSTD_compress(packed, room, text->data, text->length, ZSTD_CLEVEL_DEFAULT);
    if (ZSTD_isError(size))
        return;
    buffer_clear(text);
    buffer_append(text, packed, size);
}

json_t *envelope_seal(const struct envelope_key *key, const char *label, const json_t *object,
                      enum envelope_form form)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, object);
    if (form == ENVELOPE_PACKED)
        pack(&text);
    struct crypto_seal seal = seal_of(key, label);
    json_t *sealed = crypto_seal(&seal, &text);
    if (!sealed)
        abort(); /* OpenSSL fails here only when it is out of memory */
    return sealed;
}

static json_t *parse(const struct buffer *text)
{
    struct error err;
    if (text->data[0] == '{')
        return json_parse(text->data, text->length, &err);
    unsigned long long size = ZSTD_getFrameContentSize(text->data, text->length);
    if (size > FLEET_ANSWER_BYTES)
        return NULL;
    AUTO_FREE char *plain = xmalloc(size + 1);
    return ZSTD_decompress(plain, size, text->data, text->length) == size
               ? json_parse(plain, size, &err)
               : NULL;
}

json_t *envelope_open(const struct envelope_key *key, const char *label, const json_t *sealed)
{
    AUTO_BUFFER struct buffer text = {0};
    struct crypto_seal seal = seal_of(key, label);
    return crypto_unseal(&seal, sealed, &text) ? parse(&text) : NULL;
}

bool envelope_is_newer(const json_t *sealed)
{
    return crypto_sealed_version(sealed) > ENVELOPE_VERSION;
}
