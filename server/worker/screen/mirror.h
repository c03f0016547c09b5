/* The host's copy of the guest's screen, which screenshots, the live view and the recording all
 * read. It only ever shows whole frames. The guest sends a frame only when asked for one, so the
 * mirror sets the pace, and everything that it sends is checked. */
#pragma once

#include "common/link.h"
#include "common/list.h"
#include "common/picture.h"
#include "server/imaging/cursor.h"

struct mirror;
struct mirror_sync;

/* What one frame changed. */
struct mirror_change {
    bool pixels; /* the picture's generation has moved on */
    bool caret;  /* and all that changed has the shape of a text caret */
    bool shape;  /* of the cursor */
    bool moved;  /* the cursor */
};

/* Lives inside its owner. `on_frame` may remove this listener, but no other, and must not free the
 * mirror. */
struct mirror_listener {
    void (*on_frame)(void *owner, const struct mirror_change *change);
    void *owner;
    /* While any listener is eager, frames come up to 80 times a second; otherwise up to 10. */
    bool eager;
    TAILQ_ENTRY(mirror_listener) in_mirror;
};

/* The picture starts black, at this size; the guest's frames may resize it. `on_fault` says that
 * the guest broke the protocol or closed the stream. The mirror is then detached, and may be freed
 * from the callback. */
struct mirror *mirror_new(uv_loop_t *loop, int width, int height,
                          void (*on_fault)(void *owner, const struct error *err), void *owner);
/* Syncs that are still waiting are dropped without a call. Accepts NULL. */
void mirror_free(struct mirror *mirror);

/* For a guest that runs on the host's kernel, before attaching: pixels then come through shared
 * memory. */
void mirror_share_memory(struct mirror *mirror);
/* Opens the `screen` stream; call it once the guest has answered `hello`. Attaching again, as after
 * a reset, keeps the picture and the listeners. */
void mirror_attach(struct mirror *mirror, struct link *link);
/* Closes the stream with no fault, and keeps the last picture. Call it before freeing the link. */
void mirror_detach(struct mirror *mirror);
/* For a paused guest; sync just before pausing it. A frozen mirror asks for nothing, and its syncs,
 * those already waiting too, succeed with the picture as it is, attached or not. */
void mirror_set_frozen(struct mirror *mirror, bool frozen);

/* For a guest that was paused before this mirror was made: the screen as it was left. */
void mirror_set_picture(struct mirror *mirror, int width, int height, const void *pixels);

/* Both stay at the same address for the mirror's life. */
const struct picture *mirror_picture(const struct mirror *mirror);
const struct cursor *mirror_cursor(const struct mirror *mirror);

/* Listeners hear of a frame in the order added, and before the syncs that it completes. */
void mirror_listen(struct mirror *mirror, struct mirror_listener *listener);
void mirror_unlisten(struct mirror *mirror, struct mirror_listener *listener);
void mirror_set_eager(struct mirror *mirror, struct mirror_listener *listener, bool eager);

/* Calls `done`, later and once, when the mirror shows all that the X server had drawn by now. `err`
 * is set if the mirror is detached or the guest takes over 30 s. `done` may free the mirror. */
struct mirror_sync *mirror_sync(struct mirror *mirror,
                                void (*done)(void *owner, const struct error *err), void *owner);
/* A sync that also finds out whether any program in the guest is at work, which takes it a few
 * milliseconds. Ask mirror_guest_working() from `done`. */
struct mirror_sync *mirror_probe(struct mirror *mirror,
                                 void (*done)(void *owner, const struct error *err), void *owner);
bool mirror_guest_working(const struct mirror *mirror);
/* For a working guest, the age of its newest graphical program, or INT64_MAX if none is recent. */
int64_t mirror_program_age_ms(const struct mirror *mirror);
/* Only before `done`. Accepts NULL. */
void mirror_sync_cancel(struct mirror_sync *sync);
