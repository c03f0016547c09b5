/* `deskbox connect`: a port on loopback that stands for a session's browser, and carries files both
 * ways. docs/cdp.md describes it. This is what its files share.
 *
 * CDP passes on the loop. Requests to the API block, so they run as tasks on threads. */
#pragma once

#include "server/cli/client.h"
#include "server/daemon/http/http.h"
#include "server/protocol/limits.h"
#include "server/protocol/token.h"

#define CONNECT_KEY_SIZE 33
#define CONNECT_TOKEN_SIZE 4096

/* A session on the server, and the token that drives it. */
struct remote {
    char id[NAME_SIZE];
    char token[CONNECT_TOKEN_SIZE];
};

/* Each lane has one thread, so its tasks keep their order and share its state without a lock. */
enum lane {
    LANE_SESSION,
    LANE_DOWNLOADS,
    LANE_UPLOADS,
    LANE_COUNT,
};

struct bridge {
    uv_loop_t *loop;
    json_t *create;        /* the fields of a new session, or NULL if one was named */
    const char *downloads; /* the folder for a client that names none */
    int port;              /* as it was asked for, or 0 */
    char key[CONNECT_KEY_SIZE];

    struct limits limits;
    struct http http;
    struct lws_context *upstreams;
    struct thread_pool *lanes[LANE_COUNT];
    atomic_bool stopping;
    bool used; /* a CDP client has connected */

    struct remote session; /* belongs to LANE_SESSION */
    json_t *saved;         /* belongs to LANE_DOWNLOADS: the files so far, so none is saved twice */
};

struct task {
    struct bridge *bridge;
    struct remote session;
    json_t *input; /* stolen */
    /* On the lane's thread. It returns the result, or NULL with `err` set. */
    json_t *(*work)(struct task *task, struct error *err);
    /* On the loop, exactly once. The task is then freed. */
    void (*done)(struct task *task);
    void *owner;
    const atomic_bool *cancelled; /* by default the bridge's `stopping` */

    json_t *result;
    struct error err;
};

/* connect_session.c */
void task_start(enum lane lane, const struct task *task);
/* Sends `request` to `route` of the task's session. It ends early if the task is cancelled. */
json_t *task_request(const struct task *task, const char *route, struct client_request request,
                     struct error *err);
/* Sets the task's session to the bridge's, which it starts if there is none or that has ended. */
json_t *task_find_session(struct task *task, struct error *err);
/* Ends the session if the bridge started it. */
void bridge_end_session(struct bridge *bridge);

/* connect_files.c. The input is {download, folder, guid?}, and the result {filePath}. */
json_t *task_save_download(struct task *task, struct error *err);
/* The input is a command, and the result is that command with the guest's paths for its files. */
json_t *task_upload_files(struct task *task, struct error *err);
/* The list of files in a command that gives some to a page, or NULL. */
json_t *command_files(const json_t *command);

/* connect_listener.c */
bool bridge_listen(struct bridge *bridge, struct error *err);
/* The browser's WebSocket. The caller frees it. */
char *bridge_address(const struct bridge *bridge);

/* connect_relay.c. Accepts a client of the browser, or of one `target`. */
void relay_accept(struct bridge *bridge, struct request *request, const char *target);
