#include "server/replays/inquiry.h"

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
    replays_announce_deleted(inquiry->replays, inquiry->deleted);
    if (inquiry->succeeded)
        respond(inquiry);
    else
        respond_error(inquiry->request, refusal ? refusal : &inquiry->err);
    json_decref(inquiry->json);
    json_decref(inquiry->deleted);
    buffer_free(&inquiry->bytes);
    fd_close(&inquiry->fd);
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

void inquiry_start(struct server *server, struct request *request, enum lane lane,
                   bool (*work)(struct inquiry *inquiry, struct error *err))
{
    static const struct request_ops ops = {.on_leave = on_leave};
    struct inquiry *inquiry = NEW(struct inquiry);
    *inquiry = (struct inquiry){
        .task = {.run = run, .finish = finish},
        .replays = server->replays,
        .request = request,
        .work = work,
        .cabinet = server->replays->cabinet,
        .id = request_part(request, "id"),
        .project = reachable_project(request),
        .fd = -1,
        .deleted = json_array(),
    };
    request_watch(request, &ops, inquiry);
    crew_submit(server->replays->lanes[lane], &inquiry->task);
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
