#include "server/cli/output.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "server/cli/client.h"
#include "server/cli/commands.h"
#include "server/cli/terminal.h"

#include <unistd.h>

#define GAP 2
#define LAST_COLUMN_MIN 30

static const json_t *member_at(const json_t *object, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_getn(object, path, (size_t)(dot - path));
    return json_object_get(object, path);
}

/* NULL if the value reads well as it is. */
static char *readable(const char *name, const json_t *value)
{
    json_int_t number = json_integer_value(value);
    int64_t ms;
    if (number > 0 && (text_equal(name, "size") || text_ends_with(name, "bytes")))
        return terminal_size((uint64_t)number);
    if (number > 0 && text_equal(name, "duration_ms"))
        return xasprintf("%lld:%02lld:%02lld", number / 3600000, number / 60000 % 60,
                         number / 1000 % 60);
    if (json_is_string(value) && text_ends_with(name, "_at") &&
        clock_parse(json_string_value(value), &ms))
        return xasprintf("%.19sZ", clock_format(ms).text);
    return NULL;
}

static char *cell_of(const char *name, const json_t *value)
{
    if (!value || json_is_null(value))
        return xstrdup("-");
    AUTO_FREE char *text = isatty(STDOUT_FILENO) ? readable(name, value) : NULL;
    if (!text)
        text = json_is_string(value)
                   ? xstrdup(json_string_value(value))
                   : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return terminal_safe(text, strlen(text), false);
}

static void print_table(const json_t *rows, const char *columns)
{
    size_t count = json_array_size(rows) + 1, screen = terminal_columns(stdout), start = 0;
    AUTO_FREE struct line {
        struct buffer text;
        size_t width;
    } *lines = xcalloc(count, sizeof(*lines));
    AUTO_FREE char *names = xstrdup(columns);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        /* Only the last column is shortened to fit the screen, and never if it holds a URL. */
        size_t room = rest || !screen || text_ends_with(name, "_url")
                          ? SIZE_MAX
                          : MAX(screen, start + LAST_COLUMN_MIN) - start;
        size_t widest = 0;
        for (size_t i = 0; i < count; i++) {
            AUTO_FREE char *whole =
                i ? cell_of(name, member_at(json_array_get(rows, i - 1), name)) : xstrdup(name);
            AUTO_FREE char *cell = terminal_fit(whole, room);
            buffer_printf(&lines[i].text, "%*s%s", (int)(start - lines[i].width), "", cell);
            lines[i].width = start + terminal_width(cell);
            widest = MAX(widest, lines[i].width);
        }
        start = widest + GAP;
    }
    bool bold = screen && !getenv("NO_COLOR") && !text_equal(getenv("TERM"), "dumb");
    for (size_t i = 0; i < count; i++) {
        printf(i == 0 && bold ? "\033[1m%s\033[0m\n" : "%s\n", buffer_text(&lines[i].text));
        buffer_free(&lines[i].text);
    }
}

/* Flattens nested objects into fields with names such as "controller.kind". */
static void gather(json_t *fields, const char *name, const json_t *value)
{
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)value, key, member) {
        AUTO_FREE char *path = xasprintf("%s%s%s", name, *name ? "." : "", key);
        gather(fields, path, member);
    }
    if (value && *name && !json_is_object(value))
        json_object_set(fields, name, (json_t *)value);
}

static void print_fields(const json_t *object, const char *columns)
{
    json_auto_t *fields = json_object();
    AUTO_FREE char *names = xstrdup(columns);
    for (char *rest = names, *name; (name = strsep(&rest, " "));)
        if (text_equal(name, OUTPUT_ALL))
            gather(fields, "", object);
        else
            json_object_set(fields, name, (json_t *)member_at(object, name));

    const char *name;
    json_t *value;
    size_t widest = 0;
    json_object_foreach(fields, name, value)
        widest = MAX(widest, strlen(name));
    json_object_foreach(fields, name, value) {
        AUTO_FREE char *label = terminal_safe(name, strlen(name), false);
        AUTO_FREE char *cell = cell_of(name, value);
        printf("%-*s%s\n", (int)widest + GAP, label, cell);
    }
}

int output_answer(json_t *answer, const struct error *err, bool as_json, const char *columns)
{
    json_auto_t *owned = answer;
    if (!owned)
        return output_error(err);
    if (as_json || !columns || (text_equal(columns, OUTPUT_ALL) && !isatty(STDOUT_FILENO))) {
        json_dumpf(owned, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (json_object_get(owned, "items")) {
        print_table(json_object_get(owned, "items"), columns);
    } else {
        print_fields(owned, columns);
    }
    return EXIT_SUCCESS;
}

static void print_error(const struct error *err)
{
    AUTO_FREE char *message = terminal_safe(err->message, strlen(err->message), false);
    log_error("%s", message);
}

int output_error(const struct error *err)
{
    print_error(err);
    if (client_unreachable(err))
        return EXIT_UNREACHABLE;
    switch (error_http_status(err->code)) {
    case 400:
    case 413:
        return EXIT_USAGE;
    case 401:
    case 403:
        return EXIT_NOT_ALLOWED;
    case 404:
        return EXIT_NOT_FOUND;
    case 409:
        return EXIT_WRONG_STATE;
    case 429:
    case 503:
    case 504:
        return EXIT_BUSY;
    default:
        return EXIT_FAILURE;
    }
}

int output_local_error(const struct error *err)
{
    print_error(err);
    return err->code == ERROR_BAD_REQUEST ? EXIT_USAGE : EXIT_FAILURE;
}
