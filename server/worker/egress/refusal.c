#include "server/worker/egress/refusal.h"

#include <ctype.h>
#include <string.h>

#define STATUS_TEXT_MAX 1024

static const struct {
    unsigned status;
    const char *code, *title, *advice;
} KINDS[] = {
    [REFUSAL_MALFORMED] = {400, "bad_request", "Deskbox cannot read this request",
                           "Nothing more was sent to the site."},
    [REFUSAL_DENIED] = {403, "policy_denied", "Blocked by Deskbox",
                        "If the task needs it, ask the person who runs this session."},
    [REFUSAL_QUARANTINED] = {403, "download_held", "Download held by Deskbox",
                             "Once it is released, the file is in /home/user/Downloads."},
    [REFUSAL_TOO_LARGE] = {413, "too_large", "Too large for Deskbox",
                           "Nothing was sent to the site."},
    [REFUSAL_UNREACHABLE] = {502, "upstream_failed", "This site cannot be reached",
                             "The session's policy allows it. Check the address, or try later."},
    [REFUSAL_BUSY] = {503, "at_capacity", "Deskbox is busy", "Try again in a moment."},
};

static void write_page(struct buffer *out, enum refusal_kind kind, const char *message)
{
    buffer_printf(out,
                  "<!doctype html><html lang=en><meta charset=utf-8><title>%s</title>"
                  "<link rel=icon href=data:,>"
                  "<body style='font:18px/1.5 sans-serif;color:#1f2328;max-width:40em;"
                  "margin:15vh auto;padding:0 1em;overflow-wrap:anywhere'><h1>%s</h1><p>",
                  KINDS[kind].title, KINDS[kind].title);
    for (const char *c = message; *c; c++)
        buffer_printf(out, strchr("<>&\"'", *c) ? "&#%d;" : "%c", *c);
    buffer_printf(out, "<p style='color:#59636e'>%s\n", KINDS[kind].advice);
}

void refusal_write(struct buffer *out, enum refusal_kind kind, const char *message,
                   enum refusal_body form)
{
    AUTO_FREE char *line = xstrndup(message, STATUS_TEXT_MAX);
    for (char *c = line; *c; c++)
        if (!isascii(*c) || iscntrl(*c))
            *c = '?';

    AUTO_BUFFER struct buffer body = {0};
    if (form == REFUSAL_AS_PAGE)
        write_page(&body, kind, message);
    else
        buffer_printf(&body, "%s: %s %s\n", KINDS[kind].title, message, KINDS[kind].advice);

    /* The status line is all that most programs show of a refused CONNECT. */
    buffer_printf(out,
                  "HTTP/1.1 %u %s: %s\r\nX-Deskbox-Error: %s\r\n"
                  "Content-Type: text/%s; charset=utf-8\r\nContent-Length: %zu\r\n"
                  "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
                  KINDS[kind].status, KINDS[kind].title, line, KINDS[kind].code,
                  form == REFUSAL_AS_PAGE ? "html" : "plain", body.length);
    if (form != REFUSAL_AS_HEAD)
        buffer_append(out, body.data, body.length);
}
