/* Reads from the X server what has been drawn since the last time. Only grabber_open() waits for
 * the server. Any thread may use a grabber, one at a time. */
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
    const uint32_t *pixels; /* of `area`, with no padding; NULL if they are in the caller's file */
    int pointer_x, pointer_y;
    const struct cursor_shape *cursor; /* NULL unless it has changed */
};

enum grab_status {
    GRAB_WAITING,
    GRAB_DONE,
    GRAB_FAILED,
};

/* Takes over `file`, at whose start the X server is to put the pixels. With -1 it makes its own. */
struct grabber *grabber_open(const char *display, int file, struct error *err);
void grabber_close(struct grabber *grabber);

/* Readable when a waiting grab can go on, or else when grabber_poll() has events to read. */
int grabber_fd(const struct grabber *grabber);
/* True if a grab may find something new, or would fail. */
bool grabber_poll(struct grabber *grabber);

/* Starts a grab or goes on with it. The first, and the first after a resize, has the whole screen.
 * While `pixels_in_use`, the last grab's are left alone, and one that has new ones waits. */
enum grab_status grabber_grab(struct grabber *grabber, bool pixels_in_use, struct grab *grab,
                              struct error *err);
