/* Keeps the browser's extensions in step with the session: it has those of the policy, and none
 * while a person has control. */
#pragma once

#include "server/worker/call.h"

struct extensions *extensions_new(struct worker *worker);

/* The guest has said hello, and the worker is connected to its browser. A `used` guest may have
 * extensions that remember another session or worker, so they are installed anew. */
void extensions_connect(struct extensions *extensions, bool used);
/* The guest is being replaced. Nothing happens until extensions_connect(). */
void extensions_disconnect(struct extensions *extensions);

/* Call it when the holder of control has changed. */
void extensions_update(struct extensions *extensions);
/* Call it when the policy has changed, before CDP clients are disconnected for it. */
void extensions_check_policy(struct extensions *extensions);

/* `err` is NULL once the browser has what it should. */
typedef void extensions_done(void *owner, const struct error *err);

struct extensions_wait {
    struct extensions *extensions;
    extensions_done *done;
    void *owner;
    struct extensions_wait *next;
};

/* Returns false if there is nothing to wait for. Otherwise `done` comes once, from the loop, and
 * `wait` must last until then. */
bool extensions_await(struct extensions *extensions, struct extensions_wait *wait,
                      extensions_done *done, void *owner);
/* The same for a call, whose `state` it uses. */
bool extensions_hold_call(struct call *call, extensions_done *done);

/* The guest's stream `extension_cdp`. */
void extensions_accept(struct worker *worker, struct stream *stream, json_t *head);
