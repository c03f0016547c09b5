#include "server/worker/volumes.h"

#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/protocol/folder.h"
#include "server/worker/calls.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"
#include "server/worker/relay.h"
#include "server/worker/runs.h"
#include "server/worker/tar_save.h"

/* For a volume whose files change while they are packed. */
#define ATTEMPTS 3

enum task {
    TASK_NONE,
    TASK_RESTORE,
    TASK_SAVE,      /* which the server stores at once */
    TASK_SAVE_LAST, /* which it finds in the folder, once the session is over */
};

struct volumes {
    struct worker *worker;
    bool restored;

    enum task task;
    json_t *mounts; /* those that are left; the first is under way */
    json_t *actor, *saved;
    struct call *call; /* or NULL */
    void (*then)(struct worker *worker);
    struct timer deadline;
    bool failed;
    struct error failure; /* the first */

    uint64_t bytes;
    int attempts;
    struct stream *question; /* to the server or the guest */
    struct relay *relay;
    struct timer silence; /* of the relay */
    struct tar_save *save;
};

static const json_t *mount_of(const struct volumes *volumes)
{
    return json_array_get(volumes->mounts, 0);
}

static const char *name_of(const struct volumes *volumes)
{
    return json_get_string(mount_of(volumes), "name", "");
}

static char *file_of(const struct volumes *volumes)
{
    return xasprintf(FOLDER_VOLUME "%s%s", name_of(volumes),
                     volumes->task == TASK_SAVE_LAST ? FOLDER_VOLUME_LAST : "");
}

static json_t *server_head(const struct volumes *volumes, const char *action)
{
    return json_pack("{ss ss ss}", "op", "volume", "action", action, "name", name_of(volumes));
}

static json_t *guest_head(const struct volumes *volumes, const char *action)
{
    json_t *head = json_copy((json_t *)mount_of(volumes));
    json_object_update_new(head, json_pack("{ss ss sb}", "op", "volume", "action", action, "sudo",
                                           policy_allows_sudo(volumes->worker->policy)));
    return head;
}

/* Steals `data`. */
static void note(struct volumes *volumes, const char *type, json_t *data)
{
    json_object_set_new(data, "name", json_string(name_of(volumes)));
    events_note(volumes->worker->events, type, volumes->actor, data);
}

static void note_failure(struct volumes *volumes, const struct error *why)
{
    struct error err = *why;
    if (volumes->task == TASK_RESTORE) {
        AUTO_FREE char *context = xasprintf("restoring the volume \"%s\"", name_of(volumes));
        worker_fail(volumes->worker, context, why);
        return;
    }
    note(volumes, "volume.failed", json_pack("{so}", "message", json_lossy_text(why->message)));
    AUTO_FREE char *file = file_of(volumes);
    if (volumes->task == TASK_SAVE_LAST)
        tar_save_leave_failure(file, why);
    error_prefix(&err, "the volume \"%s\" was not saved", name_of(volumes));
    if (!volumes->failed)
        volumes->failure = err;
    volumes->failed = true;
}

static void note_success(struct volumes *volumes)
{
    json_t *data = json_pack("{sI}", "bytes", (json_int_t)volumes->bytes);
    if (volumes->task == TASK_RESTORE) {
        json_object_update(data, (json_t *)mount_of(volumes));
        json_object_del(data, "save");
    } else {
        json_array_append(volumes->saved, data);
    }
    note(volumes, volumes->task == TASK_RESTORE ? "volume.restored" : "volume.saved", data);
}

/* Ends the work on the first volume, and takes that off the list. */
static void conclude(struct volumes *volumes, const struct error *err)
{
    stream_fail(STEAL(volumes->question), ERROR(ERROR_CANCELLED, "it is no longer wanted"));
    relay_cancel(STEAL(volumes->relay));
    tar_save_cancel(STEAL(volumes->save));
    timer_stop(&volumes->silence);
    AUTO_FREE char *file = file_of(volumes);
    if (volumes->task == TASK_SAVE)
        tar_save_remove(file);
    if (err)
        note_failure(volumes, err);
    else
        note_success(volumes);
    json_array_remove(volumes->mounts, 0);
}

static void task_finish(struct volumes *volumes)
{
    struct worker *worker = volumes->worker;
    bool is_moot = volumes->task == TASK_RESTORE && worker->phase == WORKER_ENDED;
    void (*then)(struct worker *) = STEAL(volumes->then);
    volumes->restored |= volumes->task == TASK_RESTORE && !is_moot;
    volumes->task = TASK_NONE;
    timer_stop(&volumes->deadline);
    if (volumes->call && volumes->failed)
        call_fail(volumes->call, &volumes->failure);
    else if (volumes->call)
        call_finish(volumes->call, json_pack("{sO}", "items", volumes->saved));
    else if (volumes->failed && worker->phase == WORKER_RUNNING)
        worker_notice(worker, json_pack("{ss so}", "type", "volume.failed", "message",
                                        json_lossy_text(volumes->failure.message)));
    calls_wake(worker->calls);
    if (then && !is_moot)
        then(worker);
}

static void task_fail(struct volumes *volumes, const struct error *why)
{
    while (mount_of(volumes))
        conclude(volumes, why);
    task_finish(volumes);
}

static void begin_next(struct volumes *volumes);

static void step_done(struct volumes *volumes, const struct error *err)
{
    if (err && volumes->task == TASK_RESTORE) {
        task_fail(volumes, err);
        return;
    }
    conclude(volumes, err);
    begin_next(volumes);
}

static void on_last_answer(void *owner, json_t *result, const struct error *err)
{
    struct volumes *volumes = owner;
    volumes->question = NULL;
    step_done(volumes, err);
}

static const struct stream_ops LAST_QUESTION = {.on_close = on_last_answer};

/* Restoring */

static void on_relayed(void *owner, uint64_t size, const struct error *err)
{
    struct volumes *volumes = owner;
    volumes->relay = NULL;
    volumes->bytes = size;
    step_done(volumes, err);
}

static void on_silence(void *owner)
{
    struct volumes *volumes = owner;
    uint64_t size = relay_size(volumes->relay);
    if (size == volumes->bytes) {
        step_done(volumes, ERROR(ERROR_TIMEOUT, "the guest took nothing of it for %d s",
                                 LIMIT_VOLUME_SILENCE_MS / 1000));
        return;
    }
    volumes->bytes = size;
    timer_start(&volumes->silence, LIMIT_VOLUME_SILENCE_MS);
}

/* The guest's stream ends only if the daemon has verified the file. Otherwise the session fails,
 * before anyone has had its guest. */
static void restore(struct volumes *volumes, bool stored)
{
    struct worker *worker = volumes->worker;
    if (!stored) {
        volumes->question =
            stream_open(worker->guest, guest_head(volumes, "create"), &LAST_QUESTION, volumes);
        return;
    }
    volumes->relay = relay_start(worker->server, server_head(volumes, "read"), worker->guest,
                                 guest_head(volumes, "restore"), on_relayed, volumes);
    timer_start(&volumes->silence, LIMIT_VOLUME_SILENCE_MS);
}

/* Saving */

static void pack(struct volumes *volumes);

static void on_packed(void *owner, uint64_t size, const struct error *err)
{
    struct volumes *volumes = owner;
    struct link *server = volumes->worker->server;
    volumes->save = NULL;
    volumes->bytes = size;
    if (err && err->code == ERROR_CONFLICT && ++volumes->attempts < ATTEMPTS)
        pack(volumes);
    else if (err || volumes->task == TASK_SAVE_LAST)
        step_done(volumes, err);
    else if (!server)
        step_done(volumes, ERROR(ERROR_CANCELLED, "the server stopped"));
    else
        volumes->question =
            stream_open(server, server_head(volumes, "store"), &LAST_QUESTION, volumes);
}

static void pack(struct volumes *volumes)
{
    const json_t *given = json_object_get(volumes->worker->order.volumes, name_of(volumes));
    AUTO_FREE char *file = file_of(volumes);
    struct tar_save_order order = {
        .file = file,
        .key = json_get_string(given, "key", ""),
        .limit = (uint64_t)json_get_integer(given, "quota_bytes", 0),
        .limit_name = "its quota_bytes",
        .silence_ms = LIMIT_VOLUME_SILENCE_MS,
        .done = on_packed,
        .owner = volumes,
    };
    struct error err;
    volumes->save = tar_save_start(volumes->worker, &order, guest_head(volumes, "save"), &err);
    if (!volumes->save)
        step_done(volumes, &err);
}

/* Both */

/* The quota may have been raised. The last save does without a server, on the quota last heard. */
static void on_described(void *owner, json_t *volume, const struct error *err)
{
    struct volumes *volumes = owner;
    struct worker *worker = volumes->worker;
    volumes->question = NULL;
    json_object_set(json_object_get(worker->order.volumes, name_of(volumes)), "quota_bytes",
                    json_object_get(volume, "quota_bytes"));
    if (err && volumes->task != TASK_SAVE_LAST)
        step_done(volumes, err);
    else if (volumes->task == TASK_RESTORE)
        restore(volumes, json_get_boolean(volume, "stored", true));
    else
        pack(volumes);
}

static void begin_next(struct volumes *volumes)
{
    static const struct stream_ops OPS = {.on_close = on_described};
    struct link *server = volumes->worker->server;
    volumes->bytes = 0;
    volumes->attempts = 0;
    if (!mount_of(volumes))
        task_finish(volumes);
    else if (server)
        volumes->question = stream_open(server, server_head(volumes, "describe"), &OPS, volumes);
    else
        on_described(volumes, NULL, ERROR(ERROR_CANCELLED, "the server stopped"));
}

static void on_deadline(void *owner)
{
    task_fail(owner, ERROR(ERROR_TIMEOUT, "the session's volumes took more than %d minutes",
                           LIMIT_VOLUME_TRANSFER_MS / 60000));
}

/* Those that a task takes: all to restore, or else those that are written, or `only` that one. */
static json_t *choose_mounts(const struct worker *worker, enum task task, const char *only)
{
    json_t *mounts = json_array(), *mount;
    size_t index;
    json_array_foreach(worker->order.session.volumes, index, mount) {
        const char *name = json_get_string(mount, "name", "");
        if (task == TASK_SAVE_LAST && json_get_boolean(mount, "transient", false))
            continue;
        if (task == TASK_RESTORE ||
            (json_object_get(worker->order.volumes, name) && (!only || text_equal(name, only))))
            json_array_append(mounts, mount);
    }
    return mounts;
}

/* Ends the task that is under way, if there is one. */
static void task_prepare(struct volumes *volumes, enum task task, const char *only, json_t *actor,
                         void (*then)(struct worker *worker))
{
    if (volumes->task != TASK_NONE)
        task_fail(volumes, ERROR(ERROR_CANCELLED, "another save took its place"));
    volumes->task = task;
    volumes->then = then;
    volumes->failed = false;
    json_replace(&volumes->mounts, choose_mounts(volumes->worker, task, only));
    json_replace(&volumes->actor, json_incref(actor));
    json_replace(&volumes->saved, json_array());
    timer_start(&volumes->deadline, LIMIT_VOLUME_TRANSFER_MS);
}

struct volumes *volumes_new(struct worker *worker)
{
    struct volumes *volumes = NEW(struct volumes);
    volumes->worker = worker;
    timer_init(&volumes->deadline, worker->loop, on_deadline, volumes);
    timer_init(&volumes->silence, worker->loop, on_silence, volumes);
    return volumes;
}

bool volumes_await_restore(const struct volumes *volumes)
{
    return volumes->worker->order.session.volumes && !volumes->restored;
}

void volumes_restore(struct volumes *volumes, void (*then)(struct worker *worker))
{
    task_prepare(volumes, TASK_RESTORE, NULL, NULL, then);
    begin_next(volumes);
}

void volumes_forget(struct volumes *volumes)
{
    volumes->restored = false;
}

bool volumes_are_written(const struct volumes *volumes)
{
    return json_object_size(volumes->worker->order.volumes) > 0;
}

bool volumes_saving(const struct volumes *volumes)
{
    return volumes->task == TASK_SAVE;
}

void volumes_checkpoint(struct volumes *volumes, json_t *actor, void (*then)(struct worker *worker))
{
    if (volumes->worker->phase != WORKER_RUNNING) {
        then(volumes->worker);
        return;
    }
    task_prepare(volumes, TASK_SAVE, NULL, actor, then);
    begin_next(volumes);
}

void volumes_interrupt(struct volumes *volumes)
{
    if (volumes->task == TASK_RESTORE || volumes->task == TASK_SAVE)
        task_fail(volumes, ERROR(ERROR_CANCELLED, "the session ended meanwhile"));
}

/* A session that has failed is saved too, as long as its guest answers. */
static bool check_guest_has_them(const struct worker *worker, struct error *err)
{
    if (!worker->started_ms || lifecycle_resetting(worker->lifecycle))
        return error_set(err, ERROR_WRONG_STATE,
                         "the session ended while its desktop was starting");
    if (lifecycle_busy(worker->lifecycle) || lifecycle_paused(worker->lifecycle))
        return error_set(err, ERROR_GUEST_FAILED, "the paused session could not be resumed");
    return worker->end.code != ERROR_GUEST_FAILED || !worker->heartbeat_unanswered ||
           error_set(err, ERROR_GUEST_FAILED, "%s", worker->end.message);
}

void volumes_save_last(struct volumes *volumes, void (*then)(struct worker *worker))
{
    struct worker *worker = volumes->worker;
    struct error err;
    if (!worker->events) {
        then(worker);
        return;
    }
    task_prepare(volumes, TASK_SAVE_LAST, NULL, NULL, then);
    if (check_guest_has_them(worker, &err))
        begin_next(volumes);
    else
        task_fail(volumes, &err);
}

static void on_call_over(void *state)
{
    struct volumes *volumes = state;
    volumes->call = NULL;
}

/* A save that has begun runs to its end, whatever becomes of its call. */
void run_save_volumes(struct call *call)
{
    struct volumes *volumes = call->worker->volumes;
    const char *name = json_get_string(call->params, "name", NULL);
    json_auto_t *mounts = choose_mounts(call->worker, TASK_SAVE, name);
    if (json_array_size(mounts) == 0) {
        call_fail(call, ERROR(ERROR_NOT_FOUND,
                              "the session has no %svolume that it may write; one that is "
                              "read-only, or came with a fork or a snapshot, is never saved",
                              name ? "such " : ""));
        return;
    }
    task_prepare(volumes, TASK_SAVE, name, call->actor, NULL);
    volumes->call = call;
    call->state = volumes;
    call->free_state = on_call_over;
    begin_next(volumes);
}
