/* Sends an export while it is being made. A thread writes it to a file, which the answer follows at
 * the client's pace, so a slow client holds no thread. */
#include "common/log.h"
#include "recorder/store/verification.h"
#include "server/daemon/http/route.h"
#include "server/daemon/replays/export_set.h"
#include "server/daemon/replays/routes.h"
#include "server/daemon/replays/task.h"
#include "server/protocol/token.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* An export that ends within this time is answered with its length, or with its error. */
#define FIRST_POLL_MS 500
#define POLL_MS 100
#define PIECE (256 * KIB)
#define TAR_TYPE "application/x-tar"

struct sending {
    struct request *request;
    struct replay_task *task; /* NULL once the work is over */
    struct export_job job;
    const char *extension, *content_type;
    struct timer poll;
    atomic_uint_least64_t sent;
    bool started, has_left, failed;
};

static void sending_free(struct sending *sending)
{
    timer_free(&sending->poll);
    fd_close(&sending->job.fd);
    free(sending);
}

static const char *name_of(const struct sending *sending)
{
    const char *id = request_part(sending->request, "id");
    return id ? id : "replays";
}

static void name_file(const struct sending *sending)
{
    AUTO_FREE char *name = xasprintf("%s.%s", name_of(sending), sending->extension);
    respond_as_attachment(sending->request, name);
}

static void send_more(void *owner)
{
    struct sending *sending = owner;
    struct request *request = sending->request;
    AUTO_FREE uint8_t *piece = xmalloc(PIECE);
    ssize_t size = 0;
    while (!sending->has_left && !sending->failed && !respond_congested(request) &&
           (size = pread(sending->job.fd, piece, PIECE, (off_t)sending->sent)) > 0) {
        if (!sending->started) {
            name_file(sending);
            respond_start(request, 200, sending->content_type, -1);
            sending->started = true;
        }
        respond_write(request, piece, (size_t)size);
        sending->sent += (uint64_t)size;
    }
    bool is_cut = sending->has_left || sending->failed || size < 0;
    if (sending->task) {
        timer_start(&sending->poll, POLL_MS);
    } else if (is_cut || !respond_congested(request)) {
        respond_finish(request, !is_cut);
        sending_free(sending);
    }
}

static void on_leave(void *owner)
{
    struct sending *sending = owner;
    sending->has_left = true;
    if (sending->task)
        sending->task->abandoned = true;
    else
        send_more(sending);
}

static bool make_export(struct replay_task *task, struct error *err)
{
    const struct sending *sending = task->owner;
    struct replay replay;
    enum verdict verdict;
    AUTO_CLOSE int source = replay_task_find(task, &replay, err);
    json_auto_t *verification =
        source < 0 ? NULL
                   : verification_run(task->store, task->index, source, &replay, &verdict, err);
    if (!verification)
        return false;
    json_auto_t *description = replay_store_describe(task->store, task->index, &replay);
    return export_run(&sending->job, source, description, verification, err);
}

static bool make_set(struct replay_task *task, struct error *err)
{
    struct sending *sending = task->owner;
    /* These go in the manifest by name, since a query may also carry a token. */
    static const char *const ASKED[] = {"format", "project", "q",    "actor", "actor_contains",
                                        "type",   "label",   "from", "to"};
    json_auto_t *asked = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(ASKED); i++)
        json_object_set_new(
            asked, ASKED[i],
            json_deep_copy(json_object_get(request_queries(task->request), ASKED[i])));
    struct export_set set = {sending->job, task->index, asked, task->replays->node, &sending->sent};
    struct search search;
    if (task->id)
        return export_set_of_one(&set, task->project, task->id, err);
    return replay_routes_read_search(task, &search, err) && export_set_of_search(&set, search, err);
}

static void on_made(void *owner, const struct error *err)
{
    struct sending *sending = owner;
    struct stat file = {0};
    sending->task = NULL;
    timer_stop(&sending->poll);
    if (sending->started) {
        if (err && !sending->has_left)
            log_warning("the export of %s is cut short: %s", name_of(sending), err->message);
        sending->failed = err != NULL;
        send_more(sending);
        return;
    }
    if (err) {
        respond_error(sending->request, err);
    } else {
        fstat(sending->job.fd, &file);
        name_file(sending);
        respond_file(sending->request, sending->content_type, fd_steal(&sending->job.fd),
                     (uint64_t)file.st_size);
    }
    sending_free(sending);
}

/* `format` is NULL for a set that has only the signed files. */
static void start(struct replays *replays, struct request *request,
                  const struct export_format *format, bool is_set)
{
    static const struct request_ops OPS = {.on_drain = send_more, .on_leave = on_leave};
    struct error err;
    int fd = export_create_file(replays->store, &err);
    if (fd < 0) {
        respond_error(request, &err);
        return;
    }
    struct replay_task *task =
        replay_task_new(replays, request, request_part(request, "id") ? LANE_SLOW : LANE_SETS,
                        NEEDS_FILE, is_set ? make_set : make_export);
    struct sending *sending = task->owner = NEW(struct sending);
    *sending = (struct sending){
        .request = request,
        .task = task,
        .job = {format, replays->store, fd, (unsigned)request_limits(request)->free_disk_percent,
                &task->abandoned, replay_task_is_an_agents(task)},
        .extension = is_set ? "tar" : format->name,
        .content_type = is_set ? TAR_TYPE : format->content_type,
    };
    task->on_done = on_made;
    timer_init(&sending->poll, replays->loop, send_more, sending);
    timer_start(&sending->poll, FIRST_POLL_MS);
    request_watch(request, &OPS, sending);
    replay_task_submit(task);
}

void export_route(void *owner, struct request *request)
{
    const char *name = request_query(request, "format");
    const struct export_format *format = export_format_named(name);
    if (!format && !(name && strcasecmp(name, "tar") == 0))
        respond_error(request, ERROR(ERROR_BAD_REQUEST, "format must be html, mp4, jsonl or tar"));
    else if (format != &export_jsonl && !(request_token(request)->role & ROLES_AUDIT))
        respond_error(request, ERROR(ERROR_FORBIDDEN, "an agent may export only jsonl; the other "
                                                      "formats need the role auditor or admin"));
    else
        start(owner, request, format, !format);
}

void export_search_route(void *owner, struct request *request)
{
    const char *name = request_query(request, "format");
    const struct export_format *format = export_format_named(name);
    if (name && !format && strcasecmp(name, "replay") != 0)
        respond_error(request,
                      ERROR(ERROR_BAD_REQUEST, "format must be replay, html, mp4 or jsonl"));
    else
        start(owner, request, format, true);
}
