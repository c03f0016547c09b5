/* The input thread's connection to X, and its ways of waiting. Every wait goes on handling events,
 * so the clipboard is served during a long hold, and ends early when the job is cancelled. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <X11/Xlib.h>
#include <stdatomic.h>

enum x11_atom {
    ATOM_ACTIVE_WINDOW,
    ATOM_CLIENT_LIST,
    ATOM_CLIPBOARD,
    ATOM_FRAME_EXTENTS,
    ATOM_GTK_HIDE_TITLEBAR,
    ATOM_GTK_THEME_VARIANT,
    ATOM_INCR,
    ATOM_PING,
    ATOM_REQUEST_FRAME_EXTENTS,
    ATOM_SUPPORTED,
    ATOM_TARGETS,
    ATOM_TEXT_PLAIN,
    ATOM_UTF8_STRING,
    ATOM_WM_CLIENT_LEADER,
    ATOM_WM_NAME,
    ATOM_WM_PROTOCOLS,
    ATOM_WM_WINDOW_TYPE,
    ATOM_WM_WINDOW_TYPE_DOCK,
    ATOM_XDND_SELECTION,
    ATOM_COUNT,
};

struct x11 {
    Display *display;
    Window root;
    Window window; /* ours, never mapped */
    Atom atoms[ATOM_COUNT];
    atomic_bool cancelled; /* the one field that another thread may touch */

    void (*on_event)(void *owner, XEvent *event);
    void *owner;

    long ping;
    bool ponged, manager_answered;
};

/* A property's value. For format 32, `data` holds longs, as everywhere in Xlib. */
struct property {
    Atom type;
    int format;
    unsigned long count;
    unsigned char *data;
    bool truncated;
};

#define AUTO_PROPERTY CLEANUP(property_free)

enum x11_answer {
    X11_ANSWERED, /* or the window has gone */
    X11_SILENT,   /* time ran out, or the job was cancelled */
    X11_NO_PING,  /* the program cannot be asked */
};

enum toolkit {
    TOOLKIT_OTHER,
    TOOLKIT_GTK,
    TOOLKIT_CHROMIUM, /* which offers each key to GTK first */
};

bool x11_open(struct x11 *x11, const char *display, struct error *err);
Window x11_make_window(struct x11 *x11);
/* None for the root, or for a window that has gone. */
Window x11_parent(struct x11 *x11, Window window);

/* Sends what is buffered and handles the events that have come. */
void x11_pump(struct x11 *x11);
/* Returns `*done`, which an event handler sets. */
bool x11_wait(struct x11 *x11, const bool *done, int64_t timeout_ms);
void x11_pause(struct x11 *x11, int64_t ms);
/* False, with ERROR_CANCELLED, once the job has been cancelled. */
bool x11_check_not_cancelled(struct x11 *x11, struct error *err);

/* The window manager holds a click back while it moves the focus, and keys can overtake it. This
 * returns once the manager has dealt with all input so far. */
void x11_wait_for_manager(struct x11 *x11);
/* The top-level window that has the keyboard, if it answers pings, or else None. */
Window x11_focus(struct x11 *x11);
enum toolkit x11_toolkit(struct x11 *x11, Window window);
/* Waits until the window's program has read every event that was sent to it so far. */
enum x11_answer x11_ping(struct x11 *x11, Window window, int64_t timeout_ms);

/* At most `limit` bytes. The type is None if the window or the property is missing. */
struct property property_get(struct x11 *x11, Window window, Atom name, size_t limit);
void property_free(struct property *property);
/* Whether a list of atoms or windows holds `value`. */
bool property_lists(struct x11 *x11, Window window, Atom name, unsigned long value);
/* Appends STRING, which is Latin-1, as UTF-8, and any other text as it is. */
void property_append_text(const struct property *property, struct buffer *out);
