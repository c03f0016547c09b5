#include "server/worker/downloads/downloads.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/downloads/decision.h"
#include "server/worker/downloads/sender.h"
#include "server/worker/downloads/spool.h"

#include <strings.h>

void downloads_wake(struct downloads *downloads)
{
    timer_start(&downloads->turn, 0);
}

static struct download *find(const struct downloads *downloads, const char *id, struct error *err)
{
    struct download *download;
    TAILQ_FOREACH(download, &downloads->all, in_downloads)
        if (text_equal(download->id, id))
            return download;
    error_set(err, ERROR_NOT_FOUND, "the session has no download with that id");
    return NULL;
}

static struct download *find_held(const struct downloads *downloads, const char *id,
                                  struct error *err)
{
    struct download *download = find(downloads, id, err);
    if (!download || download->state == DOWNLOAD_HELD)
        return download;
    error_set(err, ERROR_WRONG_STATE, "the download has already been %s",
              download->state == DOWNLOAD_RELEASED ? "released" : "rejected");
    return NULL;
}

void downloads_admit(struct downloads *downloads, struct download *download)
{
    download->scan = downloads->scan ? SCAN_PENDING : SCAN_NONE;
    TAILQ_INSERT_TAIL(&downloads->all, download, in_downloads);
    downloads->count++;
    download_save(download);
    downloads_wake(downloads);
}

json_t *downloads_reject(struct downloads *downloads, const char *id, json_t *actor,
                         const char *note, struct error *err)
{
    struct download *download = find_held(downloads, id, err);
    return download && download_reject(download, actor, note, err) ? download_describe(download)
                                                                   : NULL;
}

/* Calls */

static struct download_call *call_new(struct downloads *downloads, download_done_fn *done,
                                      void *owner)
{
    struct download_call *call = NEW(struct download_call);
    *call = (struct download_call){.downloads = downloads, .done = done, .owner = owner};
    TAILQ_INSERT_TAIL(&downloads->calls, call, in_downloads);
    downloads_wake(downloads);
    return call;
}

void downloads_cancel(struct download_call *call)
{
    if (!call)
        return;
    TAILQ_REMOVE(&call->downloads->calls, call, in_downloads);
    free(call);
}

struct download_call *downloads_release(struct downloads *downloads, const char *id,
                                        const char *sha256, json_t *actor, download_done_fn *done,
                                        void *owner)
{
    struct download_call *call = call_new(downloads, done, owner);
    struct download *download = find_held(downloads, id, &call->why);
    if (download && sha256 && strcasecmp(sha256, download->sha256.text) != 0) {
        error_set(&call->why, ERROR_CONFLICT, "the download's SHA-256 is %s",
                  download->sha256.text);
        download = NULL;
    }
    call->download = download;
    call->over = call->failed = !download;
    if (download && !download->wanted) {
        download->wanted = true;
        download->actor = json_incref(actor);
        if (download->scan == SCAN_FAILED)
            download->scan = SCAN_PENDING;
    }
    return call;
}

struct download_call *downloads_wait(struct downloads *downloads, download_done_fn *done,
                                     void *owner)
{
    struct download_call *call = call_new(downloads, done, owner);
    call->waits = true;
    return call;
}

static void take_outcome(struct download_call *call)
{
    json_t *outcomes = call->downloads->outcomes;
    const json_t *outcome = json_array_get(outcomes, 0);
    call->download = find(call->downloads, json_string_value(outcome), &call->why);
    call->failed = !call->download;
    if (call->failed)
        error_from_json(&call->why, outcome);
    json_array_remove(outcomes, 0);
}

/* Answers only one call, because its callback may cancel any other. */
static bool answer_a_call(struct downloads *downloads)
{
    struct download_call *call;
    TAILQ_FOREACH(call, &downloads->calls, in_downloads)
        if (call->waits ? json_array_size(downloads->outcomes) > 0 : call->over)
            break;
    if (!call)
        return false;
    if (call->waits)
        take_outcome(call);

    struct download_call ended = *call;
    downloads_cancel(call);
    json_auto_t *result = ended.failed ? NULL : download_describe(ended.download);
    ended.done(ended.owner, result, ended.failed ? &ended.why : NULL);
    return true;
}

static void on_turn(void *owner)
{
    struct downloads *downloads = owner;
    struct download *download;
    TAILQ_FOREACH(download, &downloads->all, in_downloads)
        download_advance(download);
    while (answer_a_call(downloads))
        continue;
}

/* Reading */

json_t *downloads_list(const struct downloads *downloads)
{
    json_t *items = json_array();
    const struct download *download;
    TAILQ_FOREACH(download, &downloads->all, in_downloads)
        json_array_append_new(items, download_describe(download));
    return items;
}

json_t *downloads_get(const struct downloads *downloads, const char *id, struct error *err)
{
    const struct download *download = find(downloads, id, err);
    return download ? download_describe(download) : NULL;
}

static void on_read(void *owner, json_t *result, const struct error *err)
{
    struct sender **slot = owner;
    *slot = NULL;
}

bool downloads_send(struct downloads *downloads, const char *id, struct stream *stream,
                    struct error *err)
{
    size_t i = 0;
    while (i < READERS_MAX && downloads->readers[i])
        i++;
    if (i == READERS_MAX)
        return error_set(err, ERROR_RATE_LIMITED, "%d downloads are being read already",
                         READERS_MAX);
    const struct download *download = find(downloads, id, err);
    int fd = download ? download_open(download, err) : -1;
    if (fd < 0)
        return false;

    struct sender **slot = &downloads->readers[i];
    *slot = sender_start(download, fd, stream, SENDER_CLOSE, on_read, slot);
    return true;
}

/* Setup and teardown */

/* Looking inside archives would run other programs, which the worker cannot. */
static bool load_magic(struct downloads *downloads, struct error *err)
{
    size_t bytes = SNIFF_BYTES;
    downloads->magic = magic_open(MAGIC_MIME_TYPE | MAGIC_NO_CHECK_COMPRESS);
    if (!downloads->magic)
        return error_errno(err, "cannot start libmagic");
    magic_setparam(downloads->magic, MAGIC_PARAM_BYTES_MAX, &bytes);
    return magic_load(downloads->magic, NULL) == 0 ||
           error_set(err, ERROR_INTERNAL, "cannot load the magic database (libmagic-mgc): %s",
                     magic_error(downloads->magic));
}

struct downloads *downloads_new(struct link *guest, const struct downloads_config *config,
                                const struct downloads_ops *ops, void *owner, struct error *err)
{
    struct downloads *downloads = NEW(struct downloads);
    *downloads = (struct downloads){
        .guest = guest,
        .ops = ops,
        .owner = owner,
        .folder = config->folder,
        .file_limit = config->file_limit,
        .quota = config->quota,
        .outcomes = json_array(),
        .spool = spool_new(),
    };
    TAILQ_INIT(&downloads->all);
    TAILQ_INIT(&downloads->calls);
    timer_init(&downloads->turn, link_loop(guest), on_turn, downloads);
    if (config->scanner >= 0)
        downloads->scan =
            scan_new(link_loop(guest), config->scanner, downloads_on_scanned, downloads);
    if (load_magic(downloads, err))
        return downloads;
    downloads_free(downloads);
    return NULL;
}

void downloads_restore(struct downloads *downloads, const json_t *list)
{
    for (size_t i = 0; i < MIN(json_array_size(list), DOWNLOADS_MAX); i++) {
        struct download *download = download_from_description(downloads, json_array_get(list, i));
        /* The server may have been given a scanner since, or have lost it. */
        if (download->state == DOWNLOAD_HELD && (!downloads->scan || download->scan == SCAN_NONE))
            download->scan = downloads->scan ? SCAN_PENDING : SCAN_NONE;
        TAILQ_INSERT_TAIL(&downloads->all, download, in_downloads);
        downloads->count++;
        downloads->used += download->stored ? download->size : 0;
    }
    downloads_wake(downloads);
}

void downloads_set_guest(struct downloads *downloads, struct link *guest)
{
    downloads->guest = guest;
}

void downloads_free(struct downloads *downloads)
{
    if (!downloads)
        return;
    spool_free(downloads->spool);
    scan_free(downloads->scan);

    struct download_call *call;
    TAILQ_FOREACH_SAFE(call, &downloads->calls, in_downloads)
        free(call);
    for (size_t i = 0; i < READERS_MAX; i++)
        sender_cancel(downloads->readers[i]);
    struct download *download;
    TAILQ_FOREACH_SAFE(download, &downloads->all, in_downloads) {
        sender_cancel(download->sender);
        download_free(download);
    }
    if (downloads->magic)
        magic_close(downloads->magic);
    json_decref(downloads->outcomes);
    timer_free(&downloads->turn);
    fd_close(&downloads->folder);
    free(downloads);
}
