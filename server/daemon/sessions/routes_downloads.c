/* The routes for a browser's downloads and uploads. A live session's worker answers them, and the
 * quarantine an ended one's. */
#include "common/text.h"
#include "server/daemon/http/route.h"
#include "server/daemon/quarantine/quarantine.h"
#include "server/daemon/sessions/relay.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/methods.h"
#include "server/protocol/token.h"
#include "server/protocol/visibility.h"

static bool has_ended(struct sessions *sessions, struct request *request)
{
    const char *id = request_part(request, "id");
    const struct session *session = sessions_find(sessions, id);
    struct error err;
    json_auto_t *record = session && session->phase < SESSION_CLEARING
                              ? NULL
                              : sessions_record(sessions, request_token(request), id, &err);
    return record;
}

static void ask_worker(struct sessions *sessions, struct request *request, const char *method,
                       bool raw)
{
    json_t *params = json_pack("{ss*}", "id", request_part(request, "download"));
    json_object_update_missing(params, request_body(request));
    relay_query(sessions, request, method, params, raw);
}

static void list_kept(struct sessions *sessions, struct request *request, const char *session,
                      const char *state)
{
    struct error err;
    json_t *page = sessions_list(sessions, request, TABLE_DOWNLOADS, session, state, &err);
    respond_outcome(request, visibility_of_page(request_token(request)->role, "download.", page),
                    &err);
}

static void list_quarantine(void *owner, struct request *request)
{
    list_kept(owner, request, NULL, "held");
}

static void list_downloads(void *owner, struct request *request)
{
    if (has_ended(owner, request))
        list_kept(owner, request, request_part(request, "id"), NULL);
    else
        ask_worker(owner, request, "download_list", false);
}

static json_t *find_held(struct sessions *sessions, struct request *request, struct error *err)
{
    if (!token_check_role(request_token(request), ROLES_OPERATE, "reading a file in quarantine",
                          err))
        return NULL;
    json_auto_t *download = store_find_download(sessions->database, request_part(request, "id"),
                                                request_part(request, "download"), err);
    const char *state = json_get_string(download, "state", NULL);
    if (text_equal(state, "held"))
        return STEAL(download);
    if (download)
        error_set(err, ERROR_WRONG_STATE, "the download was %s: %s", state,
                  json_get_string(download, "reason", "a person decided so"));
    return NULL;
}

static void on_decided(void *owner, json_t *download, const struct error *err)
{
    respond_outcome(owner, json_incref(download), err);
}

static void reject_download(void *owner, struct request *request)
{
    struct sessions *sessions = owner;
    if (!has_ended(sessions, request)) {
        ask_worker(sessions, request, "download_reject", false);
        return;
    }
    struct error err;
    json_auto_t *download = find_held(sessions, request, &err);
    json_auto_t *actor = token_actor(request_token(request));
    if (download)
        quarantine_act(sessions->quarantine, QUARANTINE_REJECT, download, actor,
                       json_get_string(request_body(request), "note", NULL), on_decided, request);
    else
        respond_error(request, &err);
}

struct reading {
    struct request *request;
    int fd;
};

static void on_reading_recorded(void *owner, json_t *download, const struct error *err)
{
    AUTO_FREE struct reading *reading = owner;
    AUTO_CLOSE int fd = reading->fd;
    if (!download) {
        respond_error(reading->request, err);
        return;
    }
    respond_as_attachment(reading->request, json_get_string(download, "name", ""));
    respond_file(reading->request, "application/octet-stream", fd_steal(&fd),
                 (uint64_t)json_get_integer(download, "size", 0));
}

static void get_content(void *owner, struct request *request)
{
    struct sessions *sessions = owner;
    if (!has_ended(sessions, request)) {
        ask_worker(sessions, request, "download_content", true);
        return;
    }
    struct error err;
    json_auto_t *download = store_find_download(sessions->database, request_part(request, "id"),
                                                request_part(request, "download"), &err);
    if (!text_equal(json_get_string(download, "state", NULL), "released"))
        json_replace(&download, find_held(sessions, request, &err));
    int fd = download ? quarantine_open_file(sessions->quarantine, download, &err) : -1;
    if (fd < 0) {
        respond_error(request, &err);
        return;
    }
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){request, fd};
    json_auto_t *actor = token_actor(request_token(request));
    quarantine_act(sessions->quarantine, QUARANTINE_READ, download, actor, NULL,
                   on_reading_recorded, reading);
}

static bool check_late_release(struct sessions *sessions, struct request *request,
                               const json_t *download, struct error *err)
{
    static const struct field FIELDS[] = {{"sha256", FIELD_TEXT}, {0}};
    json_auto_t *record =
        sessions_record(sessions, request_token(request), request_part(request, "id"), err);
    if (!json_get_boolean(record, "keep_downloads", false))
        return error_set(err, ERROR_WRONG_STATE,
                         "the session has ended, so there is no guest to release it to; fetch its "
                         "content, or reject it");
    if (!fields_check(FIELDS, request_body(request), err))
        return false;
    const char *sha256 = json_get_string(download, "sha256", "");
    if (strcasecmp(json_get_string(request_body(request), "sha256", sha256), sha256) != 0)
        return error_set(err, ERROR_CONFLICT, "the download has another sha256, %.64s", sha256);
    return text_equal(json_get_string(download, "scan", "clean"), "clean") ||
           error_set(err, ERROR_WRONG_STATE,
                     "the scanner did not pass it before its session ended");
}

static void release_download(void *owner, struct request *request)
{
    struct sessions *sessions = owner;
    if (!has_ended(sessions, request)) {
        ask_worker(sessions, request, "download_release", false);
        return;
    }
    struct error err;
    json_auto_t *download = find_held(sessions, request, &err);
    json_auto_t *actor = token_actor(request_token(request));
    if (download && check_late_release(sessions, request, download, &err))
        quarantine_act(sessions->quarantine, QUARANTINE_RELEASE, download, actor, NULL, on_decided,
                       request);
    else
        respond_error(request, &err);
}

static void put_upload(void *owner, struct request *request)
{
    relay_file(owner, request, "file_upload");
}

#define DOWNLOADS "/v1/sessions/{id}/downloads"

const struct route download_routes[] = {
    {"GET", DOWNLOADS, ROLES_WATCH, list_downloads, BODY_NONE,
     "Lists the downloads; once the session has ended, those that were held then"},
    {"POST", DOWNLOADS "/{download}/release", ROLES_OPERATE, release_download, BODY_JSON,
     "Puts a held file in the guest's Downloads; `sha256` ties that to its contents"},
    {"POST", DOWNLOADS "/{download}/reject", ROLES_OPERATE, reject_download, BODY_JSON,
     "Deletes a held file", REJECTION_FIELDS},
    {"GET", DOWNLOADS "/{download}/content", ROLES_DRIVE, get_content, BODY_NONE,
     "A download's bytes; for an agent, only once released"},
    {"PUT", "/v1/sessions/{id}/uploads", ROLES_AUTOMATE, put_upload, BODY_STREAM,
     "Writes the body as `?name=` in a new folder of Uploads, for a CDP client to give to a page"},
    {"GET", "/v1/quarantine", ROLES_OPERATE, list_quarantine, BODY_NONE,
     "Lists the held downloads of ended sessions, newest first"},
    {0},
};
