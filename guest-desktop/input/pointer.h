/* Moves the pointer and presses its buttons, and remembers who holds which. */
#pragma once

#include "guest-desktop/input/holder.h"
#include "guest-desktop/input/x11.h"

/* X's numbers. */
enum button {
    BUTTON_LEFT = 1,
    BUTTON_MIDDLE,
    BUTTON_RIGHT,
    BUTTON_WHEEL_UP,
    BUTTON_WHEEL_DOWN,
    BUTTON_WHEEL_LEFT,
    BUTTON_WHEEL_RIGHT,
    BUTTON_BACK,
    BUTTON_FORWARD,
};

struct point {
    int x, y;
};

struct pointer {
    struct x11 *x11;
    struct xdo *xdo;
    struct point sent_to, pressed_at; /* the last motion, and the last press */
    int64_t pressed_ms;
    uint8_t held[BUTTON_FORWARD + 1]; /* enum holder */
};

bool pointer_init(struct pointer *pointer, struct x11 *x11, struct error *err);

struct point pointer_position(struct pointer *pointer);
/* While the agent holds a button this is part of a drag, and takes the steps that one needs. */
void pointer_move(struct pointer *pointer, struct point to);
void pointer_down(struct pointer *pointer, enum button button);
void pointer_up(struct pointer *pointer, enum button button);
/* `holders` is a mask of enum holder. */
void pointer_release(struct pointer *pointer, unsigned holders);

void pointer_click(struct pointer *pointer, enum button button, int64_t count);
void pointer_scroll(struct pointer *pointer, int64_t dx, int64_t dy);
/* From where the pointer is, through every point. */
void pointer_drag(struct pointer *pointer, enum button button, const struct point *path,
                  size_t count);
/* Bit n of `buttons` is button n + 1. */
void pointer_person(struct pointer *pointer, struct point to, unsigned buttons);
