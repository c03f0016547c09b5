/* A thread that runs one function whenever it is asked to. */
#pragma once

#include "common/error.h"

struct errand;

struct errand *errand_new(void (*run)(void *owner), void *owner, struct error *err);
/* Waits for a run that was asked for. Accepts NULL. */
void errand_free(struct errand *errand);

/* Asks for a run that begins after now. Requests that wait count as one. */
void errand_request(struct errand *errand);
/* Waits for a run that has begun, and calls off one that has not. */
void errand_recall(struct errand *errand);
