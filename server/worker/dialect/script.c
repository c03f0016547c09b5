#include "server/worker/dialect/script.h"

#include "common/limits.h"
#include "common/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define PIXELS_PER_NOTCH 100

static int scale_side(int side, int edge, int longest)
{
    return MAX((side * edge + longest / 2) / longest, 1);
}

struct scale scale_make(int width, int height, int edge)
{
    int longest = MAX(width, height);
    edge = MIN(edge, longest);
    return (struct scale){width, height, scale_side(width, edge, longest),
                          scale_side(height, edge, longest)};
}

/* The pixel under the centre of pixel `at`. */
static int convert(int at, int from, int to)
{
    return (int)((2 * (int64_t)at + 1) * to / (2 * (int64_t)from));
}

struct point scale_to_image(const struct scale *scale, struct point on_screen)
{
    return (struct point){convert(on_screen.x, scale->width, scale->image_width),
                          convert(on_screen.y, scale->height, scale->image_height)};
}

void script_refuse(struct script *script, const char *format, ...)
{
    if (script->refused)
        return;
    script->refused = true;
    script->why.code = ERROR_BAD_REQUEST;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(script->why.message, sizeof(script->why.message), format, arguments);
    va_end(arguments);
    while (json_array_size(script->steps) > script->committed)
        json_array_remove(script->steps, script->committed);
}

void script_add(struct script *script, const char *method, json_t *params)
{
    if (script->refused)
        json_decref(params);
    else
        json_array_append_new(script->steps, json_pack("{s:s*, s:o, s:i}", "method", method,
                                                       "params", params, "action", script->action));
}

void script_screenshot(struct script *script)
{
    const struct scale *scale = script->scale;
    int edge = MAX(scale->image_width, scale->image_height);
    bool scaled = edge < MAX(scale->width, scale->height);
    script_add(script, "wait", json_pack("{s:s}", "until", "settled"));
    script_add(script, "screenshot", scaled ? json_pack("{s:i}", "max_edge", edge) : json_object());
}

json_t *argument(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

double script_number(struct script *script, const json_t *value, const char *name, double least,
                     double most)
{
    double number = json_number_value(value);
    if (!json_is_number(value))
        script_refuse(script, "%s must be a number", name);
    else if (number < least || number > most)
        script_refuse(script, "%s is %g and must be from %g to %g", name, number, least, most);
    else
        return number;
    return least;
}

double script_field(struct script *script, const json_t *object, const char *name, double least,
                    double most, double fallback)
{
    const json_t *value = argument(object, name);
    return value || isnan(fallback) ? script_number(script, value, name, least, most) : fallback;
}

const char *script_text(struct script *script, const json_t *object, const char *name)
{
    const char *text = json_get_string(object, name, NULL);
    if (!text)
        script_refuse(script, "%s must be a string", name);
    return text ? text : "";
}

struct point script_point(struct script *script, const json_t *value, const char *name)
{
    const struct scale *scale = script->scale;
    bool pair = json_array_size(value) == 2;
    const json_t *first = pair ? json_array_get(value, 0) : json_object_get(value, "x");
    const json_t *second = pair ? json_array_get(value, 1) : json_object_get(value, "y");
    double x = json_number_value(first), y = json_number_value(second);

    if (!json_is_number(first) || !json_is_number(second))
        script_refuse(script, "%s needs two numbers, x and y", name);
    else if (x < 0 || y < 0 || x >= scale->image_width || y >= scale->image_height)
        script_refuse(script, "%s (%g, %g) is off the screen, which is %dx%d", name, x, y,
                      scale->image_width, scale->image_height);
    else
        return (struct point){scale->origin.x + convert((int)x, scale->image_width, scale->width),
                              scale->origin.y +
                                  convert((int)y, scale->image_height, scale->height)};
    return (struct point){0};
}

struct point script_direction(struct script *script, const json_t *object, const char *name)
{
    static const struct {
        const char *name;
        struct point step;
    } DIRECTIONS[] = {{"up", {0, -1}}, {"down", {0, 1}}, {"left", {-1, 0}}, {"right", {1, 0}}};

    for (size_t i = 0; i < ARRAY_SIZE(DIRECTIONS); i++)
        if (strcasecmp(DIRECTIONS[i].name, json_get_string(object, name, "")) == 0)
            return DIRECTIONS[i].step;
    script_refuse(script, "%s must be up, down, left or right", name);
    return (struct point){0};
}

json_t *script_chord(struct script *script, const json_t *object, const char *name)
{
    json_t *keys = argument(object, name);
    if (json_is_string(keys))
        return json_incref(keys);
    if (json_array_size(keys) == 0)
        script_refuse(script, "%s must name a key", name);

    AUTO_BUFFER struct buffer chord = {0};
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (!key || !*key) {
            script_refuse(script, "%s must be a list of key names", name);
            break;
        }
        if (i > 0)
            buffer_put_u8(&chord, '+');
        /* A list names keys, not characters: ["A"] is the key without Shift. */
        if (key[0] >= 'A' && key[0] <= 'Z' && !key[1])
            buffer_put_u8(&chord, (uint8_t)(key[0] - 'A' + 'a'));
        else
            buffer_append_text(&chord, text_equal(key, " ") ? "space" : key);
    }
    return json_string(buffer_text(&chord));
}

/* Returns a new list of key names, or NULL if there are none. */
static json_t *read_modifiers(struct script *script, const json_t *object, const char *name)
{
    const json_t *value = argument(object, name);
    if (!value || (json_is_array(value) && json_array_size(value) == 0))
        return NULL;

    json_auto_t *chord = script_chord(script, object, name);
    json_auto_t *names = json_array();
    for (const char *text = json_string_value(chord); *(text += strspn(text, "+ "));) {
        size_t length = strcspn(text, "+ ");
        json_array_append_new(names, json_stringn(text, length));
        text += length;
    }
    return json_array_size(names) > 0 ? STEAL(names) : NULL;
}

void script_add_with_modifiers(struct script *script, const char *method, json_t *params,
                               const json_t *object, const char *name)
{
    json_t *modifiers = read_modifiers(script, object, name);
    if (modifiers)
        json_object_set_new(params, "modifiers", modifiers);
    script_add(script, method, params);
}

json_t *point_to_params(struct point point)
{
    return json_pack("{s:i, s:i}", "x", point.x, "y", point.y);
}

int notches_from_pixels(double pixels)
{
    if (pixels == 0)
        return 0;
    double notches = fmin(fmax(round(fabs(pixels) / PIXELS_PER_NOTCH), 1), LIMIT_SCROLL_NOTCHES);
    return (int)copysign(notches, pixels);
}
