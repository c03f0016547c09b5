/* LibVNCServer, used only to encode. It has a copy of the picture, and each of its clients writes
 * to a socket whose other end the caller drains.
 *
 * One thread at a time may use a screen and its clients. Only rfb_client_run() blocks. */
#pragma once

#include "common/buffer.h"
#include "server/imaging/cursor.h"

struct rfb_screen;
struct rfb_client;

/* What a client has to do in one run. */
struct rfb_work {
    struct buffer messages; /* from rfb_read() */
    int message_count;
    struct buffer output; /* whole messages of ours, which go between the library's */
};

/* Both must outlive the screen. They are read only in rfb_client_prepare(). */
struct rfb_screen *rfb_screen_new(const struct picture *picture, const struct cursor *cursor);
/* After its clients. */
void rfb_screen_free(struct rfb_screen *screen);
void rfb_screen_note_cursor_shape(struct rfb_screen *screen);

/* `*fd` receives the caller's end of the socket, which the caller closes. */
struct rfb_client *rfb_client_new(struct rfb_screen *screen, int *fd, struct error *err);
void rfb_client_free(struct rfb_client *client);

/* True if the viewer has asked for an update and not had it. */
bool rfb_client_waiting(const struct rfb_client *client);
/* Catches up with the picture, or with black, for the next run. `fd` is the caller's end. */
bool rfb_client_prepare(struct rfb_client *client, int fd, const struct rfb_work *work, bool hidden,
                        struct error *err);
/* Does the work, and sends an update if one is due. False if the client is finished. */
bool rfb_client_run(struct rfb_client *client, const struct rfb_work *work);
