/* The file of a saved profile: a guest's archive, encrypted by the worker of the session that saved
 * it under that session's key. docs/profiles.md gives the format. Everything here blocks. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* In a worker's folder: the profile once it is whole, or why there is none. */
#define PROFILE_SAVED "profile"
#define PROFILE_FAILURE "profile.failure"

#define PROFILE_KEY_SIZE 32
/* How long a paused guest has to wake, before its profile is saved. */
#define PROFILE_WAKE_MS 90000

/* A file that is being written, or one that is being read. */
struct profile_file;

/* Takes over `fd`, also when it fails. */
struct profile_file *profile_file_create(int fd, const char *session,
                                         const uint8_t key[PROFILE_KEY_SIZE], uint64_t limit,
                                         struct error *err);
/* Past `limit` bytes in all, ERROR_TOO_LARGE. */
bool profile_file_write(struct profile_file *file, const void *data, size_t size,
                        struct error *err);
bool profile_file_finish(struct profile_file *file, struct error *err);

/* Reads the header, which names the session whose key profile_file_unlock() then needs. Takes over
 * `fd`, also when it fails. */
struct profile_file *profile_file_open(int fd, struct error *err);
bool profile_file_unlock(struct profile_file *file, const uint8_t key[PROFILE_KEY_SIZE],
                         struct error *err);
/* Replaces `piece` with the next one. None may be acted on until an empty one has come, which says
 * that the file was genuine. */
bool profile_file_read(struct profile_file *file, struct buffer *piece, struct error *err);

/* The session that saved it, and the size of the archive. */
const char *profile_file_session(const struct profile_file *file);
uint64_t profile_file_size(const struct profile_file *file);

void profile_file_free(struct profile_file *file);
DEFINE_CLEANUP(struct profile_file, profile_file_free)
#define AUTO_PROFILE_FILE CLEANUP(profile_file_free_cleanup)
