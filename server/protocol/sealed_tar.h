/* The file of a saved profile or volume: a guest's tar archive, encrypted by the worker of the
 * session that saved it under that session's key. docs/profiles.md gives the format. Everything
 * here blocks. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/limits.h"

#define SEALED_TAR_KEY_SIZE 32
#define SEALED_TAR_PIECE (256 * KIB)
/* In a worker's folder, after the name of a file that is not there: why it is not. */
#define SEALED_TAR_FAILURE_SUFFIX ".failure"

/* A file that is being written, or one that is being read. */
struct sealed_tar;

/* Takes over `fd`, also when it fails. `limit_name` must outlive the file. */
struct sealed_tar *sealed_tar_create(int fd, const char *session,
                                     const uint8_t key[SEALED_TAR_KEY_SIZE], uint64_t limit,
                                     const char *limit_name, struct error *err);
/* Past `limit` bytes in all, ERROR_TOO_LARGE. */
bool sealed_tar_write(struct sealed_tar *file, const void *data, size_t size, struct error *err);
bool sealed_tar_finish(struct sealed_tar *file, struct error *err);

/* Reads the header, which names the session whose key sealed_tar_unlock() then needs. Takes over
 * `fd`, also when it fails. */
struct sealed_tar *sealed_tar_open(int fd, struct error *err);
bool sealed_tar_unlock(struct sealed_tar *file, const uint8_t key[SEALED_TAR_KEY_SIZE],
                       struct error *err);
/* Replaces `piece` with the next one. None may be acted on until an empty one has come, which says
 * that the file was genuine. */
bool sealed_tar_read(struct sealed_tar *file, struct buffer *piece, struct error *err);

/* The session that saved it, and the size of the archive. */
const char *sealed_tar_session(const struct sealed_tar *file);
uint64_t sealed_tar_size(const struct sealed_tar *file);

void sealed_tar_free(struct sealed_tar *file);
DEFINE_CLEANUP(struct sealed_tar, sealed_tar_free)
#define AUTO_SEALED_TAR CLEANUP(sealed_tar_free_cleanup)
