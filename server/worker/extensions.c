#include "server/worker/extensions.h"

#include "common/text.h"
#include "server/worker/cdp/extensions.h"
#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/gate.h"
#include "server/worker/relay.h"

/* Chromium says nothing of an extension that it will not install. The wait for one is counted in
 * probes rather than in time, since the session may be paused meanwhile. */
#define PROBES_MAX 1500
#define PROBE_MS 20
#define SLOW_PROBE_MS 200

struct extensions {
    struct worker *worker;
    bool connected;
    bool start_over;   /* remove all of them first */
    json_t *delivered; /* {id: true} of the packages that the guest has */
    json_t *listed;    /* the extensions that the guest was last told to have */
    json_t *loaded;    /* {id: extension} of those that Chromium is known to have */
    json_t *leaving;   /* the ids of those that it may still have, and must not */

    /* One step runs at a time, for `current` if that is set. */
    json_t *current;
    struct relay *relay;
    struct stream *guest;
    struct cdp_call *cdp;
    struct timer next_step;
    int probes;

    struct extensions_wait *waits;
};

static void advance(void *owner);

static const char *id_of(const json_t *extension)
{
    return json_get_string(extension, "id", "");
}

static json_t *wanted_list(const struct extensions *extensions)
{
    const struct worker *worker = extensions->worker;
    json_t *named = worker->order.policy.extensions;
    return named && !control_held(worker->control) ? json_incref(named) : json_array();
}

/* The first of `list` whose id `known` lacks, or NULL. */
static json_t *first_missing(const json_t *list, const json_t *known)
{
    size_t index;
    json_t *extension;
    json_array_foreach(list, index, extension)
        if (!json_object_get(known, id_of(extension)))
            return extension;
    return NULL;
}

static bool in_step(const struct extensions *extensions)
{
    /* The guest of a session that was restored from disk has them before this worker knows it. */
    if (!extensions->connected && extensions->worker->order.policy.extensions)
        return false;
    json_auto_t *wanted = wanted_list(extensions);
    return !extensions->start_over && !extensions->guest && !extensions->cdp &&
           json_array_size(extensions->leaving) == 0 && json_equal(wanted, extensions->listed) &&
           !first_missing(wanted, extensions->loaded);
}

static json_t *describe(const json_t *extension)
{
    return json_pack("{sO sO sO}", "name", json_object_get(extension, "name"), "hash",
                     json_object_get(extension, "hash"), "version",
                     json_object_get(extension, "version"));
}

/* Waiting */

static void finish(struct extensions *extensions, const struct error *err)
{
    for (struct extensions_wait *wait; (wait = extensions->waits);) {
        extensions->waits = wait->next;
        wait->done(wait->owner, err);
    }
}

bool extensions_await(struct extensions *extensions, struct extensions_wait *wait,
                      extensions_done *done, void *owner)
{
    extensions_update(extensions);
    if (in_step(extensions))
        return false;
    *wait = (struct extensions_wait){extensions, done, owner, extensions->waits};
    extensions->waits = wait;
    return true;
}

static void wait_free(void *state)
{
    AUTO_FREE struct extensions_wait *wait = state;
    struct extensions_wait **place = &wait->extensions->waits;
    while (*place && *place != wait)
        place = &(*place)->next;
    if (*place)
        *place = wait->next;
}

bool extensions_hold_call(struct call *call, extensions_done *done)
{
    AUTO_FREE struct extensions_wait *wait = NEW(struct extensions_wait);
    if (!extensions_await(call->worker->extensions, wait, done, call))
        return false;
    call->state = STEAL(wait);
    call->free_state = wait_free;
    return true;
}

/* The steps */

/* The session can do without an extension. The next change tries again. */
static void fail_loading(struct extensions *extensions, const struct error *why)
{
    struct worker *worker = extensions->worker;
    struct error err = *why;
    error_prefix(&err, "the extension \"%s\" was not loaded",
                 json_get_string(extensions->current, "name", ""));
    json_t *data = describe(extensions->current);
    json_object_set_new(data, "message", json_lossy_text(err.message));
    events_note(worker->events, "extension.failed", NULL, data);
    worker_notice(worker, json_pack("{ss so}", "type", "extension.failed", "message",
                                    json_lossy_text(err.message)));
    finish(extensions, &err);
}

/* It cannot go on with one that should be gone. */
static void fail_removing(struct extensions *extensions, const struct error *err)
{
    worker_fail(extensions->worker, "changing the browser's extensions", err);
}

static bool probe_again(struct extensions *extensions)
{
    bool is_slow = ISOLATION_TRAITS[extensions->worker->order.session.isolation].is_slow;
    if (++extensions->probes == PROBES_MAX) {
        extensions->probes = 0;
        return false;
    }
    timer_start(&extensions->next_step, is_slow ? SLOW_PROBE_MS : PROBE_MS);
    return true;
}

static void on_leaving_probed(void *owner, json_t *result, const struct error *err)
{
    struct extensions *extensions = owner;
    extensions->cdp = NULL;
    if (json_get_boolean(result, "installed", true)) {
        if (!probe_again(extensions))
            fail_removing(extensions, err ?: ERROR(ERROR_TIMEOUT, "Chromium did not remove one"));
        return;
    }
    const char *id = json_string_value(json_array_get(extensions->leaving, 0));
    const json_t *extension = json_object_get(extensions->loaded, id);
    if (extension)
        events_note(extensions->worker->events, "extension.unloaded", NULL, describe(extension));
    json_object_del(extensions->loaded, id);
    json_array_remove(extensions->leaving, 0);
    extensions->probes = 0;
    advance(extensions);
}

/* A page that does not answer is no reason to do without the extension. */
static void on_injected(void *owner, json_t *result, const struct error *err)
{
    struct extensions *extensions = owner;
    extensions->cdp = NULL;
    advance(extensions);
}

static void on_arriving_probed(void *owner, json_t *result, const struct error *err)
{
    struct extensions *extensions = owner;
    struct worker *worker = extensions->worker;
    json_t *extension = extensions->current;
    extensions->cdp = NULL;
    if (!json_get_boolean(result, "installed", false)) {
        if (!probe_again(extensions))
            fail_loading(extensions, err
                                         ?: ERROR(ERROR_GUEST_FAILED,
                                                  "Chromium did not install it; load it unpacked "
                                                  "in a browser of your own to see why"));
        return;
    }
    extensions->probes = 0;
    json_object_set(extensions->loaded, id_of(extension), extension);
    events_note(worker->events, "extension.loaded", NULL, describe(extension));
    bool has_pages = worker->phase == WORKER_RUNNING || worker->order.session.parent;
    if (has_pages && json_get_boolean(extension, "injects", false))
        extensions->cdp =
            cdp_extension_inject(worker->cdp, id_of(extension), on_injected, extensions);
    else
        advance(extensions);
}

static void on_listed(void *owner, json_t *result, const struct error *err)
{
    struct extensions *extensions = owner;
    extensions->guest = NULL;
    /* The guest of an older snapshot has no such op, and so it has no extensions. */
    if (err && err->code != ERROR_UNSUPPORTED) {
        fail_removing(extensions, err);
        return;
    }
    const json_t *removed = json_object_get(result, "removed");
    for (size_t i = 0; i < MIN(json_array_size(removed), LIMIT_EXTENSIONS); i++)
        if (json_is_string(json_array_get(removed, i)))
            json_array_append(extensions->leaving, json_array_get(removed, i));
    extensions->probes = 0;
    advance(extensions);
}

/* Steals `list`. */
static void tell_guest(struct extensions *extensions, json_t *list)
{
    static const struct stream_ops OPS = {.on_close = on_listed};
    json_t *items = json_array(), *extension;
    size_t index;
    json_array_foreach(list, index, extension)
        json_array_append_new(items, json_pack("{ss ss}", "id", id_of(extension), "version",
                                               json_get_string(extension, "version", "")));
    json_replace(&extensions->listed, list);
    extensions->guest =
        stream_open(extensions->worker->guest,
                    json_pack("{ss so}", "op", "extensions", "items", items), &OPS, extensions);
}

static void on_delivered(void *owner, uint64_t size, const struct error *err)
{
    struct extensions *extensions = owner;
    extensions->relay = NULL;
    if (err) {
        fail_loading(extensions, err);
        return;
    }
    json_object_set_new(extensions->delivered, id_of(extensions->current), json_true());
    advance(extensions);
}

static void deliver(struct extensions *extensions, json_t *extension)
{
    struct worker *worker = extensions->worker;
    json_replace(&extensions->current, json_incref(extension));
    if (!worker->server) {
        fail_loading(extensions, ERROR(ERROR_WRONG_STATE, "the server stopped"));
        return;
    }
    extensions->relay = relay_start(
        worker->server, json_pack("{ss ss}", "op", "extension", "id", id_of(extension)),
        worker->guest, json_pack("{ss ss}", "op", "extension_put", "id", id_of(extension)),
        on_delivered, extensions);
}

/* Those of `wanted` whose packages the guest has. */
static json_t *delivered_of(const struct extensions *extensions, const json_t *wanted)
{
    json_t *list = json_array(), *extension;
    size_t index;
    json_array_foreach(wanted, index, extension)
        if (json_object_get(extensions->delivered, id_of(extension)))
            json_array_append(list, extension);
    return list;
}

/* Takes the next step. Removing comes first, so that no failure to load holds it up. */
static void advance(void *owner)
{
    struct extensions *extensions = owner;
    struct worker *worker = extensions->worker;
    if (!extensions->connected || worker->phase == WORKER_ENDED || extensions->relay ||
        extensions->guest || extensions->cdp)
        return;
    json_auto_t *wanted = wanted_list(extensions), *ready = delivered_of(extensions, wanted);
    json_t *next;
    if (json_array_size(extensions->leaving) > 0) {
        extensions->cdp = cdp_extension_probe(
            worker->cdp, json_string_value(json_array_get(extensions->leaving, 0)),
            on_leaving_probed, extensions);
    } else if (extensions->start_over) {
        extensions->start_over = false;
        tell_guest(extensions, json_array());
    } else if (!json_equal(ready, extensions->listed)) {
        tell_guest(extensions, STEAL(ready));
    } else if ((next = first_missing(ready, extensions->loaded))) {
        json_replace(&extensions->current, json_incref(next));
        extensions->cdp =
            cdp_extension_probe(worker->cdp, id_of(next), on_arriving_probed, extensions);
    } else if ((next = first_missing(wanted, extensions->delivered))) {
        deliver(extensions, next);
    } else {
        finish(extensions, NULL);
    }
}

/* Changes */

void extensions_update(struct extensions *extensions)
{
    struct worker *worker = extensions->worker;
    if (worker->cdp)
        cdp_extensions_set(worker->cdp, worker->order.policy.extensions);
    /* A person does not wait for a busy page to take an extension's scripts. */
    if (control_held(worker->control))
        cdp_cancel(STEAL(extensions->cdp));
    timer_start(&extensions->next_step, 0);
}

/* An extension whose socket is cut under it may never open another, so it is installed anew. */
void extensions_check_policy(struct extensions *extensions)
{
    struct worker *worker = extensions->worker;
    extensions->start_over |=
        !gate_policy_allows(worker->policy, CDP_SOCKET.flags, &(struct error){0}) &&
        cdp_extensions_have_socket(worker->cdp);
    extensions_update(extensions);
}

void extensions_connect(struct extensions *extensions, bool used)
{
    extensions->connected = true;
    extensions->start_over |= used;
    extensions_update(extensions);
}

void extensions_disconnect(struct extensions *extensions)
{
    extensions->connected = extensions->start_over = false;
    extensions->probes = 0;
    relay_cancel(STEAL(extensions->relay));
    stream_close(STEAL(extensions->guest), NULL);
    cdp_cancel(STEAL(extensions->cdp));
    json_replace(&extensions->delivered, json_object());
    json_replace(&extensions->listed, json_array());
    json_replace(&extensions->loaded, json_object());
    json_replace(&extensions->leaving, json_array());
}

struct extensions *extensions_new(struct worker *worker)
{
    struct extensions *extensions = NEW(struct extensions);
    extensions->worker = worker;
    timer_init(&extensions->next_step, worker->loop, advance, extensions);
    extensions_disconnect(extensions);
    return extensions;
}
