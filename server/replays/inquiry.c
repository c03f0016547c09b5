#include "server/replays/inquiry.h"

#include "common/text.h"
#include "server/server.h"

static void run(struct task *task, struct index *index)
{
    struct inquiry *inquiry = (struct inquiry *)task;
    inquiry->index = index;
    if (inquiry->abandoned)
        error_set(&inquiry->err, ERROR_CANCELLED, "the client has left");
    else
        inquiry->succeeded = inquiry->work(inquiry, &inquiry->err);
}

static void respond(struct inquiry *inquiry)
{
    struct request *request = inquiry->request;
    if (inquiry->json) {
        respond_json(request, 200, STEAL(inquiry->json));
    } else if (inquiry->extension) {
        AUTO_FREE char *name = xasprintf("%s.%s", inquiry->id, inquiry->extension);
        respond_as_attachment(request, name);
        respond_file(request, inquiry->content_type, fd_steal(&inquiry->fd), inquiry->size);
    } else {
        respond_bytes(request, inquiry->content_type, inquiry->bytes.data, inquiry->bytes.length);
    }
}

static void finish(struct task *task, const struct error *refusal)
{
    AUTO_FREE struct inquiry *inquiry = (struct inquiry *)task;
    replays_announce(inquiry->replays, inquiry->deleted);
    if (inquiry->need != NEEDS_FILE)
        courier_send(&inquiry->replays->courier);
    const struct error *err = inquiry->succeeded ? NULL : refusal ? refusal : &inquiry->err;
    if (inquiry->on_done)
        inquiry->on_done(inquiry->owner, err);
    else if (err)
        respond_error(inquiry->request, err);
    else
        respond(inquiry);
    json_decref(inquiry->json);
    json_decref(inquiry->deleted);
    buffer_free(&inquiry->bytes);
    fd_close(&inquiry->fd);
}

static bool is_here(const struct inquiry *inquiry)
{
    return !replay_id_is_valid(inquiry->id) || replays_exists(inquiry->replays, inquiry->id);
}

static void run_refresh(struct task *task, struct index *index)
{
    struct inquiry *inquiry = (struct inquiry *)task;
    AUTO_VISIT struct visit visit = visit_begin(inquiry->replays->archive, index, inquiry->deleted);
    struct replay replay;
    bool was_here = is_here(inquiry);
    /* No other server can know one that was never sent, and another project's is not told of. */
    bool is_ours_alone =
        was_here && (archive_is_unsent(visit.archive, inquiry->id) ||
                     (inquiry->project && catalog_find(index, inquiry->id, &replay) &&
                      !text_equal(replay.project, inquiry->project)));
    inquiry->succeeded = is_ours_alone || inquiry->abandoned ||
                         archive_refresh(&visit, inquiry->project, inquiry->id, &inquiry->err) ||
                         (was_here && inquiry->need != NEEDS_CERTAIN);
    if (!inquiry->succeeded && was_here)
        error_prefix(&inquiry->err, "a hold through another server cannot be ruled out");
}

static void submit(struct inquiry *inquiry)
{
    inquiry->succeeded = false;
    inquiry->task = (struct task){.run = run, .finish = finish};
    crew_submit(inquiry->replays->lanes[inquiry->lane], &inquiry->task);
}

static void finish_refresh(struct task *task, const struct error *refusal)
{
    struct inquiry *inquiry = (struct inquiry *)task;
    if (inquiry->succeeded)
        submit(inquiry);
    else
        finish(task, refusal);
}

static void on_leave(void *owner)
{
    struct inquiry *inquiry = owner;
    inquiry->abandoned = true;
}

static const char *reachable_project(const struct request *request)
{
    bool reaches_all =
        request_token(request)->crosses_projects && !request_query(request, "project");
    return reaches_all ? NULL : request_project(request);
}

struct inquiry *inquiry_new(struct server *server, struct request *request, enum lane lane,
                            enum need need,
                            bool (*work)(struct inquiry *inquiry, struct error *err))
{
    struct inquiry *inquiry = NEW(struct inquiry);
    *inquiry = (struct inquiry){
        .task = {.run = run_refresh, .finish = finish_refresh},
        .replays = server->replays,
        .request = request,
        .work = work,
        .cabinet = server->replays->cabinet,
        .id = request_part(request, "id"),
        .project = reachable_project(request),
        .fd = -1,
        .deleted = json_array(),
        .lane = lane,
        .need = need,
    };
    return inquiry;
}

void inquiry_submit(struct inquiry *inquiry)
{
    struct replays *replays = inquiry->replays;
    if (replays->archive && inquiry->id && (inquiry->need != NEEDS_FILE || !is_here(inquiry)))
        crew_submit(replays->lanes[LANE_ARCHIVE], &inquiry->task);
    else
        submit(inquiry);
}

void inquiry_start(struct server *server, struct request *request, enum lane lane, enum need need,
                   bool (*work)(struct inquiry *inquiry, struct error *err))
{
    static const struct request_ops OPS = {.on_leave = on_leave};
    if (need == NEEDS_CERTAIN && server->replays->had_archive) {
        respond_error(request, ERROR(ERROR_UNAVAILABLE,
                                     "a hold in the archive cannot be ruled out: start the server "
                                     "with its --archive options, or leave the archive for good by "
                                     "removing replays/" ARCHIVE_PROGRESS_FILE " and restarting"));
        return;
    }
    struct inquiry *inquiry = inquiry_new(server, request, lane, need, work);
    request_watch(request, &OPS, inquiry);
    inquiry_submit(inquiry);
}

bool inquiry_answer(struct inquiry *inquiry, json_t *json)
{
    inquiry->json = json;
    return json;
}

const char *inquiry_query(const struct inquiry *inquiry, const char *name)
{
    const char *value = request_query(inquiry->request, name);
    return value && *value ? value : NULL;
}

bool inquiry_number(const struct inquiry *inquiry, const char *name, int64_t maximum,
                    int64_t *value, struct error *err)
{
    if (!inquiry_query(inquiry, name))
        return true;
    uint64_t number = 0;
    if (!request_query_number(inquiry->request, name, (uint64_t)maximum, &number, err))
        return false;
    *value = (int64_t)number;
    return true;
}
