/* A running session's folder, DATA_DIR/sessions/ID, through which a server finds the supervisor and
 * the worker again after a restart. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

#define FOLDER_VERSION "version" /* of all this, and of what the worker speaks */
#define FOLDER_LOCK "lock"       /* locked by the supervisor */
#define FOLDER_SOCKET "socket"   /* the worker listens here */
#define FOLDER_OUTCOME "outcome" /* {state, reason}, once the session is over */
#define FOLDER_REPLAY "replay"   /* a symbolic link to its replay, once it has one */
#define FOLDER_POLICY "policy"   /* with a suffix: each policy that its worker was given */
#define FOLDER_INLINE_POLICY "inline-policy" /* the last of them that had no name */
#define FOLDER_MACHINE "machine"             /* the guest's disk and log */
#define FOLDER_WORK "work"                   /* all that the worker sees */
#define FOLDER_WORKER_STATE "paused"         /* in that, while the session is paused to disk */

/* In the work folder, a saved volume's file has this before its name. The one from the session's
 * end has the second after it. */
#define FOLDER_VOLUME "volume-"
#define FOLDER_VOLUME_LAST ".last"

/* The worker keeps each download as a file named by its id, with a description beside it. */
#define DOWNLOAD_ID_SIZE 17
#define DOWNLOAD_DESCRIPTION_SUFFIX ".json"
#define DOWNLOADS_MAX 1000

bool folder_make(const char *folder, struct error *err);
/* Fails if a session's folder is a newer Deskbox's, which this one could only destroy. */
bool folder_check_all(const char *data_dir, struct error *err);

/* Does the folder hold a session that is paused to disk, and so needs no process to live on? */
bool folder_is_paused(const char *folder);
/* Removes what that session's last supervisor has left in the way of another. */
void folder_reopen(const char *folder);

/* Each returns a socket, or -1. */
int folder_listen(const char *folder, struct error *err);
int folder_connect(const char *folder, struct error *err);

bool folder_name_replay(const char *folder, const char *replay, struct error *err);

/* For as long as this process lives. */
bool folder_lock(const char *folder, struct error *err);
/* For the lock's holder, in place of file_sync_folder(): closing the file of the lock, as that
 * does, would release it. */
bool folder_sync(const char *folder, struct error *err);
/* The process that holds the lock, or 0. */
pid_t folder_supervisor(const char *folder);

/* Writes an outcome to its file, unless one is there. */
void folder_write_outcome(int file, bool failed, const char *reason);
/* Returns the reason, to be freed. If the supervisor left no outcome, the session has failed. */
char *folder_read_outcome(const char *folder, bool *failed);
