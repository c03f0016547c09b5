/* Separates what an action draws from ambient motion: what was moving before it, such as a video, a
 * spinner or a clock. It goes by when each tile has changed. The caller gives the time. */
#pragma once

#include "common/picture.h"

/* Zeroed, it has seen nothing. */
struct motion {
    struct tile_history *tiles;
    int columns, rows;
    uint64_t generation;
    bool any_ambient;
};

void motion_free(struct motion *motion);

/* Takes in a frame. Returns whether it changed anything but the ambient motion. */
bool motion_note(struct motion *motion, const struct picture *picture, int64_t now_ms);
/* Passes over a frame that does not count, such as a caret's blink. */
void motion_skip(struct motion *motion, const struct picture *picture);

/* An action begins: whatever is moving now is ambient. */
void motion_begin(struct motion *motion, int64_t now_ms);
/* The action has had its effect, and what it drew is not to be taken for ambient later. */
void motion_end(struct motion *motion);
/* If ambient motion has stopped, and about as much has begun elsewhere, the action has only moved
 * it, as scrolling does. It is then ambient in its new place, and this returns true. */
bool motion_follow(struct motion *motion, int64_t now_ms);
/* Whether some ambient motion is quick enough to keep the guest at work. */
bool motion_is_busy(const struct motion *motion, int64_t now_ms);
