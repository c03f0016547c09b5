/* The numbers of the `screen` stream, which the guest's capture and the host's mirror share.
 * docs/screen.md gives the layout of each message. */
#pragma once

#include "common/limits.h"

#define SCREEN_VERSION 1
/* One link frame, so that a message is never reassembled. */
#define SCREEN_MESSAGE_MAX 65536
#define SCREEN_CURSOR_EDGE 96
/* The size of the file in which a guest that shares the host's kernel can hand over pixels. */
#define SCREEN_FILE_SIZE (4L * LIMIT_SCREEN_WIDTH * LIMIT_SCREEN_HEIGHT)
/* When a probe finds a busy program, END carries 255 minus the age of the youngest graphical
 * program, in this unit. The lowest value is 1, which means that age or older. */
#define SCREEN_AGE_UNIT_MS 100
#define SCREEN_AGE_MAX_MS (254L * SCREEN_AGE_UNIT_MS)

/* Host to guest. A request allows one frame, and replaces any that is still unanswered. */
enum screen_request {
    SCREEN_WATCH = 1, /* once something changes */
    SCREEN_SYNC = 2,  /* now, even if nothing has */
    SCREEN_PROBE = 3, /* likewise, and say whether any program is at work */
    SCREEN_TAKEN = 4, /* no request: the host is done with the pixels in the file */
};

/* Guest to host, in this order within a frame. Only the last is required. */
enum screen_message {
    SCREEN_SIZE = 1,
    SCREEN_SCROLL = 2,
    SCREEN_TILES = 3, /* any number of these */
    SCREEN_CURSOR = 4,
    SCREEN_END = 5,
    SCREEN_AREA = 6, /* in place of SCROLL and TILES: the pixels are in the file */
};
