#include "server/daemon/mcp/tools.h"

#include "common/text.h"
#include "server/daemon/openapi/shapes.h"
#include "server/protocol/fields.h"
#include "server/protocol/methods.h"

/* Claude Desktop refuses a result over 1 MiB. This much in base64 leaves room for the text. */
#define IMAGE_BYTES_MAX 700000

static const struct tool TOOLS[] = {
    {"screenshot", "Look at the screen",
     "Takes a screenshot. The other tools' coordinates are pixels of the whole screen, also after "
     "a look at a region. To read small text, give a region and zoom.",
     "region zoom cursor"},
    {"click", "Click", "Clicks at a point, or where the pointer is.",
     "x y button count modifiers observe"},
    {"move", "Move the pointer", "Moves the pointer, to hover over something.", "x y observe"},
    {"drag", "Drag", "Presses a button at the first point, and releases it at the last.",
     "path button modifiers observe"},
    {"scroll", "Scroll",
     "Turns the wheel at a point, or where the pointer is. Negative notches go up or left.",
     "x y dx dy modifiers observe"},
    {"type", "Type text",
     "Types text exactly, into whatever has the focus. A newline presses Enter.",
     "text secret observe"},
    {"key", "Press keys",
     "Presses and releases keys, such as Enter, Escape, Tab, Page_Down, ctrl+l or alt+Left.",
     "keys repeat hold_ms observe"},
    {"wait", "Wait",
     "Waits for some time, or until the screen settles or changes, or a download ends. The other "
     "tools already wait for the screen to settle.",
     "ms until timeout_ms observe"},
    {"navigate", "Open a page",
     "Loads a URL in the browser's current tab, or goes back, goes forward or reloads.",
     "url history observe"},
    {"accessibility", "Read the screen",
     "Lists the text and controls in view, each with its rect: [x, y, width, height] on the "
     "screen. It is exact where a screenshot is hard to read.",
     "source"},
    {"clipboard_get", "Read the clipboard", "Gives the text on the desktop's clipboard.", ""},
    {"exec", "Run a command",
     "Runs a bash command on the desktop, as its user. Use it to read and write files too. Start "
     "a graphical or long-running program with background.",
     "command cwd stdin timeout_ms background"},
    {"process", "Follow a command", "Reads, waits for or kills a command in the background.",
     "process action timeout_ms"},
    {"request_help", "Ask a person",
     "Asks a person to take over the desktop, for a sign-in, a CAPTCHA or a decision. It returns "
     "their note when they hand it back.",
     "message timeout_s"},
    {TOOL_SESSION, "Describe the session",
     "Gives the link at which a person can watch the desktop, its screen size and current page, "
     "who has control, and what waits for a person.",
     ""},
};

static const struct method DESCRIBE = {TOOL_SESSION, ROLES_WATCH, METHOD_SEES,
                                       (const struct field[]){{0}}};

static const struct method *method_of(const struct tool *tool)
{
    return text_equal(tool->name, TOOL_SESSION) ? &DESCRIBE : method_find(tool->name);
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
    for (size_t i = 0; i < ARRAY_SIZE(TOOLS); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", TOOLS[i].name);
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
    for (const struct tool *tool = TOOLS; tool < TOOLS + ARRAY_SIZE(TOOLS); tool++)
        if (is_chosen(tool, options) && !(method_of(tool)->flags & METHOD_SHELL))
            buffer_printf(&kept, "%s,", tool->name);
    json_object_set_new(options, "tools", json_string(buffer_text(&kept)));
}

static bool is_offered(const struct tool *tool, const struct token *token, const json_t *options)
{
    return method_of(tool)->roles & token->role && is_chosen(tool, options);
}

const struct tool *tool_find(const char *name, const struct token *token, const json_t *options)
{
    for (size_t i = 0; i < ARRAY_SIZE(TOOLS); i++)
        if (text_equal(TOOLS[i].name, name) && is_offered(&TOOLS[i], token, options))
            return &TOOLS[i];
    return NULL;
}

/* Some models' APIs refuse `anyOf`, so a field with several forms shows its first. */
static void simplify(json_t *property)
{
    json_object_update(property, json_array_get(json_object_get(property, "anyOf"), 0));
    json_object_del(property, "anyOf");
}

static json_t *input_schema(const struct tool *tool, const json_t *shapes)
{
    json_t *schema =
        shapes_body(shapes, shapes_of_method(shapes, tool->name), method_of(tool)->fields);
    json_t *properties = json_object_get(schema, "properties"), *property;
    const char *name;
    void *rest;
    json_object_foreach_safe(properties, rest, name, property)
        if (has_word(tool->fields, name))
            simplify(property);
        else
            json_object_del(properties, name);
    json_object_set_new(json_object_get(properties, "observe"), "description",
                        json_string("False leaves out the screenshot that follows"));
    return schema;
}

json_t *tools_list(const struct token *token, const json_t *options)
{
    json_auto_t *shapes = shapes_read();
    json_t *list = json_array();
    for (const struct tool *tool = TOOLS; tool < TOOLS + ARRAY_SIZE(TOOLS); tool++)
        if (is_offered(tool, token, options))
            json_array_append_new(
                list, json_pack("{ss ss ss so s{sb}}", "name", tool->name, "title", tool->title,
                                "description", tool->description, "inputSchema",
                                input_schema(tool, shapes), "annotations", "readOnlyHint",
                                (method_of(tool)->flags & METHOD_SEES) != 0));
    return list;
}

json_t *tool_params(const struct tool *tool, json_t *arguments, const json_t *options)
{
    json_t *params = json_is_object(arguments) ? json_copy(arguments) : json_object();
    json_auto_t *picture =
        json_pack("{sO* sI}", "format", json_object_get(options, "format"), "max_bytes",
                  json_get_integer(options, "max_bytes", IMAGE_BYTES_MAX));
    json_t *observe = json_object_get(params, "observe");
    if (text_equal(tool->name, "screenshot"))
        json_object_update_missing(params, picture);
    else if (has_word(tool->fields, "observe") &&
             (!observe || json_is_null(observe) || json_is_true(observe)))
        json_object_set(params, "observe", picture);
    return params;
}
