#include "server/worker/screen/rfb_reader.h"

#include "common/limits.h"

#include <rfb/rfbproto.h>
#include <string.h>

#define VERSION_SIZE 12
/* Text at the limit, after deflate has failed to shrink it. */
#define CLIPBOARD_MESSAGE_MAX (LIMIT_CLIPBOARD + 4 * KIB)

/* A message being read. A function that reads one checks `in.failed`, which means that more bytes
 * are needed, before it changes anything or judges a value. */
struct message {
    struct rfb_reader *rfb;
    struct reader in;
    struct rfb_event *event;
    struct buffer *forward;
    struct error *err;
};

static struct buffer *forward(struct message *message)
{
    message->event->type = RFB_EVENT_FORWARD;
    return message->forward;
}

static bool read_version(struct message *message)
{
    const uint8_t *line = reader_bytes(&message->in, VERSION_SIZE);
    if (!line)
        return true;
    char minor = (char)line[VERSION_SIZE - 2];
    if (memcmp(line, RFB_PREAMBLE "003.00", VERSION_SIZE - 2) != 0 ||
        (minor != '3' && minor != '7' && minor != '8') || line[VERSION_SIZE - 1] != '\n')
        return error_set(message->err, ERROR_BAD_REQUEST, "it does not speak RFB 3.3, 3.7 or 3.8");
    buffer_printf(forward(message), "003.00%c\n", minor);
    message->rfb->phase = minor == '3' ? RFB_PHASE_INIT : RFB_PHASE_SECURITY;
    return true;
}

static bool read_security(struct message *message)
{
    uint8_t type = reader_u8(&message->in);
    if (message->in.failed)
        return true;
    if (type != rfbNoAuth)
        return error_set(message->err, ERROR_BAD_REQUEST, "security type %u was not offered", type);
    buffer_put_u8(forward(message), rfbNoAuth);
    message->rfb->phase = RFB_PHASE_INIT;
    return true;
}

/* The shared flag is always set, so that no viewer can disconnect the others. */
static bool read_init(struct message *message)
{
    if (!reader_bytes(&message->in, 1))
        return true;
    buffer_put_u8(forward(message), true);
    message->rfb->phase = RFB_PHASE_MESSAGES;
    return true;
}

static bool read_pixel_format(struct message *message)
{
    struct reader *in = &message->in;
    reader_bytes(in, 3);
    uint8_t bits = reader_u8(in);
    uint8_t depth = reader_u8(in);
    bool big_endian = reader_u8(in);
    bool true_colour = reader_u8(in);
    uint16_t maxima[3];
    for (int i = 0; i < 3; i++)
        maxima[i] = reader_u16(in);
    const uint8_t *shifts = reader_bytes(in, 3);
    reader_bytes(in, 3);
    if (in->failed)
        return true;

    bool valid = true_colour && (bits == 8 || bits == 16 || bits == 32) && depth <= bits;
    uint64_t used = 0;
    for (int i = 0; i < 3 && valid; i++) {
        uint64_t mask = (uint64_t)maxima[i] << MIN(shifts[i], 32);
        valid = maxima[i] > 0 && maxima[i] <= UINT8_MAX && powerof2(maxima[i] + 1) &&
                mask >> bits == 0 && !(mask & used);
        used |= mask;
    }
    if (!valid)
        return error_set(message->err, ERROR_BAD_REQUEST,
                         "its pixel format is not true colour in 8, 16 or 32 bits");
    struct buffer *out = forward(message);
    buffer_append(out, (uint8_t[]){rfbSetPixelFormat, 0, 0, 0, bits, depth, big_endian, true}, 8);
    for (int i = 0; i < 3; i++)
        buffer_put_u16(out, maxima[i]);
    buffer_append(out, (uint8_t[]){shifts[0], shifts[1], shifts[2], 0, 0, 0}, 6);
    return true;
}

static bool encoding_allowed(uint32_t encoding)
{
    switch (encoding) {
    case rfbEncodingRaw:
    case rfbEncodingHextile:
    case rfbEncodingTight:
    case rfbEncodingZRLE:
    case rfbEncodingRichCursor:
    case rfbEncodingLastRect:
    case rfbEncodingNewFBSize:
    /* Higher levels cost the host much more time for slightly fewer bytes. */
    case rfbEncodingCompressLevel0:
    case rfbEncodingCompressLevel1:
        return true;
    default:
        return encoding >= rfbEncodingQualityLevel0 && encoding <= rfbEncodingQualityLevel9;
    }
}

static bool read_encodings(struct message *message)
{
    reader_u8(&message->in);
    size_t count = reader_u16(&message->in);
    if (count > RFB_ENCODINGS_MAX)
        return error_set(message->err, ERROR_BAD_REQUEST, "it lists over %d encodings",
                         RFB_ENCODINGS_MAX);
    struct reader list = reader_slice(&message->in, count * sizeof(uint32_t));
    if (message->in.failed)
        return true;

    AUTO_BUFFER struct buffer kept = {0};
    message->rfb->extended_clipboard = false;
    while (list.remaining > 0) {
        uint32_t encoding = reader_u32(&list);
        message->rfb->extended_clipboard |= encoding == rfbEncodingExtendedClipboard;
        if (encoding_allowed(encoding))
            buffer_put_u32(&kept, encoding);
    }
    struct buffer *out = forward(message);
    buffer_append(out, (uint8_t[]){rfbSetEncodings, 0}, 2);
    buffer_put_u16(out, (uint16_t)(kept.length / sizeof(uint32_t)));
    buffer_append(out, kept.data, kept.length);
    return true;
}

static bool read_update_request(struct message *message)
{
    struct reader *in = &message->in;
    bool incremental = reader_u8(in);
    int x = reader_u16(in);
    int y = reader_u16(in);
    int width = reader_u16(in);
    int height = reader_u16(in);
    if (in->failed || width == 0 || height == 0 || x >= LIMIT_SCREEN_WIDTH ||
        y >= LIMIT_SCREEN_HEIGHT)
        return true;
    /* The library clips this to the screen. */
    struct buffer *out = forward(message);
    buffer_append(out, (uint8_t[]){rfbFramebufferUpdateRequest, incremental}, 2);
    buffer_put_u16(out, (uint16_t)x);
    buffer_put_u16(out, (uint16_t)y);
    buffer_put_u16(out, (uint16_t)MIN(width, LIMIT_SCREEN_WIDTH - x));
    buffer_put_u16(out, (uint16_t)MIN(height, LIMIT_SCREEN_HEIGHT - y));
    return true;
}

static bool read_key(struct message *message)
{
    message->event->type = RFB_EVENT_KEY;
    message->event->down = reader_u8(&message->in);
    reader_u16(&message->in);
    message->event->keysym = reader_u32(&message->in);
    return true;
}

static bool read_pointer(struct message *message)
{
    message->event->type = RFB_EVENT_POINTER;
    message->event->buttons = reader_u8(&message->in);
    message->event->x = reader_u16(&message->in);
    message->event->y = reader_u16(&message->in);
    return true;
}

static bool read_clipboard(struct message *message)
{
    reader_bytes(&message->in, 3);
    int64_t length = (int32_t)reader_u32(&message->in);
    bool extended = length < 0;
    if (extended && !message->rfb->extended_clipboard)
        return error_set(message->err, ERROR_BAD_REQUEST,
                         "it uses the extended clipboard without having offered it");
    if ((uint64_t)llabs(length) > (extended ? CLIPBOARD_MESSAGE_MAX : LIMIT_CLIPBOARD))
        return error_set(message->err, ERROR_TOO_LARGE, "its clipboard is longer than %d bytes",
                         (int)LIMIT_CLIPBOARD);
    message->event->type = RFB_EVENT_CLIPBOARD;
    message->event->extended = extended;
    message->event->bytes = reader_slice(&message->in, (size_t)llabs(length));
    return true;
}

static bool skip(struct message *message, size_t size)
{
    reader_bytes(&message->in, size);
    return true;
}

static bool skip_desktop_size(struct message *message)
{
    reader_bytes(&message->in, 5);
    size_t screens = reader_u8(&message->in);
    return skip(message, 1 + screens * sz_rfbExtDesktopScreen);
}

static bool read_message(struct message *message)
{
    uint8_t type = reader_u8(&message->in);
    if (message->in.failed)
        return true;
    switch (type) {
    case rfbSetPixelFormat:
        return read_pixel_format(message);
    case rfbSetEncodings:
        return read_encodings(message);
    case rfbFramebufferUpdateRequest:
        return read_update_request(message);
    case rfbKeyEvent:
        return read_key(message);
    case rfbPointerEvent:
        return read_pointer(message);
    case rfbClientCutText:
        return read_clipboard(message);
    /* Viewers send these unasked, and no viewer may resize, scale or power off anything. */
    case rfbSetDesktopSize:
        return skip_desktop_size(message);
    case rfbSetScale:
    case rfbSetServerInput:
    case rfbXvp:
        return skip(message, 3);
    default:
        return error_set(message->err, ERROR_BAD_REQUEST, "message type %u is not supported", type);
    }
}

enum parse_status rfb_read(struct rfb_reader *rfb, struct reader *input, struct rfb_event *event,
                           struct buffer *forward, struct error *err)
{
    static bool (*const phases[])(struct message *) = {
        [RFB_PHASE_VERSION] = read_version,
        [RFB_PHASE_SECURITY] = read_security,
        [RFB_PHASE_INIT] = read_init,
        [RFB_PHASE_MESSAGES] = read_message,
    };
    *event = (struct rfb_event){0};
    struct message message = {rfb, *input, event, forward, err};
    if (!phases[rfb->phase](&message))
        return PARSE_ERROR;
    if (message.in.failed)
        return PARSE_NEED_MORE;
    *input = message.in;
    return PARSE_DONE;
}
