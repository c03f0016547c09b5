#include "server/daemon/mcp/tools.h"

#include "common/text.h"
#include "server/daemon/openapi/shapes.h"
#include "server/protocol/fields.h"
#include "server/protocol/methods.h"

#define UNTIL_DECIDED "decided"

/* Its first, if it has several. */
static const struct method *method_of(const struct tool *tool)
{
    return method_find(tool->actions ? tool->actions->method : tool->method ?: tool->name);
}

static bool is_for_handles(const struct tool *tool)
{
    return tool->kind == TOOL_OPEN || tool->kind == TOOL_CLOSE;
}

/* Of words with commas or spaces between. */
static json_t *words_of(const char *text)
{
    json_t *words = json_array();
    for (size_t length; text += strspn(text, ", "), (length = strcspn(text, ", ")); text += length)
        json_array_append_new(words, json_stringn(text, length));
    return words;
}

static bool has_word(const char *text, const char *word)
{
    json_auto_t *words = words_of(text);
    return json_array_has_string(words, word);
}

bool tools_check_choice(const json_t *options, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};
    for (const struct tool *tool = TOOLS; tool->name; tool++)
        buffer_printf(&known, "%s%s", known.length ? ", " : "", tool->name);
    json_auto_t *names = words_of(json_get_string(options, "tools", ""));
    size_t index;
    json_t *name;
    json_array_foreach(names, index, name)
        if (!has_word(buffer_text(&known), json_string_value(name)))
            return error_set(err, ERROR_BAD_REQUEST,
                             "there is no tool \"%.60s\"; the tools are: %s",
                             json_string_value(name), buffer_text(&known));
    return true;
}

static bool is_chosen(const struct tool *tool, const json_t *options)
{
    return has_word(json_get_string(options, "tools", tool->name), tool->name);
}

void tools_drop_shell(json_t *options)
{
    AUTO_BUFFER struct buffer kept = {0};
    for (const struct tool *tool = TOOLS; tool->name; tool++)
        if (!is_for_handles(tool) && is_chosen(tool, options) &&
            !(method_of(tool)->flags & METHOD_SHELL))
            buffer_printf(&kept, "%s,", tool->name);
    json_object_set_new(options, "tools", json_string(buffer_text(&kept)));
}

static bool is_offered(const struct tool *tool, struct offer offer)
{
    if (is_for_handles(tool))
        return offer.by_handle;
    unsigned roles = tool->kind == TOOL_SESSION ? ROLES_WATCH : method_of(tool)->roles;
    return roles & offer.token->role && is_chosen(tool, offer.options);
}

const struct tool *tool_called(struct offer offer, const json_t *params, struct error *err)
{
    const char *name = json_get_string(params, "name", "");
    const json_t *arguments = json_object_get(params, "arguments");
    const struct tool *tool = TOOLS;
    while (tool->name && !(text_equal(tool->name, name) && is_offered(tool, offer)))
        tool++;
    if (!tool->name)
        error_set(err, ERROR_NOT_FOUND,
                  "this token has no tool \"%.60s\"; tools/list names those that it has", name);
    else if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        error_set(err, ERROR_BAD_REQUEST, "arguments must be an object");
    else
        return tool;
    return NULL;
}

/* Some models' APIs refuse `anyOf`, so a field with several forms shows its first. */
static void simplify(json_t *property)
{
    json_object_update(property, json_array_get(json_object_get(property, "anyOf"), 0));
    json_object_del(property, "anyOf");
}

/* The server supplies whatever else the method requires. */
static void require_only_shown(json_t *schema, const struct tool *tool)
{
    json_t *required = words_of(tool->needs ?: ""), *name;
    size_t index;
    json_array_foreach(json_object_get(schema, "required"), index, name)
        if (has_word(tool->fields, json_string_value(name)))
            json_array_append(required, name);
    json_object_set_new(schema, "required", required);
}

static json_t *method_schema(const struct tool *tool, const struct method *method,
                             const json_t *shapes)
{
    json_t *schema = shapes_body(shapes, shapes_of_method(shapes, method->name), method->fields);
    json_t *properties = json_object_get(schema, "properties"), *property;
    const char *name;
    void *rest;
    json_object_foreach_safe(properties, rest, name, property)
        if (has_word(tool->fields, name))
            simplify(property);
        else
            json_object_del(properties, name);
    require_only_shown(schema, tool);
    for (const struct tool_wording *wording = TOOL_WORDINGS; wording->field; wording++)
        if (!wording->tool || text_equal(wording->tool, tool->name))
            json_object_set_new(json_object_get(properties, wording->field), "description",
                                json_string(wording->description));
    if (text_equal(method->name, "wait"))
        json_array_append_new(json_object_get(json_object_get(properties, "until"), "enum"),
                              json_string(UNTIL_DECIDED));
    /* Its other actions need a socket or a terminal. */
    if (text_equal(method->name, "process"))
        json_object_set_new(
            json_object_get(properties, "action"), "enum",
            json_pack("[ssssss]", "status", "output", "wait", "input", "kill", "list"));
    return schema;
}

static json_t *actions_schema(const struct tool *tool, const json_t *shapes)
{
    json_t *names = json_array();
    json_t *properties = json_pack("{s{ss so}}", "action", "type", "string", "enum", names);
    for (const struct tool_action *action = tool->actions; action->name; action++) {
        json_auto_t *schema = method_schema(tool, method_find(action->method), shapes);
        json_array_append_new(names, json_string(action->name));
        json_object_update(properties, json_object_get(schema, "properties"));
    }
    return json_pack("{ss so}", "type", "object", "properties", properties);
}

/* A client repeats it in a header, by which a fleet's front door finds the desktop's node. */
static void require_handle(json_t *schema)
{
    json_t *required = json_pack("[s]", TOOL_HANDLE);
    json_array_extend(required, json_object_get(schema, "required"));
    json_object_set_new(schema, "required", required);
    json_object_set_new(json_object_get(schema, "properties"), TOOL_HANDLE,
                        json_pack("{ss ss ss}", "type", "string", "description",
                                  "From open_desktop", "x-mcp-header", "Desktop"));
}

static json_t *input_schema(const struct tool *tool, struct offer offer, const json_t *shapes)
{
    json_t *schema = tool->kind != TOOL_METHOD
                         ? json_pack("{ss s{}}", "type", "object", "properties")
                     : tool->actions ? actions_schema(tool, shapes)
                                     : method_schema(tool, method_of(tool), shapes);
    if (offer.by_handle && tool->kind != TOOL_OPEN)
        require_handle(schema);
    return schema;
}

static bool only_reads(const struct tool *tool)
{
    return !is_for_handles(tool) && !tool->actions &&
           (tool->kind != TOOL_METHOD || method_of(tool)->flags & METHOD_SEES);
}

json_t *tools_list(struct offer offer)
{
    json_auto_t *shapes = shapes_read();
    json_t *list = json_array();
    for (const struct tool *tool = TOOLS; tool->name; tool++)
        if (is_offered(tool, offer))
            json_array_append_new(list,
                                  json_pack("{ss ss ss so s{sb}}", "name", tool->name, "title",
                                            tool->title, "description", tool->description,
                                            "inputSchema", input_schema(tool, offer, shapes),
                                            "annotations", "readOnlyHint", only_reads(tool)));
    return list;
}

/* Takes `action` out of the parameters. */
static const struct method *choose_action(const struct tool *tool, json_t *params,
                                          struct error *err)
{
    json_auto_t *wanted = json_incref(json_object_get(params, "action"));
    json_object_del(params, "action");
    AUTO_BUFFER struct buffer known = {0};
    for (const struct tool_action *action = tool->actions; action->name; action++) {
        if (!wanted || text_equal(json_string_value(wanted), action->name))
            return method_find(action->method);
        buffer_printf(&known, "%s%s", known.length ? ", " : "", action->name);
    }
    error_set(err, ERROR_BAD_REQUEST, "action must be one of: %s", buffer_text(&known));
    return NULL;
}

static bool has_field(const struct method *method, const char *name)
{
    const struct field *field = method->fields;
    while (field->name && !text_equal(field->name, name))
        field++;
    return field->name;
}

/* Some models send a null for each argument that they leave out. */
static json_t *without_nulls(json_t *arguments)
{
    json_t *params = json_object(), *value;
    const char *name;
    json_object_foreach(arguments, name, value)
        if (!json_is_null(value))
            json_object_set(params, name, value);
    return params;
}

/* The method's own refusal would name fields that the model has not been shown. */
static bool check_names(const struct tool *tool, const struct method *method, json_t *params,
                        struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};
    buffer_append_text(&known, tool->actions ? "action" : "");
    for (const struct field *field = method->fields; field->name; field++)
        if (has_word(tool->fields ?: "", field->name))
            buffer_printf(&known, "%s%s", known.length ? ", " : "", field->name);
    const char *name;
    json_t *value;
    json_object_foreach(params, name, value) {
        if (has_field(method, name))
            continue;
        if (tool->actions && has_word(tool->fields, name))
            return error_set(err, ERROR_BAD_REQUEST, "%s goes with another action", name);
        return error_set(err, ERROR_BAD_REQUEST, "unknown field \"%.60s\"; the fields are: %s",
                         name, known.length ? buffer_text(&known) : "none");
    }
    return !tool->needs || json_object_get(params, tool->needs) ||
           error_set(err, ERROR_BAD_REQUEST, "%s is missing", tool->needs);
}

/* A model gives a checkbox a boolean, and a quantity a number. */
static void spell_value(json_t *params)
{
    const json_t *value = json_object_get(params, "text");
    if (json_is_boolean(value))
        json_object_set_new(params, "text", json_string(json_is_true(value) ? "true" : "false"));
    else if (json_is_integer(value))
        json_object_set_new(params, "text",
                            json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    else if (json_is_real(value))
        json_object_set_new(params, "text", json_sprintf("%.15g", json_real_value(value)));
}

static void apply_options(const struct method *method, json_t *params, const json_t *options)
{
    json_auto_t *limit =
        json_integer(json_get_integer(options, "max_bytes", CONTENT_BYTES_DEFAULT));
    json_auto_t *picture =
        json_pack("{sO* sO}", "format", json_object_get(options, "format"), "max_bytes", limit);
    json_t *observe = json_object_get(params, "observe");
    if (text_equal(method->name, "screenshot"))
        json_object_update_missing(params, picture);
    else if (has_field(method, "max_bytes"))
        json_object_set(params, "max_bytes", limit);
    if (!has_field(method, "observe") && json_is_boolean(observe))
        json_object_del(params, "observe");
    else if (has_field(method, "observe") && (!observe || json_is_true(observe)))
        json_object_set(params, "observe", picture);
}

json_t *tool_params(const struct tool *tool, json_t *arguments, const json_t *options,
                    const struct method **method, struct error *err)
{
    json_auto_t *params = without_nulls(arguments);
    if (is_for_handles(tool))
        return STEAL(params);
    *method = tool->actions ? choose_action(tool, params, err) : method_of(tool);
    if (!*method)
        return NULL;
    if (tool->defaults)
        json_object_update_missing_new(params, json_loads(tool->defaults, 0, NULL));
    if (text_equal(tool->name, "fill"))
        spell_value(params);
    apply_options(*method, params, options);
    return check_names(tool, *method, params, err) ? STEAL(params) : NULL;
}

bool tool_awaits_decision(const struct tool *tool, const json_t *params)
{
    return text_equal(tool->name, "wait") &&
           text_equal(json_get_string(params, "until", NULL), UNTIL_DECIDED);
}
