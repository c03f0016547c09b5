/* Finds the word that a person most likely meant. */
#pragma once

#include <stddef.h>

/* Start with {typed}, and offer every valid word. The strings are borrowed. */
struct suggestion {
    const char *typed;
    const char *word; /* NULL while none is close */
    size_t distance;
};

void suggestion_offer(struct suggestion *best, const char *word);
