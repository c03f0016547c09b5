#include "server/daemon/ports/sandbox_id.h"

#include "common/text.h"
#include "server/daemon/store/vault.h"

#include <openssl/crypto.h>

char *sandbox_id_make(const struct vault *vault, const char *session)
{
    AUTO_FREE char *mac = vault_session_key(vault, "sandbox", session);
    return xasprintf("%s%.*s", session, SANDBOX_SIGNATURE_LENGTH, mac);
}

bool sandbox_id_read(const struct vault *vault, const char *id, char session[NAME_SIZE])
{
    size_t length = id ? strlen(id) : 0;
    if (length <= SANDBOX_SIGNATURE_LENGTH || length - SANDBOX_SIGNATURE_LENGTH >= NAME_SIZE)
        return false;
    text_copy(session, length - SANDBOX_SIGNATURE_LENGTH + 1, id);
    AUTO_FREE char *proper = sandbox_id_make(vault, session);
    return strlen(proper) == length && CRYPTO_memcmp(proper, id, length) == 0;
}
