#include "server/daemon/mcp/waiting.h"

#include "common/text.h"

#define NAME_BYTES 120
#define ITEMS_NAMED 5

/* A site chose the name, so it is kept short, on one line and inside its quotes. */
static void add_item(json_t *items, json_t *link, const char *kind, const char *name, bool blocks)
{
    AUTO_FREE char *shown = xstrndup(name, text_fitting(name, NAME_BYTES));
    text_make_printable(shown);
    for (char *quote = shown; (quote = strchr(quote, '"'));)
        *quote = '\'';
    json_array_append_new(items,
                          json_pack("{so so sb}", "link", link, "what",
                                    json_sprintf("%s \"%s\"", kind, shown), "blocks", blocks));
}

void waiting_add_approvals(json_t *items, struct console console, const json_t *approvals)
{
    size_t index;
    json_t *approval;
    json_array_foreach(approvals, index, approval) {
        /* It came from a person's browsing, which an agent is not shown. */
        if (json_get_string(approval, "controller", NULL))
            continue;
        json_t *link = console_link(console, "approval", json_get_string(approval, "id", ""));
        const char *host = json_get_string(approval, "host", NULL);
        if (host)
            add_item(items, link, "The request to", host,
                     text_equal(json_get_string(approval, "from", NULL), "shell"));
        else
            add_item(items, link, "The call", json_get_string(approval, "method", ""), true);
    }
}

void waiting_add_downloads(json_t *items, struct console console, const json_t *downloads)
{
    /* The newest first, since older ones have been passed over before. */
    for (size_t count = json_array_size(downloads); count > 0; count--) {
        const json_t *download = json_array_get(downloads, count - 1);
        if (text_equal(json_get_string(download, "state", NULL), "held"))
            add_item(items, console_link(console, "download", json_get_string(download, "id", "")),
                     "The download", json_get_string(download, "name", ""), false);
    }
}

void waiting_add_help(json_t *items, struct console console, const json_t *help)
{
    if (json_is_object(help))
        add_item(items, console_link(console, NULL, NULL), "The call for help",
                 json_get_string(help, "message", ""), true);
}

bool waiting_has(const json_t *items, const json_t *item)
{
    size_t index;
    json_t *each;
    json_array_foreach(items, index, each)
        if (json_equal(each, item))
            return true;
    return false;
}

json_t *waiting_status(const json_t *item)
{
    return json_sprintf("%s waits for a person at %s", json_get_string(item, "what", ""),
                        json_get_string(item, "link", ""));
}

json_t *waiting_notice(const json_t *items, const json_t *told, struct console console)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t index, count = 0;
    json_t *item;
    json_array_foreach(items, index, item) {
        if (waiting_has(told, item) || ++count > ITEMS_NAMED)
            continue;
        json_auto_t *status = waiting_status(item);
        buffer_printf(&text, "Notice: %s\n", json_string_value(status));
    }
    if (count == 0)
        return NULL;
    if (count > ITEMS_NAMED)
        buffer_printf(&text, "Notice: %zu more wait at %s/console/#inbox\n", count - ITEMS_NAMED,
                      console.base_url);
    buffer_append_text(&text, "You cannot decide this. If you need it, give the user the link, and "
                              "then call wait with until \"decided\".");
    return json_lossy(text.data, text.length);
}
