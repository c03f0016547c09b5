/* What the files of this folder share. Nothing outside it includes this. */
#pragma once

#include "common/crypto.h"
#include "common/list.h"
#include "common/timer.h"
#include "server/protocol/folder.h"
#include "server/worker/downloads/downloads.h"

#include <magic.h>

#define SNIFF_BYTES ((size_t)1024 * 1024)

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
    const char *source;
    uint64_t size;
    struct sha256_hex sha256;
    int64_t created_ms;
    enum download_state state;
    enum download_scan scan;

    bool stored;  /* its bytes are in the folder */
    bool decided; /* the scan and the policy have had their say */
    bool wanted;  /* a release is waiting or under way */
    bool releasing;
    json_t *actor;
    struct sender *sender;
};

struct download_call {
    struct downloads *downloads;
    TAILQ_ENTRY(download_call) in_downloads;
    bool waits;                /* for the next download; or else */
    struct download *download; /* for the release of this one */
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
    json_t *outcomes; /* that no wait has given yet: ids, and errors */
    TAILQ_HEAD(, download_call) calls;
    struct timer turn;

    struct spool *spool;
    struct scan *scan; /* NULL without a scanner */
    struct download *scanning;
    TAILQ_HEAD(, reading) readings;
};

void download_free(struct download *download);
/* Deletes its bytes. */
void download_discard(struct download *download);
json_t *download_describe(const struct download *download);
/* The reverse, for a file that is in the folder already. */
struct download *download_from_description(struct downloads *downloads, const json_t *description);
/* Writes that description to the folder. */
void download_save(const struct download *download);

/* Has downloads advanced and calls answered at the next turn of the loop. */
void downloads_wake(struct downloads *downloads);
/* Takes a download whose bytes are complete. */
void downloads_admit(struct downloads *downloads, struct download *download);
/* Tells of a download that never arrived whole. */
void downloads_report_lost(struct downloads *downloads, const char *name, const char *url,
                           const struct error *why);
/* Replaces what a writer was told of its file. */
void download_writer_label(struct download_writer *writer, const struct download_origin *origin);
/* Ends a writer and says nothing. */
void download_writer_free(struct download_writer *writer);
