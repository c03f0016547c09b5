/* Intrusive lists: the C library's <sys/queue.h>, with the one macro that glibc leaves out. */
#pragma once

#include <sys/queue.h>

/* The body may remove `item`, and only `item`. */
#define TAILQ_FOREACH_SAFE(item, head, field)         \
    for (typeof(item) following_ = TAILQ_FIRST(head); \
         ((item) = following_) && (following_ = TAILQ_NEXT(item, field), 1);)
