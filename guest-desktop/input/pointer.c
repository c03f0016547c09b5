#include "guest-desktop/input/pointer.h"

#include "common/clock.h"

#include <X11/extensions/XTest.h>
#include <xdo.h>

/* Chromium takes two presses with one timestamp for the same press. */
#define CLICK_GAP_MS 5

#define DOUBLE_CLICK_MS 520
#define DOUBLE_CLICK_PIXELS 5

#define DRAG_STEP_PIXELS 8
#define DRAG_STEPS_MAX 8 /* between two points of a path */
#define DRAG_FRAME_MS 8
#define DRAG_PING_MS 1000
#define DROP_NUDGES 4
#define DROP_DWELL_MS 30

bool pointer_init(struct pointer *pointer, struct x11 *x11, struct error *err)
{
    *pointer = (struct pointer){.x11 = x11};
    pointer->xdo = xdo_new_with_opened_display(x11->display, DisplayString(x11->display), False);
    return pointer->xdo || error_set(err, ERROR_GUEST_FAILED, "libxdo cannot use the display");
}

/* Not xdo_move_mouse(): that warps, which jumps the queue of a pointer that a grab has frozen. */
static void send_motion(struct pointer *pointer, struct point to)
{
    XTestFakeMotionEvent(pointer->x11->display, 0, to.x, to.y, CurrentTime);
    pointer->sent_to = to;
}

static void note_press(struct pointer *pointer)
{
    pointer->pressed_at = pointer->sent_to;
    pointer->pressed_ms = clock_monotonic_ms();
}

static void set_button(struct pointer *pointer, int button, unsigned holders, bool down)
{
    if (!holders_change(&pointer->held[button], holders, down))
        return;
    if (down) {
        xdo_mouse_down(pointer->xdo, CURRENTWINDOW, button);
        note_press(pointer);
    } else {
        xdo_mouse_up(pointer->xdo, CURRENTWINDOW, button);
    }
}

/* Not through libxdo, which flushes each event: programs would wake for the press, and take the
 * processor from the release and the acknowledgement. */
static void tap(struct pointer *pointer, enum button button)
{
    set_button(pointer, button, HOLDER_AGENT, false);
    if (pointer->held[button])
        return;
    XTestFakeButtonEvent(pointer->x11->display, button, True, CurrentTime);
    XTestFakeButtonEvent(pointer->x11->display, button, False, CurrentTime);
    note_press(pointer);
}

static bool has_left_the_press(const struct pointer *pointer)
{
    return abs(pointer->sent_to.x - pointer->pressed_at.x) > DOUBLE_CLICK_PIXELS ||
           abs(pointer->sent_to.y - pointer->pressed_at.y) > DOUBLE_CLICK_PIXELS;
}

struct point pointer_position(struct pointer *pointer)
{
    struct point at = {0};
    int screen;
    x11_wait_for_manager(pointer->x11);
    xdo_get_mouse_location(pointer->xdo, &at.x, &at.y, &screen);
    return at;
}

/* Waits for the focused program to handle the input. A page's renderer cannot be pinged, so the
 * pause for it grows with how slow the browser was to answer. */
static void let_program_follow(struct pointer *pointer, int64_t pause_ms)
{
    int64_t start = clock_monotonic_ms();
    if (x11_ping(pointer->x11, x11_focus(pointer->x11), DRAG_PING_MS) == X11_ANSWERED)
        pause_ms += 2 * (clock_monotonic_ms() - start);
    x11_pause(pointer->x11, pause_ms);
}

/* Programs start a drag at one motion and look for its target at later ones. */
static void glide(struct pointer *pointer, struct point from, struct point to)
{
    int dx = to.x - from.x, dy = to.y - from.y;
    int steps = MIN(MAX(abs(dx), abs(dy)) / DRAG_STEP_PIXELS + 1, DRAG_STEPS_MAX);
    for (int step = 1; step <= steps && !pointer->x11->cancelled; step++) {
        send_motion(pointer,
                    (struct point){from.x + dx * step / steps, from.y + dy * step / steps});
        let_program_follow(pointer, DRAG_FRAME_MS);
    }
}

/* A target must have accepted a drag before it gets the drop, and is asked only upon motion. */
static void hover(struct pointer *pointer, struct point at)
{
    struct x11 *x11 = pointer->x11;
    for (int nudge = 0; nudge < DROP_NUDGES && !x11->cancelled; nudge++) {
        let_program_follow(pointer, DROP_DWELL_MS);
        if (XGetSelectionOwner(x11->display, x11->atoms[ATOM_XDND_SELECTION]) != None)
            send_motion(pointer, at);
    }
    let_program_follow(pointer, DROP_DWELL_MS);
}

/* The source swallows input until the target has told it that the drop is done. */
static void finish_drop(struct pointer *pointer)
{
    let_program_follow(pointer, DROP_DWELL_MS);
    let_program_follow(pointer, DROP_DWELL_MS);
}

void pointer_move(struct pointer *pointer, struct point to)
{
    if (!(pointer->held[BUTTON_LEFT] & HOLDER_AGENT)) {
        send_motion(pointer, to);
        return;
    }
    struct point from = pointer_position(pointer);
    if (from.x != to.x || from.y != to.y) {
        glide(pointer, from, to);
        hover(pointer, to);
    }
}

void pointer_down(struct pointer *pointer, enum button button)
{
    set_button(pointer, button, HOLDER_AGENT, true);
}

void pointer_up(struct pointer *pointer, enum button button)
{
    bool dragged = pointer->held[button] && has_left_the_press(pointer);
    set_button(pointer, button, HOLDER_AGENT, false);
    if (dragged)
        finish_drop(pointer);
}

void pointer_release(struct pointer *pointer, unsigned holders)
{
    for (int button = BUTTON_LEFT; button <= BUTTON_FORWARD; button++)
        set_button(pointer, button, holders, false);
}

/* A press soon after another in the same place continues its count: it would start no drag, and
 * would make a triple click of a double one. */
static void outwait_double_click(struct pointer *pointer)
{
    if (!has_left_the_press(pointer))
        x11_pause(pointer->x11, pointer->pressed_ms + DOUBLE_CLICK_MS - clock_monotonic_ms());
}

void pointer_click(struct pointer *pointer, enum button button, int64_t count)
{
    if (count > 1)
        outwait_double_click(pointer);
    for (int64_t i = 0; i < count && !pointer->x11->cancelled; i++) {
        if (i > 0)
            x11_pause(pointer->x11, CLICK_GAP_MS);
        tap(pointer, button);
    }
}

void pointer_scroll(struct pointer *pointer, int64_t dx, int64_t dy)
{
    for (int64_t i = 0; i < llabs(dy); i++)
        tap(pointer, dy < 0 ? BUTTON_WHEEL_UP : BUTTON_WHEEL_DOWN);
    for (int64_t i = 0; i < llabs(dx); i++)
        tap(pointer, dx < 0 ? BUTTON_WHEEL_LEFT : BUTTON_WHEEL_RIGHT);
}

void pointer_drag(struct pointer *pointer, enum button button, const struct point *path,
                  size_t count)
{
    struct point at = pointer_position(pointer);
    set_button(pointer, button, HOLDER_AGENT, false);
    outwait_double_click(pointer);
    if (pointer->x11->cancelled)
        return;
    set_button(pointer, button, HOLDER_CALL, true);
    x11_wait_for_manager(pointer->x11);
    let_program_follow(pointer, DRAG_FRAME_MS);
    for (size_t i = 0; i < count; i++) {
        glide(pointer, at, path[i]);
        at = path[i];
    }
    hover(pointer, at);
    set_button(pointer, button, HOLDER_CALL, false);
    finish_drop(pointer);
}

void pointer_person(struct pointer *pointer, struct point to, unsigned buttons)
{
    send_motion(pointer, to);
    for (int button = BUTTON_LEFT; button <= BUTTON_FORWARD; button++)
        set_button(pointer, button, HOLDER_PERSON, buttons >> (button - 1) & 1);
}
