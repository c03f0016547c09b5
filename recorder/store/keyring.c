#include "recorder/store/keyring.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/lock.h"
#include "common/text.h"

#include <unistd.h>

#define KEYRING_VERSION 1
#define KEYRING_SIZE_MAX (16 * MIB)

struct keyring {
    int folder;
    pthread_mutex_t lock;
    EVP_PKEY *signer;
    struct key_set own, adopted;
};

static void install(struct keyring *keyring, EVP_PKEY *key)
{
    EVP_PKEY_up_ref(key);
    EVP_PKEY_free(keyring->signer);
    keyring->signer = key;
    struct public_key public = signing_public(key);
    key_set_add(&keyring->own, &public);
}

static bool keys_from_json(struct key_set *keys, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *hex = json_string_value(json_array_get(list, i));
        struct public_key key;
        if (!hex || !text_to_bytes(hex, &key, sizeof(key)))
            return false;
        key_set_add(keys, &key);
    }
    return true;
}

static json_t *keys_to_json(const struct key_set *keys, const struct public_key *except)
{
    json_t *list = json_array();
    for (size_t i = 0; i < keys->count; i++)
        if (!public_key_equal(&keys->keys[i], except))
            json_array_append_new(list, json_string(public_key_hex(&keys->keys[i]).text));
    return list;
}

static bool load(struct keyring *keyring, const struct buffer *text, struct error *err)
{
    json_auto_t *stored = json_parse(text->data, text->length, err);
    if (!stored)
        return error_set(err, ERROR_INTERNAL, KEYRING_FILE " is not JSON");
    if (json_get_integer(stored, "version", 0) != KEYRING_VERSION)
        return error_set(err, ERROR_INTERNAL, KEYRING_FILE " is damaged, or from a newer Deskbox");

    if (!keys_from_json(&keyring->own, json_object_get(stored, "retired")) ||
        !keys_from_json(&keyring->adopted, json_object_get(stored, "adopted")))
        return error_set(err, ERROR_INTERNAL, KEYRING_FILE " holds a malformed public key");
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
    key_set_free(&keyring->own);
    key_set_free(&keyring->adopted);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring);
}

EVP_PKEY *keyring_signer(struct keyring *keyring)
{
    HOLD(&keyring->lock);
    EVP_PKEY_up_ref(keyring->signer);
    return keyring->signer;
}

static struct key_set join(const struct key_set *first, const struct key_set *second)
{
    struct key_set both = {.count = first->count + second->count};
    both.keys = xcalloc(both.count, sizeof(*both.keys));
    for (size_t i = 0; i < both.count; i++)
        both.keys[i] = i < first->count ? first->keys[i] : second->keys[i - first->count];
    return both;
}

struct key_set keyring_trusted(struct keyring *keyring)
{
    HOLD(&keyring->lock);
    return join(&keyring->adopted, &keyring->own);
}

struct key_set keyring_own(struct keyring *keyring)
{
    HOLD(&keyring->lock);
    return join(&(struct key_set){0}, &keyring->own);
}

static bool save(const struct keyring *keyring, EVP_PKEY *signer, struct error *err)
{
    struct public_key current = signing_public(signer);
    json_auto_t *stored =
        json_pack("{si ss so so}", "version", KEYRING_VERSION, "private_key",
                  signing_export(signer).text, "retired", keys_to_json(&keyring->own, &current),
                  "adopted", keys_to_json(&keyring->adopted, &current));
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, stored);
    /* The key must be on the disk before it signs anything, or a power cut could lose it. */
    return file_commit(keyring->folder, KEYRING_FILE, 0600, text.data, text.length, err);
}

bool keyring_adopt(struct keyring *keyring, const struct key_set *keys, struct error *err)
{
    HOLD(&keyring->lock);
    size_t known = keyring->adopted.count;
    for (size_t i = 0; i < keys->count; i++)
        if (!key_set_has(&keyring->own, &keys->keys[i]))
            key_set_add(&keyring->adopted, &keys->keys[i]);
    if (keyring->adopted.count == known || save(keyring, keyring->signer, err))
        return true;
    keyring->adopted.count = known;
    return false;
}

bool keyring_rotate(struct keyring *keyring, EVP_PKEY *key, struct error *err)
{
    HOLD(&keyring->lock);
    if (!save(keyring, key, err))
        return false;
    install(keyring, key);
    return true;
}
