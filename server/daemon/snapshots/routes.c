/* Listing and deleting snapshots, and taking files out of one. */
#include "common/log.h"
#include "common/thread_pool.h"
#include "server/daemon/config/config.h"
#include "server/daemon/http/route.h"
#include "server/daemon/snapshots/snapshots.h"
#include "server/daemon/store/tables.h"
#include "server/machine/snapshot.h"
#include "server/protocol/limits.h"
#include "server/protocol/token.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* An export takes room on the disk until it has been sent. */
#define EXPORTS_AT_ONCE 1

static void list_snapshots(void *owner, struct request *request)
{
    struct snapshots *snapshots = owner;
    struct page page;
    struct error err;
    json_t *list = NULL;
    if (request_page(request, &page, &err))
        list = store_list(snapshots->database, TABLE_SNAPSHOTS, request_token(request),
                          request_query(request, "session"), NULL, page, &err);
    respond_outcome(request, list, &err);
}

static void delete_snapshot(void *owner, struct request *request)
{
    const struct token *token = request_token(request);
    struct error err;
    if (*token->session)
        respond_error(request,
                      ERROR(ERROR_FORBIDDEN, "a session's own token cannot delete snapshots"));
    else
        respond_outcome(request, snapshots_delete(owner, token, request_part(request, "id"), &err),
                        &err);
}

/* A request that reads a snapshot's folder, off the loop. */
struct reading {
    struct snapshots *snapshots;
    struct request *request;
    json_t *document;
    char *folder;
    int archive;
    bool done;
    struct error err;
};

static void reading_free(struct reading *reading)
{
    json_decref(reading->document);
    fd_close(&reading->archive);
    free(reading->folder);
    free(reading);
}

static struct reading *reading_new(struct snapshots *snapshots, struct request *request)
{
    const char *id = request_part(request, "id");
    struct error err;
    json_t *document = store_find_snapshot(snapshots->database, request_token(request), id, &err);
    if (!document) {
        respond_error(request, &err);
        return NULL;
    }
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){snapshots, request, document, snapshots_folder(snapshots, id), -1};
    return reading;
}

static void check(void *owner)
{
    struct reading *reading = owner;
    reading->done = machine_snapshot_check(reading->folder, &reading->err);
}

static void on_checked(void *owner)
{
    struct reading *reading = owner;
    const char *why = reading->err.message;
    json_object_update_new(reading->document,
                           json_pack("{sb so?}", "resumable", reading->done, "problem",
                                     reading->done ? NULL : json_lossy_text(why)));
    respond_json(reading->request, 200, json_incref(reading->document));
    reading_free(reading);
}

static void get_snapshot(void *owner, struct request *request)
{
    struct reading *reading = reading_new(owner, request);
    if (reading)
        thread_pool_run(reading->snapshots->readers, reading->snapshots->loop, check, on_checked,
                        reading);
}

static void export(void *owner)
{
    struct reading *reading = owner;
    reading->archive = open(reading->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    AUTO_FREE char *key =
        snapshots_key(reading->snapshots, json_get_string(reading->document, "session", ""));
    reading->done = reading->archive >= 0 ? machine_snapshot_export(reading->folder, key,
                                                                    reading->archive, &reading->err)
                                          : error_errno(&reading->err, "making the archive");
}

static void on_exported(void *owner)
{
    struct reading *reading = owner;
    const char *id = json_get_string(reading->document, "id", "");
    AUTO_FREE char *name = xasprintf("%s.tar", id);
    reading->snapshots->exports--;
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

static bool may_export(struct snapshots *snapshots, const struct token *token, struct error *err)
{
    /* A model could otherwise read files unrecorded, and during a takeover. */
    if (*token->session)
        return error_set(err, ERROR_FORBIDDEN, "a session's own token cannot read a snapshot");
    if (snapshots->exports >= EXPORTS_AT_ONCE)
        return error_set(err, ERROR_AT_CAPACITY, "another snapshot's files are being packed");
    return config_check_disk(snapshots->config, err);
}

static void get_files(void *owner, struct request *request)
{
    struct reading *reading = reading_new(owner, request);
    if (!reading)
        return;
    if (may_export(owner, request_token(request), &reading->err)) {
        reading->snapshots->exports++;
        thread_pool_run(reading->snapshots->readers, reading->snapshots->loop, export, on_exported,
                        reading);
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
