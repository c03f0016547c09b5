#include "server/daemon/store/vault.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"
#include "policy/secret.h"
#include "server/daemon/store/sql.h"

#include <openssl/hmac.h>
#include <string.h>

#define VAULT_VERSION 1

struct vault {
    struct database *database;
    uint8_t key[VAULT_KEY_SIZE];
};

struct vault *vault_open(struct database *database, const char *data_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/secrets.key", data_dir);
    AUTO_BUFFER struct buffer file = {0};
    if (!file_read(AT_FDCWD, path, KIB, &file, err)) {
        if (err->code != ERROR_NOT_FOUND)
            return NULL;
        buffer_put_u8(&file, VAULT_VERSION);
        crypto_random(buffer_reserve(&file, VAULT_KEY_SIZE), VAULT_KEY_SIZE);
        file.length += VAULT_KEY_SIZE;
        if (!file_commit(AT_FDCWD, path, 0600, file.data, file.length, err))
            return NULL;
    }
    if (file.length != 1 + VAULT_KEY_SIZE || file.data[0] != VAULT_VERSION) {
        error_set(err, ERROR_INTERNAL, "%s is damaged, or from a newer Deskbox", path);
        return NULL;
    }
    struct vault *vault = NEW(struct vault);
    vault->database = database;
    memcpy(vault->key, file.data + 1, VAULT_KEY_SIZE);
    return vault;
}

void vault_close(struct vault *vault)
{
    if (vault)
        explicit_bzero(vault, sizeof(*vault));
    free(vault);
}

/* Encrypts or decrypts `text` in place, and writes or checks `tag`. */
static bool vault_cipher(const struct vault *vault, bool encrypt, const char *project,
                         const char *name, const uint8_t *nonce, uint8_t *tag, struct buffer *text)
{
    AUTO_FREE char *label = xasprintf("%s/%s", project, name);
    return crypto_gcm(encrypt, vault->key, nonce, label, tag, text);
}

bool vault_put(struct vault *vault, const char *project, const char *name, const json_t *document,
               struct error *err)
{
    if (!secret_check(name, document, err))
        return false;
    AUTO_BUFFER struct buffer text = {0}, sealed = {0}, encoded = {0};
    uint8_t nonce[GCM_NONCE_SIZE], tag[GCM_TAG_SIZE];
    json_write(&text, document);
    crypto_random(nonce, sizeof(nonce));
    if (!vault_cipher(vault, true, project, name, nonce, tag, &text))
        return error_set(err, ERROR_INTERNAL, "the secret could not be encrypted");
    buffer_put_u8(&sealed, VAULT_VERSION);
    buffer_append(&sealed, nonce, sizeof(nonce));
    buffer_append(&sealed, tag, sizeof(tag));
    buffer_append(&sealed, text.data, text.length);
    crypto_base64_encode(&encoded, sealed.data, sealed.length);

    return database_run(vault->database, "INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?)",
                        json_pack("[s s o s]", project, name, secret_describe(name, document),
                                  buffer_text(&encoded)),
                        err);
}

static json_t *vault_get(struct vault *vault, const char *project, const char *name,
                         struct error *err)
{
    json_auto_t *encoded = database_row(
        vault->database, "SELECT json_quote(sealed) FROM secrets WHERE project = ? AND name = ?",
        json_pack("[s s]", project, name), err);
    if (!encoded) {
        if (err->code == ERROR_NOT_FOUND)
            error_set(err, ERROR_BAD_REQUEST,
                      "the policy names the secret \"%s\"; store it with PUT /v1/secrets/%s", name,
                      name);
        return NULL;
    }
    AUTO_BUFFER struct buffer sealed = {0}, text = {0};
    crypto_base64_decode(&sealed, json_string_value(encoded), json_string_length(encoded));
    struct reader reader = reader_of(sealed.data, sealed.length);
    uint8_t version = reader_u8(&reader);
    const uint8_t *nonce = reader_bytes(&reader, GCM_NONCE_SIZE);
    const uint8_t *tag = reader_bytes(&reader, GCM_TAG_SIZE);
    if (version > VAULT_VERSION) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the secret \"%s\" is from a newer Deskbox; upgrade this one", name);
        return NULL;
    }
    if (!reader.failed && version == VAULT_VERSION) {
        buffer_append(&text, reader.data, reader.remaining);
        if (vault_cipher(vault, false, project, name, nonce, (uint8_t *)tag, &text))
            return json_parse(text.data, text.length, err);
    }
    error_set(err, ERROR_INTERNAL,
              "the secret \"%s\" does not open with secrets.key; restore that file, or store the "
              "secret again",
              name);
    return NULL;
}

json_t *vault_unseal(struct vault *vault, const char *project, const json_t *names,
                     struct error *err)
{
    json_auto_t *secrets = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (json_object_set_new(secrets, name, vault_get(vault, project, name, err)) != 0)
            return NULL;
    }
    return STEAL(secrets);
}

char *vault_session_key(const struct vault *vault, const char *part, const char *session)
{
    AUTO_FREE char *purpose = xasprintf("%s/%s", part, session);
    uint8_t key[VAULT_KEY_SIZE];
    if (!HMAC(EVP_sha256(), vault->key, sizeof(vault->key), (const uint8_t *)purpose,
              strlen(purpose), key, NULL))
        abort();
    char *hex = xmalloc(2 * sizeof(key) + 1);
    text_from_bytes(hex, key, sizeof(key));
    return hex;
}
