#include "server/daemon/extensions/crx.h"

#include "common/crypto.h"

#include <endian.h>
#include <openssl/x509.h>

#define MAGIC "Cr24"
#define FORMAT_VERSION 3
#define SIGNATURE_CONTEXT "CRX3 SignedData"
#define ID_SIZE (EXTENSION_ID_LENGTH / 2)

/* The fields of the header's protocol buffers. */
enum {
    HEADER_ECDSA_PROOF = 3,
    HEADER_SIGNED_DATA = 10000,
    PROOF_PUBLIC_KEY = 1,
    PROOF_SIGNATURE = 2,
    SIGNED_DATA_ID = 1,
};

DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)

static void put_varint(struct buffer *out, size_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_put_u8(out, (uint8_t)(value | 0x80));
    buffer_put_u8(out, (uint8_t)value);
}

static void put_field(struct buffer *out, size_t number, const void *data, size_t size)
{
    enum {
        LENGTH_DELIMITED = 2
    };
    put_varint(out, number << 3 | LENGTH_DELIMITED);
    put_varint(out, size);
    buffer_append(out, data, size);
}

static void put_u32_le(struct buffer *out, size_t value)
{
    uint32_t bytes = htole32((uint32_t)value);
    buffer_append(out, &bytes, sizeof(bytes));
}

static bool put_signature(struct buffer *proof, EVP_PKEY *key, const struct buffer *signed_data,
                          const struct buffer *zip)
{
    AUTO_BUFFER struct buffer head = {0};
    buffer_append(&head, SIGNATURE_CONTEXT, sizeof(SIGNATURE_CONTEXT));
    put_u32_le(&head, signed_data->length);
    buffer_append(&head, signed_data->data, signed_data->length);

    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t signature[128];
    size_t size = sizeof(signature);
    if (!context || EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSignUpdate(context, head.data, head.length) != 1 ||
        EVP_DigestSignUpdate(context, zip->data, zip->length) != 1 ||
        EVP_DigestSignFinal(context, signature, &size) != 1)
        return false;
    put_field(proof, PROOF_SIGNATURE, signature, size);
    return true;
}

bool crx_write(struct buffer *out, const struct buffer *zip, char id[EXTENSION_ID_LENGTH + 1],
               struct error *err)
{
    CLEANUP(EVP_PKEY_free_cleanup) EVP_PKEY *key = EVP_EC_gen("P-256");
    int size = key ? i2d_PUBKEY(key, NULL) : 0;
    if (size <= 0)
        return error_set(err, ERROR_INTERNAL, "cannot make a key for the extension");
    AUTO_FREE uint8_t *public_key = xmalloc((size_t)size);
    i2d_PUBKEY(key, &(uint8_t *){public_key});
    uint8_t digest[SHA256_SIZE];
    crypto_sha256_bytes(public_key, (size_t)size, digest);
    for (size_t i = 0; i < EXTENSION_ID_LENGTH; i++)
        id[i] = (char)('a' + (i % 2 ? digest[i / 2] & 0xf : digest[i / 2] >> 4));
    id[EXTENSION_ID_LENGTH] = '\0';

    AUTO_BUFFER struct buffer signed_data = {0}, proof = {0}, header = {0};
    put_field(&signed_data, SIGNED_DATA_ID, digest, ID_SIZE);
    put_field(&proof, PROOF_PUBLIC_KEY, public_key, (size_t)size);
    if (!put_signature(&proof, key, &signed_data, zip))
        return error_set(err, ERROR_INTERNAL, "cannot sign the extension");
    put_field(&header, HEADER_ECDSA_PROOF, proof.data, proof.length);
    put_field(&header, HEADER_SIGNED_DATA, signed_data.data, signed_data.length);

    buffer_append_text(out, MAGIC);
    put_u32_le(out, FORMAT_VERSION);
    put_u32_le(out, header.length);
    buffer_append(out, header.data, header.length);
    buffer_append(out, zip->data, zip->length);
    return true;
}
