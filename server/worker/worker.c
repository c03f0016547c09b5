#include "server/worker/worker.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/cdp/cdp.h"
#include "server/screen/screenshot.h"
#include "server/screen/settle.h"
#include "server/session/folder.h"
#include "server/worker/approvals.h"
#include "server/worker/browser.h"
#include "server/worker/call.h"
#include "server/worker/clients.h"
#include "server/worker/control.h"
#include "server/worker/egress.h"
#include "server/worker/events.h"
#include "server/worker/quarantine.h"
#include "server/worker/viewers.h"

#define GUEST_PROTOCOL_VERSION 1
#define START_TIMEOUT_MS 300000
#define FIRST_PAGE_TIMEOUT_MS 10000
#define PULSE_MS 60000
#define FAREWELL_MS 1000
#define FAREWELL_STEP_MS 5

static json_t *worker_status(struct worker *worker)
{
    return json_pack("{so s{sI sI sO?} sO? sO? so}", "controller", control_to_json(worker->control),
                     "waiting", "approvals", (json_int_t)approvals_pending(worker->approvals),
                     "downloads", (json_int_t)quarantine_held(worker), "help",
                     control_help(worker->control), "page", worker->page, "policy",
                     worker->policy_name, "expires_at", json_time(worker->expires_ms));
}

void worker_report(struct worker *worker)
{
    if (worker->news && worker->phase == WORKER_RUNNING)
        stream_send_json(worker->news, worker_status(worker));
}

void worker_notice(struct worker *worker, json_t *notice)
{
    size_t index;
    json_t *known;
    json_array_foreach(worker->notices, index, known)
        if (json_equal(known, notice)) {
            json_decref(notice);
            return;
        }
    if (json_array_size(worker->notices) == LIMIT_NOTICES)
        json_array_remove(worker->notices, 0);
    json_array_append_new(worker->notices, notice);
}

void worker_tell_guest(struct worker *worker, json_t *head)
{
    static const struct stream_ops UNHEARD = {0};
    stream_open(worker->guest, head, &UNHEARD, NULL);
}

void worker_touch(struct worker *worker)
{
    timer_start(&worker->idle, json_get_integer(worker->session, "idle_timeout_s", 0) * 1000);
}

static void on_idle(void *owner)
{
    struct worker *worker = owner;
    if (control_held(worker->control) || approvals_pending(worker->approvals) ||
        calls_busy(worker->calls))
        worker_touch(worker);
    else
        worker_end(worker, "idle timeout", NULL);
}

static void on_lifetime(void *owner)
{
    struct worker *worker = owner;
    if (worker->phase == WORKER_STARTING)
        worker_fail(worker, "starting",
                    ERROR(ERROR_TIMEOUT, "the desktop did not come up in time"));
    else
        worker_end(worker, "its time to live ran out", NULL);
}

static void on_pulse_answer(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->pulse_missing = false;
}

/* Any answer will do, even that there is no such op. */
static void on_pulse(void *owner)
{
    static const struct stream_ops OPS = {.on_close = on_pulse_answer};
    struct worker *worker = owner;
    if (worker->pulse_missing)
        worker_fail(worker, "the guest stopped", ERROR(ERROR_TIMEOUT, "it no longer answers"));
    worker->pulse_missing = true;
    stream_open(worker->guest, json_pack("{ss}", "op", "ping"), &OPS, worker);
    timer_start(&worker->pulse, PULSE_MS);
}

/* Gives the last answers a moment to reach the server. */
static void on_farewell(void *owner)
{
    struct worker *worker = owner;
    if (!worker->server || link_flush(worker->server) || !timer_running(&worker->lifetime))
        uv_stop(worker->loop);
    else
        timer_start(&worker->ending, FAREWELL_STEP_MS);
}

static void on_ending(void *owner)
{
    struct worker *worker = owner;
    const char *reason = worker->end.message;
    bool failed = worker->end.code == ERROR_GUEST_FAILED;
    struct error why = worker->end;
    error_prefix(&why, "the session ended");

    calls_fail_all(worker->calls, &why);
    approvals_cancel_all(worker->approvals, why.message);
    if (worker->events)
        events_close(worker->events, worker->ended_by,
                     json_pack("{ss so}", "state", failed ? "failed" : "ended", "reason",
                               json_lossy(reason, strlen(reason))));
    folder_write_outcome(worker->files.outcome, failed, reason);
    clients_close_all(worker->clients, &why);

    worker->ending.expired = on_farewell;
    timer_start(&worker->lifetime, FAREWELL_MS);
    on_farewell(worker);
}

static void worker_stop(struct worker *worker, const struct error *why, json_t *actor)
{
    if (worker->phase == WORKER_ENDED)
        return;
    worker->phase = WORKER_ENDED;
    worker->end = *why;
    worker->ended_by = json_incref(actor);
    timer_start(&worker->ending, 0);
}

void worker_end(struct worker *worker, const char *reason, json_t *actor)
{
    worker_stop(worker, ERROR(ERROR_WRONG_STATE, "%s", reason), actor);
}

void worker_fail(struct worker *worker, const char *context, const struct error *err)
{
    worker_stop(worker, ERROR(ERROR_GUEST_FAILED, "%s: %s", context, err->message), NULL);
}

void worker_init(struct worker *worker)
{
    worker->notices = json_array();
    worker->calls = calls_new(worker);
    worker->control = control_new(worker);
    worker->approvals = approvals_new(worker);
    worker->clients = clients_new(worker);
    timer_init(&worker->lifetime, worker->loop, on_lifetime, worker);
    timer_init(&worker->idle, worker->loop, on_idle, worker);
    timer_init(&worker->pulse, worker->loop, on_pulse, worker);
    timer_init(&worker->ending, worker->loop, on_ending, worker);
    timer_start(&worker->lifetime, START_TIMEOUT_MS);
}

static void on_painted(void *owner, const struct error *err)
{
    struct worker *worker = owner;
    if (err)
        worker_fail(worker, "reading the screen", err);
    struct error unrecorded;
    if (!events_frame(worker->events, &unrecorded))
        worker_fail(worker, "starting", &unrecorded);
    if (worker->phase != WORKER_STARTING)
        return;
    int64_t ttl_ms = json_get_integer(worker->session, "ttl_s", 0) * 1000;
    worker->phase = WORKER_RUNNING;
    worker->expires_ms = clock_wall_ms() + ttl_ms;
    worker->last_mark = settle_mark(worker->settle);
    timer_start(&worker->lifetime, ttl_ms);
    timer_start(&worker->pulse, PULSE_MS);
    worker_touch(worker);
    stream_close(STEAL(worker->starting), worker_status(worker));
}

static void on_first_page_settled(void *owner, const struct settle_result *result,
                                  const struct error *err)
{
    on_painted(owner, err);
}

/* A page that does not open is no reason to lose the session. */
static void on_first_page(void *owner, json_t *page, const struct error *err)
{
    struct worker *worker = owner;
    if (err)
        worker_notice(worker, json_pack("{ss so}", "type", "page.failed", "message",
                                        json_lossy(err->message, strlen(err->message))));
    settle_wait(worker->settle, SETTLE_UNTIL_SETTLED, 0, LIMIT_SETTLE_MS, on_first_page_settled,
                worker);
}

static void on_hello(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    if (err)
        worker_fail(worker, "the guest did not start", err);
    if (worker->phase != WORKER_STARTING)
        return;
    mirror_attach(worker->mirror, worker->guest);
    browser_open(worker);
    json_auto_t *page = json_pack("{sO* si}", "url", json_object_get(worker->order, "url"),
                                  "timeout_ms", FIRST_PAGE_TIMEOUT_MS);
    if (json_object_get(page, "url"))
        cdp_navigate(worker->cdp, page, on_first_page, worker);
    else
        mirror_sync(worker->mirror, on_painted, worker);
}

static void say_hello(struct worker *worker)
{
    static const struct stream_ops OPS = {.on_close = on_hello};
    const struct picture *screen = mirror_picture(worker->mirror);
    uint8_t seed[64];
    char entropy[2 * sizeof(seed) + 1];
    crypto_random(seed, sizeof(seed));
    text_from_bytes(entropy, seed, sizeof(seed));
    stream_open(worker->guest,
                json_pack("{ss si sI sO ss si si sO sb sb}", "op", "hello", "version",
                          GUEST_PROTOCOL_VERSION, "time_ms", (json_int_t)clock_wall_ms(),
                          "hostname", json_object_get(worker->session, "id"), "entropy", entropy,
                          "width", screen->width, "height", screen->height, "ca_pem",
                          json_object_get(worker->order, "ca_pem"), "shell",
                          policy_allows_shell(worker->policy), "sudo",
                          policy_allows_sudo(worker->policy)),
                &OPS, worker);
}

static void on_mirror_fault(void *owner, const struct error *err)
{
    worker_fail(owner, "the guest stopped", err);
}

static bool open_parts(struct worker *worker, struct error *err)
{
    const json_t *session = worker->session;
    bool slow = text_equal(json_get_string(session, "isolation", NULL), "emulated");
    worker->mirror =
        mirror_new(worker->loop, (int)json_get_integer(session, "width", 0),
                   (int)json_get_integer(session, "height", 0), on_mirror_fault, worker);
    worker->encoder = screenshot_encoder_new(mirror_picture(worker->mirror));
    worker->settle = settle_new(worker->loop, worker->mirror, slow);
    worker->viewers = viewers_new(worker);
    worker->policy_name = json_incref(json_object_get(worker->order, "name"));
    if (!(worker->policy = policy_parse(json_object_get(worker->order, "policy"), err)) ||
        !(worker->events = events_open(worker, err)))
        return false;
    json_t *started = json_pack(
        "{sO sO sO so sO*}", "isolation", json_object_get(session, "isolation"), "width",
        json_object_get(session, "width"), "height", json_object_get(session, "height"), "policy",
        policy_to_json(worker->policy), "url", json_object_get(worker->order, "url"));
    return events_record(worker->events, "session.started", json_object_get(worker->order, "actor"),
                         started, err) &&
           quarantine_open(worker, err) && egress_open(worker, err);
}

static void on_starting_close(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->starting = NULL;
}

void worker_start(struct worker *worker, struct stream *stream, json_t *order)
{
    static const struct stream_ops OPS = {.on_close = on_starting_close};
    stream_accept(stream, &OPS, worker);
    worker->starting = stream;
    worker->order = json_incref(order);
    worker->session = json_object_get(order, "session");
    struct error err;
    if (open_parts(worker, &err))
        say_hello(worker);
    else
        worker_fail(worker, "starting", &err);
}
