#include "server/worker/downloads/decision.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/downloads/label.h"
#include "server/worker/downloads/sender.h"

/* Later failures are not reported, so that a guest cannot fill the replay with them. */
#define FAILURES_MAX 1000

/* Events */

static bool report(struct download *download, const char *type, json_t *actor, struct error *err)
{
    struct downloads *downloads = download->downloads;
    json_auto_t *data = download_describe(download);
    return downloads->ops->on_event(downloads->owner, type, data, actor, err);
}

static void report_failure(struct downloads *downloads, const char *id, const char *name,
                           const char *url, const struct error *why)
{
    struct error unused;
    json_auto_t *data = json_pack("{ss* ss ss? so}", "id", id, "name", name, "url", url, "reason",
                                  json_lossy_text(why->message));
    downloads->ops->on_event(downloads->owner, "download.failed", data, NULL, &unused);
}

/* Steals `download`. */
static void report_outcome(struct downloads *downloads, const char *guid, json_t *download)
{
    if (guid && downloads->ops->on_outcome)
        downloads->ops->on_outcome(downloads->owner, guid, download);
    json_decref(download);
}

void downloads_report_lost(struct downloads *downloads, const char *guid, const char *name,
                           const char *url, const struct error *why)
{
    report_outcome(downloads, guid,
                   json_pack("{ss ss so}", "name", name, "state", "failed", "reason",
                             json_lossy_text(why->message)));
    if (downloads->failures == FAILURES_MAX)
        return;
    downloads->failures++;
    struct error outcome = *why;
    error_prefix(&outcome, "the download of \"%s\" failed", name);
    json_array_append_new(downloads->outcomes, error_to_json(&outcome));
    downloads_wake(downloads);
    report_failure(downloads, NULL, name, url, why);
}

/* Decisions */

/* Ends the pending release calls, with `err` if it is set, and saves the download. The first time,
 * it also queues the download for downloads_wait(). */
static void conclude(struct download *download, const struct error *err)
{
    struct downloads *downloads = download->downloads;
    struct download_call *call;
    TAILQ_FOREACH(call, &downloads->calls, in_downloads) {
        if (call->download != download || call->over)
            continue;
        call->over = true;
        call->failed = err != NULL;
        if (err)
            call->why = *err;
    }
    download->wanted = download->releasing = false;
    json_decref(STEAL(download->actor));
    download_save(download);
    downloads_wake(downloads);
    report_outcome(downloads, download->guid, download_describe(download));
    if (download->decided)
        return;

    struct error unused;
    download->decided = true;
    json_array_append_new(downloads->outcomes, json_string(download->id));
    if (download->state == DOWNLOAD_HELD)
        report(download, "download.held", NULL, &unused);
}

static void reject_infected(struct download *download, const struct error *why)
{
    struct error unused;
    download->state = DOWNLOAD_REJECTED;
    text_replace(&download->reason, why->message);
    download_discard(download);
    report(download, "download.rejected", NULL, &unused);
    conclude(download, why);
}

static void fail_release(struct download *download, const struct error *why)
{
    text_replace(&download->reason, why->message);
    report_failure(download->downloads, download->id, download->name, download->url, why);
    conclude(download, why);
}

static void on_released(void *owner, json_t *result, const struct error *err)
{
    struct download *download = owner;
    download->sender = NULL;
    if (err) {
        fail_release(download, err);
        return;
    }
    struct error unused;
    download->state = DOWNLOAD_RELEASED;
    text_replace(&download->decided_by, json_get_string(download->actor, "subject", NULL));
    download->path = label_url(json_get_string(result, "path", NULL));
    report(download, "download.released", download->actor, &unused);
    conclude(download, NULL);
}

static void release(struct download *download)
{
    static const struct stream_ops UNTIL_STARTED = {0};
    struct error err;
    text_replace(&download->reason, NULL);
    download->wanted = download->releasing = true;
    AUTO_CLOSE int fd = download_open(download, &err);
    bool allowed = fd >= 0 && report(download, "download.releasing", download->actor, &err);
    if (!allowed) {
        fail_release(download, &err);
        return;
    }
    json_t *head = json_pack("{ss sb ss sI}", "op", "file_put", "unique", true, "name",
                             download->name, "size", (json_int_t)download->size);
    struct stream *stream = stream_open(download->downloads->guest, head, &UNTIL_STARTED, NULL);
    download->sender =
        sender_start(download, fd_steal(&fd), stream, SENDER_AWAIT_PEER, on_released, download);
}

/* For a held download that is clean, or needs no scan. */
static void decide(struct download *download)
{
    const struct downloads *downloads = download->downloads;
    json_auto_t *description = download_describe(download);
    if (download->wanted || downloads->ops->releases(downloads->owner, description)) {
        release(download);
        return;
    }
    bool disguised =
        download->declared_type && !text_equal(download->declared_type, download->type);
    AUTO_FREE char *reason =
        xasprintf("its content is %s%s%s%s, which the policy does not release", download->type,
                  disguised ? " (it claims to be " : "", disguised ? download->declared_type : "",
                  disguised ? ")" : "");
    text_replace(&download->reason, reason);
    conclude(download, NULL);
}

void downloads_on_scanned(void *owner, enum scan_answer answer, const char *detail)
{
    struct downloads *downloads = owner;
    struct download *download = STEAL(downloads->scanning);
    download->scan = answer == SCAN_ANSWER_CLEAN      ? SCAN_CLEAN
                     : answer == SCAN_ANSWER_INFECTED ? SCAN_INFECTED
                                                      : SCAN_FAILED;
    downloads_wake(downloads);
    if (download->state != DOWNLOAD_HELD)
        return;

    struct error why;
    if (download->scan == SCAN_INFECTED) {
        error_set(&why, ERROR_POLICY_DENIED, "the scanner refused it: %s", detail);
        reject_infected(download, &why);
    } else if (download->scan == SCAN_FAILED) {
        error_set(&why, ERROR_WRONG_STATE, "the scanner failed (%s); a release scans it again",
                  detail);
        text_replace(&download->reason, why.message);
        conclude(download, &why);
    }
}

static void start_scan(struct download *download)
{
    struct downloads *downloads = download->downloads;
    struct error err;
    downloads->scanning = download;
    AUTO_CLOSE int fd = download_open(download, &err);
    if (fd < 0 || !scan_start(downloads->scan, fd, &err))
        downloads_on_scanned(downloads, SCAN_ANSWER_FAILED, err.message);
}

void download_advance(struct download *download)
{
    if (download->state != DOWNLOAD_HELD || download->releasing ||
        (download->decided && !download->wanted))
        return;
    if (download->scan == SCAN_NONE || download->scan == SCAN_CLEAN)
        decide(download);
    else if (!download->downloads->scanning)
        start_scan(download);
}

bool download_reject(struct download *download, json_t *actor, const char *note, struct error *err)
{
    if (download->releasing)
        return error_set(err, ERROR_WRONG_STATE, "the download is being released");
    AUTO_FREE char *why_held = STEAL(download->reason);
    download->state = DOWNLOAD_REJECTED;
    text_replace(&download->reason, note);
    text_replace(&download->decided_by, json_get_string(actor, "subject", NULL));
    if (!report(download, "download.rejected", actor, err)) {
        download->state = DOWNLOAD_HELD;
        text_replace(&download->reason, why_held);
        text_replace(&download->decided_by, NULL);
        return false;
    }
    download_discard(download);
    conclude(download, ERROR(ERROR_WRONG_STATE, "the download was rejected meanwhile"));
    return true;
}
