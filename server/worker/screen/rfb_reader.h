/* Takes apart what a viewer sends. Input comes out as events. The few messages that LibVNCServer
 * needs come out written afresh from checked values, and the rest are dropped. No I/O happens here.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/reader.h"

/* The library looks at these first bytes to tell RFB from a WebSocket, and stalls if they are late.
 * So it gets them in advance, and what is forwarded starts after them. */
#define RFB_PREAMBLE "RFB "
#define RFB_ENCODINGS_MAX 256

enum rfb_phase {
    RFB_PHASE_VERSION,
    RFB_PHASE_SECURITY,
    RFB_PHASE_INIT,
    RFB_PHASE_MESSAGES,
};

enum rfb_event_type {
    RFB_EVENT_NONE,
    RFB_EVENT_FORWARD, /* one message for the library was added to `forward` */
    RFB_EVENT_KEY,
    RFB_EVENT_POINTER,
    RFB_EVENT_CLIPBOARD,
};

struct rfb_event {
    enum rfb_event_type type;
    uint32_t keysym;
    bool down;
    int x, y;
    unsigned buttons;
    bool extended;       /* the clipboard message is in the extended form */
    struct reader bytes; /* of the clipboard message, in place */
};

/* A zeroed reader is at the start of a connection. */
struct rfb_reader {
    enum rfb_phase phase;
    bool extended_clipboard; /* the viewer has offered it */
};

/* Reads one message. `input` moves past it only on PARSE_DONE. */
enum parse_status rfb_read(struct rfb_reader *rfb, struct reader *input, struct rfb_event *event,
                           struct buffer *forward, struct error *err);
