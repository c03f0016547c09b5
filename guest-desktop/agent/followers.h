/* The streams that get a background job's output as it comes. The slowest sets the job's pace, so
 * none misses any. One that the host closes leaves by itself, and the job goes on. */
#pragma once

#include "guest-desktop/agent/job.h"

struct followers {
    struct job *job;
    json_t *(*describe)(const void *owner); /* gives the job's status */
    const void *owner;
    TAILQ_HEAD(, follower) all;
};

/* If it `types`, its messages are those of a `pty`. If the host ends the stream, it is closed with
 * the status. */
void followers_add(struct followers *followers, struct stream *stream, bool types);
/* Sends the status, with which each follower's messages begin, to those that have not had it. */
void followers_announce(struct followers *followers);
/* False if nobody follows. */
bool followers_send(struct followers *followers, enum channel channel, const uint8_t *data,
                    size_t size);
/* The terminal takes input again. */
void followers_resume(struct followers *followers);
/* Closes them all with the status, or with `err` if that is not NULL. */
void followers_close(struct followers *followers, const struct error *err);
