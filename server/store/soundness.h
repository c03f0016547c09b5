/* Whether the database's file can be relied on, and what to tell people when it cannot. Damage is
 * final: nothing more is read or written until someone has seen to it and restarted the server. */
#pragma once

#include "common/error.h"

#include <sqlite3.h>
#include <sys/stat.h>

struct soundness {
    sqlite3 *sqlite;
    struct stat seen; /* the file, when it was last found sound or written to by us */
    bool writing;
    struct error damage; /* with no message while there is none */
};

/* Reads the whole file if something else has changed it, since SQLite would go on trusting the
 * pages that it has in memory. */
bool soundness_check(struct soundness *soundness, struct error *err);
/* Around a change of our own to the file. The first checks it. */
bool soundness_begin_write(struct soundness *soundness, struct error *err);
void soundness_end_write(struct soundness *soundness);
/* Explains the connection's last failure. A lock is ERROR_UNAVAILABLE and a full disk
 * ERROR_RECORDING_FAILED, and both may pass. These two return false. */
bool soundness_explain(struct soundness *soundness, struct error *err);
bool soundness_condemn(struct soundness *soundness, const char *cause, struct error *err);
