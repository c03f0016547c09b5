#include "server/worker/handshake.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/text.h"
#include "policy/document.h"
#include "policy/policy.h"
#include "server/worker/browser.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/control.h"
#include "server/worker/extensions.h"
#include "server/worker/profile.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/screen/settle.h"
#include "server/worker/screen_size.h"
#include "server/worker/secrets.h"
#include "server/worker/volumes.h"

#define HANDSHAKE_TIMEOUT_MS 300000
#define FIRST_PAGE_TIMEOUT_MS 10000
#define FIRST_PAINT_TIMEOUT_MS 3000

struct handshake {
    struct worker *worker;
    json_t *sent_settings; /* the settings that this guest has, or NULL */
    bool attached;
    struct timer deadline;
    struct extensions_wait extensions;
    void (*ready)(struct worker *worker);
};

static void on_deadline(void *owner)
{
    struct handshake *handshake = owner;
    worker_fail(handshake->worker, "starting",
                ERROR(ERROR_TIMEOUT, "the desktop did not come up in time"));
}

struct handshake *handshake_new(struct worker *worker)
{
    struct handshake *handshake = NEW(struct handshake);
    handshake->worker = worker;
    timer_init(&handshake->deadline, worker->loop, on_deadline, handshake);
    return handshake;
}

void handshake_forget(struct handshake *handshake)
{
    json_decref(STEAL(handshake->sent_settings));
    handshake->attached = false;
    volumes_forget(handshake->worker->volumes);
}

static bool handshake_check_step(struct handshake *handshake, const char *step,
                                 const struct error *err)
{
    if (err)
        worker_fail(handshake->worker, step, err);
    return handshake->worker->phase != WORKER_ENDED;
}

static void on_environment(void *owner, json_t *result, const struct error *err)
{
    struct handshake *handshake = owner;
    timer_stop(&handshake->deadline);
    if (handshake_check_step(handshake, "setting env", err))
        handshake->ready(handshake->worker);
}

static void send_environment(struct handshake *handshake)
{
    static const struct stream_ops OPS = {.on_close = on_environment};
    struct worker *worker = handshake->worker;
    if (!worker->order.env) {
        handshake->ready(worker);
        return;
    }
    timer_start(&handshake->deadline, HANDSHAKE_TIMEOUT_MS);
    stream_open(worker->guest, json_pack("{ss sO}", "op", "environment", "env", worker->order.env),
                &OPS, handshake);
}

static void on_painted(void *owner, const struct error *err)
{
    struct handshake *handshake = owner;
    /* A guest that has just woken on a busy host has until the handshake's deadline. */
    if (err && err->code == ERROR_TIMEOUT && handshake->worker->phase != WORKER_ENDED) {
        mirror_sync(handshake->worker->mirror, on_painted, handshake);
        return;
    }
    timer_stop(&handshake->deadline);
    if (!handshake_check_step(handshake, "reading the screen", err))
        return;
    /* A copy of another session still has that session's list of secrets, so always replace it. */
    struct worker *worker = handshake->worker;
    if (json_array_size(worker->secrets) > 0 || worker->order.session.parent)
        secrets_tell_guest(worker);
    send_environment(handshake);
}

static void on_first_page_settled(void *owner, const struct settle_result *result,
                                  const struct error *err)
{
    on_painted(owner, err);
}

/* A page that does not open is no reason to lose the session. */
static void on_first_page(void *owner, json_t *page, const struct error *err)
{
    struct handshake *handshake = owner;
    struct worker *worker = handshake->worker;
    if (err)
        worker_notice(worker, json_pack("{ss so}", "type", "page.failed", "message",
                                        json_lossy_text(err->message)));
    settle_acted(worker->settle, SETTLE_ACTION_PLAIN);
    settle_wait(worker->settle, SETTLE_UNTIL_SETTLED, 0, FIRST_PAINT_TIMEOUT_MS,
                on_first_page_settled, handshake);
}

static void navigate_first(struct handshake *handshake, bool painted)
{
    struct worker *worker = handshake->worker;
    json_auto_t *page =
        json_pack("{ss* si}", "url", worker->order.url, "timeout_ms", FIRST_PAGE_TIMEOUT_MS);
    if (json_object_get(page, "url")) {
        settle_begin(worker->settle);
        cdp_navigate(worker->cdp, page, on_first_page, handshake);
    } else if (painted) {
        on_painted(handshake, NULL);
    } else {
        mirror_sync(worker->mirror, on_painted, handshake);
    }
}

static void on_extensions(void *owner, const struct error *err)
{
    if (handshake_check_step(owner, "starting", err))
        navigate_first(owner, false);
}

/* A fork's child that will stand by only paints now, and connects to its browser later. */
static bool will_stand_by(const struct worker *worker)
{
    return !worker->started_ms && worker->order.stand_by;
}

static void open_first_page(struct handshake *handshake, bool painted);

static void on_volumes_restored(struct worker *worker)
{
    timer_start(&worker->handshake->deadline, HANDSHAKE_TIMEOUT_MS);
    open_first_page(worker->handshake, false);
}

/* The volumes come first, so that they replace nothing that it downloads; they have a deadline of
 * their own. Then come the extensions, so that their content scripts run in it. */
static void open_first_page(struct handshake *handshake, bool painted)
{
    struct worker *worker = handshake->worker;
    if (volumes_await_restore(worker->volumes)) {
        timer_stop(&handshake->deadline);
        volumes_restore(worker->volumes, on_volumes_restored);
        return;
    }
    if (will_stand_by(worker) ||
        !extensions_await(worker->extensions, &handshake->extensions, on_extensions, handshake))
        navigate_first(handshake, painted);
}

/* A `used` guest may still have programs frozen by a takeover, or keys held down. */
static void take_over_programs(struct worker *worker, bool used)
{
    browser_open(worker);
    extensions_connect(worker->extensions, used);
    if (used) {
        worker_tell_guest(
            worker, json_pack("{ss}", "op", control_held(worker->control) ? "freeze" : "thaw"));
        worker_tell_guest(worker, json_pack("{ss}", "op", "release_input"));
    }
}

static void on_timezone(void *owner, json_t *result, const struct error *err)
{
    if (handshake_check_step(owner, "setting the browser's time zone", err))
        open_first_page(owner, false);
}

static void on_hello(void *owner, json_t *result, const struct error *err)
{
    struct handshake *handshake = owner;
    struct worker *worker = handshake->worker;
    if (!handshake_check_step(handshake, "the guest did not start", err))
        return;
    if (!handshake->attached)
        mirror_attach(worker->mirror, worker->guest);
    bool is_copy = worker->order.session.parent != NULL;
    if (!will_stand_by(worker) && (!handshake->attached || profile_may_restart_browser(worker)))
        take_over_programs(worker, is_copy);
    handshake->attached = true;

    json_auto_t *timezone = json_string(worker->order.session.timezone);
    if (timezone && !is_copy)
        cdp_await_timezone(worker->cdp, timezone, HANDSHAKE_TIMEOUT_MS, on_timezone, handshake);
    else
        open_first_page(handshake, false);
}

/* A guest in the pool has no policy yet, and gets what most policies grant. */
static json_t *wanted_settings(const struct worker *worker)
{
    const struct session_record *session = &worker->order.session;
    const struct policy *policy = worker->policy;
    json_t *settings = json_pack(
        "{ss ss sb sb ss? ss?}", "hostname", session->id, "ca_pem", worker->order.ca_pem, "shell",
        !policy || policy_allows_shell(policy), "sudo", policy && policy_allows_sudo(policy),
        "timezone", session->timezone, "locale", session->locale);
    json_object_update_new(settings, screen_size_describe(worker));
    return settings;
}

static void say_hello(struct handshake *handshake, const struct stream_ops *ops)
{
    uint8_t seed[64];
    char entropy[2 * sizeof(seed) + 1];
    crypto_random(seed, sizeof(seed));
    text_from_bytes(entropy, seed, sizeof(seed));
    json_t *head = json_pack("{ss si sI ss sb}", "op", "hello", "version", GUEST_PROTOCOL_VERSION,
                             "time_ms", (json_int_t)clock_wall_ms(), "entropy", entropy, "spare",
                             !handshake->worker->policy);
    json_replace(&handshake->sent_settings, wanted_settings(handshake->worker));
    json_object_update(head, handshake->sent_settings);
    stream_open(handshake->worker->guest, head, ops, handshake);
}

static void on_profile_restored(struct worker *worker)
{
    static const struct stream_ops OPS = {.on_close = on_hello};
    struct handshake *handshake = worker->handshake;
    json_auto_t *wanted = wanted_settings(worker);
    if (json_equal(wanted, handshake->sent_settings) && !profile_may_restart_browser(worker)) {
        /* The guest needs only to hear that it is no longer a spare. */
        worker_tell_guest(worker, json_pack("{ss}", "op", "configure"));
        open_first_page(handshake, true);
    } else {
        say_hello(handshake, &OPS);
    }
}

void handshake_begin(struct handshake *handshake, void (*ready)(struct worker *worker))
{
    handshake->ready = ready;
    timer_start(&handshake->deadline, HANDSHAKE_TIMEOUT_MS);
    profile_restore(handshake->worker, on_profile_restored);
}

static void on_hello_again(void *owner, json_t *result, const struct error *err)
{
    struct handshake *handshake = owner;
    struct worker *worker = handshake->worker;
    timer_stop(&handshake->deadline);
    if (err) {
        worker_fail(worker, "the guest did not resume", err);
        return;
    }
    if (!handshake->attached) {
        mirror_attach(worker->mirror, worker->guest);
        take_over_programs(worker, true);
    }
    handshake->attached = true;
    handshake->ready(worker);
}

void handshake_repeat(struct handshake *handshake, void (*ready)(struct worker *worker))
{
    static const struct stream_ops OPS = {.on_close = on_hello_again};
    handshake->ready = ready;
    timer_start(&handshake->deadline, HANDSHAKE_TIMEOUT_MS);
    say_hello(handshake, &OPS);
}

void handshake_catch_up(struct handshake *handshake)
{
    static const struct stream_ops NO_CALLBACKS = {0};
    say_hello(handshake, &NO_CALLBACKS);
    take_over_programs(handshake->worker, true);
}
