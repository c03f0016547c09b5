#include "server/daemon/replays/task.h"

#include "common/text.h"
#include "recorder/store/store.h"
#include "server/daemon/archive/archive.h"
#include "server/protocol/token.h"

static void run(void *owner, struct index *index)
{
    struct replay_task *task = owner;
    task->index = index;
    if (task->abandoned)
        error_set(&task->err, ERROR_CANCELLED, "the client has left");
    else
        task->succeeded = task->work(task, &task->err);
}

static void respond(struct replay_task *task)
{
    struct request *request = task->request;
    if (task->json) {
        respond_json(request, 200, STEAL(task->json));
    } else if (task->extension) {
        AUTO_FREE char *name = xasprintf("%s.%s", task->id, task->extension);
        respond_as_attachment(request, name);
        respond_file(request, task->content_type, fd_steal(&task->fd), task->size);
    } else {
        respond_bytes(request, task->content_type, task->bytes.data, task->bytes.length);
    }
}

static void finish(void *owner, const struct error *refusal)
{
    AUTO_FREE struct replay_task *task = owner;
    replays_announce(task->replays, task->deleted);
    if (task->need != NEEDS_FILE)
        archive_sync_start(&task->replays->sync);
    const struct error *err = task->succeeded ? NULL : refusal ? refusal : &task->err;
    if (task->on_done)
        task->on_done(task->owner, err);
    else if (err)
        respond_error(task->request, err);
    else
        respond(task);
    json_decref(task->json);
    json_decref(task->deleted);
    buffer_free(&task->bytes);
    fd_close(&task->fd);
}

static bool is_here(const struct replay_task *task)
{
    return !replay_id_is_valid(task->id) || replays_exists(task->replays, task->id);
}

static void run_refresh(void *owner, struct index *index)
{
    struct replay_task *task = owner;
    AUTO_ARCHIVE_CLIENT struct archive_client client =
        archive_client_open(task->replays->archive, index, task->deleted);
    struct replay replay;
    bool was_here = is_here(task);
    /* Skip the archive for a replay that was never sent there, since no other server can have
     * changed it, and for another project's, which the caller may not learn of. */
    bool is_ours_alone = was_here && (archive_is_unsent(client.archive, task->id) ||
                                      (task->project && catalog_find(index, task->id, &replay) &&
                                       !text_equal(replay.project, task->project)));
    task->succeeded = is_ours_alone || task->abandoned ||
                      archive_refresh(&client, task->project, task->id, &task->err) ||
                      (was_here && task->need != NEEDS_CERTAIN);
    if (!task->succeeded && was_here)
        error_prefix(&task->err, "a hold through another server cannot be ruled out");
}

static void submit(struct replay_task *task)
{
    task->succeeded = false;
    lane_submit(task->replays->lanes[task->lane], run, finish, task);
}

static void finish_refresh(void *owner, const struct error *refusal)
{
    struct replay_task *task = owner;
    if (task->succeeded)
        submit(task);
    else
        finish(task, refusal);
}

static void on_leave(void *owner)
{
    struct replay_task *task = owner;
    task->abandoned = true;
}

static const char *reachable_project(const struct request *request)
{
    bool reaches_all =
        request_token(request)->crosses_projects && !request_query(request, "project");
    return reaches_all ? NULL : request_project(request);
}

struct replay_task *replay_task_new(struct replays *replays, struct request *request,
                                    enum lane_name lane, enum need need,
                                    bool (*work)(struct replay_task *task, struct error *err))
{
    struct replay_task *task = NEW(struct replay_task);
    *task = (struct replay_task){
        .replays = replays,
        .request = request,
        .work = work,
        .store = replays->store,
        .id = request_part(request, "id"),
        .project = reachable_project(request),
        .fd = -1,
        .deleted = json_array(),
        .lane = lane,
        .need = need,
    };
    return task;
}

void replay_task_submit(struct replay_task *task)
{
    struct replays *replays = task->replays;
    if (replays->archive && task->id && (task->need != NEEDS_FILE || !is_here(task)))
        lane_submit(replays->lanes[LANE_ARCHIVE], run_refresh, finish_refresh, task);
    else
        submit(task);
}

void replay_task_start(struct replays *replays, struct request *request, enum lane_name lane,
                       enum need need, bool (*work)(struct replay_task *task, struct error *err))
{
    static const struct request_ops OPS = {.on_leave = on_leave};
    if (need == NEEDS_CERTAIN && replays->had_archive) {
        respond_error(request, ERROR(ERROR_UNAVAILABLE,
                                     "a hold in the archive cannot be ruled out: start the server "
                                     "with its --archive options, or leave the archive for good by "
                                     "removing replays/" ARCHIVE_PROGRESS_FILE " and restarting"));
        return;
    }
    struct replay_task *task = replay_task_new(replays, request, lane, need, work);
    request_watch(request, &OPS, task);
    replay_task_submit(task);
}

bool replay_task_is_an_agents(const struct replay_task *task)
{
    return !(request_token(task->request)->role & ROLES_AUDIT);
}

int replay_task_find(struct replay_task *task, struct replay *replay, struct error *err)
{
    AUTO_CLOSE int fd =
        replay_store_find(task->store, task->index, task->project, task->id, true, replay, err);
    if (fd < 0 || !replay_task_is_an_agents(task))
        return fd_steal(&fd);
    json_auto_t *session = catalog_session(task->index, replay->number);
    if (token_sees(request_token(task->request), ownership_of(session, "id")))
        return fd_steal(&fd);
    if (index_check(task->index, err))
        error_set(err, ERROR_NOT_FOUND, "there is no replay %s", task->id);
    return -1;
}

bool replay_task_answer(struct replay_task *task, json_t *json)
{
    task->json = json;
    return json;
}

const char *replay_task_query(const struct replay_task *task, const char *name)
{
    const char *value = request_query(task->request, name);
    return value && *value ? value : NULL;
}

bool replay_task_number(const struct replay_task *task, const char *name, int64_t maximum,
                        int64_t *value, struct error *err)
{
    if (!replay_task_query(task, name))
        return true;
    uint64_t number = 0;
    if (!request_query_number(task->request, name, (uint64_t)maximum, &number, err))
        return false;
    *value = (int64_t)number;
    return true;
}
