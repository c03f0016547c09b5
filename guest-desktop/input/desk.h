/* The input thread's connection to X, and its ways of waiting. Every wait goes on handling events,
 * so the clipboard is served during a long hold, and ends early when the job is cancelled. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <X11/Xlib.h>
#include <stdatomic.h>

enum desk_atom {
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

struct desk {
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

enum desk_answer {
    DESK_ANSWERED, /* or the window has gone */
    DESK_SILENT,   /* time ran out, or the job was cancelled */
    DESK_NO_PING,  /* the program cannot be asked */
};

enum toolkit {
    TOOLKIT_OTHER,
    TOOLKIT_GTK,
    TOOLKIT_CHROMIUM, /* which offers each key to GTK first */
};

bool desk_open(struct desk *desk, const char *display, struct error *err);
void desk_close(struct desk *desk);
Window desk_make_window(struct desk *desk);
/* None for the root, or for a window that has gone. */
Window desk_parent(struct desk *desk, Window window);

/* Sends what is buffered and handles the events that have come. */
void desk_pump(struct desk *desk);
/* Returns `*done`, which an event handler sets. */
bool desk_wait(struct desk *desk, const bool *done, int64_t timeout_ms);
void desk_pause(struct desk *desk, int64_t ms);
/* False, with ERROR_CANCELLED, once the job has been cancelled. */
bool desk_carry_on(struct desk *desk, struct error *err);

/* The window manager holds a click back while it moves the focus, and keys can overtake it. This
 * returns once the manager has dealt with all input so far. */
void desk_wait_for_manager(struct desk *desk);
/* The top-level window that has the keyboard, if it answers pings, or else None. */
Window desk_focus(struct desk *desk);
enum toolkit desk_toolkit(struct desk *desk, Window window);
/* Waits until the window's program has read every event that was sent to it so far. */
enum desk_answer desk_ping(struct desk *desk, Window window, int64_t timeout_ms);

/* At most `limit` bytes. The type is None if the window or the property is missing. */
struct property property_get(struct desk *desk, Window window, Atom name, size_t limit);
void property_free(struct property *property);
/* Whether a list of atoms or windows holds `value`. */
bool property_lists(struct desk *desk, Window window, Atom name, unsigned long value);
/* Appends STRING, which is Latin-1, as UTF-8, and any other text as it is. */
void property_append_text(const struct property *property, struct buffer *out);
