#include "server/daemon/openapi/shapes.h"

#include "common/text.h"

#include <ctype.h>

__asm__(".pushsection .rodata\nshapes_json: .incbin \"" SOURCE_DIR
        "/server/daemon/openapi/shapes.json\"\n"
        ".byte 0\n.popsection");
extern const char shapes_json[] __attribute__((visibility("hidden")));

json_t *shapes_read(void)
{
    struct error err;
    return json_parse(shapes_json, strlen(shapes_json), &err);
}

json_t *shapes_of_method(const json_t *shapes, const char *name)
{
    return json_object_get(json_object_get(shapes, "methods"), name);
}

static json_t *read_type(const char **at);

static json_t *read_form(const char **at)
{
    const char *start = *at;
    if (*start == '[' || *start == '{') {
        ++*at;
        json_t *inner = read_type(at);
        *at += **at != '\0';
        return *start == '['
                   ? json_pack("{ss so}", "type", "array", "items", inner)
                   : json_pack("{ss so}", "type", "object", "additionalProperties", inner);
    }
    AUTO_FREE char *name = xstrndup(start, strcspn(start, "|]}"));
    *at += strlen(name);
    if (*name == '=')
        return json_pack("{ss ss}", "type", "string", "const", name + 1);
    if (isupper(*name))
        return json_pack("{ss+}", "$ref", "#/components/schemas/", name);
    return text_equal(name, "any") ? json_object() : json_pack("{ss}", "type", name);
}

static json_t *read_type(const char **at)
{
    json_t *first = read_form(at);
    if (**at != '|')
        return first;
    json_t *forms = json_pack("[o]", first);
    while (**at == '|') {
        ++*at;
        json_array_append_new(forms, read_form(at));
    }
    return json_pack("{so}", "anyOf", forms);
}

static void add_members(const json_t *shapes, const json_t *type, json_t *schema)
{
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)type, key, member) {
        if (text_equal(key, "...")) {
            json_t *types = json_object_get(shapes, "types");
            add_members(shapes, json_object_get(types, json_string_value(member)), schema);
            continue;
        }
        AUTO_FREE char *name = xstrndup(key, strcspn(key, "?"));
        json_object_set_new(json_object_get(schema, "properties"), name,
                            shapes_schema(shapes, member));
        if (text_equal(name, key))
            json_array_append_new(json_object_get(schema, "required"), json_string(name));
    }
}

json_t *shapes_schema(const json_t *shapes, const json_t *type)
{
    const char *text = json_string_value(type);
    if (text)
        return read_type(&text);
    if (!type)
        return json_pack("{ss}", "type", "object");
    json_t *schema = json_pack("{ss s{} s[]}", "type", "object", "properties", "required");
    add_members(shapes, type, schema);
    return schema;
}

json_t *shapes_body(const json_t *shapes, const json_t *entry, const struct field *fields)
{
    json_t *takes = json_object_get(entry, "takes"), *type;
    if (!fields)
        return shapes_schema(shapes, takes);
    json_t *schema = fields_schema(fields), *properties = json_object_get(schema, "properties");
    const char *name;
    json_object_foreach(takes, name, type) {
        json_t *property = json_object_get(properties, name);
        json_object_del(property, "anyOf");
        json_object_del(property, "type");
        json_object_update_new(property, shapes_schema(shapes, type));
    }
    return schema;
}
