/* The file of a saved profile: a guest's archive, encrypted by the worker of the session that saved
 * it under that session's key. docs/profiles.md gives the format. Everything here blocks. */
#pragma once

#include "common/error.h"
#include "server/api/token.h"
#include "server/store/vault.h"

/* In a worker's folder: the profile once it is whole, or why there is none. */
#define SEAL_SAVED "profile"
#define SEAL_FAILURE "profile.failure"

/* A file that is being written, or one that is being read. */
struct seal;

/* Takes over `fd`, also when it fails. */
struct seal *seal_create(int fd, const char *session, const uint8_t key[VAULT_KEY_SIZE],
                         uint64_t limit, struct error *err);
/* Past `limit` bytes in all, ERROR_TOO_LARGE. */
bool seal_write(struct seal *seal, const void *data, size_t size, struct error *err);
bool seal_finish(struct seal *seal, struct error *err);

/* The key with which `session` saves that profile. */
void seal_key(const struct vault *vault, const char *project, const char *name, const char *session,
              uint8_t key[VAULT_KEY_SIZE]);
/* Takes over `fd`, also when it fails. */
struct seal *seal_open(int fd, const struct vault *vault, const char *project, const char *name,
                       struct error *err);
/* Replaces `piece` with the next one. None may be acted on until an empty one has come, which says
 * that the file was genuine. */
bool seal_read(struct seal *seal, struct buffer *piece, struct error *err);

/* The session that saved it, and the size of the archive. */
const char *seal_session(const struct seal *seal);
uint64_t seal_size(const struct seal *seal);

void seal_free(struct seal *seal);
DEFINE_CLEANUP(struct seal, seal_free)
#define AUTO_SEAL CLEANUP(seal_free_cleanup)
