#include "server/worker/dialect/browser_state.h"

#include "common/text.h"

/* The vendor's limits. */
#define TABS_MAX 100
#define FIELD_MAX 4096

json_t *browser_memory(const struct options *options, const char *name, json_t *(*make)(void))
{
    AUTO_FREE char *key = xasprintf("browser.%s", name);
    if (!json_object_get(options->memory, key))
        json_object_set_new(options->memory, key, make());
    return json_object_get(options->memory, key);
}

static bool breaks_a_line(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

json_t *browser_one_line(const char *text, size_t limit)
{
    AUTO_BUFFER struct buffer line = {0};
    bool broken = false;
    for (size_t left = strlen(text), size; left > 0; text += size, left -= size) {
        uint32_t character = 0;
        size = text_decode_utf8(text, left, &character) ?: 1;
        if (!breaks_a_line(character))
            buffer_append(&line, text, size);
        else if (!broken)
            buffer_put_u8(&line, ' ');
        broken = breaks_a_line(character);
    }
    AUTO_FREE char *copy = xstrdup(buffer_text(&line));
    const char *trimmed = text_trim(copy, " ");
    return json_lossy(trimmed, text_fitting(trimmed, limit));
}

static json_t *field(const json_t *object, const char *key)
{
    return browser_one_line(json_get_string(object, key, ""), FIELD_MAX);
}

/* A URL that was cut could be read as another site's, so it is marked at its start. */
static json_t *url_of(const json_t *object)
{
    const char *url = json_get_string(object, "url", "");
    if (strlen(url) <= FIELD_MAX)
        return field(object, "url");
    AUTO_FREE char *marked = xasprintf("…%s", url);
    return browser_one_line(marked, FIELD_MAX);
}

/* Tabs */

const json_t *browser_tab_find(const json_t *tabs, const char *id)
{
    size_t index;
    json_t *tab;
    json_array_foreach(json_object_get(tabs, "items"), index, tab)
        if (text_equal(json_get_string(tab, "id", NULL), id))
            return tab;
    return NULL;
}

const char *browser_tab_showing(const json_t *tabs)
{
    size_t index;
    json_t *tab;
    json_array_foreach(json_object_get(tabs, "items"), index, tab)
        if (json_get_boolean(tab, "active", false))
            return json_get_string(tab, "id", "");
    return "";
}

const char *browser_tab_active(const struct options *options, const json_t *tabs)
{
    json_t *visit = browser_memory(options, "visit", json_object);
    const char *showing = browser_tab_showing(tabs);
    const json_t *left = browser_tab_find(tabs, json_get_string(visit, "active", NULL));
    if (left && text_equal(json_get_string(visit, "shown", NULL), showing))
        return json_get_string(left, "id", "");
    json_object_clear(visit);
    return showing;
}

void browser_tab_visit(const struct options *options, const char *active, const char *shown)
{
    json_object_update_new(browser_memory(options, "visit", json_object),
                           json_pack("{s:s?, s:s?}", "active", active, "shown", shown));
}

/* If there are too many, the oldest are left out, but never the active one. */
static json_t *list_tabs(const json_t *tabs, const char *active)
{
    const json_t *items = json_object_get(tabs, "items");
    json_t *listed = json_array();
    size_t others = 0;
    for (size_t i = json_array_size(items); i-- > 0;) {
        const json_t *tab = json_array_get(items, i);
        const char *id = json_get_string(tab, "id", "");
        if (text_equal(id, active) || ++others < TABS_MAX)
            json_array_insert_new(listed, 0,
                                  json_pack("{s:s, s:o, s:o, s:b}", "tab_id", id, "title",
                                            field(tab, "title"), "url", url_of(tab), "active",
                                            text_equal(id, active)));
    }
    return listed;
}

/* The result of new_tab may name no other tab than its own. */
static void add_opened(json_t *changes, const json_t *listed, const struct outcome *outcome)
{
    const json_t *before = json_object_get(json_array_get(outcome->results, 0), "result");
    const json_t *made = outcome_result(outcome, "tab_open");
    size_t index;
    json_t *tab;
    json_array_foreach(listed, index, tab) {
        const char *id = json_get_string(tab, "tab_id", "");
        if (made ? text_equal(id, json_get_string(made, "id", NULL))
                 : !browser_tab_find(before, id))
            json_array_append_new(changes,
                                  json_pack("{s:s, s:s}", "type", "tab_opened", "tab_id", id));
    }
}

/* Downloads. One that is held has started, and is complete only once the guest has the file. */

static json_t *change_of(const json_t *download)
{
    const char *state = json_get_string(download, "state", "");
    json_t *change = json_pack("{s:s, s:s, s:o}", "type", "download_started", "download_id",
                               json_get_string(download, "id", ""), "url", url_of(download));
    if (text_equal(state, "released")) {
        json_auto_t *path = field(download, "path");
        bool intact = json_equal(path, json_object_get(download, "path"));
        json_object_update_new(change, json_pack("{s:s, s:O*, s:O*}", "type", "download_completed",
                                                 "path", intact ? path : NULL, "size_bytes",
                                                 json_object_get(download, "size")));
    } else if (text_equal(state, "rejected")) {
        AUTO_FREE char *why = xasprintf("it was rejected: %s",
                                        json_get_string(download, "reason", "a person decided so"));
        json_object_update_new(change, json_pack("{s:s, s:o}", "type", "download_failed", "error",
                                                 browser_one_line(why, FIELD_MAX)));
    }
    return change;
}

static void add_downloads(json_t *changes, const json_t *downloads, const struct options *options)
{
    json_t *told = browser_memory(options, "downloads", json_object), *download;
    size_t index;
    json_array_foreach(json_object_get(downloads, "items"), index, download) {
        const char *id = json_get_string(download, "id", "");
        json_t *state = json_object_get(download, "state");
        if (!text_equal(json_get_string(download, "source", NULL), "browser") ||
            json_equal(json_object_get(told, id), state))
            continue;
        json_object_set(told, id, state);
        json_array_append_new(changes, change_of(download));
    }
}

/* The block */

void browser_state_gather(struct script *script, bool with_viewport)
{
    script_add(script, "tabs",
               with_viewport ? json_pack("{s:b}", "viewport", true) : json_object());
    script_add(script, "download_list", json_object());
}

bool browser_state_gathered(struct script *script, const struct outcome *outcome)
{
    const char *next = json_get_string(outcome_result(outcome, "download_list"), "next", NULL);
    uint64_t cursor;
    if (!next || !text_to_unsigned(next, INT32_MAX, &cursor))
        return true;
    script_add(script, "download_list", json_pack("{s:i}", "cursor", (int)cursor));
    return false;
}

static const json_t *result_at(const struct outcome *outcome, size_t index, const char *method)
{
    const json_t *step = json_array_get(outcome->results, index);
    return text_equal(json_get_string(step, "method", NULL), method)
               ? json_object_get(step, "result")
               : NULL;
}

json_t *browser_state_block(const struct outcome *outcome)
{
    /* Any list of tabs but the one before the downloads is from before the call acted. */
    size_t index = 1;
    while (index < json_array_size(outcome->results) && !result_at(outcome, index, "download_list"))
        index++;
    const json_t *tabs = result_at(outcome, index - 1, "tabs");
    if (!tabs)
        return NULL;

    const char *active = browser_tab_active(outcome->options, tabs);
    if (!text_equal(json_get_string(outcome_result(outcome, "tab_open"), "id", active), active))
        return NULL;

    json_t *listed = list_tabs(tabs, active);
    json_auto_t *changes = json_array();
    add_opened(changes, listed, outcome);
    for (; result_at(outcome, index, "download_list"); index++)
        add_downloads(changes, result_at(outcome, index, "download_list"), outcome->options);
    return json_pack("{s:s, s:o, s:O*}", "type", "browser_state", "tabs", listed, "state_changes",
                     json_array_size(changes) > 0 ? changes : NULL);
}
