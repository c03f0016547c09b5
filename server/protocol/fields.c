#include "server/protocol/fields.h"

#include "common/limits.h"
#include "common/text.h"

#include <inttypes.h>
#include <math.h>

static const struct {
    enum field_type type;
    const char *name, *schema_type, *schema_members;
} TYPES[] = {
    {FIELD_TEXT, "string", "string", NULL},
    {FIELD_INTEGER, "integer", "integer", NULL},
    {FIELD_NUMBER, "number", "number", NULL},
    {FIELD_BOOLEAN, "boolean", "boolean", NULL},
    {FIELD_OBJECT, "object", "object", NULL},
    {FIELD_LIST, "list", "array", NULL},
    {FIELD_TEXT_LIST, "list of strings", "array", "items"},
    {FIELD_TEXT_OBJECT, "object of strings", "object", "additionalProperties"},
};

static bool within_depth(json_t *value, int depth)
{
    const char *name;
    size_t index;
    json_t *member;
    bool within = depth >= 0;
    json_object_foreach(value, name, member)
        within = within && within_depth(member, depth - 1);
    json_array_foreach(value, index, member)
        within = within && within_depth(member, depth - 1);
    return within;
}

json_t *fields_parse(const void *text, size_t length, struct error *err)
{
    json_auto_t *value = json_parse(text, length, err);
    if (value && !within_depth(value, LIMIT_CALL_DEPTH))
        error_set(err, ERROR_TOO_LARGE, "JSON may nest %d deep", LIMIT_CALL_DEPTH);
    else if (value && json_dumpb(value, NULL, 0, JSON_COMPACT) > 2 * LIMIT_CALL_JSON)
        error_set(err, ERROR_TOO_LARGE, "with its numbers written out, the JSON is over 2 MiB");
    else
        return STEAL(value);
    return NULL;
}

/* "integer", "string or list of strings". The caller frees it. */
static char *field_type_names(const struct field *field)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++)
        if (field->types & TYPES[i].type)
            buffer_printf(&names, "%s%s", names.length ? " or " : "", TYPES[i].name);
    return xstrdup(buffer_text(&names));
}

static unsigned types_of(json_t *value)
{
    bool all_text = true;
    const char *key;
    size_t index;
    json_t *member;

    switch (json_typeof(value)) {
    case JSON_STRING:
        return FIELD_TEXT;
    case JSON_INTEGER:
        return FIELD_INTEGER | FIELD_NUMBER;
    case JSON_REAL:
        return FIELD_NUMBER;
    case JSON_TRUE:
    case JSON_FALSE:
        return FIELD_BOOLEAN;
    case JSON_ARRAY:
        json_array_foreach(value, index, member)
            all_text &= json_is_string(member);
        return FIELD_LIST | (all_text ? FIELD_TEXT_LIST : 0);
    case JSON_OBJECT:
        json_object_foreach(value, key, member)
            all_text &= json_is_string(member);
        return FIELD_OBJECT | (all_text ? FIELD_TEXT_OBJECT : 0);
    default:
        return 0;
    }
}

static int64_t count_characters(const char *text)
{
    int64_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static bool check_range(const struct field *field, const json_t *value, const struct limits *limits,
                        struct error *err)
{
    if (!field->max || json_is_boolean(value))
        return true;
    const struct limit *limit = field->limit ? limit_find(field->limit) : NULL;
    int64_t max = limit && limits ? limit_value(limit, limits) : field->max;
    int64_t min = MAX(field->min, -max);
    bool number = json_is_integer(value), text = json_is_string(value);
    int64_t count = number ? json_integer_value(value)
                    : text ? count_characters(json_string_value(value))
                           : (int64_t)(json_array_size(value) + json_object_size(value));
    if (count >= min && count <= max)
        return true;

    bool is_size = !number || (limit && limit_is_size(limit));
    AUTO_FREE char *named = limit ? xasprintf(" (limit %s)", limit->name) : xstrdup("");
    const char *unit = text ? " characters" : " items";
    return error_set(err, is_size && count > max ? ERROR_TOO_LARGE : ERROR_BAD_REQUEST,
                     "%s must %s from %" PRId64 " to %" PRId64 "%s, not %" PRId64 "%s", field->name,
                     number ? "be" : "have", min, max, number ? "" : unit, count, named);
}

static json_t *choices_of(const struct field *field)
{
    json_t *choices = json_array();
    for (const char *at = field->choices; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        json_array_append_new(choices, json_stringn(at, length));
        at += length;
    }
    return choices;
}

static bool check_choice(const struct field *field, json_t *value, struct error *err)
{
    if (!field->choices || !json_is_string(value))
        return true;
    json_auto_t *choices = choices_of(field);
    size_t index;
    json_t *choice;
    json_array_foreach(choices, index, choice)
        if (strcasecmp(json_string_value(choice), json_string_value(value)) == 0)
            return json_string_set(value, json_string_value(choice)) == 0;
    return error_set(err, ERROR_BAD_REQUEST, "%s must be one of %s, not \"%.60s\"", field->name,
                     field->choices, json_string_value(value));
}

static bool check_field(const struct field *field, json_t *object, const struct limits *limits,
                        struct error *err)
{
    json_t *value = json_object_get(object, field->name);
    if (!value || json_is_null(value)) {
        json_object_del(object, field->name);
        return !field->required || error_set(err, ERROR_BAD_REQUEST, "%s is missing", field->name);
    }
    double real = json_real_value(value);
    if (json_is_real(value) && real == floor(real) && fabs(real) < 1e15) {
        value = json_integer((json_int_t)real);
        json_object_set_new(object, field->name, value);
    }
    if (!(types_of(value) & field->types)) {
        AUTO_FREE char *names = field_type_names(field);
        return error_set(err, ERROR_BAD_REQUEST, "%s must be of type %s", field->name, names);
    }
    return check_range(field, value, limits, err) && check_choice(field, value, err);
}

static bool refuse_unknown(const struct field *fields, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};
    for (const struct field *field = fields; field->name; field++)
        buffer_printf(&known, "%s%s", known.length ? ", " : "", field->name);
    return error_set(err, ERROR_BAD_REQUEST, "unknown field \"%.60s\"; the fields are: %s", name,
                     known.length ? buffer_text(&known) : "none");
}

bool fields_check(const struct field *fields, json_t *object, struct error *err)
{
    return fields_check_within(fields, object, NULL, err);
}

bool fields_check_within(const struct field *fields, json_t *object, const struct limits *limits,
                         struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, ERROR_BAD_REQUEST, "the parameters must be a JSON object");
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        const struct field *field = fields;
        while (field->name && !text_equal(field->name, name))
            field++;
        if (!field->name)
            return refuse_unknown(fields, name, err);
    }
    for (const struct field *field = fields; field->name; field++)
        if (!check_field(field, object, limits, err))
            return false;
    return true;
}

static json_t *field_schema(const struct field *field)
{
    json_auto_t *forms = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++) {
        if (!(field->types & TYPES[i].type))
            continue;
        json_t *form = json_pack("{ss}", "type", TYPES[i].schema_type);
        if (TYPES[i].schema_members)
            json_object_set_new(form, TYPES[i].schema_members, json_pack("{ss}", "type", "string"));
        if (TYPES[i].type == FIELD_LIST)
            json_object_set_new(form, "items", json_object());
        if (TYPES[i].type == FIELD_INTEGER && field->max)
            json_object_update_new(form, json_pack("{sIsI}", "minimum", (json_int_t)field->min,
                                                   "maximum", (json_int_t)field->max));
        if (field->choices)
            json_object_set_new(form, "enum", choices_of(field));
        json_array_append_new(forms, form);
    }
    json_t *schema = json_array_size(forms) == 1 ? json_incref(json_array_get(forms, 0))
                                                 : json_pack("{sO}", "anyOf", forms);
    json_object_set_new(schema, "description", json_string(field->about));
    return schema;
}

json_t *fields_schema(const struct field *fields)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const struct field *field = fields; field->name; field++) {
        json_object_set_new(properties, field->name, field_schema(field));
        if (field->required)
            json_array_append_new(required, json_string(field->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}
