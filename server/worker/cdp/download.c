#include "server/worker/cdp/download.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/client.h"

#include <limits.h>

#define UNFINISHED_MAX 1024
#define BEHAVIORS_MAX 1024
/* Browserbase's clients name this folder, and then fetch their files through the API. */
#define REMOTE_FOLDER "downloads"

struct cdp_download {
    LIST_ENTRY(cdp_download) in_client;
    char guid[CDP_ID_SIZE];
    json_t *behavior; /* as it was when the download began, or NULL */
    json_t *pages;    /* the ids of the client's sessions that announced it with Page events */
    bool spooled;     /* Chromium is done with it, so every announcement has been passed on */
    json_t *record;   /* the quarantine's latest word, or NULL */
};

static struct cdp_download *download_find(const struct cdp_client *client, const char *guid)
{
    struct cdp_download *download;
    LIST_FOREACH(download, &client->downloads.unfinished, in_client)
        if (text_equal(download->guid, guid))
            break;
    return download;
}

static void download_free(struct cdp_downloads *downloads, struct cdp_download *download)
{
    LIST_REMOVE(download, in_client);
    downloads->count--;
    json_decref(download->behavior);
    json_decref(download->pages);
    json_decref(download->record);
    free(download);
}

void cdp_downloads_free(struct cdp_downloads *downloads)
{
    for (struct cdp_download *each = LIST_FIRST(&downloads->unfinished), *next; each; each = next) {
        next = LIST_NEXT(each, in_client);
        download_free(downloads, each);
    }
    json_decref(downloads->behaviors);
}

/* Where the client wants its files */

static const char *context_key(const struct cdp_client *client, const char *context)
{
    return text_equal(context, client->cdp->default_context) ? "" : context;
}

void cdp_downloads_set_behavior(struct cdp_client *client, struct cdp_session *session,
                                const char *method, const json_t *params)
{
    char context[CDP_ID_SIZE] = "";
    cdp_id_copy(context, text_after(method, "Page.")
                             ? session->context
                             : json_get_string(params, "browserContextId", NULL));
    session->wants_downloads |= json_get_boolean(params, "eventsEnabled", false);

    json_t *behaviors = client->downloads.behaviors = client->downloads.behaviors ?: json_object();
    const char *key;
    json_t *oldest;
    json_object_foreach(behaviors, key, oldest)
        if (key[0] && json_object_size(behaviors) == BEHAVIORS_MAX) {
            json_object_del(behaviors, key);
            break;
        }
    const char *behavior = json_get_string(params, "behavior", "default");
    json_object_set_new(
        behaviors, context_key(client, context),
        json_pack("{so so*}", "behavior", cdp_clipped(params, "behavior", NAME_MAX), "downloadPath",
                  text_after(behavior, "allow") ? cdp_clipped(params, "downloadPath", PATH_MAX)
                                                : NULL));
}

static json_t *behavior_in(const struct cdp_client *client, const char *context)
{
    const json_t *behaviors = client->downloads.behaviors;
    return json_object_get(behaviors, context_key(client, context))
               ?: json_object_get(behaviors, "");
}

/* A tab's main frame has the id of its target. */
static const char *context_of_frame(const struct cdp_client *client, const char *frame)
{
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(client->cdp->pipe), in_pipe)
        if (text_equal(session->target, frame))
            return session->context;
    return "";
}

/* Telling the client */

static void send_event(struct cdp_client *client, const char *session, const char *method,
                       const json_t *params)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, params);
    struct cdp_message event = {.body_name = "params",
                                .body = {(const char *)text.data, text.length}};
    text_copy(event.method, sizeof(event.method), method);
    text_copy(event.session, sizeof(event.session), session);
    cdp_client_send(client, event);
}

static void send_browser_event(struct cdp_client *client, const char *method, const json_t *params)
{
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(client->cdp->pipe), in_pipe)
        if (session->owner == client && session->wants_downloads)
            send_event(client, session->id, method, params);
}

/* Returns how many of the sessions that announced the download are still there to be told. */
static size_t send_page_event(struct cdp_client *client, const struct cdp_download *download,
                              const char *method, const json_t *params)
{
    size_t told = 0, index;
    json_t *id;
    json_array_foreach(download->pages, index, id) {
        if (!cdp_pipe_session(client->cdp->pipe, json_string_value(id)))
            continue;
        send_event(client, json_string_value(id), method, params);
        told++;
    }
    return told;
}

/* CDP's download events have no room for a reason, but every tool shows a page's console. A popup
 * that only downloads is gone at once, so the client's other pages stand in for it. */
static void explain(struct cdp_client *client, const struct cdp_download *download,
                    const char *level, const char *what, const char *why)
{
    AUTO_FREE char *text = xasprintf("Deskbox: the download \"%s\" %s: %s",
                                     json_get_string(download->record, "name", ""), what, why);
    json_auto_t *params =
        json_pack("{s{ss ss so sI}}", "entry", "source", "other", "level", level, "text",
                  json_lossy_text(text), "timestamp", (json_int_t)clock_wall_ms());
    if (send_page_event(client, download, "Log.entryAdded", params) > 0)
        return;
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(client->cdp->pipe), in_pipe)
        if (session->owner == client && session->is_page)
            send_event(client, session->id, "Log.entryAdded", params);
}

/* Without a `path` it is canceled. */
static void download_end(struct cdp_client *client, struct cdp_download *download, const char *path)
{
    json_int_t size = json_get_integer(download->record, "size", 0);
    json_auto_t *params =
        json_pack("{ss sI sI ss}", "guid", download->guid, "totalBytes", size, "receivedBytes",
                  path ? size : 0, "state", path ? "completed" : "canceled");
    json_auto_t *with_path = json_copy(params);
    json_object_set_new(with_path, "filePath", json_string(path));
    send_browser_event(client, "Browser.downloadProgress", with_path);
    send_page_event(client, download, "Page.downloadProgress", params);
    download_free(&client->downloads, download);
}

static void download_fail(struct cdp_client *client, struct cdp_download *download,
                          const char *what, const char *why)
{
    explain(client, download, "error", what, why);
    download_end(client, download, NULL);
}

static void end_released(struct cdp_client *client, struct cdp_download *download)
{
    const char *folder = json_get_string(download->behavior, "downloadPath", REMOTE_FOLDER);
    const char *path = json_get_string(download->record, "path", "");
    if (text_equal(folder, REMOTE_FOLDER)) {
        download_end(client, download, path);
        return;
    }
    AUTO_FREE char *why = xasprintf(
        "the browser is on another machine, where the file is %s. Connect through "
        "`deskbox connect` to have it saved here, or GET the session's downloads/%s/content",
        path, json_get_string(download->record, "id", ""));
    download_fail(client, download, "was released, but is not in your folder", why);
}

static void download_advance(struct cdp_client *client, struct cdp_download *download)
{
    if (!download->spooled || !download->record)
        return;
    if (text_equal(json_get_string(download->behavior, "behavior", NULL), "deny")) {
        download_end(client, download, NULL);
        return;
    }
    if (client->downloads.carried) {
        json_auto_t *params =
            json_pack("{ss sO}", "guid", download->guid, "download", download->record);
        json_object_update(params, download->behavior);
        send_event(client, "", "Deskbox.downloadChanged", params);
    }
    const char *state = json_get_string(download->record, "state", "");
    const char *reason = json_get_string(download->record, "reason", "a person decided so");
    if (text_equal(state, "held"))
        explain(client, download, "warning", "is held until a person releases it", reason);
    else if (!text_equal(state, "released"))
        download_fail(client, download, text_equal(state, "failed") ? state : "was rejected",
                      reason);
    else if (!client->downloads.carried)
        end_released(client, download);
}

void cdp_download_changed(struct cdp *cdp, const char *guid, json_t *record)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp) {
        struct cdp_download *download = download_find(client, guid);
        if (!download)
            continue;
        json_replace(&download->record, json_incref(record));
        download_advance(client, download);
    }
}

void cdp_downloads_cancel(struct cdp_client *client, const json_t *params)
{
    struct cdp_download *download = download_find(client, json_get_string(params, "guid", NULL));
    if (download)
        download_end(client, download, NULL);
}

void cdp_downloads_finish(struct cdp_client *client, const json_t *params)
{
    struct cdp_download *download = download_find(client, json_get_string(params, "guid", NULL));
    const char *path = json_get_string(params, "filePath", NULL);
    if (!download || !text_equal(json_get_string(download->record, "state", NULL), "released"))
        return;
    if (path) {
        explain(client, download, "info", "was saved", path);
        download_end(client, download, path);
    } else {
        download_fail(client, download, "could not be saved", json_get_string(params, "error", ""));
    }
}

/* Chromium's events */

/* Clients make a file's name of the GUID, so the guest must not put a path there. */
static struct cdp_download *download_begin(struct cdp_client *client, const char *guid)
{
    if (!guid[0] || guid[strspn(guid, "0123456789abcdef-")] || strlen(guid) >= CDP_ID_SIZE ||
        client->downloads.count == UNFINISHED_MAX)
        return NULL;
    struct cdp_download *download = NEW(struct cdp_download);
    text_copy(download->guid, sizeof(download->guid), guid);
    download->pages = json_array();
    LIST_INSERT_HEAD(&client->downloads.unfinished, download, in_client);
    client->downloads.count++;
    return download;
}

static void note_announcement(struct cdp_client *client, struct cdp_download *download,
                              const struct cdp_session *session, const char *frame)
{
    const char *context = session ? session->context : context_of_frame(client, frame);
    if (session || json_array_size(download->pages) == 0)
        json_replace(&download->behavior, json_incref(behavior_in(client, context)));
    if (session && !json_array_has_string(download->pages, session->id))
        json_array_append_new(download->pages, json_string(session->id));
}

void cdp_downloads_on_event(struct cdp_client *client, const struct cdp_session *session,
                            const struct cdp_message *event)
{
    struct error err;
    json_auto_t *params = cdp_message_body(event, &err);
    const char *guid = json_get_string(params, "guid", "");
    const char *state = json_get_string(params, "state", NULL);
    bool begins = text_ends_with(event->method, "WillBegin");
    struct cdp_download *download = download_find(client, guid);
    if (!download && begins)
        download = download_begin(client, guid);
    if (!download || download->spooled)
        return;

    if (begins)
        note_announcement(client, download, session, json_get_string(params, "frameId", NULL));
    if (!begins && !text_equal(state, "inProgress")) {
        download->spooled = true;
        if (text_equal(state, "completed") || download->record)
            download_advance(client, download);
        else
            download_end(client, download, NULL);
    } else if (session) {
        cdp_client_send(client, *event);
    } else {
        send_browser_event(client, event->method, params);
    }
}
