#define OPENSSL_SUPPRESS_DEPRECATED
#include "common/crypto.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"

#include <assert.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <sys/random.h>

#define ENTROPY_MAX 256 /* of one getentropy() */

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

static struct sha256_hex spell(const uint8_t digest[SHA256_SIZE])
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
    return spell(digest);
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
    return spell(digest);
}

DEFINE_CLEANUP(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

bool crypto_gcm(bool encrypt, const uint8_t *key, const uint8_t nonce[GCM_NONCE_SIZE],
                const char *label, uint8_t tag[GCM_TAG_SIZE], struct buffer *text)
{
    CLEANUP(EVP_CIPHER_CTX_free_cleanup) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int size;
    return EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, encrypt) &&
           EVP_CipherUpdate(cipher, NULL, &size, (const uint8_t *)label, (int)strlen(label)) &&
           EVP_CipherUpdate(cipher, text->data, &size, text->data, (int)text->length) &&
           (encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, GCM_TAG_SIZE, tag)) &&
           EVP_CipherFinal_ex(cipher, text->data, &size) &&
           (!encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, GCM_TAG_SIZE, tag));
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
    /* OpenSSL passes over one whose first line is not just so, and stops at one that is damaged. */
    size_t read = count_certificates(buffer_text(out));
    return read >= begun ||
           error_set(err, ERROR_BAD_REQUEST,
                     "%s has %zu PEM certificates, of which %zu can be read; look for lines that "
                     "are indented, joined or missing, or that end in a bare CR",
                     path, begun, read);
}
