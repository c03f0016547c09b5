#include "guest-desktop/input/clipboard.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

#include <X11/Xatom.h>
#include <X11/extensions/Xfixes.h>

#define OWNER_TIMEOUT_MS 10000
#define COPY_TIMEOUT_MS 2000

void clipboard_init(struct clipboard *clipboard, struct desk *desk,
                    void (*on_copy)(void *owner, json_t *text), void *owner)
{
    *clipboard = (struct clipboard){.desk = desk, .on_copy = on_copy, .owner = owner};
    int first_event = 0, first_error;
    XFixesQueryExtension(desk->display, &first_event, &first_error);
    clipboard->owner_changed = first_event + XFixesSelectionNotify;
    XFixesSelectSelectionInput(desk->display, desk->window, desk->atoms[ATOM_CLIPBOARD],
                               XFixesSetSelectionOwnerNotifyMask);
}

void clipboard_free(struct clipboard *clipboard)
{
    buffer_free(&clipboard->text);
    buffer_free(&clipboard->asked.text);
    buffer_free(&clipboard->noticed.text);
}

static void fetch_stop(struct desk *desk, struct fetch *fetch)
{
    if (fetch->window != None)
        XDestroyWindow(desk->display, fetch->window);
    buffer_free(&fetch->text);
    *fetch = (struct fetch){0};
}

/* Each has a new window, so that a late answer to one is never taken for the next one's. */
static void fetch_start(struct desk *desk, struct fetch *fetch, Atom target)
{
    Atom clipboard = desk->atoms[ATOM_CLIPBOARD];
    fetch_stop(desk, fetch);
    fetch->window = desk_make_window(desk);
    fetch->target = target;
    XConvertSelection(desk->display, clipboard, target, clipboard, fetch->window, CurrentTime);
}

static void fetch_read(struct desk *desk, struct fetch *fetch)
{
    Atom name = desk->atoms[ATOM_CLIPBOARD];
    AUTO_PROPERTY struct property piece = property_get(desk, fetch->window, name, LIMIT_CLIPBOARD);
    /* This asks for the next piece. */
    XDeleteProperty(desk->display, fetch->window, name);
    if (piece.type == desk->atoms[ATOM_INCR]) {
        fetch->in_pieces = true;
        return;
    }
    /* Text that is too large is still read to its end, or the owner would wait for us. */
    if (!fetch->too_large)
        property_append_text(&piece, &fetch->text);
    fetch->too_large |= piece.truncated || fetch->text.length > LIMIT_CLIPBOARD;
    fetch->done = !fetch->in_pieces || piece.count == 0;
}

static void fetch_handle(struct desk *desk, struct fetch *fetch, const XEvent *event)
{
    if (fetch->window == None || fetch->done || event->xany.window != fetch->window)
        return;
    if (event->type == PropertyNotify) {
        if (fetch->in_pieces && event->xproperty.state == PropertyNewValue)
            fetch_read(desk, fetch);
    } else if (event->type == SelectionNotify) {
        if (event->xselection.property != None)
            fetch_read(desk, fetch);
        else if (fetch->target != XA_STRING)
            fetch_start(desk, fetch, XA_STRING);
        else
            fetch->done = true;
    }
}

/* The whole text goes in one request: with BIG-REQUESTS, X takes many times our limit. */
static bool hand_over(struct clipboard *clipboard, Window to, Atom property, Atom target)
{
    Display *display = clipboard->desk->display;
    const Atom *atoms = clipboard->desk->atoms;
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
    XSendEvent(clipboard->desk->display, request->requestor, False, NoEventMask, &reply);
}

void clipboard_handle(struct clipboard *clipboard, const XEvent *event)
{
    struct desk *desk = clipboard->desk;
    struct fetch *noticed = &clipboard->noticed;
    if (event->type == SelectionRequest) {
        serve(clipboard, &event->xselectionrequest);
        return;
    }
    if (event->type == clipboard->owner_changed) {
        Window owner = ((const XFixesSelectionNotifyEvent *)event)->owner;
        clipboard->copied |= owner != desk->window;
        fetch_stop(desk, noticed);
        if (clipboard->watched && owner != None && owner != desk->window)
            fetch_start(desk, noticed, desk->atoms[ATOM_UTF8_STRING]);
        return;
    }

    fetch_handle(desk, &clipboard->asked, event);
    fetch_handle(desk, noticed, event);
    if (noticed->done) {
        if (noticed->text.length > 0 && !noticed->too_large)
            clipboard->on_copy(clipboard->owner,
                               json_lossy(noticed->text.data, noticed->text.length));
        fetch_stop(desk, noticed);
    }
}

static bool too_large(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "clipboard text is limited to %d KiB; use a file",
                     (int)(LIMIT_CLIPBOARD / KIB));
}

bool clipboard_set(struct clipboard *clipboard, const char *text, struct error *err)
{
    struct desk *desk = clipboard->desk;
    if (strlen(text) > LIMIT_CLIPBOARD)
        return too_large(err);
    clipboard->copy_due_ms = 0;
    buffer_clear(&clipboard->text);
    buffer_append_text(&clipboard->text, text);
    XSetSelectionOwner(desk->display, desk->atoms[ATOM_CLIPBOARD], desk->window, CurrentTime);
    return true;
}

void clipboard_expect_copy(struct clipboard *clipboard)
{
    clipboard->copied = false;
    clipboard->copy_due_ms = clock_monotonic_ms() + COPY_TIMEOUT_MS;
}

json_t *clipboard_get(struct clipboard *clipboard, struct error *err)
{
    struct desk *desk = clipboard->desk;
    struct fetch *fetch = &clipboard->asked;
    /* A ping covers a click on "Copy", but not what a page's own process has yet to do. */
    desk_ping(desk, desk_focus(desk), COPY_TIMEOUT_MS);
    desk_wait(desk, &clipboard->copied, clipboard->copy_due_ms - clock_monotonic_ms());

    json_t *text = NULL;
    fetch_start(desk, fetch, desk->atoms[ATOM_UTF8_STRING]);
    if (!desk_wait(desk, &fetch->done, OWNER_TIMEOUT_MS))
        error_set(err, ERROR_TIMEOUT, "the program that owns the clipboard does not answer");
    else if (fetch->too_large)
        too_large(err);
    else
        text = json_lossy(fetch->text.data, fetch->text.length);
    fetch_stop(desk, fetch);
    return text;
}
