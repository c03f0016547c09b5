#include "server/worker/greeting.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/cdp/cdp.h"
#include "server/screen/settle.h"
#include "server/worker/browser.h"
#include "server/worker/control.h"
#include "server/worker/profile.h"
#include "server/worker/secrets.h"

#define GREETING_TIMEOUT_MS 300000
#define FIRST_PAGE_TIMEOUT_MS 10000
#define FIRST_PAINT_TIMEOUT_MS 3000

struct greeting {
    struct worker *worker;
    json_t *told; /* the settings that this guest has, or NULL */
    bool attached;
    struct timer deadline;
    void (*ready)(struct worker *worker);
};

static void on_deadline(void *owner)
{
    struct greeting *greeting = owner;
    worker_fail(greeting->worker, "starting",
                ERROR(ERROR_TIMEOUT, "the desktop did not come up in time"));
}

struct greeting *greeting_new(struct worker *worker)
{
    struct greeting *greeting = NEW(struct greeting);
    greeting->worker = worker;
    timer_init(&greeting->deadline, worker->loop, on_deadline, greeting);
    return greeting;
}

void greeting_forget(struct greeting *greeting)
{
    json_decref(STEAL(greeting->told));
    greeting->attached = false;
}

static bool greeting_goes_on(struct greeting *greeting, const char *step, const struct error *err)
{
    if (err)
        worker_fail(greeting->worker, step, err);
    return greeting->worker->phase != WORKER_ENDED;
}

static void on_painted(void *owner, const struct error *err)
{
    struct greeting *greeting = owner;
    /* A guest that has just woken on a busy host has until the greeting's deadline. */
    if (err && err->code == ERROR_TIMEOUT && greeting->worker->phase != WORKER_ENDED) {
        mirror_sync(greeting->worker->mirror, on_painted, greeting);
        return;
    }
    timer_stop(&greeting->deadline);
    if (!greeting_goes_on(greeting, "reading the screen", err))
        return;
    /* A copy of another session has that one's list. */
    struct worker *worker = greeting->worker;
    if (json_array_size(worker->secrets) > 0 || json_object_get(worker->session, "parent"))
        secrets_tell_guest(worker);
    greeting->ready(worker);
}

static void on_first_page_settled(void *owner, const struct settle_result *result,
                                  const struct error *err)
{
    on_painted(owner, err);
}

/* A page that does not open is no reason to lose the session. */
static void on_first_page(void *owner, json_t *page, const struct error *err)
{
    struct greeting *greeting = owner;
    struct worker *worker = greeting->worker;
    if (err)
        worker_notice(worker, json_pack("{ss so}", "type", "page.failed", "message",
                                        json_lossy_text(err->message)));
    settle_acted(worker->settle, SETTLE_ACTION_PLAIN);
    settle_wait(worker->settle, SETTLE_UNTIL_SETTLED, 0, FIRST_PAINT_TIMEOUT_MS,
                on_first_page_settled, greeting);
}

static void open_first_page(struct greeting *greeting, bool painted)
{
    struct worker *worker = greeting->worker;
    json_auto_t *page = json_pack("{sO* si}", "url", json_object_get(worker->order, "url"),
                                  "timeout_ms", FIRST_PAGE_TIMEOUT_MS);
    if (json_object_get(page, "url")) {
        settle_begin(worker->settle);
        cdp_navigate(worker->cdp, page, on_first_page, greeting);
    } else if (painted) {
        on_painted(greeting, NULL);
    } else {
        mirror_sync(worker->mirror, on_painted, greeting);
    }
}

/* A guest that is `used` has whatever an earlier person had stopped, or an agent held. */
static void take_over_programs(struct worker *worker, bool used)
{
    browser_open(worker);
    if (used) {
        worker_tell_guest(
            worker, json_pack("{ss}", "op", control_held(worker->control) ? "freeze" : "thaw"));
        worker_tell_guest(worker, json_pack("{ss}", "op", "release_input"));
    }
}

static void on_timezone(void *owner, json_t *result, const struct error *err)
{
    if (greeting_goes_on(owner, "setting the browser's time zone", err))
        open_first_page(owner, false);
}

static void on_hello(void *owner, json_t *result, const struct error *err)
{
    struct greeting *greeting = owner;
    struct worker *worker = greeting->worker;
    if (!greeting_goes_on(greeting, "the guest did not start", err))
        return;
    if (!greeting->attached)
        mirror_attach(worker->mirror, worker->guest);
    bool is_copy = json_object_get(worker->session, "parent") != NULL;
    /* One that is about to stand by should paint and no more. */
    bool stands_by = !worker->started_ms && json_get_boolean(worker->order, "stand_by", false);
    if (!stands_by && (!greeting->attached || profile_may_restart_browser(worker)))
        take_over_programs(worker, is_copy);
    greeting->attached = true;

    const json_t *timezone = json_object_get(worker->session, "timezone");
    if (json_is_string(timezone) && !is_copy)
        cdp_await_timezone(worker->cdp, timezone, GREETING_TIMEOUT_MS, on_timezone, greeting);
    else
        open_first_page(greeting, false);
}

/* A guest in the pool has no policy yet, and gets what most policies grant. */
static json_t *wanted_settings(const struct worker *worker)
{
    const json_t *session = worker->session;
    const struct policy *policy = worker->policy;
    return json_pack(
        "{sO sO sO sO sb sb sO? sO?}", "hostname", json_object_get(session, "id"), "width",
        json_object_get(session, "width"), "height", json_object_get(session, "height"), "ca_pem",
        json_object_get(worker->order, "ca_pem"), "shell", !policy || policy_allows_shell(policy),
        "sudo", policy && policy_allows_sudo(policy), "timezone",
        json_object_get(session, "timezone"), "locale", json_object_get(session, "locale"));
}

static void say_hello(struct greeting *greeting, const struct stream_ops *ops)
{
    uint8_t seed[64];
    char entropy[2 * sizeof(seed) + 1];
    crypto_random(seed, sizeof(seed));
    text_from_bytes(entropy, seed, sizeof(seed));
    json_t *head = json_pack("{ss si sI ss sb}", "op", "hello", "version", GUEST_PROTOCOL_VERSION,
                             "time_ms", (json_int_t)clock_wall_ms(), "entropy", entropy, "spare",
                             !greeting->worker->policy);
    json_decref(greeting->told);
    greeting->told = wanted_settings(greeting->worker);
    json_object_update(head, greeting->told);
    stream_open(greeting->worker->guest, head, ops, greeting);
}

static void on_profile_restored(struct worker *worker)
{
    static const struct stream_ops OPS = {.on_close = on_hello};
    struct greeting *greeting = worker->greeting;
    json_auto_t *wanted = wanted_settings(worker);
    if (json_equal(wanted, greeting->told) && !profile_may_restart_browser(worker)) {
        /* The guest needs only to hear that it is no longer a spare. */
        worker_tell_guest(worker, json_pack("{ss}", "op", "configure"));
        open_first_page(greeting, true);
    } else {
        say_hello(greeting, &OPS);
    }
}

void greeting_begin(struct greeting *greeting, void (*ready)(struct worker *worker))
{
    greeting->ready = ready;
    timer_start(&greeting->deadline, GREETING_TIMEOUT_MS);
    profile_restore(greeting->worker, on_profile_restored);
}

static void on_hello_again(void *owner, json_t *result, const struct error *err)
{
    struct greeting *greeting = owner;
    struct worker *worker = greeting->worker;
    timer_stop(&greeting->deadline);
    if (err) {
        worker_fail(worker, "the guest did not resume", err);
        return;
    }
    if (!greeting->attached) {
        mirror_attach(worker->mirror, worker->guest);
        take_over_programs(worker, true);
    }
    greeting->attached = true;
    greeting->ready(worker);
}

void greeting_repeat(struct greeting *greeting, void (*ready)(struct worker *worker))
{
    static const struct stream_ops OPS = {.on_close = on_hello_again};
    greeting->ready = ready;
    timer_start(&greeting->deadline, GREETING_TIMEOUT_MS);
    say_hello(greeting, &OPS);
}

void greeting_catch_up(struct greeting *greeting)
{
    static const struct stream_ops UNHEARD = {0};
    say_hello(greeting, &UNHEARD);
    take_over_programs(greeting->worker, true);
}
