#include "server/daemon/fleet/envelope.h"

#include "common/crypto.h"
#include "common/reader.h"
#include "server/daemon/fleet/bounds.h"

#include <openssl/hmac.h>
#include <string.h>
#include <zstd.h>

#define ENVELOPE_VERSION 1
#define NONCE_SIZE 24

struct envelope_key envelope_key_from(const char *fleet_key)
{
    static const uint8_t PURPOSE[] = "deskbox fleet seal";
    struct envelope_key key;
    HMAC(EVP_sha256(), fleet_key, (int)strlen(fleet_key), PURPOSE, sizeof(PURPOSE) - 1, key.bytes,
         NULL);
    return key;
}

/* Encrypts or decrypts `text` in place, and writes or checks `tag`. A fleet seals more messages
 * than GCM allows one key with random nonces, so the nonce makes a key for this message alone. */
static bool envelope_cipher(const struct envelope_key *key, bool encrypt, const char *label,
                            const uint8_t *nonce, uint8_t *tag, struct buffer *text)
{
    uint8_t own_key[SHA256_SIZE];
    return HMAC(EVP_sha256(), key->bytes, sizeof(key->bytes), nonce, NONCE_SIZE, own_key, NULL) &&
           crypto_gcm(encrypt, own_key, nonce, label, tag, text);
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
    AUTO_BUFFER struct buffer text = {0}, sealed = {0}, encoded = {0};
    uint8_t nonce[NONCE_SIZE], tag[GCM_TAG_SIZE];
    json_write(&text, object);
    if (form == ENVELOPE_PACKED)
        pack(&text);
    crypto_random(nonce, sizeof(nonce));
    if (!envelope_cipher(key, true, label, nonce, tag, &text))
        abort(); /* only for want of memory */
    buffer_put_u8(&sealed, ENVELOPE_VERSION);
    buffer_append(&sealed, nonce, sizeof(nonce));
    buffer_append(&sealed, tag, sizeof(tag));
    buffer_append(&sealed, text.data, text.length);
    crypto_base64_encode(&encoded, sealed.data, sealed.length);
    return json_stringn_nocheck((char *)encoded.data, encoded.length);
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
    AUTO_BUFFER struct buffer bytes = {0}, text = {0};
    if (!json_is_string(sealed) ||
        !crypto_base64_decode(&bytes, json_string_value(sealed), json_string_length(sealed)))
        return NULL;
    struct reader reader = reader_of(bytes.data, bytes.length);
    uint8_t version = reader_u8(&reader);
    const uint8_t *nonce = reader_bytes(&reader, NONCE_SIZE);
    const uint8_t *tag = reader_bytes(&reader, GCM_TAG_SIZE);
    if (reader.failed || version != ENVELOPE_VERSION || reader.remaining == 0)
        return NULL;
    buffer_append(&text, reader.data, reader.remaining);
    return envelope_cipher(key, false, label, nonce, (uint8_t *)tag, &text) ? parse(&text) : NULL;
}

bool envelope_is_newer(const json_t *sealed)
{
    AUTO_BUFFER struct buffer bytes = {0};
    return json_is_string(sealed) &&
           crypto_base64_decode(&bytes, json_string_value(sealed), json_string_length(sealed)) &&
           bytes.length && bytes.data[0] > ENVELOPE_VERSION;
}
