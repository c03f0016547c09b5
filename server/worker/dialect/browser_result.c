#include "server/worker/dialect/browser_result.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/worker/dialect/anthropic.h"
#include "server/worker/dialect/browser_state.h"

#include <inttypes.h>

#define SKIPPED "Not executed: an earlier action in this turn failed."
#define LINE_MAX_BYTES 4096

bool browser_result_is_state(const json_t *call)
{
    const char *name = json_get_string(call, "name", "");
    return text_ends_with(name, "_tab") || text_equal(name, "list_tabs");
}

/* Logs */

json_t *browser_result_unread(const struct options *options, const char *method, const char *tab)
{
    json_t *cursor = json_object_get(browser_memory(options, method, json_object), tab);
    return json_pack("{s:s, s:O*}", "tab", tab, "cursor", cursor);
}

static void note_read(const json_t *call, const struct outcome *outcome, const char *method)
{
    const json_t *tabs = json_object_get(json_array_get(outcome->results, 0), "result");
    const char *named = json_get_string(json_object_get(call, "input"), "tab_id", ""), *tab;
    json_t *cursors = browser_memory(outcome->options, method, json_object), *cursor;
    void *next;
    json_object_foreach_safe(cursors, next, tab, cursor)
        if (!browser_tab_find(tabs, tab))
            json_object_del(cursors, tab);
    json_object_set(cursors, named[0] ? named : browser_tab_active(outcome->options, tabs),
                    json_object_get(outcome_result(outcome, method), "cursor"));
}

static void write_message(struct buffer *line, const json_t *item)
{
    buffer_printf(line, "[%s] %s", json_get_string(item, "level", ""),
                  json_get_string(item, "text", ""));
    if (json_object_get(item, "line"))
        buffer_printf(line, " (%s:%" PRId64 ")", json_get_string(item, "url", ""),
                      json_get_integer(item, "line", 0));
    else if (json_object_get(item, "url"))
        buffer_printf(line, " (%s)", json_get_string(item, "url", ""));
}

static void write_request(struct buffer *line, const json_t *item)
{
    buffer_printf(line, "%s %s", json_get_string(item, "method", ""),
                  json_get_string(item, "url", ""));
    if (json_object_get(item, "status"))
        buffer_printf(line, " %" PRId64, json_get_integer(item, "status", 0));
    if (json_object_get(item, "mime_type"))
        buffer_printf(line, " %s", json_get_string(item, "mime_type", ""));
    if (json_object_get(item, "duration_ms"))
        buffer_printf(line, " %" PRId64 " ms", json_get_integer(item, "duration_ms", 0));
    if (json_object_get(item, "error"))
        buffer_printf(line, " failed: %s", json_get_string(item, "error", ""));
    if (json_object_get(item, "pending"))
        buffer_append_text(line, " pending");
}

/* One line for each of the newest entries that fit in `most` bytes. */
static json_t *log_text(const json_t *log, void (*write)(struct buffer *, const json_t *),
                        size_t most)
{
    const json_t *items = json_object_get(log, "items");
    json_auto_t *lines = json_array();
    size_t left = json_array_size(items);
    for (size_t size = 0; left > 0; left--) {
        AUTO_BUFFER struct buffer entry = {0};
        write(&entry, json_array_get(items, left - 1));
        size += entry.length + 1;
        if (size > most)
            break;
        json_array_insert_new(lines, 0, browser_one_line(buffer_text(&entry), LINE_MAX_BYTES));
    }
    if (left > 0 || json_get_boolean(log, "truncated", false))
        json_array_insert_new(lines, 0, json_string("(Older entries are left out.)"));

    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(lines); i++)
        buffer_printf(&text, "%s%s", i ? "\n" : "", json_string_value(json_array_get(lines, i)));
    return json_string(text.length ? buffer_text(&text) : "Nothing new has been logged.");
}

/* Long pages. The members that read take no offset, so the same call, made again at once on the
 * same page, reads on. */

static json_t *reading_of(const json_t *call, const struct outcome *outcome)
{
    const json_t *tabs = outcome_result(outcome, "tabs");
    const char *id = browser_tab_showing(tabs);
    return json_pack("[O? O? s? O?]", json_object_get(call, "name"), json_object_get(call, "input"),
                     id, json_object_get(browser_tab_find(tabs, id), "url"));
}

json_int_t browser_result_offset(const json_t *call, const struct outcome *outcome)
{
    const json_t *last = browser_memory(outcome->options, "reading", json_object);
    json_auto_t *reading = reading_of(call, outcome);
    return json_equal(reading, json_object_get(last, "of")) ? json_get_integer(last, "next", 0) : 0;
}

static const json_t *excerpt_in(const struct outcome *outcome)
{
    return outcome_result(outcome, "accessibility") ?: outcome_result(outcome, "read");
}

static void note_reading(const json_t *call, const struct outcome *outcome)
{
    json_t *last = browser_memory(outcome->options, "reading", json_object);
    json_t *next = json_object_get(excerpt_in(outcome), "next");
    json_object_clear(last);
    if (next && !outcome->failed)
        json_object_update_new(
            last, json_pack("{s:o, s:O}", "of", reading_of(call, outcome), "next", next));
}

/* An excerpt's last line gives the offset of the next, and is replaced. */
static json_t *excerpt_text(const json_t *excerpt, bool continued)
{
    const char *text = json_get_string(excerpt, "text", "");
    const char *note = json_object_get(excerpt, "next") ? strrchr(text, '\n') : NULL;
    return json_sprintf("%s%.*s%s", continued ? "[This goes on from the last result.]\n" : "",
                        (int)(note ? (size_t)(note - text) : strlen(text)), text,
                        note ? "\n[There is more. To read on, make this same call again next.]"
                             : "");
}

/* Other members */

static json_t *arrival_text(const json_t *page)
{
    if (json_get_boolean(page, "download", false))
        return json_string("The address is a download, so the tab stays on its page.");
    if (json_get_boolean(page, "no_content", false))
        return json_string("The address gave no page, so the tab stays on the one it had.");
    if (json_get_boolean(page, "sign_in", false))
        return json_string("The site asks for a user name and a password. Type them with Tab "
                           "between and Enter after.");
    if (json_object_get(page, "status"))
        return json_sprintf("The page is an error, with the HTTP status %" PRId64 ".",
                            json_get_integer(page, "status", 0));
    return json_string(json_get_boolean(page, "loaded", false)
                           ? "The page has loaded."
                           : "The page has arrived, but has not finished loading.");
}

static json_t *value_text(const json_t *result, size_t most)
{
    const json_t *value = json_object_get(result, "value");
    AUTO_BUFFER struct buffer text = {0};
    if (json_get_boolean(result, "dialog", false))
        buffer_append_text(&text, "The script goes on once its dialog is answered.");
    else if (json_string_length(value) > 0)
        buffer_append_text(&text, json_string_value(value));
    else if (value)
        json_write(&text, value);
    else
        buffer_append_text(&text, "undefined");
    size_t length = text_fitting(buffer_text(&text), most);
    return json_sprintf("%.*s%s", (int)length, buffer_text(&text),
                        length < text.length ? "\n(The rest is left out.)" : "");
}

static json_t *filled_text(const json_t *result)
{
    const char *value = json_get_string(result, "value", NULL);
    return value ? json_sprintf("Its value is now \"%s\".", value) : NULL;
}

/* NULL for a member that only acts, or gives a picture. */
static json_t *text_of(const json_t *call, const struct outcome *outcome)
{
    size_t most = (size_t)outcome->options->max_characters;
    const json_t *result;
    if ((result = outcome_result(outcome, "console"))) {
        note_read(call, outcome, "console");
        return log_text(result, write_message, most);
    }
    if ((result = outcome_result(outcome, "network"))) {
        note_read(call, outcome, "network");
        return log_text(result, write_request, most);
    }
    if ((result = outcome_result(outcome, "navigate")))
        return arrival_text(result);
    if ((result = outcome_result(outcome, "evaluate")))
        return value_text(result, most);
    if ((result = outcome_result(outcome, "fill")))
        return filled_text(result);
    result = excerpt_in(outcome) ?: outcome_result(outcome, "find");
    if (!result)
        return NULL;
    const char *text = json_get_string(result, "text", "");
    /* The vendor refuses a text that is empty or blank. */
    return text[strspn(text, " \t\r\n")]
               ? excerpt_text(result, browser_result_offset(call, outcome) > 0)
               : json_string("There is nothing to read.");
}

/* The block */

json_t *browser_result_block(const json_t *call, const struct outcome *given)
{
    struct outcome outcome = *given;
    bool succeeded = !outcome.failed && !outcome.skipped;
    json_auto_t *state = succeeded ? browser_state_block(&outcome) : NULL;
    /* The vendor takes nothing else from these members but an error. */
    if (succeeded && !state && browser_result_is_state(call)) {
        outcome.failed = true;
        error_set(&outcome.err, ERROR_WRONG_STATE, "%s; call list_tabs",
                  outcome_result(&outcome, "tab_open")
                      ? "a tab was opened, but another has come in front of it"
                      : "the tabs cannot be listed now");
    }

    /* Notices wait for a result that may hold text. */
    json_t *waiting = browser_memory(outcome.options, "notices", json_array);
    json_array_extend(waiting, outcome.notices);
    while (json_array_size(waiting) > 2 * LIMIT_NOTICES)
        json_array_remove(waiting, 0);
    json_t *text = succeeded ? text_of(call, &outcome) : NULL;
    note_reading(call, &outcome);
    if (state && browser_result_is_state(call)) {
        json_decref(text);
        outcome.notices = NULL;
        return anthropic_block(call, &outcome, SKIPPED, json_pack("[O]", state));
    }

    json_t *content = json_array();
    if (text)
        anthropic_add_text(content, text);
    if (outcome.screenshot)
        anthropic_add_image(content, outcome.screenshot);
    outcome.notices = outcome.skipped ? NULL : waiting;
    json_t *block = anthropic_block(call, &outcome, SKIPPED, content);
    json_array_clear(outcome.notices);
    if (state)
        json_array_append(json_object_get(block, "content"), state);
    return block;
}
