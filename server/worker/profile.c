#include "server/worker/profile.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "server/protocol/profile_file.h"
#include "server/worker/browser.h"
#include "server/worker/confine.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"
#include "server/worker/relay.h"
#include "server/worker/screen/mirror.h"

#include <stdio.h>

#define PARTIAL CONFINED_FOLDER "/" PROFILE_SAVED ".partial"

struct transfer {
    struct worker *worker;
    void (*then)(struct worker *worker);
    struct stream *guest;
    struct profile_file *seal;
    struct timer deadline;
};

/* Steals `data`. */
static void note(struct worker *worker, const char *type, json_t *data)
{
    json_object_set_new(data, "name", json_string(worker->order.profile.name));
    events_note(worker->events, type, NULL, data);
}

static struct transfer *transfer_new(struct worker *worker, void (*then)(struct worker *worker))
{
    struct transfer *transfer = NEW(struct transfer);
    *transfer = (struct transfer){.worker = worker, .then = then};
    return transfer;
}

static void transfer_free(struct transfer *transfer)
{
    stream_fail(transfer->guest, ERROR(ERROR_CANCELLED, "the profile is no longer wanted"));
    profile_file_free(transfer->seal);
    timer_free(&transfer->deadline);
    free(transfer);
}

/* The guest may stop Chromium to load or save the profile, so do not report that as a crash. */
static void disconnect_browser(struct worker *worker)
{
    if (worker->cdp)
        browser_close(worker, ERROR(ERROR_WRONG_STATE, "the browser is closing"));
}

/* Restoring */

bool profile_may_restart_browser(const struct worker *worker)
{
    return worker->order.profile.stored || worker->order.session.locale;
}

static void on_restored(void *owner, uint64_t size, const struct error *err)
{
    AUTO_FREE struct transfer *transfer = owner;
    struct worker *worker = transfer->worker;
    if (err) {
        AUTO_FREE char *context =
            xasprintf("restoring the profile \"%s\"", worker->order.profile.name);
        worker_fail(worker, context, err);
    } else if (worker->phase != WORKER_ENDED) {
        note(worker, "profile.restored", json_pack("{sI}", "bytes", (json_int_t)size));
        transfer->then(worker);
    }
}

/* The guest unpacks only once the stream ends, and it ends only if the daemon verified the file. */
void profile_restore(struct worker *worker, void (*then)(struct worker *worker))
{
    if (profile_may_restart_browser(worker))
        disconnect_browser(worker);
    if (!worker->order.profile.stored)
        then(worker);
    else if (!worker->server)
        on_restored(transfer_new(worker, then), 0, ERROR(ERROR_WRONG_STATE, "the server stopped"));
    else
        relay_start(worker->server, json_pack("{ss}", "op", "profile"), worker->guest,
                    json_pack("{ss sI}", "op", "profile", "time_ms", (json_int_t)clock_wall_ms()),
                    on_restored, transfer_new(worker, then));
}

/* Saving */

static void save_finish(struct transfer *transfer, const struct error *why)
{
    struct transfer done = *transfer;
    struct worker *worker = done.worker;
    struct error err;
    if (!why && !(profile_file_finish(done.seal, &err) &&
                  (renameat(AT_FDCWD, PARTIAL, AT_FDCWD, CONFINED_FOLDER "/" PROFILE_SAVED) == 0 ||
                   error_errno(&err, "cannot name its file"))))
        why = &err;
    if (why) {
        size_t length = strlen(why->message);
        note(worker, "profile.failed",
             json_pack("{so}", "message", json_lossy(why->message, length)));
        AUTO_CLOSE int fd =
            open(CONFINED_FOLDER "/" PROFILE_FAILURE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        file_write_all(fd, why->message, length);
    } else {
        note(worker, "profile.saved",
             json_pack("{sI}", "bytes", (json_int_t)profile_file_size(done.seal)));
    }
    transfer_free(transfer);
    done.then(worker);
}

static void on_archive_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct transfer *transfer = owner;
    struct error err;
    if (!profile_file_write(transfer->seal, data, size, &err))
        save_finish(transfer, &err);
}

static void on_archive_close(void *owner, json_t *result, const struct error *err)
{
    struct transfer *transfer = owner;
    transfer->guest = NULL;
    save_finish(transfer, err);
}

static void on_deadline(void *owner)
{
    save_finish(owner, ERROR(ERROR_TIMEOUT, "the browser did not give it up within %d s",
                             LIMIT_PROFILE_SAVE_MS / 1000));
}

static bool save_begin(struct transfer *transfer, const uint8_t *key, struct error *err)
{
    static const struct stream_ops OPS = {.on_data = on_archive_data, .on_close = on_archive_close};
    struct worker *worker = transfer->worker;
    if (worker->end.code == ERROR_GUEST_FAILED)
        return error_set(err, ERROR_GUEST_FAILED, "the session failed");
    /* Such a guest has not got the profile yet, and would give a blank one. */
    if (!worker->started_ms || lifecycle_resetting(worker->lifecycle))
        return error_set(err, ERROR_WRONG_STATE,
                         "the session ended while its desktop was starting");
    if (lifecycle_busy(worker->lifecycle) || lifecycle_paused(worker->lifecycle))
        return error_set(err, ERROR_TIMEOUT, "the paused session did not resume in time");
    transfer->seal = profile_file_create(
        open(PARTIAL, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), worker->order.session.id,
        key, (uint64_t)worker->limits.profile_bytes, err);
    if (!transfer->seal)
        return false;

    /* Stop following the screen, so that the replay does not end with the browser closing. */
    mirror_detach(worker->mirror);
    disconnect_browser(worker);
    transfer->guest = stream_open(worker->guest,
                                  json_pack("{ss sb sb sI}", "op", "profile", "save", true,
                                            "loaded", worker->order.profile.stored, "limit",
                                            (json_int_t)worker->limits.profile_bytes),
                                  &OPS, transfer);
    timer_init(&transfer->deadline, worker->loop, on_deadline, transfer);
    timer_start(&transfer->deadline, LIMIT_PROFILE_SAVE_MS);
    return true;
}

void profile_save(struct worker *worker, void (*then)(struct worker *worker))
{
    uint8_t key[PROFILE_KEY_SIZE];
    if (!worker->events || !text_to_bytes(worker->order.profile.key ?: "", key, sizeof(key))) {
        then(worker);
        return;
    }
    struct transfer *transfer = transfer_new(worker, then);
    struct error err;
    if (!save_begin(transfer, key, &err))
        save_finish(transfer, &err);
}
