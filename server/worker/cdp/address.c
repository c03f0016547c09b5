#include "server/worker/cdp/address.h"

#include "common/text.h"

#include <ctype.h>
#include <fnmatch.h>

#define ADDRESS_MAX 16384

/* The worker does not know how a client reached it, so it goes by the form of the address. A server
 * may be behind a proxy, under any name and path. The last two are those of `deskbox connect`. */
static const char *const PATTERNS[] = {
    "ws*://*[?&]*=dbx_*",
    "ws*://*/v1/connect",
    "ws*://*/v1/connect[?]*",
    "ws*://*/v1/sessions/*/cdp",
    "ws*://*/v1/sessions/*/cdp[?]*",
    "ws://127.0.0.1:*/devtools/browser/*",
    "ws://localhost:*/devtools/browser/*",
};

/* The length of the WebSocket address at the start of `text`, or 0. */
static size_t address_length(const char *text, size_t size)
{
    if (size < strlen("wss://") ||
        (memcmp(text, "ws://", 5) != 0 && memcmp(text, "wss://", 6) != 0))
        return 0;
    size_t length = 0;
    while (length < size && isgraph((unsigned char)text[length]) &&
           !strchr("\"'`\\<>", text[length]))
        length++;
    return length;
}

static bool is_ours(const char *text, size_t length)
{
    AUTO_FREE char *address = xstrndup(text, MIN(length, ADDRESS_MAX));
    for (size_t i = 0; i < ARRAY_SIZE(PATTERNS); i++)
        if (fnmatch(PATTERNS[i], address, 0) == 0)
            return true;
    return false;
}

bool cdp_address_replace(struct cdp_span text, const char *replacement, struct buffer *out)
{
    const char *copied = text.text, *at = text.text, *end = text.text + text.length;
    while (at < end && (at = memmem(at, (size_t)(end - at), "ws", 2))) {
        size_t length = address_length(at, (size_t)(end - at));
        if (length > 0 && is_ours(at, length)) {
            buffer_append(out, copied, (size_t)(at - copied));
            buffer_append_text(out, replacement);
            copied = at + length;
        }
        at += MAX(length, 2);
    }
    if (copied == text.text)
        return false;
    buffer_append(out, copied, (size_t)(end - copied));
    return true;
}
