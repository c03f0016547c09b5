/* Whether the database's file can be relied on, and what to tell people when it cannot. Damage is
 * final: nothing more is read or written until someone has seen to it and restarted the server. */
#pragma once

#include "common/error.h"

#include <sqlite3.h>
#include <sys/stat.h>

struct integrity {
    sqlite3 *sqlite;
    struct stat seen; /* the file, when it was last found sound or written to by us */
    bool writing;
    struct error damage; /* with no message while there is none */
};

/* Reads the whole file if something else has changed it, since SQLite would go on trusting the
 * pages that it has in memory. */
bool integrity_check(struct integrity *integrity, struct error *err);
/* Around a change of our own to the file. The first checks it. */
bool integrity_begin_write(struct integrity *integrity, struct error *err);
void integrity_end_write(struct integrity *integrity);
/* Explains the connection's last failure. A lock is ERROR_UNAVAILABLE and a full disk
 * ERROR_RECORDING_FAILED, and both may pass. These two return false. */
bool integrity_explain(struct integrity *integrity, struct error *err);
bool integrity_condemn(struct integrity *integrity, const char *cause, struct error *err);
