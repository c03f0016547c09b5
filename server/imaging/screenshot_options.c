/* A screenshot's options: reading them from JSON, and the size of the image that they ask for. */
#include "server/imaging/screenshot.h"

#include "common/limits.h"
#include "common/text.h"

#include <strings.h>

const char *screenshot_format_name(enum screenshot_format format)
{
    return format == SCREENSHOT_JPEG ? "jpeg" : "png";
}

const char *screenshot_media_type(enum screenshot_format format)
{
    return format == SCREENSHOT_JPEG ? "image/jpeg" : "image/png";
}

static bool is_between(const json_t *value, int least, int most, int *number)
{
    if (!json_is_integer(value) || json_integer_value(value) < least ||
        json_integer_value(value) > most)
        return false;
    *number = (int)json_integer_value(value);
    return true;
}

static bool read_number(const char *name, const json_t *value, int most, int *number,
                        struct error *err)
{
    return is_between(value, 1, most, number) ||
           error_set(err, ERROR_BAD_REQUEST, "\"%s\" must be a whole number from 1 to %d", name,
                     most);
}

static bool read_flag(const char *name, const json_t *value, bool *flag, struct error *err)
{
    *flag = json_is_true(value);
    return json_is_boolean(value) ||
           error_set(err, ERROR_BAD_REQUEST, "\"%s\" must be true or false", name);
}

static bool read_format(const json_t *value, enum screenshot_format *format, struct error *err)
{
    const char *name = json_is_string(value) ? json_string_value(value) : "";
    if (strcasecmp(name, "jpeg") == 0 || strcasecmp(name, "jpg") == 0)
        *format = SCREENSHOT_JPEG;
    else if (strcasecmp(name, "png") != 0)
        return error_set(err, ERROR_BAD_REQUEST, "\"format\" must be \"png\" or \"jpeg\"");
    return true;
}

static bool read_region(const json_t *value, struct rect *region, struct error *err)
{
    return (json_array_size(value) == 4 &&
            is_between(json_array_get(value, 0), 0, UINT16_MAX, &region->x) &&
            is_between(json_array_get(value, 1), 0, UINT16_MAX, &region->y) &&
            is_between(json_array_get(value, 2), 1, UINT16_MAX, &region->width) &&
            is_between(json_array_get(value, 3), 1, UINT16_MAX, &region->height)) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "\"region\" must be [x, y, width, height] in whole pixels, on the screen and "
                     "not empty");
}

static bool read_option(struct screenshot_options *options, const char *name, const json_t *value,
                        struct error *err)
{
    if (text_equal(name, "format"))
        return read_format(value, &options->format, err);
    if (text_equal(name, "quality"))
        return read_number(name, value, 100, &options->quality, err);
    if (text_equal(name, "region"))
        return read_region(value, &options->region, err);
    if (text_equal(name, "max_edge"))
        return read_number(name, value, LIMIT_SCREEN_WIDTH, &options->max_edge, err);
    if (text_equal(name, "max_bytes"))
        return read_number(name, value, INT32_MAX, &options->max_bytes, err);
    if (text_equal(name, "zoom"))
        return read_flag(name, value, &options->zoom, err);
    if (text_equal(name, "cursor"))
        return read_flag(name, value, &options->cursor, err);
    return error_set(err, ERROR_BAD_REQUEST,
                     "a screenshot has no option \"%.64s\"; it takes format, quality, region, "
                     "max_edge, max_bytes, zoom and cursor",
                     name);
}

bool screenshot_options_parse(struct screenshot_options *options, const json_t *params,
                              struct error *err)
{
    *options = (struct screenshot_options){0};
    if (params && !json_is_true(params) && !json_is_object(params))
        return error_set(err, ERROR_BAD_REQUEST, "a screenshot's options must be an object");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)params, name, value)
        if (!json_is_null(value) && !read_option(options, name, value, err))
            return false;
    if (options->quality && options->format != SCREENSHOT_JPEG)
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"quality\" needs \"format\": \"jpeg\", for a PNG is lossless");
    return true;
}

json_t *screenshot_options_to_json(const struct screenshot_options *options)
{
    struct rect region = options->region;
    return json_pack(
        "{ss* so* so* so* so* so*}", "format", options->format == SCREENSHOT_JPEG ? "jpeg" : NULL,
        "quality", options->quality ? json_integer(options->quality) : NULL, "region",
        region.width ? json_pack("[iiii]", region.x, region.y, region.width, region.height) : NULL,
        "max_edge", options->max_edge ? json_integer(options->max_edge) : NULL, "zoom",
        options->zoom ? json_true() : NULL, "cursor", options->cursor ? json_true() : NULL);
}

static int scale(int length, int to, int from)
{
    return MAX((length * to + from / 2) / from, 1);
}

bool screenshot_options_measure(const struct screenshot_options *options, int *width, int *height,
                                struct error *err)
{
    struct picture screen = {.width = *width, .height = *height};
    struct rect region = options->region;
    if (region.width == 0)
        region = (struct rect){0, 0, screen.width, screen.height};
    if (!picture_contains(&screen, region))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"region\" [%d, %d, %d, %d] reaches past the %dx%d screen; it is "
                         "[x, y, width, height]",
                         region.x, region.y, region.width, region.height, screen.width,
                         screen.height);

    int box_width = options->max_edge ? options->max_edge : screen.width;
    int box_height = options->max_edge ? options->max_edge : screen.height;
    if (!options->zoom && region.width <= box_width && region.height <= box_height) {
        *width = region.width;
        *height = region.height;
    } else if (region.width * box_height >= region.height * box_width) {
        *width = box_width;
        *height = scale(region.height, box_width, region.width);
    } else {
        *width = scale(region.width, box_height, region.height);
        *height = box_height;
    }
    return true;
}

bool screenshot_options_are_plain(const struct screenshot_options *options)
{
    return options->format == SCREENSHOT_PNG && options->region.width == 0 && !options->max_edge &&
           !options->zoom && !options->cursor;
}
