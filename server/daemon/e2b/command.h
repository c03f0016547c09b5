/* A call of `exec` or `process` whose output comes as it is written, with secrets masked. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/daemon/sessions/session.h"
#include "server/protocol/methods.h"

/* All that these are given is borrowed. Each may stop the command_call and free its owner. */
struct command_ops {
    /* Only if it follows, and then first: the command's {process, pid, terminal}. */
    void (*on_start)(void *owner, const json_t *status);
    /* `channel` is TERMINAL_OUTPUT or TERMINAL_ERRORS. */
    void (*on_output)(void *owner, enum terminal_channel channel, const uint8_t *data, size_t size);
    /* The method's result without the output, or else `err`. */
    void (*on_end)(void *owner, const json_t *result, const struct error *err);
};

/* Embed it in its owner, and set the first two members. */
struct command_call {
    const struct command_ops *ops;
    void *owner;
    struct stream *stream; /* NULL unless it is under way */
};

/* Calls `method` as the request's token. Steals `params`, which ask it to stream or to follow. */
void command_call_start(struct command_call *call, struct session *session,
                        const struct request *request, const char *method, json_t *params);
/* While it is paused, the command soon has to wait with its output. */
void command_call_pause(struct command_call *call, bool paused);
/* Kills a command in the foreground, and leaves a followed one running. No callback follows. */
void command_call_stop(struct command_call *call);
