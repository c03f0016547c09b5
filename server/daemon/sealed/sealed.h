/* The file of a profile or a volume, DATA_DIR/KINDs/PROJECT/NAME, on its way to a worker and back.
 * A worker gets the archive in the clear and a key of its own. It leaves what it has sealed in its
 * folder, so no daemon need be running when its session ends. */
#pragma once

#include "common/link.h"
#include "server/protocol/session_record.h"

struct config;
struct vault;

/* Names one file. It may be copied, and used in any thread. */
struct sealed {
    const struct config *config;
    const struct vault *vault;
    const char *kind; /* "profile" or "volume" */
    char project[NAME_SIZE], name[NAME_SIZE];
};

struct sealed sealed_of(const struct config *config, const struct vault *vault, const char *kind,
                        const char *project, const char *name);
/* Only a file that is known to be missing counts as such, as a session that started empty would
 * save over it. */
bool sealed_may_exist(const struct sealed *sealed);
/* The key with which that session seals it, in hexadecimal. The caller frees it. */
char *sealed_key(const struct sealed *sealed, const char *session);
/* A missing file is no error. Its blocks are freed on a thread. */
bool sealed_remove(const struct sealed *sealed, struct error *err);

/* Sends the archive down a stream that a worker has opened, and closes that without an error only
 * if the file was whole. `sending` is true meanwhile. */
void sealed_send(const struct sealed *sealed, uv_loop_t *loop, struct stream *stream,
                 bool *sending);

/* The rest block. */

/* Makes the file `left`, which stays where it is, the stored one, if `session` has sealed it whole
 * and its archive is within `limit`. Returns that size, or -1. */
int64_t sealed_store(const struct sealed *sealed, const char *session, const char *left,
                     uint64_t limit, struct error *err);
/* Removes what a daemon that died in that has left. */
void sealed_drop_draft(const struct sealed *sealed);
/* The size of the stored archive, if `session` saved it. Otherwise -1. */
int64_t sealed_size_if_saved_by(const struct sealed *sealed, const char *session);
/* Why the worker has left no file `left`. */
void sealed_read_failure(const char *left, struct error *why);
/* The policy to remember of a session that saves: its name, or else its document, or NULL if that
 * is lost. */
json_t *sealed_policy(const struct session_record *record, const char *folder);
