#include "recorder/keyring.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "recorder/lock.h"

#include <unistd.h>

#define KEYRING_VERSION 1
#define KEYRING_SIZE_MAX (16 * MIB)

struct keyring {
    int folder;
    pthread_mutex_t lock;
    EVP_PKEY *signer;
    struct key_set trusted;
};

static void install(struct keyring *keyring, EVP_PKEY *key)
{
    EVP_PKEY_up_ref(key);
    EVP_PKEY_free(keyring->signer);
    keyring->signer = key;
    struct public_key public = signing_public(key);
    key_set_add(&keyring->trusted, &public);
}

static bool load(struct keyring *keyring, const struct buffer *text, struct error *err)
{
    json_auto_t *stored = json_parse(text->data, text->length, err);
    if (!stored)
        return error_set(err, ERROR_INTERNAL, KEYRING_FILE " is not JSON");
    if (json_get_integer(stored, "version", 0) != KEYRING_VERSION)
        return error_set(err, ERROR_INTERNAL, KEYRING_FILE " is from another version of Deskbox");

    size_t i;
    json_t *hex;
    json_array_foreach(json_object_get(stored, "retired"), i, hex) {
        struct public_key key;
        if (!json_is_string(hex) || !text_to_bytes(json_string_value(hex), &key, sizeof(key)))
            return error_set(err, ERROR_INTERNAL, KEYRING_FILE " holds a malformed public key");
        key_set_add(&keyring->trusted, &key);
    }
    AUTO_KEY EVP_PKEY *key = signing_import(json_get_string(stored, "private_key", ""));
    if (!key)
        return error_set(err, ERROR_INTERNAL, KEYRING_FILE " holds no private key");
    install(keyring, key);
    return true;
}

static bool load_or_create(struct keyring *keyring, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(keyring->folder, KEYRING_FILE, KEYRING_SIZE_MAX, &text, err))
        return load(keyring, &text, err);
    AUTO_KEY EVP_PKEY *first = signing_generate();
    return err->code == ERROR_NOT_FOUND && keyring_rotate(keyring, first, err);
}

struct keyring *keyring_open(int folder, struct error *err)
{
    struct keyring *keyring = NEW(struct keyring);
    keyring->folder = folder;
    pthread_mutex_init(&keyring->lock, NULL);
    if (load_or_create(keyring, err))
        return keyring;
    keyring_free(keyring);
    return NULL;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    EVP_PKEY_free(keyring->signer);
    key_set_free(&keyring->trusted);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring);
}

EVP_PKEY *keyring_signer(struct keyring *keyring)
{
    HOLD(&keyring->lock);
    EVP_PKEY_up_ref(keyring->signer);
    return keyring->signer;
}

struct key_set keyring_trusted(struct keyring *keyring)
{
    HOLD(&keyring->lock);
    struct key_set copy = {.count = keyring->trusted.count};
    copy.keys = xcalloc(copy.count, sizeof(*copy.keys));
    memcpy(copy.keys, keyring->trusted.keys, copy.count * sizeof(*copy.keys));
    return copy;
}

bool keyring_rotate(struct keyring *keyring, EVP_PKEY *key, struct error *err)
{
    HOLD(&keyring->lock);
    json_t *retired = json_array();
    for (size_t i = 0; i < keyring->trusted.count; i++)
        json_array_append_new(retired, json_string(public_key_hex(&keyring->trusted.keys[i]).text));
    json_auto_t *stored = json_pack("{si ss so}", "version", KEYRING_VERSION, "private_key",
                                    signing_export(key).text, "retired", retired);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, stored);
    if (!file_replace(keyring->folder, KEYRING_FILE, 0600, text.data, text.length, err))
        return false;
    /* Nothing may be signed with a key that a power cut could still take back. */
    if (fsync(keyring->folder) < 0)
        return error_errno(err, "cannot write " KEYRING_FILE);
    install(keyring, key);
    return true;
}
