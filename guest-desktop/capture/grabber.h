/* Reads from the X server what has been drawn since the last time. Any thread may use a grabber,
 * one at a time. All but grabber_fd() and grabber_poll() wait for the server. */
#pragma once

#include "common/error.h"
#include "common/picture.h"
#include "common/screen_wire.h"

struct grabber;

struct cursor_shape {
    int width, height, hot_x, hot_y;
    uint32_t pixels[SCREEN_CURSOR_EDGE * SCREEN_CURSOR_EDGE];
};

/* The screen at one instant. The pointers are valid until the next grab. */
struct grab {
    int width, height;
    struct rect area;       /* whole tiles, around all that was drawn; empty if nothing was */
    const uint32_t *pixels; /* of `area`, with no padding */
    int pointer_x, pointer_y;
    const struct cursor_shape *cursor; /* NULL unless it has changed */
};

struct grabber *grabber_open(const char *display, struct error *err);
void grabber_close(struct grabber *grabber);

/* Readable when grabber_poll() has something to learn. */
int grabber_fd(const struct grabber *grabber);
/* True if a grab may find something new, or would fail. */
bool grabber_poll(struct grabber *grabber);

/* The first grab, and the first after a resize, has the whole screen. */
bool grabber_grab(struct grabber *grabber, struct grab *grab, struct error *err);
