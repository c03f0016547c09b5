#include "server/worker/profile.h"

#include "common/clock.h"
#include "common/limits.h"
#include "server/protocol/profile_file.h"
#include "server/worker/browser.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"
#include "server/worker/relay.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/tar_save.h"

struct transfer {
    struct worker *worker;
    void (*then)(struct worker *worker);
    struct tar_save *save;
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

static void on_saved(void *owner, uint64_t size, const struct error *why)
{
    AUTO_FREE struct transfer *transfer = owner;
    struct worker *worker = transfer->worker;
    timer_free(&transfer->deadline);
    if (why) {
        note(worker, "profile.failed", json_pack("{so}", "message", json_lossy_text(why->message)));
        tar_save_leave_failure(PROFILE_SAVED, why);
    } else {
        note(worker, "profile.saved", json_pack("{sI}", "bytes", (json_int_t)size));
    }
    transfer->then(worker);
}

static void on_deadline(void *owner)
{
    struct transfer *transfer = owner;
    tar_save_cancel(transfer->save);
    on_saved(transfer, 0,
             ERROR(ERROR_TIMEOUT, "the browser did not give it up within %d s",
                   LIMIT_PROFILE_SAVE_MS / 1000));
}

static bool save_begin(struct transfer *transfer, struct error *err)
{
    struct worker *worker = transfer->worker;
    if (worker->end.code == ERROR_GUEST_FAILED)
        return error_set(err, ERROR_GUEST_FAILED, "the session failed");
    /* Such a guest has not got the profile yet, and would give a blank one. */
    if (!worker->started_ms || lifecycle_resetting(worker->lifecycle))
        return error_set(err, ERROR_WRONG_STATE,
                         "the session ended while its desktop was starting");
    if (lifecycle_busy(worker->lifecycle) || lifecycle_paused(worker->lifecycle))
        return error_set(err, ERROR_TIMEOUT, "the paused session did not resume in time");

    /* Stop following the screen, so that the replay does not end with the browser closing. */
    mirror_detach(worker->mirror);
    disconnect_browser(worker);
    struct tar_save_order order = {
        .file = PROFILE_SAVED,
        .key = worker->order.profile.key,
        .limit = (uint64_t)worker->limits.profile_bytes,
        .limit_name = "limit profile_bytes",
        .silence_ms = LIMIT_PROFILE_SAVE_MS,
        .done = on_saved,
        .owner = transfer,
    };
    transfer->save = tar_save_start(worker, &order,
                                    json_pack("{ss sb sb sI}", "op", "profile", "save", true,
                                              "loaded", worker->order.profile.stored, "limit",
                                              (json_int_t)worker->limits.profile_bytes),
                                    err);
    if (!transfer->save)
        return false;
    timer_init(&transfer->deadline, worker->loop, on_deadline, transfer);
    timer_start(&transfer->deadline, LIMIT_PROFILE_SAVE_MS);
    return true;
}

void profile_save(struct worker *worker, void (*then)(struct worker *worker))
{
    if (!worker->events || !worker->order.profile.key) {
        then(worker);
        return;
    }
    struct transfer *transfer = transfer_new(worker, then);
    struct error err;
    if (!save_begin(transfer, &err))
        on_saved(transfer, 0, &err);
}
