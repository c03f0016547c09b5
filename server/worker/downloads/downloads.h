/* The quarantine: a session's downloads, kept in a folder on the host until someone releases them.
 * docs/downloads.md describes the behaviour.
 *
 * A download is {id, name, url, size, sha256, type, declared_type, source, state, path, reason,
 * scan, created}. Every `json_t *` that a callback gets is borrowed; every one returned is new. No
 * callback may call downloads_free(). */
#pragma once

#include "common/link.h"

struct downloads;
struct download_call;
struct download_writer;

struct downloads_config {
    int folder;          /* taken over; a folder in which nothing else writes downloads */
    int scanner;         /* taken over; the socket that scanner_serve() answers, or -1 for none */
    uint64_t file_limit; /* the bytes of one file */
    uint64_t quota;      /* the bytes of all stored files */
};

struct downloads_ops {
    /* "download.held", "download.releasing", "download.released" and "download.rejected" carry the
     * download; "download.failed" carries {name, url, reason}, and `id` if it was a release that
     * failed. `actor` is that of downloads_release() or downloads_reject(), or NULL for our own
     * doing. "download.releasing" comes before the first byte goes to the guest. Return false if
     * the event could not be recorded: a release or a person's rejection then does not happen. */
    bool (*on_event)(void *owner, const char *type, json_t *data, json_t *actor, struct error *err);
    /* Whether the session's policy, as it is now, releases this download. */
    bool (*releases)(void *owner, const json_t *download);
    /* The file that was announced as `guid` is held, released or rejected. If it was lost on its
     * way here, `download` is {name, state: "failed", reason}. May be NULL. */
    void (*on_outcome)(void *owner, const char *guid, json_t *download);
};

/* Loads the magic database, which can fail. */
struct downloads *downloads_new(struct link *guest, const struct downloads_config *config,
                                const struct downloads_ops *ops, void *owner, struct error *err);
/* Restores the downloads in the folder from the result of an earlier downloads_list(). */
void downloads_restore(struct downloads *downloads, const json_t *list);
/* Switches to the new guest link after a reset. Files in quarantine stay there. */
void downloads_set_guest(struct downloads *downloads, struct link *guest);
/* Call it before freeing either link, and after every writer has ended. Calls are dropped with no
 * callback. The files stay for whoever removes the session's folder. */
void downloads_free(struct downloads *downloads);

/* Takes a stream that the guest opened with the op `download`. */
void downloads_receive(struct downloads *downloads, struct stream *stream, const json_t *head);
/* Gives the name and URL that CDP reported for the spool file `guid`. A NULL `name` means that the
 * download was cancelled. */
void downloads_announce(struct downloads *downloads, const char *guid, const char *name,
                        const char *url);

/* For a response that the proxy diverts. Any field may be NULL, and all may be hostile. */
struct download_origin {
    const char *name; /* from Content-Disposition; by default the end of the URL's path */
    const char *url;
    const char *declared_type; /* a Content-Type value */
    const char *source;        /* "browser" or "shell" */
    const char *guid;          /* as given to downloads_announce() */
};

/* Writes go straight to disk, so there is no congestion. Every writer ends with one call of finish
 * or abort, also after a write has failed. Failures are reported as "download.failed" too. */
struct download_writer *download_writer_new(struct downloads *downloads,
                                            const struct download_origin *origin,
                                            struct error *err);
bool download_writer_write(struct download_writer *writer, const void *data, size_t size,
                           struct error *err);
/* Returns the download. Scanning and automatic release follow later. */
json_t *download_writer_finish(struct download_writer *writer, struct error *err);
void download_writer_abort(struct download_writer *writer, const char *reason);

/* Whether a download has begun, in the browser or the proxy, and is not complete yet. */
bool downloads_are_arriving(const struct downloads *downloads);
/* An array, oldest first. */
json_t *downloads_list(const struct downloads *downloads);
json_t *downloads_get(const struct downloads *downloads, const char *id, struct error *err);
/* Deletes a held file's bytes and returns the download. `note` may be NULL. */
json_t *downloads_reject(struct downloads *downloads, const char *id, json_t *actor,
                         const char *note, struct error *err);
/* Takes over `stream`, writes the stored bytes to it from a later turn of the loop (so the caller
 * can send a message first) and closes it with {}. On failure the stream is still the caller's. */
bool downloads_send(struct downloads *downloads, const char *id, struct stream *stream,
                    struct error *err);

/* Calls. `done` comes once, from the event loop, with the download or an error, unless the call is
 * cancelled first; either way the call is then gone. */
typedef void download_done_fn(void *owner, json_t *download, const struct error *err);

/* Cancelling a release only stops the waiting: the file still goes. */
void downloads_cancel(struct download_call *call);
/* Puts the file in the guest's Downloads folder. If `sha256` is not NULL, the file must have it. */
struct download_call *downloads_release(struct downloads *downloads, const char *id,
                                        const char *sha256, json_t *actor, download_done_fn *done,
                                        void *owner);
/* Gives the oldest download that no wait has given yet, once its scan and any automatic release are
 * over, so it does not matter whether the click or the wait comes first. A download that failed on
 * its way here gives its error. It has no deadline: cancel it. */
struct download_call *downloads_wait(struct downloads *downloads, download_done_fn *done,
                                     void *owner);
