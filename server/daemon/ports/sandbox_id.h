/* A session's id as E2B's SDKs know it: the id and a signature, with nothing between. The SDKs make
 * a port's host name from it, and a session's own id is no secret, so it is the signature that lets
 * a visitor in. Every visitor learns it, so it must be good for nothing else. */
#pragma once

#include "server/protocol/token.h"

#define SANDBOX_SIGNATURE_LENGTH 20

struct vault;

/* The caller frees it. */
char *sandbox_id_make(const struct vault *vault, const char *session);
/* Fills `session`. False unless this server's vault signed `id`, which may be NULL. */
bool sandbox_id_read(const struct vault *vault, const char *id, char session[NAME_SIZE]);
