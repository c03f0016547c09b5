#include "server/snapshots/routes.h"

#include "common/log.h"
#include "server/api/routes.h"
#include "server/machine/snapshot.h"
#include "server/session/sessions.h"
#include "server/snapshots/snapshots.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Each takes one of libuv's four threads, and room on the disk until it has been sent. */
#define EXPORTS_AT_ONCE 1

static void list_snapshots(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request,
                    route_session_page(server, request, "snapshots", "document ->> 'session'",
                                       request_query(request, "session"), NULL, &err),
                    &err);
}

static void delete_snapshot(struct server *server, struct request *request)
{
    const struct token *token = request_token(request);
    struct error err;
    if (*token->session)
        respond_error(request,
                      ERROR(ERROR_FORBIDDEN, "a session's own token cannot delete snapshots"));
    else
        respond_outcome(request, snapshots_delete(server, token, request_part(request, "id"), &err),
                        &err);
}

/* A request that reads a snapshot's folder, off the loop. */
struct reading {
    struct server *server;
    struct request *request;
    json_t *document;
    char *folder;
    int archive;
    bool done;
    struct error err;
    uv_work_t work;
};

static void reading_free(struct reading *reading)
{
    json_decref(reading->document);
    fd_close(&reading->archive);
    free(reading->folder);
    free(reading);
}

static struct reading *reading_new(struct server *server, struct request *request)
{
    const char *id = request_part(request, "id");
    struct error err;
    json_t *document = snapshots_find(server, request_token(request), id, &err);
    if (!document) {
        respond_error(request, &err);
        return NULL;
    }
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){
        server, request, document, snapshots_folder(server, id), -1, .work.data = reading};
    return reading;
}

static void check(uv_work_t *work)
{
    struct reading *reading = work->data;
    reading->done = machine_snapshot_check(reading->folder, &reading->err);
}

static void on_checked(uv_work_t *work, int status)
{
    struct reading *reading = work->data;
    const char *why = reading->err.message;
    json_object_update_new(reading->document,
                           json_pack("{sb so?}", "resumable", reading->done, "problem",
                                     reading->done ? NULL : json_lossy_text(why)));
    respond_json(reading->request, 200, json_incref(reading->document));
    reading_free(reading);
}

static void get_snapshot(struct server *server, struct request *request)
{
    struct reading *reading = reading_new(server, request);
    if (reading)
        uv_queue_work(server->loop, &reading->work, check, on_checked);
}

static void export(uv_work_t *work)
{
    struct reading *reading = work->data;
    reading->archive = open(reading->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    AUTO_FREE char *key =
        snapshots_key(reading->server, json_get_string(reading->document, "session", ""));
    reading->done = reading->archive >= 0 ? machine_snapshot_export(reading->folder, key,
                                                                    reading->archive, &reading->err)
                                          : error_errno(&reading->err, "making the archive");
}

static void on_exported(uv_work_t *work, int status)
{
    struct reading *reading = work->data;
    const char *id = json_get_string(reading->document, "id", "");
    AUTO_FREE char *name = xasprintf("%s.tar", id);
    reading->server->snapshot_exports--;
    if (reading->done) {
        uint64_t size = (uint64_t)lseek(reading->archive, 0, SEEK_END);
        lseek(reading->archive, 0, SEEK_SET);
        log_info("the files of snapshot %s go to %s", id, request_token(reading->request)->subject);
        respond_as_attachment(reading->request, name);
        respond_file(reading->request, "application/x-tar", fd_steal(&reading->archive), size);
    } else {
        respond_error(reading->request, &reading->err);
    }
    reading_free(reading);
}

static bool may_export(struct server *server, const struct token *token, struct error *err)
{
    /* It would read files with no record in its replay, and during a takeover. */
    if (*token->session)
        return error_set(err, ERROR_FORBIDDEN, "a session's own token cannot read a snapshot");
    if (server->snapshot_exports >= EXPORTS_AT_ONCE)
        return error_set(err, ERROR_AT_CAPACITY, "another snapshot's files are being packed");
    return sessions_check_disk(server->sessions, err);
}

static void get_files(struct server *server, struct request *request)
{
    struct reading *reading = reading_new(server, request);
    if (!reading)
        return;
    if (may_export(server, request_token(request), &reading->err)) {
        server->snapshot_exports++;
        uv_queue_work(server->loop, &reading->work, export, on_exported);
    } else {
        respond_error(request, &reading->err);
        reading_free(reading);
    }
}

const struct route snapshot_routes[] = {
    {"GET", "/v1/snapshots", ROLES_DRIVE | ROLE_AUDITOR, list_snapshots, BODY_NONE,
     "Lists snapshots, newest first; `?session=` filters"},
    {"GET", "/v1/snapshots/{id}", ROLES_DRIVE | ROLE_AUDITOR, get_snapshot, BODY_NONE,
     "Describes a snapshot, with `resumable` and, if a file is lost or this host cannot, the "
     "`problem`"},
    {"DELETE", "/v1/snapshots/{id}", ROLES_DRIVE, delete_snapshot, BODY_NONE,
     "Deletes a snapshot that no live session was made from"},
    {"GET", "/v1/snapshots/{id}/files", ROLES_AUTOMATE, get_files, BODY_NONE,
     "Its /home/user as a tar archive, whether or not it can be resumed"},
    {0},
};
