/* The reading of a request's body: its framing, its limit, its pace and its timeout.
 *
 * libwebsockets does not know chunks. It passes their bytes on as a body of 100 MiB, and 4.1 stops
 * there. So they are decoded here, a long body is read from the socket directly, and the connection
 * ends with the answer: nothing that follows the last chunk is ever taken for a request. */
#pragma once

#include "server/daemon/http/body.h"

#include <uv.h>

struct request;

/* Lives in its request. */
struct intake {
    /* A piece of the body, which may be empty. The request's `unread` is false for the last. */
    void (*on_piece)(struct request *request, const void *data, size_t size);
    /* In place of the rest, once `refusal` is set. */
    void (*on_refusal)(struct request *request);
    struct error *refusal;

    struct body framing;
    struct buffer undecoded;
    uint64_t arrived, decoded, most;
    const char *limit_name;
    bool may_be_silent;
    bool unreadable; /* libwebsockets expects no body, and would take this one for a request */

    bool library_stopped;
    uv_poll_t *poll; /* while the socket is read directly, through `fd` */
    int fd;
};

/* From the request's headers. Set the two callbacks first. */
bool intake_open(struct request *request, struct error *err);
/* Once the body turns out to be needed. If it cannot be had, on_refusal comes. */
bool intake_check_readable(struct request *request);
/* Takes what libwebsockets has read. */
void intake_feed(struct request *request, const void *data, size_t size);
/* Gives the client its time to send more, if the server waits for that, and else no timeout. */
void intake_set_timeout(struct request *request);
/* libwebsockets starts its timeout anew after each piece, even the last chunk or one that made the
 * handler pause. This takes that back, and refuses the rest of a body whose token is gone. Call
 * it each second. */
void intake_review(struct request *request);
/* When the connection is done with the request. */
void intake_close(struct intake *intake);
