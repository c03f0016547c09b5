/* Finds the session through which a caller reaches a volume's files, since only a guest opens one.
 *
 * That is the session which writes the volume. If there is none, a transient one is started, which
 * lingers for the next call. It saves only on demand, so while no call uses it it holds nothing of
 * value, and it gives way at once to whoever else wants the volume. */
#pragma once

#include "server/daemon/sessions/sessions.h"

/* Embed it in its owner, and set the first members. All of them are borrowed. */
struct volume_access {
    struct sessions *sessions;
    struct creator caller;
    const char *name;
    bool writes; /* those that do take turns, so that each save holds whole changes */
    /* Comes once, perhaps before volume_access_open() returns. `err` is NULL for success. */
    void (*on_open)(void *owner, const struct error *err);
    void *owner;

    char *session, *folder; /* the session's id, and where it has the volume */
    struct waiter waiter;
    bool waited_for_end;
    TAILQ_ENTRY(volume_access) in_writes;
};

/* Before any session is made. */
void volume_access_setup(struct sessions *sessions);

void volume_access_open(struct volume_access *access);
/* Whatever became of the opening. With `unsaved`, a transient session ends, and so drops what has
 * been changed since its last save. */
void volume_access_close(struct volume_access *access, bool unsaved);
