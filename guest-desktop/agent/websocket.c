#include "guest-desktop/agent/websocket.h"

#include "common/text.h"

#include <glib.h>

/* What follows `label` up to one of `ends`, or NULL. */
static char *copy_after(const char *head, const char *label, const char *ends)
{
    const char *found = strcasestr(head, label);
    return found ? xstrndup(found + strlen(label), strcspn(found + strlen(label), ends)) : NULL;
}

bool websocket_request_read(struct websocket_request *request, const char *head)
{
    *request = (struct websocket_request){
        .path = text_after(head, "GET /") ? copy_after(head, "GET ", " \r") : NULL,
        .origin = copy_after(head, "\r\nOrigin: ", "\r"),
        .key = copy_after(head, "\r\nSec-WebSocket-Key: ", "\r"),
    };
    return request->path && request->origin && request->key;
}

void websocket_request_clear(struct websocket_request *request)
{
    free(STEAL(request->path));
    free(STEAL(request->origin));
    free(STEAL(request->key));
}

void websocket_write_acceptance(struct buffer *out, const struct websocket_request *request)
{
    AUTO_FREE char *salted = xasprintf("%s" WEBSOCKET_ACCEPT_SALT, request->key);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 digest[20];
    gsize size = sizeof(digest);
    g_checksum_update(checksum, (const guchar *)salted, -1);
    g_checksum_get_digest(checksum, digest, &size);
    g_autofree char *proof = g_base64_encode(digest, size);
    buffer_printf(out,
                  "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                  "Connection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
                  proof);
}
