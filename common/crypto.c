#define OPENSSL_SUPPRESS_DEPRECATED
#include "common/crypto.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"

#include <assert.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <sys/random.h>

#define ENTROPY_MAX 256 /* the most that one getentropy() gives */
#define LONG_NONCE_SIZE 24

void crypto_random(void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += ENTROPY_MAX)
        if (getentropy((uint8_t *)bytes + done, MIN(size - done, ENTROPY_MAX)) < 0)
            abort();
}

void crypto_random_name(char *text, size_t capacity)
{
    static const char ALPHABET[] = "abcdefghijklmnopqrstuvwxyz234567";
    crypto_random(text, capacity - 1);
    for (size_t i = 0; i < capacity - 1; i++)
        text[i] = ALPHABET[(uint8_t)text[i] % 32];
    text[capacity - 1] = '\0';
}

static struct sha256_hex hex_of(const uint8_t digest[SHA256_SIZE])
{
    struct sha256_hex hex;
    text_from_bytes(hex.text, digest, SHA256_SIZE);
    return hex;
}

/* Not SHA256(), which looks its algorithm up by name each time: that costs more than hashing an
 * event does. */
void crypto_sha256_bytes(const void *data, size_t size, uint8_t digest[SHA256_SIZE])
{
    SHA256_CTX hash;
    if (!SHA256_Init(&hash) || !SHA256_Update(&hash, data, size) || !SHA256_Final(digest, &hash))
        abort();
}

struct sha256_hex crypto_sha256(const void *data, size_t size)
{
    uint8_t digest[SHA256_SIZE];
    crypto_sha256_bytes(data, size, digest);
    return hex_of(digest);
}

EVP_MD_CTX *crypto_sha256_start(void)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (!hash || EVP_DigestInit_ex(hash, EVP_sha256(), NULL) != 1)
        abort();
    return hash;
}

struct sha256_hex crypto_sha256_finish(EVP_MD_CTX *hash)
{
    uint8_t digest[SHA256_SIZE];
    if (EVP_DigestFinal_ex(hash, digest, NULL) != 1)
        abort();
    return hex_of(digest);
}

void crypto_hmac_bytes(const void *key, size_t key_size, const void *data, size_t size,
                       uint8_t mac[SHA256_SIZE])
{
    if (!HMAC(EVP_sha256(), key, (int)key_size, data, size, mac, NULL))
        abort();
}

struct sha256_hex crypto_hmac(const void *key, size_t key_size, const char *text)
{
    uint8_t mac[SHA256_SIZE];
    crypto_hmac_bytes(key, key_size, text, strlen(text), mac);
    return hex_of(mac);
}

DEFINE_CLEANUP(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

static size_t nonce_size(const struct crypto_seal *seal)
{
    return seal->key_per_message ? LONG_NONCE_SIZE : GCM_NONCE_SIZE;
}

/* Encrypts or decrypts `text` in place, and writes or checks `tag`. */
static bool run_gcm(const struct crypto_seal *seal, bool encrypt, const uint8_t *nonce,
                    uint8_t tag[GCM_TAG_SIZE], struct buffer *text)
{
    uint8_t derived[SHA256_SIZE];
    if (seal->key_per_message)
        crypto_hmac_bytes(seal->key, CRYPTO_KEY_SIZE, nonce, LONG_NONCE_SIZE, derived);
    const uint8_t *key = seal->key_per_message ? derived : seal->key;
    const char *label = seal->label;
    CLEANUP(EVP_CIPHER_CTX_free_cleanup) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int size;
    return EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, encrypt) &&
           EVP_CipherUpdate(cipher, NULL, &size, (const uint8_t *)label, (int)strlen(label)) &&
           EVP_CipherUpdate(cipher, text->data, &size, text->data, (int)text->length) &&
           (encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, GCM_TAG_SIZE, tag)) &&
           EVP_CipherFinal_ex(cipher, text->data, &size) &&
           (!encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, GCM_TAG_SIZE, tag));
}

json_t *crypto_seal(const struct crypto_seal *seal, struct buffer *text)
{
    AUTO_BUFFER struct buffer bytes = {0}, encoded = {0};
    uint8_t nonce[LONG_NONCE_SIZE], tag[GCM_TAG_SIZE];
    crypto_random(nonce, sizeof(nonce));
    if (!run_gcm(seal, true, nonce, tag, text))
        return NULL;
    buffer_put_u8(&bytes, seal->version);
    buffer_append(&bytes, nonce, nonce_size(seal));
    buffer_append(&bytes, tag, sizeof(tag));
    buffer_append(&bytes, text->data, text->length);
    crypto_base64_encode(&encoded, bytes.data, bytes.length);
    return json_stringn_nocheck((char *)encoded.data, encoded.length);
}

/* The reader is empty unless `sealed` is a string in base64. */
static struct reader decode_sealed(const json_t *sealed, struct buffer *bytes)
{
    if (json_is_string(sealed))
        crypto_base64_decode(bytes, json_string_value(sealed), json_string_length(sealed));
    return reader_of(bytes->data, bytes->length);
}

bool crypto_unseal(const struct crypto_seal *seal, const json_t *sealed, struct buffer *text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct reader reader = decode_sealed(sealed, &bytes);
    uint8_t version = reader_u8(&reader);
    const uint8_t *nonce = reader_bytes(&reader, nonce_size(seal));
    const uint8_t *tag = reader_bytes(&reader, GCM_TAG_SIZE);
    if (reader.failed || version != seal->version || reader.remaining == 0)
        return false;
    buffer_append(text, reader.data, reader.remaining);
    return run_gcm(seal, false, nonce, (uint8_t *)tag, text);
}

uint8_t crypto_sealed_version(const json_t *sealed)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct reader reader = decode_sealed(sealed, &bytes);
    return reader_u8(&reader);
}

void crypto_base64_encode(struct buffer *out, const void *data, size_t size)
{
    assert(size <= INT_MAX / 2);
    uint8_t *room = buffer_reserve(out, (size + 2) / 3 * 4 + 1);
    out->length += (size_t)EVP_EncodeBlock(room, data, (int)size);
}

bool crypto_base64_decode(struct buffer *out, const char *text, size_t length)
{
    if (length > INT_MAX)
        return false;
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    if (!decoder)
        abort();
    EVP_DecodeInit(decoder);
    uint8_t *room = buffer_reserve(out, length);
    int body = 0;
    int tail = 0;
    /* OpenSSL takes a '-' for the end of the input and would drop the rest without a word. */
    bool valid = !memchr(text, '-', length) &&
                 EVP_DecodeUpdate(decoder, room, &body, (const uint8_t *)text, (int)length) >= 0 &&
                 EVP_DecodeFinal(decoder, room + body, &tail) == 1;
    EVP_ENCODE_CTX_free(decoder);
    if (valid)
        out->length += (size_t)body + (size_t)tail;
    return valid;
}

static size_t count_certificates(const char *pem)
{
    BIO *in = BIO_new_mem_buf(pem, -1);
    size_t count = 0;
    for (X509 *certificate; (certificate = PEM_read_bio_X509(in, NULL, NULL, "")); count++)
        X509_free(certificate);
    BIO_free(in);
    ERR_clear_error();
    return count;
}

bool crypto_read_certificates(const char *path, struct buffer *out, struct error *err)
{
    if (!file_read_text(AT_FDCWD, path, MIB, out, err))
        return false;
    size_t begun = 0;
    for (const char *at = buffer_text(out); (at = strstr(at, "-----BEGIN CERTIFICATE-----")); at++)
        begun++;
    if (begun == 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s holds no PEM certificate", path);
    /* OpenSSL silently skips a certificate whose BEGIN line is malformed, and stops at a damaged
     * one, so compare the counts. */
    size_t read = count_certificates(buffer_text(out));
    return read >= begun ||
           error_set(err, ERROR_BAD_REQUEST,
                     "%s has %zu PEM certificates, of which %zu can be read; look for lines that "
                     "are indented, joined or missing, or that end in a bare CR",
                     path, begun, read);
}
