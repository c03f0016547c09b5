/* The CLIPBOARD selection, as UTF-8 text. X keeps no clipboard itself: whoever copied last hands
 * the text to each program that pastes, so this owns the text that it was given and asks the owner
 * for any other. */
#pragma once

#include "guest-desktop/input/x11.h"

/* A request for the owner's text, which may come in pieces. */
struct fetch {
    Window window; /* None when there is no request */
    Atom target;
    struct buffer text;
    bool in_pieces, done, too_large;
};

struct clipboard {
    struct x11 *x11;
    int owner_changed; /* XFixes' event type */
    struct buffer text;
    struct fetch asked, noticed;
    int64_t copy_due_ms; /* until when an expected copy is waited for */
    bool copied;

    /* Told of each copy that a program makes, while `watched`. */
    void (*on_copy)(void *owner, json_t *text);
    void *owner;
    atomic_bool watched;
};

/* `on_copy` gets a reference to keep. */
void clipboard_init(struct clipboard *clipboard, struct x11 *x11,
                    void (*on_copy)(void *owner, json_t *text), void *owner);
void clipboard_handle(struct clipboard *clipboard, const XEvent *event);

bool clipboard_set(struct clipboard *clipboard, const char *text, struct error *err);
/* The keys for copying are about to be pressed, so the next clipboard_get() should wait. */
void clipboard_expect_copy(struct clipboard *clipboard);
/* A string, empty if the clipboard holds no text. */
json_t *clipboard_get(struct clipboard *clipboard, struct error *err);
