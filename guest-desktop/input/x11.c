#include "guest-desktop/input/x11.h"

#include "common/clock.h"

#include <X11/Xatom.h>
#include <poll.h>

#define CANCEL_CHECK_MS 20
#define GONE_CHECK_MS 100
#define MANAGER_TIMEOUT_MS 3000
#define LIST_BYTES_MAX 4096
#define WINDOW_DEPTH_MAX 32

static const char *const ATOM_NAMES[ATOM_COUNT] = {
    [ATOM_ACTIVE_WINDOW] = "_NET_ACTIVE_WINDOW",
    [ATOM_CLIENT_LIST] = "_NET_CLIENT_LIST",
    [ATOM_CLIPBOARD] = "CLIPBOARD",
    [ATOM_FRAME_EXTENTS] = "_NET_FRAME_EXTENTS",
    [ATOM_GTK_HIDE_TITLEBAR] = "_GTK_HIDE_TITLEBAR_WHEN_MAXIMIZED",
    [ATOM_GTK_THEME_VARIANT] = "_GTK_THEME_VARIANT",
    [ATOM_INCR] = "INCR",
    [ATOM_PING] = "_NET_WM_PING",
    [ATOM_REQUEST_FRAME_EXTENTS] = "_NET_REQUEST_FRAME_EXTENTS",
    [ATOM_SUPPORTED] = "_NET_SUPPORTED",
    [ATOM_TARGETS] = "TARGETS",
    [ATOM_TEXT_PLAIN] = "text/plain;charset=utf-8",
    [ATOM_UTF8_STRING] = "UTF8_STRING",
    [ATOM_WM_CLIENT_LEADER] = "WM_CLIENT_LEADER",
    [ATOM_WM_NAME] = "_NET_WM_NAME",
    [ATOM_WM_PROTOCOLS] = "WM_PROTOCOLS",
    [ATOM_WM_WINDOW_TYPE] = "_NET_WM_WINDOW_TYPE",
    [ATOM_WM_WINDOW_TYPE_DOCK] = "_NET_WM_WINDOW_TYPE_DOCK",
    [ATOM_XDND_SELECTION] = "XdndSelection",
};

bool x11_open(struct x11 *x11, const char *display, struct error *err)
{
    x11->display = XOpenDisplay(display);
    if (!x11->display)
        return error_set(err, ERROR_GUEST_FAILED, "cannot open the X display %s", display);
    x11->root = DefaultRootWindow(x11->display);
    x11->window = x11_make_window(x11);
    XInternAtoms(x11->display, (char **)ATOM_NAMES, ATOM_COUNT, False, x11->atoms);
    return true;
}

Window x11_make_window(struct x11 *x11)
{
    Window window = XCreateSimpleWindow(x11->display, x11->root, 0, 0, 1, 1, 0, 0, 0);
    XSelectInput(x11->display, window, PropertyChangeMask);
    return window;
}

void x11_pump(struct x11 *x11)
{
    while (XPending(x11->display)) {
        XEvent event;
        XNextEvent(x11->display, &event);
        if (event.type == ClientMessage)
            x11->ponged |= (Atom)event.xclient.data.l[0] == x11->atoms[ATOM_PING] &&
                           event.xclient.data.l[1] == x11->ping;
        else if (event.type == PropertyNotify && event.xproperty.window == x11->window)
            x11->manager_answered |= event.xproperty.atom == x11->atoms[ATOM_FRAME_EXTENTS];
        else
            x11->on_event(x11->owner, &event);
    }
}

bool x11_wait(struct x11 *x11, const bool *done, int64_t timeout_ms)
{
    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    for (;;) {
        x11_pump(x11);
        int64_t left = deadline - clock_monotonic_ms();
        if (*done || left <= 0 || x11->cancelled)
            return *done;
        struct pollfd connection = {.fd = ConnectionNumber(x11->display), .events = POLLIN};
        poll(&connection, 1, (int)MIN(left, CANCEL_CHECK_MS));
    }
}

void x11_pause(struct x11 *x11, int64_t ms)
{
    /* The time counts from when the server has what came before. */
    XSync(x11->display, False);
    x11_wait(x11, &(bool){false}, ms);
}

bool x11_check_not_cancelled(struct x11 *x11, struct error *err)
{
    return !x11->cancelled || error_set(err, ERROR_CANCELLED, "the input was cancelled");
}

static void send_message(struct x11 *x11, Window to, long mask, XClientMessageEvent message)
{
    message.type = ClientMessage;
    message.format = 32;
    XSendEvent(x11->display, to, False, mask, &(XEvent){.xclient = message});
}

void x11_wait_for_manager(struct x11 *x11)
{
    /* The one request that a manager must answer and that changes nothing on the screen. */
    Atom request = x11->atoms[ATOM_REQUEST_FRAME_EXTENTS];
    if (!property_lists(x11, x11->root, x11->atoms[ATOM_SUPPORTED], request))
        return;
    x11_pump(x11);
    x11->manager_answered = false;
    send_message(x11, x11->root, SubstructureRedirectMask | SubstructureNotifyMask,
                 (XClientMessageEvent){.window = x11->window, .message_type = request});
    x11_wait(x11, &x11->manager_answered, MANAGER_TIMEOUT_MS);
}

static bool answers_pings(struct x11 *x11, Window window)
{
    return property_lists(x11, window, x11->atoms[ATOM_WM_PROTOCOLS], x11->atoms[ATOM_PING]);
}

Window x11_parent(struct x11 *x11, Window window)
{
    Window root, parent, *children;
    unsigned count;
    if (!XQueryTree(x11->display, window, &root, &parent, &children, &count))
        return None;
    XFree(children);
    return parent;
}

Window x11_focus(struct x11 *x11)
{
    Window window;
    int revert;
    XGetInputFocus(x11->display, &window, &revert);
    if (window == PointerRoot) {
        Window root;
        int x, y;
        unsigned state;
        XQueryPointer(x11->display, x11->root, &root, &window, &x, &y, &x, &y, &state);
    }
    for (int depth = 0; window != None && depth < WINDOW_DEPTH_MAX; depth++) {
        if (answers_pings(x11, window))
            return window;
        window = x11_parent(x11, window);
    }
    return None;
}

static bool has_property(struct x11 *x11, Window window, enum x11_atom name)
{
    AUTO_PROPERTY struct property property = property_get(x11, window, x11->atoms[name], 0);
    return property.type != None;
}

/* Recognises a toolkit by the properties that it sets on every window, whatever the program is
 * called. */
enum toolkit x11_toolkit(struct x11 *x11, Window window)
{
    if (window == None)
        return TOOLKIT_OTHER;
    if (has_property(x11, window, ATOM_WM_CLIENT_LEADER))
        return has_property(x11, window, ATOM_GTK_THEME_VARIANT) ? TOOLKIT_GTK : TOOLKIT_OTHER;
    return has_property(x11, window, ATOM_GTK_HIDE_TITLEBAR) ? TOOLKIT_CHROMIUM : TOOLKIT_OTHER;
}

enum x11_answer x11_ping(struct x11 *x11, Window window, int64_t timeout_ms)
{
    if (window == None)
        return X11_NO_PING;

    /* The answer goes to the root window. */
    XSelectInput(x11->display, x11->root, SubstructureNotifyMask);
    x11->ping++;
    x11->ponged = false;
    send_message(x11, window, NoEventMask,
                 (XClientMessageEvent){
                     .window = window,
                     .message_type = x11->atoms[ATOM_WM_PROTOCOLS],
                     .data.l = {(long)x11->atoms[ATOM_PING], x11->ping, (long)window},
                 });

    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    bool answered;
    do
        answered = x11_wait(x11, &x11->ponged, GONE_CHECK_MS) || !answers_pings(x11, window);
    while (!answered && !x11->cancelled && clock_monotonic_ms() < deadline);

    XSelectInput(x11->display, x11->root, NoEventMask);
    return answered ? X11_ANSWERED : X11_SILENT;
}

struct property property_get(struct x11 *x11, Window window, Atom name, size_t limit)
{
    struct property property = {0};
    unsigned long left;
    if (XGetWindowProperty(x11->display, window, name, 0, (long)(limit / 4), False, AnyPropertyType,
                           &property.type, &property.format, &property.count, &left,
                           &property.data) != Success)
        return (struct property){0};
    property.truncated = left > 0;
    return property;
}

void property_free(struct property *property)
{
    XFree(STEAL(property->data));
}

bool property_lists(struct x11 *x11, Window window, Atom name, unsigned long value)
{
    AUTO_PROPERTY struct property list = property_get(x11, window, name, LIST_BYTES_MAX);
    for (unsigned long i = 0; list.format == 32 && i < list.count; i++)
        if (((const unsigned long *)list.data)[i] == value)
            return true;
    return false;
}

void property_append_text(const struct property *property, struct buffer *out)
{
    for (unsigned long i = 0; property->format == 8 && i < property->count; i++) {
        uint8_t byte = property->data[i];
        if (property->type == XA_STRING && byte >= 0x80) {
            buffer_put_u8(out, 0xc0 | byte >> 6);
            byte &= 0xbf;
        }
        buffer_put_u8(out, byte);
    }
}
