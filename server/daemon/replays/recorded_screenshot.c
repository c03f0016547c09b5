#include "server/daemon/replays/recorded_screenshot.h"

#include "common/text.h"

bool recorded_screenshot_is(const json_t *event)
{
    return text_equal(json_get_string(event, "type", NULL), "screenshot");
}

bool recorded_screenshot_read(struct recorded_screenshot *recorded, const json_t *event,
                              struct error *err)
{
    const json_t *data = json_object_get(event, "data");
    const json_t *cursor = json_object_get(data, "cursor");
    if (screenshot_options_parse(&recorded->options, json_object_get(data, "options"), err) &&
        (!json_is_object(cursor) || cursor_from_json(&recorded->cursor, cursor, err))) {
        recorded->options.first_encoding = !json_object_get(data, "encoding");
        return true;
    }
    err->code = ERROR_WRONG_STATE;
    return error_prefix(err, "the screenshot's event is malformed");
}
