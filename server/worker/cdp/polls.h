/* Learns which requests a page makes by itself, again and again, so that an action is not kept
 * waiting for one that only happened to begin after it. Pure. */
#pragma once

#include "common/memory.h"

/* When the table is full, the least recently used entry is replaced. */
#define POLLS_MAX 128

/* Hashes that name what a request asks for. They leave out digits, where a poll has its time or its
 * cursor. */
struct endpoint {
    uint64_t path;  /* of the URL up to its query */
    uint64_t whole; /* of the URL and the body */
};

enum poll_verdict {
    POLL_NONE,
    POLL_REPEATED, /* it repeats, but perhaps because of an action */
    POLL_FREQUENT, /* it repeats without any action */
    POLL_LONG,     /* the server holds it open, or it starts as a background one ends */
};

/* Zeroed, it knows nothing. */
struct polls {
    struct poll {
        struct endpoint endpoint;
        int64_t started_ms, gap_ms;
        int64_t ended_ms; /* of one that nobody waited for, until another follows it */
        int repeats;
        bool unprompted, held_open;
    } known[POLLS_MAX];
};

struct endpoint endpoint_of(const char *url, const char *body);

/* `prompted` says that an action is under way. */
enum poll_verdict polls_note_start(struct polls *polls, struct endpoint endpoint, bool prompted,
                                   int64_t now_ms);
/* For a request that nobody was waiting for. */
void polls_note_end(struct polls *polls, struct endpoint endpoint, int64_t lasted_ms,
                    int64_t now_ms);
/* For when a wait has given up: every repeating request counts as background from now on. */
void polls_mark_unprompted(struct polls *polls);
