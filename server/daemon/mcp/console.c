#include "server/daemon/mcp/console.h"

#include <ctype.h>
#include <string.h>

static void put_escaped(struct buffer *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (isalnum(*at) || strchr("-_./", *at))
            buffer_put_u8(out, *at);
        else
            buffer_printf(out, "%%%02X", *at);
}

/* The session comes last, so that a link ends in nothing that a chat takes for punctuation. */
json_t *console_link(struct console console, const char *page, const char *item)
{
    AUTO_BUFFER struct buffer link = {0};
    buffer_printf(&link, "%s/console/#", console.base_url);
    if (page) {
        buffer_printf(&link, "%s=", page);
        put_escaped(&link, item);
        buffer_append_text(&link, "&");
    }
    buffer_printf(&link, "session=%s", console.session);
    return json_lossy(link.data, link.length);
}

json_t *console_file_uri(struct console console, const char *path)
{
    AUTO_BUFFER struct buffer uri = {0};
    buffer_printf(&uri, "deskbox://%s%s", console.session, *path == '/' ? "" : "/");
    put_escaped(&uri, path);
    return json_lossy(uri.data, uri.length);
}
