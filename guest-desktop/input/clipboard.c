#include "guest-desktop/input/clipboard.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

#include <X11/Xatom.h>
#include <X11/extensions/Xfixes.h>

#define OWNER_TIMEOUT_MS 10000
#define COPY_TIMEOUT_MS 2000

void clipboard_init(struct clipboard *clipboard, struct x11 *x11,
                    void (*on_copy)(void *owner, json_t *text), void *owner)
{
    *clipboard = (struct clipboard){.x11 = x11, .on_copy = on_copy, .owner = owner};
    int first_event = 0, first_error;
    XFixesQueryExtension(x11->display, &first_event, &first_error);
    clipboard->owner_changed = first_event + XFixesSelectionNotify;
    XFixesSelectSelectionInput(x11->display, x11->window, x11->atoms[ATOM_CLIPBOARD],
                               XFixesSetSelectionOwnerNotifyMask);
}

static void fetch_stop(struct x11 *x11, struct fetch *fetch)
{
    if (fetch->window != None)
        XDestroyWindow(x11->display, fetch->window);
    buffer_free(&fetch->text);
    *fetch = (struct fetch){0};
}

/* Each has a new window, so that a late answer to one is never taken for the next one's. */
static void fetch_start(struct x11 *x11, struct fetch *fetch, Atom target)
{
    Atom clipboard = x11->atoms[ATOM_CLIPBOARD];
    fetch_stop(x11, fetch);
    fetch->window = x11_make_window(x11);
    fetch->target = target;
    XConvertSelection(x11->display, clipboard, target, clipboard, fetch->window, CurrentTime);
}

static void fetch_read(struct x11 *x11, struct fetch *fetch)
{
    Atom name = x11->atoms[ATOM_CLIPBOARD];
    AUTO_PROPERTY struct property piece = property_get(x11, fetch->window, name, LIMIT_CLIPBOARD);
    /* This asks for the next piece. */
    XDeleteProperty(x11->display, fetch->window, name);
    if (piece.type == x11->atoms[ATOM_INCR]) {
        fetch->in_pieces = true;
        return;
    }
    /* Text that is too large is still read to its end, or the owner would wait for us. */
    if (!fetch->too_large)
        property_append_text(&piece, &fetch->text);
    fetch->too_large |= piece.truncated || fetch->text.length > LIMIT_CLIPBOARD;
    fetch->done = !fetch->in_pieces || piece.count == 0;
}

static void fetch_handle(struct x11 *x11, struct fetch *fetch, const XEvent *event)
{
    if (fetch->window == None || fetch->done || event->xany.window != fetch->window)
        return;
    if (event->type == PropertyNotify) {
        if (fetch->in_pieces && event->xproperty.state == PropertyNewValue)
            fetch_read(x11, fetch);
    } else if (event->type == SelectionNotify) {
        if (event->xselection.property != None)
            fetch_read(x11, fetch);
        else if (fetch->target != XA_STRING)
            fetch_start(x11, fetch, XA_STRING);
        else
            fetch->done = true;
    }
}

/* The whole text goes in one request: with BIG-REQUESTS, X takes many times our limit. */
static bool hand_over(struct clipboard *clipboard, Window to, Atom property, Atom target)
{
    Display *display = clipboard->x11->display;
    const Atom *atoms = clipboard->x11->atoms;
    if (target == atoms[ATOM_TARGETS]) {
        Atom targets[] = {target, atoms[ATOM_UTF8_STRING], atoms[ATOM_TEXT_PLAIN], XA_STRING};
        XChangeProperty(display, to, property, XA_ATOM, 32, PropModeReplace,
                        (const unsigned char *)targets, ARRAY_SIZE(targets));
        return true;
    }

    AUTO_BUFFER struct buffer latin1 = {0};
    struct buffer *text = &clipboard->text;
    if (target == XA_STRING) {
        text_to_latin1(buffer_text(text), text->length, &latin1);
        text = &latin1;
    } else if (target != atoms[ATOM_UTF8_STRING] && target != atoms[ATOM_TEXT_PLAIN]) {
        return false;
    }
    XChangeProperty(display, to, property, target, 8, PropModeReplace,
                    (const unsigned char *)buffer_text(text), (int)text->length);
    return true;
}

static void serve(struct clipboard *clipboard, const XSelectionRequestEvent *request)
{
    Atom property = request->property != None ? request->property : request->target;
    bool served = hand_over(clipboard, request->requestor, property, request->target);
    XEvent reply = {.xselection = {.type = SelectionNotify,
                                   .requestor = request->requestor,
                                   .selection = request->selection,
                                   .target = request->target,
                                   .property = served ? property : None,
                                   .time = request->time}};
    XSendEvent(clipboard->x11->display, request->requestor, False, NoEventMask, &reply);
}

void clipboard_handle(struct clipboard *clipboard, const XEvent *event)
{
    struct x11 *x11 = clipboard->x11;
    struct fetch *noticed = &clipboard->noticed;
    if (event->type == SelectionRequest) {
        serve(clipboard, &event->xselectionrequest);
        return;
    }
    if (event->type == clipboard->owner_changed) {
        Window owner = ((const XFixesSelectionNotifyEvent *)event)->owner;
        clipboard->copied |= owner != x11->window;
        fetch_stop(x11, noticed);
        if (clipboard->watched && owner != None && owner != x11->window)
            fetch_start(x11, noticed, x11->atoms[ATOM_UTF8_STRING]);
        return;
    }

    fetch_handle(x11, &clipboard->asked, event);
    fetch_handle(x11, noticed, event);
    if (noticed->done) {
        if (noticed->text.length > 0 && !noticed->too_large)
            clipboard->on_copy(clipboard->owner,
                               json_lossy(noticed->text.data, noticed->text.length));
        fetch_stop(x11, noticed);
    }
}

static bool too_large(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "clipboard text is limited to %d KiB; use a file",
                     (int)(LIMIT_CLIPBOARD / KIB));
}

bool clipboard_set(struct clipboard *clipboard, const char *text, struct error *err)
{
    struct x11 *x11 = clipboard->x11;
    if (strlen(text) > LIMIT_CLIPBOARD)
        return too_large(err);
    clipboard->copy_due_ms = 0;
    buffer_clear(&clipboard->text);
    buffer_append_text(&clipboard->text, text);
    XSetSelectionOwner(x11->display, x11->atoms[ATOM_CLIPBOARD], x11->window, CurrentTime);
    return true;
}

void clipboard_expect_copy(struct clipboard *clipboard)
{
    clipboard->copied = false;
    clipboard->copy_due_ms = clock_monotonic_ms() + COPY_TIMEOUT_MS;
}

json_t *clipboard_get(struct clipboard *clipboard, struct error *err)
{
    struct x11 *x11 = clipboard->x11;
    struct fetch *fetch = &clipboard->asked;
    /* A ping covers a click on "Copy", but not what a page's own process has yet to do. */
    x11_ping(x11, x11_focus(x11), COPY_TIMEOUT_MS);
    x11_wait(x11, &clipboard->copied, clipboard->copy_due_ms - clock_monotonic_ms());

    json_t *text = NULL;
    fetch_start(x11, fetch, x11->atoms[ATOM_UTF8_STRING]);
    if (!x11_wait(x11, &fetch->done, OWNER_TIMEOUT_MS))
        error_set(err, ERROR_TIMEOUT, "the program that owns the clipboard does not answer");
    else if (fetch->too_large)
        too_large(err);
    else
        text = json_lossy(fetch->text.data, fetch->text.length);
    fetch_stop(x11, fetch);
    return text;
}
