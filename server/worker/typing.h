/* Typing a call's `text` or `secret`, for `type` and `fill`. */
#pragma once

#include "server/worker/call.h"

/* Whether the call has one of the two, in a form that may be typed. */
bool typing_check(const struct call *call, struct error *err);
/* Whether every character of `text` has a key. */
bool typing_check_characters(const char *text, struct error *err);
/* Calls `done` once the program has the text, or fails the call. It uses the call's timer. */
void typing_start(struct call *call, void (*done)(struct call *call));
/* Accepts NULL. */
void typing_free(struct typing *typing);
