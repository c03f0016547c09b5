/* The methods that look at the screen, or wait. */
#include "common/text.h"
#include "server/imaging/screenshot.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/observe.h"
#include "server/worker/runs.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/screen/settle.h"
#include "server/worker/settling.h"

#define THUMBNAIL_EDGE 480
#define CHANGE_WAIT_MS 3000
#define DOWNLOAD_WAIT_MS 30000

static void on_synced(void *owner, const struct error *why)
{
    struct call *call = owner;
    struct error err;
    call->sync = NULL;
    json_t *result = why ? NULL : observe_now(call, call->params, &err);
    json_object_del(call->unsettled, "changed");
    json_object_update(result, call->unsettled);
    if (result)
        call_finish(call, result);
    else
        call_fail(call, why ? why : &err);
}

void run_screenshot(struct call *call)
{
    call->sync = mirror_sync(call->worker->mirror, on_synced, call);
}

void run_thumbnail(struct call *call)
{
    struct screenshot_options options = {
        .format = SCREENSHOT_JPEG,
        .max_edge = (int)json_get_integer(call->params, "max_edge", THUMBNAIL_EDGE),
    };
    struct screenshot shot = {0};
    struct error err;
    if (screenshot_render(call->worker->encoder, &options, NULL, &shot, &err)) {
        raw_io_send(call->raw_io, "image/jpeg", &shot.bytes);
        call_finish(call, NULL);
    } else {
        call_fail(call, &err);
    }
    buffer_free(&shot.bytes);
}

static void on_waited(void *owner, const struct settle_result *result, const struct error *err)
{
    struct call *call = owner;
    call->settle = NULL;
    if (err) {
        call_fail(call, err);
        return;
    }
    /* A vendor's result block has no place for `settled`. */
    if (call_in_dialect(call) && json_object_get(call->params, "until"))
        settling_notice(call->worker, result);
    call_finish(call, settling_describe(call->worker, result));
}

static void on_time_up(struct call *call)
{
    call->settle =
        settle_wait(call->worker->settle, SETTLE_UNTIL_SETTLED, call->mark, 0, on_waited, call);
}

static void on_download(void *owner, json_t *download, const struct error *err)
{
    json_auto_t *result = json_pack("{sO*}", "download", download);
    call_on_result(owner, result, err);
}

static void on_no_download(struct call *call)
{
    call_fail(call, ERROR(ERROR_TIMEOUT, "no download arrived in time; raise timeout_ms"));
}

void run_wait(struct call *call)
{
    struct worker *worker = call->worker;
    const char *until = json_get_string(call->params, "until", NULL);
    int64_t ms = json_get_integer(call->params, "ms", -1);
    if (until && ms >= 0) {
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give ms or until, not both"));
    } else if (ms >= 0) {
        call_set_timer(call, ms, on_time_up);
    } else if (text_equal(until, "download")) {
        call->download = downloads_wait(worker->downloads, on_download, call);
        call_set_timer(call, json_get_integer(call->params, "timeout_ms", DOWNLOAD_WAIT_MS),
                       on_no_download);
    } else {
        bool change = text_equal(until, "changed");
        int64_t usual_ms = change ? CHANGE_WAIT_MS : SETTLE_DEFAULT_TIMEOUT;
        call->settle = settle_wait(
            worker->settle, change ? SETTLE_UNTIL_CHANGED : SETTLE_UNTIL_SETTLED, call->mark,
            json_get_integer(call->params, "timeout_ms", usual_ms), on_waited, call);
    }
}
