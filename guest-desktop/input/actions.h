/* The ops that run on the input thread, from their JSON parameters to their JSON results. */
#pragma once

#include "guest-desktop/input/clipboard.h"
#include "guest-desktop/input/keyboard.h"
#include "guest-desktop/input/pointer.h"

/* Everything that the input thread owns. */
struct devices {
    struct x11 x11;
    struct keyboard keyboard;
    struct pointer pointer;
    struct clipboard clipboard;
};

/* Adds its fields, if it has any, to `result`. */
typedef bool action_fn(struct devices *devices, const json_t *params, json_t *result,
                       struct error *err);

/* The action behind an op, or NULL. */
action_fn *action_find(const char *op);
/* Returns the result once the X server has the input, and leaves down only what is meant to be. */
json_t *action_run(action_fn *action, struct devices *devices, const json_t *params,
                   struct error *err);

/* Waits until the focused program has read its input. It only waits, so other jobs cut it short. */
action_fn action_flush;

/* These actions have no op. They handle a message of `person`, that stream's end, and a reset. */
action_fn action_person, action_person_left, action_reset;
