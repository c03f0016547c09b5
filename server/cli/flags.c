#include "server/cli/flags.h"

#include "common/text.h"

static char *with_replaced(const char *text, size_t length, char from, char to)
{
    char *copy = xstrndup(text, length);
    for (char *at = copy; (at = strchr(at, from));)
        *at = to;
    return copy;
}

bool flags_want_help(char **argv)
{
    for (; *argv; argv++)
        if (text_equal(*argv, "--help") || text_equal(*argv, "-h"))
            return true;
    return false;
}

void flags_print(FILE *out, const struct field *fields, const char *indent)
{
    for (const struct field *field = fields; field && field->name; field++) {
        AUTO_FREE char *flag = with_replaced(field->name, strlen(field->name), '_', '-');
        fprintf(out, "%s--%-15s %s%s%s\n", indent, flag, field->about, field->choices ? ": " : "",
                field->choices ? field->choices : "");
    }
}

static json_t *member(json_t *options, const char *name, json_t *(*make)(void))
{
    if (!json_object_get(options, name))
        json_object_set_new(options, name, make());
    return json_object_get(options, name);
}

static void set_option(json_t *options, const struct field *field, const char *text)
{
    uint64_t number;
    const char *equals = strchr(text, '=');
    if (field->types & FIELD_INTEGER && text_to_unsigned(text, INT64_MAX, &number))
        json_object_set_new(options, field->name, json_integer((json_int_t)number));
    else if (field->types & FIELD_TEXT_LIST)
        json_array_append_new(member(options, field->name, json_array),
                              json_lossy(text, strlen(text)));
    else if (field->types & FIELD_TEXT_OBJECT && equals)
        json_object_setn_new(member(options, field->name, json_object), text,
                             (size_t)(equals - text), json_lossy(equals + 1, strlen(equals + 1)));
    else
        json_object_set_new(options, field->name, json_lossy(text, strlen(text)));
}

static const struct field *field_of(const struct field *fields, const char *flag)
{
    AUTO_FREE char *name = with_replaced(flag, strcspn(flag, "="), '-', '_');
    for (const struct field *field = fields; field && field->name; field++)
        if (text_equal(field->name, name))
            return field;
    return NULL;
}

json_t *flags_read(const struct field *fields, char **argv, struct error *err)
{
    json_auto_t *options = json_object();
    char **others = argv;
    while (*argv) {
        char *argument = *argv++;
        const char *flag = text_after(argument, "--"), *equals = strchr(argument, '=');
        const struct field *field = flag ? field_of(fields, flag) : NULL;
        if (!flag) {
            *others++ = argument;
        } else if (field && field->types == FIELD_BOOLEAN && !equals) {
            json_object_set(options, field->name, json_true());
        } else if (field && (equals || *argv)) {
            set_option(options, field, equals ? equals + 1 : *argv++);
        } else {
            error_set(err, ERROR_BAD_REQUEST,
                      field ? "%s needs a value" : "there is no option %s; --help lists them",
                      argument);
            return NULL;
        }
    }
    *others = NULL;
    return !fields || fields_check(fields, options, err) ? STEAL(options) : NULL;
}
