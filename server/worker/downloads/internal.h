/* What the files of this folder share. Nothing outside it includes this. */
#pragma once

#include "common/crypto.h"
#include "common/list.h"
#include "common/timer.h"
#include "server/protocol/folder.h"
#include "server/worker/downloads/downloads.h"

#include <magic.h>

#define SNIFF_BYTES ((size_t)1024 * 1024)
#define READERS_MAX 16

enum download_state {
    DOWNLOAD_HELD,
    DOWNLOAD_RELEASED,
    DOWNLOAD_REJECTED,
};

enum download_scan {
    SCAN_NONE, /* there is no scanner */
    SCAN_PENDING,
    SCAN_CLEAN,
    SCAN_INFECTED,
    SCAN_FAILED,
};

struct download {
    struct downloads *downloads;
    TAILQ_ENTRY(download) in_downloads;
    char id[DOWNLOAD_ID_SIZE]; /* and the name of its file */
    char *name, *url, *type, *declared_type, *path, *reason;
    char *guid;       /* Chromium's, or NULL */
    char *decided_by; /* the person who released or rejected it, or NULL */
    const char *source;
    uint64_t size;
    struct sha256_hex sha256;
    int64_t created_ms;
    enum download_state state;
    enum download_scan scan;

    bool stored;  /* its bytes are in the folder */
    bool decided; /* the scan and the policy check are over */
    bool wanted;  /* a release is waiting or under way */
    bool releasing;
    json_t *actor;
    struct sender *sender;
};

struct download_call {
    struct downloads *downloads;
    TAILQ_ENTRY(download_call) in_downloads;
    bool waits;                /* true for downloads_wait(), false for a release */
    struct download *download; /* the one to release, or that the wait returns */
    bool over, failed;
    struct error why;
    download_done_fn *done;
    void *owner;
};

struct downloads {
    struct link *guest;
    const struct downloads_ops *ops;
    void *owner;
    int folder;
    magic_t magic;
    uint64_t file_limit, quota, used;

    TAILQ_HEAD(, download) all; /* oldest first */
    size_t count, writers, failures;
    json_t *outcomes; /* ids and errors that downloads_wait() has yet to return */
    TAILQ_HEAD(, download_call) calls;
    struct timer turn;

    struct spool *spool;
    struct scan *scan; /* NULL without a scanner */
    struct download *scanning;
    struct sender *readers[READERS_MAX]; /* of downloads_send(); NULL marks a free slot */
};

void download_free(struct download *download);
/* Deletes its bytes. */
void download_discard(struct download *download);
json_t *download_describe(const struct download *download);
/* Rebuilds a download from its description. Its file is in the folder already. */
struct download *download_from_description(struct downloads *downloads, const json_t *description);
/* Writes the download's description beside its file, for use after the session has ended. */
void download_save(const struct download *download);

/* Schedules advancing the downloads and answering calls for the next turn of the loop. */
void downloads_wake(struct downloads *downloads);
/* Takes a download whose bytes are complete. */
void downloads_admit(struct downloads *downloads, struct download *download);
/* Reports a download that failed before it was complete. */
void downloads_report_lost(struct downloads *downloads, const char *guid, const char *name,
                           const char *url, const struct error *why);
/* Replaces the name, URL, declared type, source and GUID of a writer's file. */
void download_writer_label(struct download_writer *writer, const struct download_origin *origin);
/* Frees a writer and discards its unfinished file, with no event. */
void download_writer_free(struct download_writer *writer);
