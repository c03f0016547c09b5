#include "server/daemon/mcp/headers.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/http/request.h"

#define BASE64_START "=?base64?"
#define BASE64_END "?="

char *header_encode(const char *text)
{
    bool is_plain = *text && !text_after(text, BASE64_START);
    for (const char *at = text; *at; at++)
        is_plain &= *at > ' ' && *at <= '~';
    if (is_plain)
        return xstrdup(text);
    AUTO_BUFFER struct buffer encoded = {0};
    crypto_base64_encode(&encoded, text, strlen(text));
    return xasprintf(BASE64_START "%s" BASE64_END, buffer_text(&encoded));
}

void header_decode(char *value)
{
    const char *encoded = text_after(value, BASE64_START);
    AUTO_BUFFER struct buffer text = {0};
    if (encoded && text_ends_with(encoded, BASE64_END) &&
        crypto_base64_decode(&text, encoded, strlen(encoded) - strlen(BASE64_END)) &&
        strlen(buffer_text(&text)) == text.length)
        text_copy(value, text.length + 1, buffer_text(&text));
}

/* `name` is in lower case and ends with a colon. */
static void read_header(const struct request *request, const char *name, char value[HEADER_SIZE])
{
    int length = (int)strlen(name);
    if (lws_hdr_custom_length(request->wsi, name, length) <= 0)
        *value = '\0';
    else if (lws_hdr_custom_copy(request->wsi, value, HEADER_SIZE, name, length) < 0)
        text_copy(value, HEADER_SIZE, "(too long)");
    const char *trimmed = text_trim(value, " \t");
    memmove(value, trimmed, strlen(trimmed) + 1);
}

struct headers headers_read(const struct request *request)
{
    AUTO_FREE char *accept = request_header(request, WSI_TOKEN_HTTP_ACCEPT);
    struct headers headers = {.takes_stream = accept && strcasestr(accept, "text/event-stream")};
    read_header(request, "mcp-session-id:", headers.peer);
    read_header(request, "mcp-protocol-version:", headers.version);
    read_header(request, "mcp-method:", headers.method);
    read_header(request, "mcp-name:", headers.name);
    read_header(request, "mcp-param-desktop:", headers.handle);
    header_decode(headers.name);
    header_decode(headers.handle);
    return headers;
}
