/* A session from the inside. The worker owns one of each part below and wires them together; the
 * parts that live outside this folder know nothing of each other. Nothing here is freed: the
 * process ends with the session. */
#pragma once

#include "common/timer.h"
#include "server/protocol/limits.h"
#include "server/protocol/order.h"

enum worker_phase {
    WORKER_STARTING,
    WORKER_RUNNING,
    WORKER_ENDED,
};

/* What the last input was, which decides whether the next one waits for it. */
enum last_input {
    INPUT_OTHER,
    INPUT_HELD, /* it left a key or a button down */
    INPUT_TEXT, /* with no line break */
};

struct worker {
    uv_loop_t *loop;
    int replay;  /* its file, which the supervisor hands over as the session starts */
    int scanner; /* or -1 */
    enum worker_phase phase;
    struct link *guest, *server; /* `server` is NULL while none is connected */
    struct stream *event_stream, *starting;

    struct order order;    /* of the latest `warm`, `start` or `restore` */
    bool is_new;           /* it has been told to warm or to start, rather than to restore */
    struct limits limits;  /* from the order, whatever a later daemon is started with */
    struct policy *policy; /* NULL in the pool, as is `proxy` */
    json_t *page;
    json_t *resized; /* {width, height}, or NULL if the screen is as the order has it */
    json_t *secrets; /* an array of their descriptions, which hold no value */

    struct mirror *mirror;
    struct screenshot_encoder *encoder;
    struct settle *settle;
    uint64_t last_mark; /* the screen as the agent last saw it or acted on it */
    enum last_input last_input;
    struct flush *flush; /* on behalf of `settle` */
    struct cdp *cdp;
    struct downloads *downloads;
    struct proxy *proxy;

    struct supervisor_link *supervisor;
    struct handshake *handshake;
    struct lifecycle *lifecycle;
    struct events *events, *unstarted_events; /* the second until the session starts */
    struct calls *calls;
    struct timings *timings;
    struct control *control;
    struct approvals *approvals;
    struct viewers *viewers;
    struct clients *clients;
    struct expiry *expiry;
    struct sleep *sleep;
    struct extensions *extensions;
    struct page_text *page_text;
    struct ports *ports;
    struct usage *usage; /* NULL until it is first needed */
    struct volumes *volumes;
    json_t *notices;

    int64_t started_ms;
    struct timer deadline; /* for its order to come, and at the end for the last answers to go */
    struct timer heartbeat, ending;
    bool heartbeat_unanswered;
    struct error end; /* its message is the reason */
    json_t *ended_by;
};

void worker_init(struct worker *worker);
/* Both end the session on the loop's next turn. The first reason stands. */
void worker_end(struct worker *worker, const char *reason, json_t *actor);
void worker_fail(struct worker *worker, const char *context, const struct error *err);

/* Whether a guest that stops answering fails the session. */
void worker_watch_guest(struct worker *worker, bool watch);
/* The session is in use: its idle timeout starts over. */
void worker_touch(struct worker *worker);
json_t *worker_status(struct worker *worker);
/* Tells the server of a change in control, page, policy or what waits for a person. */
void worker_report(struct worker *worker);
/* Something that the agent cannot see, for its next result. Steals `notice`: {type, message, ...}.
 */
void worker_notice(struct worker *worker, json_t *notice);
/* A call to the guest whose answer nobody needs. */
void worker_tell_guest(struct worker *worker, json_t *head);
