#include "server/daemon/ports/key.h"

#include "common/text.h"
#include "server/daemon/store/vault.h"

#include <openssl/crypto.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

static bool take(char **rest, const char *separator, char *part, size_t capacity)
{
    const char *taken = strsep(rest, separator);
    return taken && *taken && text_copy(part, capacity, taken);
}

bool port_key_parse(const char *text, size_t length, struct port_key *key)
{
    AUTO_FREE char *copy = xstrndup(text, length);
    char *rest = copy, number[sizeof("65535")];
    uint64_t port;
    *key = (struct port_key){0};
    if (strspn(copy, KEY_CHARACTERS) != length || !take(&rest, "-", number, sizeof(number)) ||
        *number == '0' || !text_to_unsigned(number, UINT16_MAX, &port))
        return false;
    key->port = (uint16_t)port;
    return take(&rest, "-", key->id, sizeof(key->id)) &&
           take(&rest, ".", key->session, sizeof(key->session)) &&
           take(&rest, ".", key->token_id, sizeof(key->token_id)) &&
           take(&rest, "", key->signature, sizeof(key->signature)) &&
           strlen(key->signature) == PORT_SIGNATURE_LENGTH;
}

char *port_key_name(const struct port_key *key)
{
    return xasprintf("%u-%s-%s", key->port, key->id, key->session);
}

char *port_key_text(const struct port_key *key)
{
    AUTO_FREE char *name = port_key_name(key);
    return xasprintf("%s.%s.%s", name, key->token_id, key->signature);
}

void port_key_sign(struct port_key *key, const struct vault *vault)
{
    AUTO_FREE char *name = port_key_name(key);
    AUTO_FREE char *signed_text = xasprintf("%s.%s", name, key->token_id);
    AUTO_FREE char *mac = vault_session_key(vault, "port", signed_text);
    text_copy(key->signature, sizeof(key->signature), mac);
}

bool port_key_is_genuine(const struct port_key *key, const struct vault *vault)
{
    struct port_key proper = *key;
    port_key_sign(&proper, vault);
    return CRYPTO_memcmp(proper.signature, key->signature, PORT_SIGNATURE_LENGTH) == 0;
}
