/* Chromium's DevTools pipe, across the guest's `cdp` stream. It numbers every request, so that
 * replies find whoever asked, and keeps the tree of sessions, so that events find their listener.
 *
 * Sessions are named by id; "" is the pipe's own. `params` is stolen, and may be NULL. */
#pragma once

#include "common/link.h"
#include "common/list.h"
#include "server/worker/cdp/message.h"

struct cdp_pipe;
struct cdp_session;

/* Receives the events of a session and of those attached through it. Any of these may be NULL. */
struct cdp_listener {
    void (*on_event)(void *owner, struct cdp_session *session, const struct cdp_message *event);
    /* `params` is that of Target.attachedToTarget, which then goes to on_event as well. */
    void (*on_attached)(void *owner, struct cdp_session *session, const json_t *params);
    void (*on_detached)(void *owner, const struct cdp_session *session);
};

struct cdp_session {
    char id[CDP_ID_SIZE], target[CDP_ID_SIZE];
    char context[CDP_ID_SIZE]; /* the browser context of its target, or empty */
    bool is_page, in_extension;
    struct cdp_session *parent;
    const struct cdp_listener *listener;
    void *owner;
    TAILQ_ENTRY(cdp_session) in_pipe;
    bool detached;
    unsigned console_calls; /* of one of Deskbox's own, since its log was last read */

    /* What a client has done with the session. */
    bool wants_downloads, emulates_focus;
    int64_t held_since_ms; /* when its target began to wait for this client to let it run, or 0 */
};

TAILQ_HEAD(cdp_session_list, cdp_session);

struct cdp_pipe_ops {
    struct cdp_listener root;
    /* A new stream is open, to a Chromium that may still be starting. */
    void (*on_open)(void *owner);
    /* It closed. Next, every request fails and every session ends. */
    void (*on_close)(void *owner, const struct error *why);
    void (*on_drain)(void *owner);
};

typedef void cdp_reply_fn(void *owner, json_t *result, const struct error *err);
/* `reply` has the id and session of the command. It is NULL if the session ended first. */
typedef void cdp_relay_fn(void *owner, const struct cdp_message *reply);

struct cdp_pipe *cdp_pipe_new(uv_loop_t *loop, const struct cdp_pipe_ops *ops, void *owner);
void cdp_pipe_connect(struct cdp_pipe *pipe, struct link *guest);
/* Ends as if Chromium had gone, and stays so until it is connected again. */
void cdp_pipe_disconnect(struct cdp_pipe *pipe, const struct error *why);
void cdp_pipe_free(struct cdp_pipe *pipe);
bool cdp_pipe_congested(const struct cdp_pipe *pipe);

/* Parents come before their children. */
const struct cdp_session_list *cdp_pipe_sessions(const struct cdp_pipe *pipe);
struct cdp_session *cdp_pipe_session(const struct cdp_pipe *pipe, const char *id);

/* While the pipe is closed, these four do nothing. */
void cdp_pipe_tell(struct cdp_pipe *pipe, const char *session, const char *method, json_t *params);
void cdp_pipe_ask(struct cdp_pipe *pipe, const char *session, const char *method, json_t *params,
                  cdp_reply_fn *reply, void *owner);
void cdp_pipe_forward(struct cdp_pipe *pipe, const struct cdp_message *command, cdp_relay_fn *relay,
                      void *owner);
/* Gives `owner` a session of its own with `target`, or with the browser if that is NULL. The result
 * is {sessionId}. */
void cdp_pipe_attach(struct cdp_pipe *pipe, const char *target, const struct cdp_listener *listener,
                     cdp_reply_fn *reply, void *owner);

/* Drops the requests of `owner` and detaches its sessions. It gets no more callbacks. */
void cdp_pipe_forget(struct cdp_pipe *pipe, const void *owner);

void cdp_message_send(struct stream *stream, const struct cdp_message *message);
