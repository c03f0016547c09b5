#include "guest-desktop/input/desk.h"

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

bool desk_open(struct desk *desk, const char *display, struct error *err)
{
    desk->display = XOpenDisplay(display);
    if (!desk->display)
        return error_set(err, ERROR_GUEST_FAILED, "cannot open the X display %s", display);
    desk->root = DefaultRootWindow(desk->display);
    desk->window = desk_make_window(desk);
    XInternAtoms(desk->display, (char **)ATOM_NAMES, ATOM_COUNT, False, desk->atoms);
    return true;
}

void desk_close(struct desk *desk)
{
    if (desk->display)
        XCloseDisplay(STEAL(desk->display));
}

Window desk_make_window(struct desk *desk)
{
    Window window = XCreateSimpleWindow(desk->display, desk->root, 0, 0, 1, 1, 0, 0, 0);
    XSelectInput(desk->display, window, PropertyChangeMask);
    return window;
}

void desk_pump(struct desk *desk)
{
    while (XPending(desk->display)) {
        XEvent event;
        XNextEvent(desk->display, &event);
        if (event.type == ClientMessage)
            desk->ponged |= (Atom)event.xclient.data.l[0] == desk->atoms[ATOM_PING] &&
                            event.xclient.data.l[1] == desk->ping;
        else if (event.type == PropertyNotify && event.xproperty.window == desk->window)
            desk->manager_answered |= event.xproperty.atom == desk->atoms[ATOM_FRAME_EXTENTS];
        else
            desk->on_event(desk->owner, &event);
    }
}

bool desk_wait(struct desk *desk, const bool *done, int64_t timeout_ms)
{
    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    for (;;) {
        desk_pump(desk);
        int64_t left = deadline - clock_monotonic_ms();
        if (*done || left <= 0 || desk->cancelled)
            return *done;
        struct pollfd connection = {.fd = ConnectionNumber(desk->display), .events = POLLIN};
        poll(&connection, 1, (int)MIN(left, CANCEL_CHECK_MS));
    }
}

void desk_pause(struct desk *desk, int64_t ms)
{
    /* The time counts from when the server has what came before. */
    XSync(desk->display, False);
    desk_wait(desk, &(bool){false}, ms);
}

bool desk_carry_on(struct desk *desk, struct error *err)
{
    return !desk->cancelled || error_set(err, ERROR_CANCELLED, "the input was cancelled");
}

static void send_message(struct desk *desk, Window to, long mask, XClientMessageEvent message)
{
    message.type = ClientMessage;
    message.format = 32;
    XSendEvent(desk->display, to, False, mask, &(XEvent){.xclient = message});
}

void desk_wait_for_manager(struct desk *desk)
{
    /* The one request that a manager must answer and that changes nothing on the screen. */
    Atom request = desk->atoms[ATOM_REQUEST_FRAME_EXTENTS];
    if (!property_lists(desk, desk->root, desk->atoms[ATOM_SUPPORTED], request))
        return;
    desk_pump(desk);
    desk->manager_answered = false;
    send_message(desk, desk->root, SubstructureRedirectMask | SubstructureNotifyMask,
                 (XClientMessageEvent){.window = desk->window, .message_type = request});
    desk_wait(desk, &desk->manager_answered, MANAGER_TIMEOUT_MS);
}

static bool answers_pings(struct desk *desk, Window window)
{
    return property_lists(desk, window, desk->atoms[ATOM_WM_PROTOCOLS], desk->atoms[ATOM_PING]);
}

Window desk_parent(struct desk *desk, Window window)
{
    Window root, parent, *children;
    unsigned count;
    if (!XQueryTree(desk->display, window, &root, &parent, &children, &count))
        return None;
    XFree(children);
    return parent;
}

Window desk_focus(struct desk *desk)
{
    Window window;
    int revert;
    XGetInputFocus(desk->display, &window, &revert);
    if (window == PointerRoot) {
        Window root;
        int x, y;
        unsigned state;
        XQueryPointer(desk->display, desk->root, &root, &window, &x, &y, &x, &y, &state);
    }
    for (int depth = 0; window != None && depth < WINDOW_DEPTH_MAX; depth++) {
        if (answers_pings(desk, window))
            return window;
        window = desk_parent(desk, window);
    }
    return None;
}

static bool has_property(struct desk *desk, Window window, enum desk_atom name)
{
    AUTO_PROPERTY struct property property = property_get(desk, window, desk->atoms[name], 0);
    return property.type != None;
}

/* By properties that each sets on every window, whatever the program is called. */
enum toolkit desk_toolkit(struct desk *desk, Window window)
{
    if (window == None)
        return TOOLKIT_OTHER;
    if (has_property(desk, window, ATOM_WM_CLIENT_LEADER))
        return has_property(desk, window, ATOM_GTK_THEME_VARIANT) ? TOOLKIT_GTK : TOOLKIT_OTHER;
    return has_property(desk, window, ATOM_GTK_HIDE_TITLEBAR) ? TOOLKIT_CHROMIUM : TOOLKIT_OTHER;
}

enum desk_answer desk_ping(struct desk *desk, Window window, int64_t timeout_ms)
{
    if (window == None)
        return DESK_NO_PING;

    /* The answer goes to the root window. */
    XSelectInput(desk->display, desk->root, SubstructureNotifyMask);
    desk->ping++;
    desk->ponged = false;
    send_message(desk, window, NoEventMask,
                 (XClientMessageEvent){
                     .window = window,
                     .message_type = desk->atoms[ATOM_WM_PROTOCOLS],
                     .data.l = {(long)desk->atoms[ATOM_PING], desk->ping, (long)window},
                 });

    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    bool answered;
    do
        answered = desk_wait(desk, &desk->ponged, GONE_CHECK_MS) || !answers_pings(desk, window);
    while (!answered && !desk->cancelled && clock_monotonic_ms() < deadline);

    XSelectInput(desk->display, desk->root, NoEventMask);
    return answered ? DESK_ANSWERED : DESK_SILENT;
}

struct property property_get(struct desk *desk, Window window, Atom name, size_t limit)
{
    struct property property = {0};
    unsigned long left;
    if (XGetWindowProperty(desk->display, window, name, 0, (long)(limit / 4), False,
                           AnyPropertyType, &property.type, &property.format, &property.count,
                           &left, &property.data) != Success)
        return (struct property){0};
    property.truncated = left > 0;
    return property;
}

void property_free(struct property *property)
{
    XFree(STEAL(property->data));
}

bool property_lists(struct desk *desk, Window window, Atom name, unsigned long value)
{
    AUTO_PROPERTY struct property list = property_get(desk, window, name, LIST_BYTES_MAX);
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
