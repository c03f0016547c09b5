#include "policy/section.h"

#include "common/json.h"
#include "common/text.h"
#include "policy/path.h"

#include <stdarg.h>
#include <stdio.h>

#define PROBLEMS_MAX 100
#define LIST_MAX 256
#define NAME_LENGTH_MAX 63

static void list_words(struct buffer *out, const char *const words[], const char *conjunction)
{
    for (size_t i = 0; words[i]; i++)
        buffer_printf(out, "%s\"%s\"", i == 0 ? "" : words[i + 1] ? ", " : conjunction, words[i]);
}

struct section section_open(const json_t *object, const char *place, const char *const known[],
                            json_t *problems)
{
    struct section section = {.object = object, .problems = problems};
    text_copy(section.place, sizeof(section.place), place);
    if (object && !json_is_object(object))
        section_complain(&section, NULL, "must be a JSON object");

    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        size_t i = 0;
        while (known[i] && !text_equal(known[i], key))
            i++;
        if (known[i])
            continue;
        AUTO_BUFFER struct buffer words = {0};
        list_words(&words, known, " and ");
        section_complain(&section, key, "unknown field; the fields here are %s",
                         buffer_text(&words));
    }
    return section;
}

void section_complain(struct section *section, const char *key, const char *format, ...)
{
    if (json_array_size(section->problems) >= PROBLEMS_MAX)
        return;
    char field[128], message[384];
    snprintf(field, sizeof(field), "%s%s%.60s", section->place, key && section->place[0] ? "." : "",
             key ? key : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_printable(field);
    text_make_printable(message);
    json_array_append_new(section->problems,
                          json_pack("{ss ss}", "field", field, "message", message));
}

bool section_passed(const json_t *problems, struct error *err)
{
    const json_t *first = json_array_get(problems, 0);
    if (!first)
        return true;
    const char *field = json_get_string(first, "field", "");
    return error_set(err, ERROR_BAD_REQUEST, "%s: %s", field[0] ? field : "the document",
                     json_get_string(first, "message", ""));
}

bool section_has(const struct section *section, const char *key)
{
    return json_object_get(section->object, key);
}

const char *section_string(struct section *section, const char *key)
{
    const char *text = json_get_string(section->object, key, NULL);
    if (text && text[0])
        return text;
    if (section_has(section, key))
        section_complain(section, key, "must be a string that is not empty");
    return NULL;
}

bool section_boolean(struct section *section, const char *key, bool fallback)
{
    const json_t *value = json_object_get(section->object, key);
    if (value && !json_is_boolean(value))
        section_complain(section, key, "must be true or false, without quotes");
    return json_get_boolean(section->object, key, fallback);
}

unsigned section_integer(struct section *section, const char *key, unsigned maximum,
                         unsigned fallback)
{
    int64_t value = json_get_integer(section->object, key, 0);
    if (value >= 1 && value <= maximum)
        return (unsigned)value;
    if (section_has(section, key))
        section_complain(section, key, "must be a whole number from 1 to %u", maximum);
    return fallback;
}

int section_choice(struct section *section, const char *key, const char *const choices[],
                   int fallback)
{
    if (!section_has(section, key))
        return fallback;
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(choices[i], json_get_string(section->object, key, "")) == 0)
            return i;
    AUTO_BUFFER struct buffer words = {0};
    list_words(&words, choices, " or ");
    section_complain(section, key, "must be %s", buffer_text(&words));
    return fallback;
}

const json_t *section_array(struct section *section, const char *key, size_t limit)
{
    const json_t *value = json_object_get(section->object, key);
    if (!value || (json_is_array(value) && json_array_size(value) <= limit))
        return value;
    section_complain(section, key, "must be a list in square brackets, of %zu items at most",
                     limit);
    return NULL;
}

json_t *section_strings(struct section *section, const char *key, section_item_fn *check)
{
    const json_t *list = section_array(section, key, LIST_MAX);
    json_t *passed = json_array(), *value;
    size_t index;
    json_array_foreach(list, index, value) {
        struct error err = {.message = "must be a string"};
        AUTO_FREE char *item = json_is_string(value) ? xstrdup(json_string_value(value)) : NULL;
        if (item && check(item, &err)) {
            json_array_append_new(passed, json_string(item));
        } else {
            AUTO_FREE char *place = xasprintf("%s[%zu]", key, index);
            section_complain(section, place, "%s", err.message);
        }
    }
    return passed;
}

bool section_host(struct section *section, const char *key, const char *text, struct host *host)
{
    struct error err, ignored;
    if (host_parse(text, strlen(text), HOST_FROM_PERSON, host, &err))
        return true;

    AUTO_FREE char *pasted = xasprintf("%s%s", strstr(text, "://") ? "" : "https://", text);
    struct url url;
    if (!url_parse(pasted, HOST_FROM_PERSON, &url, &ignored)) {
        section_complain(section, key, "%s", err.message);
        return false;
    }
    AUTO_BUFFER struct buffer advice = {0};
    buffer_printf(&advice, "\"%s\": \"%s\"", key, url.endpoint.host.name);
    if (url.endpoint.port != url_usual_port(url.secure))
        buffer_printf(&advice, ", \"port\": %u", url.endpoint.port);
    int path_length = (int)strcspn(url.rest, "?#");
    if (path_length > 1)
        buffer_printf(&advice, ", \"path\": \"%.*s\"", path_length, url.rest);
    section_complain(section, key, "takes a host alone, not a URL; write %s", buffer_text(&advice));
    return false;
}

char *section_path(struct section *section, const char *key)
{
    const char *text = section_string(section, key);
    struct error err;
    char *pattern = text ? path_pattern_parse(text, &err) : NULL;
    if (text && !pattern)
        section_complain(section, key, "%s", err.message);
    return pattern;
}

bool section_check_name(const char *name, struct error *err)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (name[0] >= 'a' && name[0] <= 'z' && !name[length] && length <= NAME_LENGTH_MAX)
        return true;
    return error_set(err, ERROR_BAD_REQUEST,
                     "a name starts with a lower-case letter, followed by up to 62 lower-case "
                     "letters, digits and hyphens");
}
