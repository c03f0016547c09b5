/* The `watch_open`, `watch_read` and `watch_close` ops. A watch keeps the changes in a folder until
 * they are read. One that cannot tell them all ends, and says why after the last that it has. */
#pragma once

#include "common/link.h"
#include "common/list.h"

struct watches {
    uv_loop_t *loop;
    TAILQ_HEAD(, watch) all; /* the one that was read longest ago comes first */
    bool taken_over;
};

void watches_init(struct watches *watches, uv_loop_t *loop);

void watches_open(struct watches *watches, struct stream *stream, const json_t *head);
void watches_read(struct watches *watches, struct stream *stream, const json_t *head);
void watches_close(struct watches *watches, struct stream *stream, const json_t *head);

/* A takeover ends every watch, and the handback closes those that the person opened. */
void watches_set_taken_over(struct watches *watches, bool taken_over);
