#include "guest-desktop/input/windows.h"

#include "common/json.h"

#include <X11/Xatom.h>
#include <X11/Xutil.h>
#include <string.h>

#define WINDOWS_MAX 256
#define TITLE_BYTES_MAX 1024

static json_t *title_of(struct x11 *x11, Window window)
{
    AUTO_PROPERTY struct property title =
        property_get(x11, window, x11->atoms[ATOM_WM_NAME], TITLE_BYTES_MAX);
    if (title.type == None)
        title = property_get(x11, window, XA_WM_NAME, TITLE_BYTES_MAX);
    AUTO_BUFFER struct buffer text = {0};
    property_append_text(&title, &text);
    return json_lossy(text.data, text.length);
}

static json_t *class_of(struct x11 *x11, Window window)
{
    XClassHint hint = {0};
    if (!XGetClassHint(x11->display, window, &hint))
        return json_string("");
    json_t *class = json_lossy(hint.res_class, strnlen(hint.res_class, TITLE_BYTES_MAX));
    XFree(hint.res_name);
    XFree(hint.res_class);
    return class;
}

bool windows_is_dialog(struct x11 *x11, Window window)
{
    Window owner;
    return window != None && XGetTransientForHint(x11->display, window, &owner);
}

/* NULL for a panel, or for a window that has just gone. */
static json_t *describe(struct x11 *x11, Window window)
{
    const Atom *atoms = x11->atoms;
    XWindowAttributes attributes;
    Window child;
    int x, y;
    if (property_lists(x11, window, atoms[ATOM_WM_WINDOW_TYPE], atoms[ATOM_WM_WINDOW_TYPE_DOCK]) ||
        !XGetWindowAttributes(x11->display, window, &attributes) ||
        !XTranslateCoordinates(x11->display, window, x11->root, 0, 0, &x, &y, &child))
        return NULL;

    return json_pack("{s:I, s:o, s:o, s:[iiii], s:b, s:b, s:b}", "id", (json_int_t)window, "title",
                     title_of(x11, window), "class", class_of(x11, window), "rect", x, y,
                     attributes.width, attributes.height, "focused",
                     property_lists(x11, x11->root, atoms[ATOM_ACTIVE_WINDOW], window), "visible",
                     attributes.map_state == IsViewable, "dialog", windows_is_dialog(x11, window));
}

/* The order is the X server's, because xfwm4 lets _NET_CLIENT_LIST_STACKING fall behind. */
json_t *windows_list(struct x11 *x11)
{
    x11_wait_for_manager(x11);
    AUTO_PROPERTY struct property list =
        property_get(x11, x11->root, x11->atoms[ATOM_CLIENT_LIST], WINDOWS_MAX * sizeof(uint32_t));
    const Window *clients = (const Window *)list.data;
    size_t count = list.format == 32 ? list.count : 0;
    Window frames[WINDOWS_MAX];
    for (size_t i = 0; i < count; i++)
        frames[i] = x11_parent(x11, clients[i]);

    Window root, parent, *stack = NULL;
    unsigned height = 0;
    XQueryTree(x11->display, x11->root, &root, &parent, &stack, &height);
    json_t *items = json_array();
    while (height-- > 0) {
        for (size_t i = 0; i < count; i++) {
            json_t *item = frames[i] == stack[height] ? describe(x11, clients[i]) : NULL;
            if (item)
                json_array_append_new(items, item);
        }
    }
    XFree(stack);
    return items;
}
