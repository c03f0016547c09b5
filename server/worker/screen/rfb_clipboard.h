/* RFB's two clipboards: the original, in Latin-1, and the extended one, in deflated UTF-8.
 * LibVNCServer's own code for them sends to every viewer at once. No I/O happens here. */
#pragma once

#include "server/worker/screen/rfb_reader.h"

/* These append a ServerCutText message. */
void rfb_clipboard_write_capabilities(struct buffer *out);
void rfb_clipboard_write_text(struct buffer *out, bool extended, const char *text, size_t length);

/* Reads a viewer's clipboard message, and appends to `reply` whatever it calls for. `*text` becomes
 * a JSON string with LF line ends, or NULL if the message holds no text. */
bool rfb_clipboard_read(const struct rfb_event *event, json_t **text, struct buffer *reply,
                        struct error *err);
