#include "server/cli/flags.h"

#include "common/text.h"
#include "server/cli/suggest.h"
#include "server/protocol/limits.h"

static char *with_replaced(const char *text, size_t length, char from, char to)
{
    char *copy = xstrndup(text, length);
    for (char *at = copy; (at = strchr(at, from));)
        *at = to;
    return copy;
}

char *flags_spell(const char *name)
{
    AUTO_FREE char *hyphenated = with_replaced(name, strlen(name), '_', '-');
    return xasprintf("--%s", hyphenated);
}

bool flags_take(char **argv, const char *flag)
{
    char **kept = argv;
    for (bool options = true; *argv; argv++) {
        options = options && !text_equal(*argv, "--");
        if (!options || !text_equal(*argv, flag))
            *kept++ = *argv;
    }
    *kept = NULL;
    return kept < argv;
}

static json_t *member(json_t *options, const char *name, json_t *(*make)(void))
{
    if (!json_object_get(options, name))
        json_object_set_new(options, name, make());
    return json_object_get(options, name);
}

static void set_option(json_t *options, const struct field *field, const char *text)
{
    int64_t number;
    struct error ignored;
    const char *equals = strchr(text, '=');
    json_t *document = field->types & (FIELD_OBJECT | FIELD_LIST)
                           ? json_parse(text, strlen(text), &ignored)
                           : NULL;
    if (field->types & FIELD_NUMBER)
        document = json_loads(text, JSON_DECODE_ANY, NULL);
    bool yes = strcasecmp(text, "true") == 0;
    if (document)
        json_object_set_new(options, field->name, document);
    else if (field->types & FIELD_BOOLEAN && (yes || strcasecmp(text, "false") == 0))
        json_object_set_new(options, field->name, json_boolean(yes));
    else if (field->types & FIELD_INTEGER &&
             limit_parse(&(struct limit){.name = field->name}, text, &number, &ignored))
        json_object_set_new(options, field->name, json_integer(number));
    else if (field->types & FIELD_TEXT_LIST)
        json_array_append_new(member(options, field->name, json_array), json_lossy_text(text));
    else if (field->types & FIELD_TEXT_OBJECT && equals)
        json_object_setn_new(member(options, field->name, json_object), text,
                             (size_t)(equals - text), json_lossy_text(equals + 1));
    else
        json_object_set_new(options, field->name, json_lossy_text(text));
}

const struct field *flags_find(const struct field *fields, const char *flag, struct error *err)
{
    int length = (int)strcspn(flag, "=");
    size_t dashes = strspn(flag, "-");
    AUTO_FREE char *name = with_replaced(flag + dashes, (size_t)length - dashes, '-', '_');
    struct suggestion best = {name};
    for (const struct field *field = fields; field && field->name; field++) {
        if (strcasecmp(field->name, name) == 0)
            return field;
        suggestion_offer(&best, field->name);
    }
    AUTO_FREE char *meant = best.word ? flags_spell(best.word) : NULL;
    if (meant)
        error_set(err, ERROR_BAD_REQUEST, "there is no option %.*s; did you mean %s?", length, flag,
                  dashes ? meant : best.word);
    else
        error_set(err, ERROR_BAD_REQUEST, "there is no option %.*s; --help lists them", length,
                  flag);
    return NULL;
}

/* Like fields_check(), but the error names the option that the user typed (--data-dir), not the
 * field (data_dir). */
static bool check_options(const struct field *fields, json_t *options, struct error *err)
{
    if (!fields || fields_check(fields, options, err))
        return true;
    size_t length = strcspn(err->message, " ");
    AUTO_FREE char *name = xstrndup(err->message, length);
    AUTO_FREE char *flag = flags_spell(name);
    if (text_ends_with(name, "_bytes") && json_is_string(json_object_get(options, name)))
        return error_set(err, err->code, "%s takes a whole number of bytes, KiB, MiB or GiB", flag);
    return error_set(err, err->code, "%s%s", flag, err->message + length);
}

json_t *flags_read(const struct field *fields, char **argv, struct error *err)
{
    json_auto_t *options = json_object();
    char **others = argv;
    for (bool ended = false; *argv;) {
        char *argument = *argv++;
        if (ended || !text_after(argument, "--")) {
            *others++ = argument;
            continue;
        }
        if ((ended = !argument[2]))
            continue;
        const struct field *field = flags_find(fields, argument, err);
        const char *equals = strchr(argument, '=');
        if (!field)
            return NULL;
        if (field->types == FIELD_BOOLEAN && !equals) {
            json_object_set(options, field->name, json_true());
            continue;
        }
        const char *value = equals ? equals + 1 : *argv;
        bool pair = field->types == FIELD_TEXT_OBJECT;
        if (!value || (pair && !strchr(value, '='))) {
            error_set(err, ERROR_BAD_REQUEST, "%.*s needs %s", (int)strcspn(argument, "="),
                      argument, pair ? "NAME=VALUE" : "a value");
            return NULL;
        }
        argv += !equals;
        set_option(options, field, value);
    }
    *others = NULL;
    return check_options(fields, options, err) ? STEAL(options) : NULL;
}
