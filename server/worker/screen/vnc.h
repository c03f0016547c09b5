/* The live view: serves the mirror over RFB, to viewers that each arrive as a stream.
 *
 * LibVNCServer only encodes, on a background thread, and reads nothing that has not been checked
 * and rewritten here. Keys, the pointer and the clipboard never reach it: they go to the owner, who
 * decides whether this viewer may send them. With no viewers nothing is allocated or run.
 *
 * The process must ignore SIGPIPE. */
#pragma once

#include "server/worker/screen/mirror.h"

struct vnc;
struct vnc_viewer;

/* `owner` is the viewer's, as given to vnc_add_viewer(). A callback may close any viewer. */
struct vnc_ops {
    void (*on_key)(void *owner, uint32_t keysym, bool down);
    /* The point is on the screen. Bit 0 of `buttons` is X button 1, and so on. */
    void (*on_pointer)(void *owner, int x, int y, unsigned buttons);
    /* Valid UTF-8 with LF line ends and a final NUL, LIMIT_CLIPBOARD at most. */
    void (*on_clipboard)(void *owner, const char *text, size_t length);
    /* The viewer left or broke the protocol, and is freed when this returns. */
    void (*on_gone)(void *owner);
};

struct vnc *vnc_new(uv_loop_t *loop, struct mirror *mirror, const struct vnc_ops *ops);
/* Before the mirror. Closes every viewer with no on_gone; the memory goes on a later turn of the
 * loop. Accepts NULL. */
void vnc_free(struct vnc *vnc);

/* Accepts `stream`, which carries RFB from its first byte, with no authentication. */
struct vnc_viewer *vnc_add_viewer(struct vnc *vnc, struct stream *stream, void *owner);
/* Fails the stream with `why`, or closes it if that is NULL. There is no on_gone. */
void vnc_viewer_close(struct vnc_viewer *viewer, const struct error *why);

/* A hidden viewer stays connected and sees a black screen with no cursor. */
void vnc_viewer_set_hidden(struct vnc_viewer *viewer, bool hidden);
/* `text` is UTF-8. A viewer without the extended clipboard gets Latin-1, with '?' for the rest. */
void vnc_viewer_send_clipboard(struct vnc_viewer *viewer, const char *text, size_t length);
