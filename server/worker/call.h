/* One call of a method. Whatever its source, it takes the same path: check the role and the fields,
 * wait its turn and for the last action to take effect, check control, apply the policy, record,
 * act, observe, record the result.
 *
 * A call's outcome is {"result": ...} or {"error": {code, message, performed}}. */
#pragma once

#include "server/protocol/methods.h"
#include "server/worker/screen/settle.h"
#include "server/worker/sleep.h"
#include "server/worker/worker.h"

enum call_phase {
    CALL_QUEUED,
    CALL_HELD_BACK, /* until the session wakes, the last action takes effect, or its element is
                       found */
    CALL_CONFIRMING,
    CALL_RUNNING,
    CALL_OBSERVING,
};

/* The HTTP request of a call that takes or gives plain bytes. */
struct raw_io {
    struct stream *stream;
    bool answered;       /* raw_io_answer() was called, so the result is not sent */
    struct buffer input; /* what has come of the body */
    bool input_ended;
};

/* Where a call comes from. Nothing is stolen. */
struct call_source {
    json_t *actor;
    const char *key;       /* for idempotency, or NULL */
    struct client *client; /* the control socket, or NULL */
    json_t *rpc_id;
    struct raw_io *raw_io; /* or NULL */
};

struct call {
    struct worker *worker;
    const struct method *method;
    json_t *params, *actor, *rpc_id;
    struct token caller;
    struct client *client;
    struct raw_io *raw_io;
    bool by_person, private; /* made by the person in control, and in a private takeover */
    bool interrupted;        /* a person has had control since it was made */
    bool cut_short;          /* it may have had an effect, even if its error is a refusal */
    bool followed;           /* it has waited for the action before it */
    bool looked_up;          /* `element` is as the page has it now */
    bool masked;             /* a secret's value was taken out of its result */
    bool acting;             /* settle_begin() was called for it, and not yet settle_acted() */
    bool following;          /* a background command, so it does not count as in flight */
    enum call_phase phase;
    int64_t seq;            /* of its `call` event */
    uint64_t mark;          /* the screen before it acted */
    json_t *result;         /* while it waits for the screen */
    json_t *element;        /* {ref, role, name, context?, url} of what it sends input to */
    json_t *unsettled;      /* what a screenshot gave up waiting for */
    json_t *public_outcome; /* recorded in place of the one that its client gets */
    uint64_t started_ns;

    struct job *job; /* or, inside a batch or a dialect: */
    struct call *parent, *child;
    void (*on_child)(struct call *parent, json_t *outcome);
    char *intent;
    char *approved; /* the id of the approval that let it be queued again */

    /* What a method waits for. It clears each one that completes; the rest end with the call. */
    struct stream *guest;
    struct mirror_sync *sync;
    struct settle_wait *settle;
    struct cdp_call *cdp, *upload;
    struct typing *typing;
    struct download_call *download;
    struct approval *approval;
    struct sleep_hold hold;
    struct timer timer;
    void (*on_timer)(struct call *call);
    void (*on_flow)(struct call *call);   /* the client sent more, or can take more */
    void (*on_denied)(struct call *call); /* a person has refused it, and it is about to fail */
    void (*on_fail)(struct call *call, json_t *error); /* it may set `public_outcome` */
    void *state;
    void (*free_state)(void *state);

    TAILQ_ENTRY(call) in_calls;
};

/* It joins the worker's queue, which begins it in its turn. Borrows `params`. */
struct call *call_new(struct worker *worker, const struct method *method, json_t *params,
                      const struct call_source *source);
void call_begin(struct call *call);
/* Whether control and the policy, as they are now, let it begin or go on. */
bool call_allowed(struct call *call, struct error *err);
/* Whether this is a driver's own use of the session, as opposed to someone watching it. */
bool call_is_driving(const struct call *call);
/* An admin may act as the guest's root, and so may anyone if the policy has `sudo`. */
bool call_may_be_root(const struct call *call, struct error *err);
/* Whether the policy wants an approval that it does not have. */
bool call_needs_confirming(const struct call *call);
/* Whether its client, on a control socket or a raw call, is behind with reading. */
bool call_client_congested(const struct call *call);

/* These free the call. `result` is stolen, and NULL means {}. */
void call_finish(struct call *call, json_t *result);
void call_fail(struct call *call, const struct error *err);
/* Fails it from outside, when it may already have had an effect. */
void call_cut_short(struct call *call, const struct error *err);
/* The same, shaped as the callback of a guest op, a CDP call or a download call, which it clears.
 * `result` is borrowed. */
void call_on_result(void *call, json_t *result, const struct error *err);

/* Opens a stream to the guest, whose head is `op` and a copy of `params`. */
void call_guest(struct call *call, const char *op, json_t *params, const struct stream_ops *ops);
void call_set_timer(struct call *call, uint64_t ms, void (*on_timer)(struct call *call));
/* {"error": ...} for a call that was not performed. */
json_t *call_refusal(const struct error *err);
/* Starts an answer of plain bytes. Steals `head`: {type, size?, seq?, attachment?}. */
void raw_io_answer(struct raw_io *raw_io, json_t *head);
/* A whole answer of plain bytes. */
void raw_io_send(struct raw_io *raw_io, const char *type, const struct buffer *bytes);

/* Whether it is one of the actions of a vendor's call. */
bool call_in_dialect(const struct call *call);
