#include "server/daemon/store/vault.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "policy/secret.h"
#include "server/daemon/store/sql.h"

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

/* The label binds a sealed secret to its project and name. The caller frees it. */
static char *label_of(const char *project, const char *name)
{
    return xasprintf("%s/%s", project, name);
}

bool vault_put(struct vault *vault, const char *project, const char *name, const json_t *document,
               struct error *err)
{
    if (!secret_check(name, document, err))
        return false;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *label = label_of(project, name);
    json_write(&text, document);
    json_t *sealed = crypto_seal(&(struct crypto_seal){VAULT_VERSION, vault->key, label}, &text);
    if (!sealed)
        return error_set(err, ERROR_INTERNAL, "the secret could not be encrypted");
    return database_run(
        vault->database, "INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?)",
        json_pack("[s s o o]", project, name, secret_describe(name, document), sealed), err);
}

static json_t *vault_get(struct vault *vault, const char *project, const char *name,
                         struct error *err)
{
    json_auto_t *sealed = database_row(
        vault->database, "SELECT json_quote(sealed) FROM secrets WHERE project = ? AND name = ?",
        json_pack("[s s]", project, name), err);
    if (!sealed) {
        if (err->code == ERROR_NOT_FOUND)
            error_set(err, ERROR_BAD_REQUEST,
                      "the policy names the secret \"%s\"; store it with PUT /v1/secrets/%s", name,
                      name);
        return NULL;
    }
    if (crypto_sealed_version(sealed) > VAULT_VERSION) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the secret \"%s\" is from a newer Deskbox; upgrade this one", name);
        return NULL;
    }
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *label = label_of(project, name);
    if (crypto_unseal(&(struct crypto_seal){VAULT_VERSION, vault->key, label}, sealed, &text))
        return json_parse(text.data, text.length, err);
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
    return xstrdup(crypto_hmac(vault->key, sizeof(vault->key), purpose).text);
}
