/* A thread that runs one function whenever it is asked to. */
#pragma once

#include "common/error.h"

struct chore;

struct chore *chore_new(void (*run)(void *owner), void *owner, struct error *err);
/* Waits for a run that was asked for. Accepts NULL. */
void chore_free(struct chore *chore);

/* Asks for a run that begins after now. Requests that wait count as one. */
void chore_request(struct chore *chore);
/* Waits for a run that has begun, and calls off one that has not. */
void chore_recall(struct chore *chore);
