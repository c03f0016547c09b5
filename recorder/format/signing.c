#include "recorder/format/signing.h"

#include "common/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>

DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)
DEFINE_CLEANUP(BIO, BIO_free)

/* With well-formed arguments these calls fail only when memory runs out. */
static void must(bool succeeded)
{
    if (!succeeded)
        abort();
}

EVP_PKEY *signing_generate(void)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    must(key);
    return key;
}

struct public_key signing_public(const EVP_PKEY *key)
{
    struct public_key public;
    size_t size = sizeof(public.bytes);
    must(EVP_PKEY_get_raw_public_key(key, public.bytes, &size) == 1);
    return public;
}

struct key_hex signing_export(const EVP_PKEY *key)
{
    uint8_t seed[SIGNING_KEY_SIZE];
    size_t size = sizeof(seed);
    must(EVP_PKEY_get_raw_private_key(key, seed, &size) == 1);
    struct key_hex hex;
    text_from_bytes(hex.text, seed, sizeof(seed));
    explicit_bzero(seed, sizeof(seed));
    return hex;
}

EVP_PKEY *signing_import(const char *hex)
{
    uint8_t seed[SIGNING_KEY_SIZE];
    if (!text_to_bytes(hex, seed, sizeof(seed)))
        return NULL;
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed, sizeof(seed));
    explicit_bzero(seed, sizeof(seed));
    return key;
}

void signing_sign(EVP_PKEY *key, const struct buffer *message, uint8_t signature[SIGNATURE_SIZE])
{
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = SIGNATURE_SIZE;
    must(context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
         EVP_DigestSign(context, signature, &size, message->data, message->length) == 1);
}

static EVP_PKEY *to_openssl(const struct public_key *key)
{
    EVP_PKEY *converted =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->bytes, sizeof(key->bytes));
    must(converted);
    return converted;
}

bool signing_check(const struct public_key *key, const struct buffer *message,
                   const uint8_t signature[SIGNATURE_SIZE])
{
    AUTO_KEY EVP_PKEY *public = to_openssl(key);
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *context = EVP_MD_CTX_new();
    must(context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, public) == 1);
    int outcome =
        EVP_DigestVerify(context, signature, SIGNATURE_SIZE, message->data, message->length);
    ERR_clear_error();
    return outcome == 1;
}

bool public_key_equal(const struct public_key *a, const struct public_key *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

struct key_id public_key_id(const struct public_key *key)
{
    struct key_id id;
    text_from_bytes(id.text, key->bytes, sizeof(id.text) / 2);
    return id;
}

struct key_hex public_key_hex(const struct public_key *key)
{
    struct key_hex hex;
    text_from_bytes(hex.text, key->bytes, sizeof(key->bytes));
    return hex;
}

void public_key_write_pem(const struct public_key *key, struct buffer *out)
{
    AUTO_KEY EVP_PKEY *public = to_openssl(key);
    CLEANUP(BIO_free_cleanup) BIO *memory = BIO_new(BIO_s_mem());
    must(memory && PEM_write_bio_PUBKEY(memory, public) == 1);
    char *text;
    long length = BIO_get_mem_data(memory, &text);
    buffer_append(out, text, (size_t)length);
}

bool key_set_has(const struct key_set *set, const struct public_key *key)
{
    for (size_t i = 0; i < set->count; i++)
        if (public_key_equal(&set->keys[i], key))
            return true;
    return false;
}

void key_set_add(struct key_set *set, const struct public_key *key)
{
    if (key_set_has(set, key))
        return;
    set->keys = xreallocarray(set->keys, set->count + 1, sizeof(*set->keys));
    set->keys[set->count++] = *key;
}

static int refuse_passphrase(char *passphrase, int size, int writing, void *unused)
{
    return -1;
}

bool key_set_add_pem(struct key_set *set, const struct buffer *pem, struct error *err)
{
    CLEANUP(BIO_free_cleanup) BIO *memory = BIO_new(BIO_s_mem());
    must(memory);
    BIO_write(memory, pem->data, (int)pem->length);
    for (bool found = false;; found = true) {
        AUTO_KEY EVP_PKEY *key = PEM_read_bio_PUBKEY(memory, NULL, refuse_passphrase, NULL);
        ERR_clear_error();
        if (!key)
            return found || error_set(err, ERROR_BAD_REQUEST, "it holds no PEM public key");
        if (!EVP_PKEY_is_a(key, "ED25519"))
            return error_set(err, ERROR_BAD_REQUEST, "it holds a key that is not Ed25519");
        struct public_key public = signing_public(key);
        key_set_add(set, &public);
    }
}

void key_set_free(struct key_set *set)
{
    free(set->keys);
    *set = (struct key_set){0};
}
