/* One CDP client of the bridge, with a WebSocket of its own to the server. Messages pass unchanged,
 * but for those that name files.
 *
 * The relay begins with Deskbox.carryDownloads. The worker then sends Deskbox.downloadChanged for
 * each of the client's downloads, and tells the client that a released one has ended only after the
 * relay's Deskbox.finishDownload. */
#include "server/cli/connect.h"

#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/cli/upstream.h"
#include "server/daemon/http/socket.h"

#define UPLOADS_WAITING_MAX 256
#define FOLDERS_MAX 1024
#define EXAMINED_MAX MIB
#define RPC_SERVER_ERROR (-32000)
#define OWN_ID -2147483647 /* NOLINT(bugprone-macro-parentheses): it is also made text */
/* The worker writes every envelope anew, so a message can be known by how it begins. */
#define OWN_REPLY "{\"id\":" TEXT_OF(OWN_ID) ","
#define DOWNLOAD_EVENT "{\"method\":\"Deskbox.downloadChanged\","

struct relay {
    struct bridge *bridge;
    struct socket *socket; /* these two are NULL once either side has left */
    struct upstream *upstream;
    struct remote session;
    size_t tasks;
    atomic_bool closed; /* which ends its upload, and withdraws any question about that */

    struct buffer input;
    json_t *folders;      /* as keys: those that the client has named for its downloads */
    json_t *uploads;      /* the commands that name files, oldest first; the first is under way */
    json_t *dragged;      /* [local paths, the guest's] of the drag that is under way, or NULL */
    struct error refusal; /* of the last upload, if that failed */
};

static void relay_release(struct relay *relay)
{
    if (relay->socket || relay->tasks > 0)
        return;
    buffer_free(&relay->input);
    json_decref(relay->folders);
    json_decref(relay->uploads);
    json_decref(relay->dragged);
    free(relay);
}

/* The caller then calls relay_release(). */
static void relay_close(struct relay *relay, const struct error *why)
{
    relay->closed = true;
    if (relay->socket && why && !relay->bridge->stopping)
        log_warning("a client was disconnected: %s", why->message);
    if (relay->socket)
        socket_close(STEAL(relay->socket), why);
    upstream_close(STEAL(relay->upstream));
}

static void relay_start_task(struct relay *relay, enum lane lane, struct task task)
{
    task.bridge = relay->bridge;
    task.session = relay->session;
    task.owner = relay;
    relay->tasks++;
    task_start(lane, &task);
}

static void relay_end_task(struct relay *relay)
{
    relay->tasks--;
    relay_release(relay);
}

static void send_to_server(struct relay *relay, const json_t *command)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, command);
    if (relay->upstream)
        upstream_send(relay->upstream, text.data, text.length);
}

/* Steals `params`. */
static void tell_server(struct relay *relay, const char *method, json_t *params)
{
    json_auto_t *command =
        json_pack("{si ss so}", "id", OWN_ID, "method", method, "params", params);
    send_to_server(relay, command);
}

static void refuse(struct relay *relay, const json_t *command, const struct error *why)
{
    AUTO_FREE char *message =
        xasprintf("Deskbox refused %s: %s", json_get_string(command, "method", ""), why->message);
    json_auto_t *reply =
        json_pack("{sO* s{si so ss} sO*}", "id", json_object_get(command, "id"), "error", "code",
                  RPC_SERVER_ERROR, "message", json_lossy_text(message), "data",
                  error_name(why->code), "sessionId", json_object_get(command, "sessionId"));
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, reply);
    if (relay->socket)
        socket_write(relay->socket, text.data, text.length, false, true);
}

/* Downloads */

static void on_saved(struct task *task)
{
    const char *name = json_get_string(json_object_get(task->input, "download"), "name", "");
    json_t *params = task->result ? json_copy(task->result)
                                  : json_pack("{so}", "error", json_lossy_text(task->err.message));
    if (task->result)
        log_info("saved \"%s\" as %s", name, json_get_string(params, "filePath", ""));
    else
        log_warning("cannot save \"%s\": %s", name, task->err.message);
    json_object_set(params, "guid", json_object_get(task->input, "for"));
    tell_server(task->owner, "Deskbox.finishDownload", params);
    relay_end_task(task->owner);
}

/* The worker says which of the client's folders applies, and cannot add one. */
static void save_download(struct relay *relay, const json_t *params)
{
    const char *named = json_get_string(params, "downloadPath", "");
    json_t *guid = json_object_get(params, "guid");
    if (named[0] && !json_object_get(relay->folders, named)) {
        tell_server(
            relay, "Deskbox.finishDownload",
            json_pack("{sO* ss}", "guid", guid, "error", "the client named no such folder"));
        return;
    }
    bool by_guid = text_equal(json_get_string(params, "behavior", NULL), "allowAndName");
    json_t *input =
        json_pack("{sO* so sO* sO*}", "download", json_object_get(params, "download"), "folder",
                  json_string_nocheck(named[0] ? named : relay->bridge->downloads), "guid",
                  by_guid ? guid : NULL, "for", guid);
    relay_start_task(relay, LANE_DOWNLOADS,
                     (struct task){.input = input, task_save_download, on_saved});
}

static void on_download_changed(struct relay *relay, const json_t *params)
{
    const json_t *download = json_object_get(params, "download");
    const char *name = json_get_string(download, "name", "");
    const char *state = json_get_string(download, "state", "");
    AUTO_FREE char *server = client_url();
    if (text_equal(state, "released"))
        save_download(relay, params);
    else if (text_equal(state, "held"))
        log_info("\"%s\" is held. An operator decides at %s/console/#inbox, or with: deskbox "
                 "session release %s %s",
                 name, server, relay->session.id, json_get_string(download, "id", ""));
    else
        log_warning("\"%s\" %s: %s", name, text_equal(state, "failed") ? state : "was rejected",
                    json_get_string(download, "reason", "a person decided so"));
}

static void note_folder(struct relay *relay, const char *folder)
{
    json_object_del(relay->folders, folder);
    if (json_object_size(relay->folders) == FOLDERS_MAX)
        json_object_del(relay->folders, json_object_iter_key(json_object_iter(relay->folders)));
    json_object_set_new(relay->folders, folder, json_true());
}

/* Uploads */

static bool drag_goes_on(const json_t *command)
{
    const char *type = json_get_string(json_object_get(command, "params"), "type", NULL);
    return text_equal(type, "dragEnter") || text_equal(type, "dragOver");
}

static void upload_next(struct relay *relay);

static void on_uploaded(struct task *task)
{
    struct relay *relay = task->owner;
    /* Playwright shows no refusal, and tries again until it times out. */
    if (!task->result && !relay->closed && !text_equal(task->err.message, relay->refusal.message))
        log_warning("%s", task->err.message);
    relay->refusal = task->result ? (struct error){0} : task->err;
    if (task->result)
        send_to_server(relay, task->result);
    else
        refuse(relay, task->input, &task->err);
    if (task->result && drag_goes_on(task->input))
        relay->dragged = json_pack("[OO]", command_files(task->input), command_files(task->result));
    json_array_remove(relay->uploads, 0);
    upload_next(relay);
    relay_end_task(relay);
}

/* Every event of a drag names its files again, and they go only once. */
static void upload_next(struct relay *relay)
{
    json_t *command;
    while (relay->upstream && (command = json_array_get(relay->uploads, 0))) {
        json_auto_t *dragged = STEAL(relay->dragged);
        json_t *files = command_files(command);
        if (!json_equal(files, json_array_get(dragged, 0))) {
            relay_start_task(relay, LANE_UPLOADS,
                             (struct task){.input = json_incref(command),
                                           task_upload_files,
                                           on_uploaded,
                                           .cancelled = &relay->closed});
            return;
        }
        json_array_clear(files);
        json_array_extend(files, json_array_get(dragged, 1));
        send_to_server(relay, command);
        if (drag_goes_on(command))
            relay->dragged = STEAL(dragged);
        json_array_remove(relay->uploads, 0);
    }
}

static void queue_upload(struct relay *relay, json_t *command)
{
    if (json_array_size(relay->uploads) == UPLOADS_WAITING_MAX) {
        refuse(relay, command,
               ERROR(ERROR_RATE_LIMITED, "%d uploads are waiting already", UPLOADS_WAITING_MAX));
        return;
    }
    json_array_append(relay->uploads, command);
    if (json_array_size(relay->uploads) == 1 && relay->session.id[0])
        upload_next(relay);
}

/* The client's side */

/* A command that is not examined goes to the server as it is, which refuses any local path. */
static void on_command(struct relay *relay, const char *text, size_t length)
{
    struct error err;
    bool examined =
        length <= EXAMINED_MAX && (strstr(text, "\"files\"") || strstr(text, "\"downloadPath\""));
    json_auto_t *command = examined ? json_parse(text, length, &err) : NULL;
    const char *folder = json_get_string(json_object_get(command, "params"), "downloadPath", NULL);
    if (folder && text_ends_with(json_get_string(command, "method", ""), ".setDownloadBehavior"))
        note_folder(relay, folder);
    if (json_array_size(command_files(command)) > 0)
        queue_upload(relay, command);
    else
        upstream_send(relay->upstream, text, length);
}

static void on_client_data(void *owner, const uint8_t *data, size_t size, size_t offset,
                           bool binary, bool last)
{
    struct relay *relay = owner;
    buffer_append(&relay->input, data, size); /* The socket has a limit of its own. */
    if (!last)
        return;
    on_command(relay, buffer_text(&relay->input), relay->input.length);
    buffer_free(&relay->input);
    if (upstream_congested(relay->upstream))
        socket_pause(relay->socket, true);
}

static void on_client_drain(void *owner)
{
    struct relay *relay = owner;
    upstream_pause(relay->upstream, false);
}

static void on_client_close(void *owner)
{
    struct relay *relay = owner;
    relay->socket = NULL;
    relay_close(relay, NULL);
    relay_release(relay);
}

/* The server's side */

static void on_server_message(void *owner, const char *text, size_t length)
{
    struct relay *relay = owner;
    struct error err;
    if (text_after(text, DOWNLOAD_EVENT)) {
        json_auto_t *event = json_parse(text, length, &err);
        on_download_changed(relay, json_object_get(event, "params"));
    } else if (text_after(text, OWN_REPLY "\"error\"")) {
        relay_close(relay, ERROR(ERROR_UNSUPPORTED,
                                 "this session cannot carry files; upgrade the server, and start a "
                                 "new one"));
        relay_release(relay);
    } else if (!text_after(text, OWN_REPLY)) {
        socket_write(relay->socket, text, length, false, true);
        if (socket_congested(relay->socket))
            upstream_pause(relay->upstream, true);
    }
}

static void on_server_drain(void *owner)
{
    struct relay *relay = owner;
    socket_pause(relay->socket, false);
}

static void on_server_close(void *owner, const struct error *why)
{
    struct relay *relay = owner;
    relay->upstream = NULL;
    relay_close(relay, why);
    relay_release(relay);
}

static void on_session(struct task *task)
{
    struct relay *relay = task->owner;
    if (!task->result) {
        relay_close(relay, &task->err);
    } else if (relay->upstream && !relay->bridge->stopping) {
        relay->session = task->session;
        const char *target = json_string_value(task->input);
        AUTO_FREE char *id = client_escape(relay->session.id);
        AUTO_FREE char *page = client_escape(target ?: "");
        AUTO_FREE char *path =
            xasprintf("/v1/sessions/%s/cdp%s%s", id, target ? "/page/" : "", page);
        upstream_dial(relay->upstream, relay->bridge->upstreams, path, relay->session.token);
        upload_next(relay);
    }
    relay_end_task(relay);
}

void relay_accept(struct bridge *bridge, struct request *request, const char *target)
{
    static const struct socket_ops CLIENT = {on_client_data, on_client_drain, on_client_close};
    static const struct upstream_ops SERVER = {on_server_message, on_server_drain, on_server_close};
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.bridge = bridge, .folders = json_object(), .uploads = json_array()};
    bridge->used = true;
    relay->upstream = upstream_new(bridge->loop, &SERVER, relay);
    tell_server(relay, "Deskbox.carryDownloads", json_object());
    relay_start_task(relay, LANE_SESSION,
                     (struct task){.input = json_string(target), task_find_session, on_session});
    relay->socket = socket_accept(
        request, (struct message_limit){LIMIT_CDP_MESSAGE, "cdp_message_bytes"}, &CLIENT, relay);
}
