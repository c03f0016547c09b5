/* A trajectory: a line about the replay, then a line for each event, with the screenshots. */
#include "common/text.h"
#include "recorder/format/frame_decoder.h"
#include "server/daemon/replays/export.h"
#include "server/daemon/replays/recorded_screenshot.h"
#include "server/imaging/screenshot.h"

#define TRAJECTORY_VERSION 1

static void write_line(struct exporter *exporter, const json_t *value)
{
    json_write(&exporter->output, value);
    buffer_put_u8(&exporter->output, '\n');
}

static bool begin(struct exporter *exporter, struct error *err)
{
    json_auto_t *line = json_pack("{si sO sO}", "version", TRAJECTORY_VERSION, "replay",
                                  exporter->replay, "verification", exporter->verification);
    write_line(exporter, line);
    return true;
}

static bool add_image(struct exporter *exporter, json_t *event, struct error *err)
{
    AUTO_FREE struct recorded_screenshot *recorded = NEW(struct recorded_screenshot);
    struct screenshot shot = {0};
    bool rendered =
        recorded_screenshot_read(recorded, event, err) &&
        screenshot_render(exporter->encoder, &recorded->options, &recorded->cursor, &shot, err);
    AUTO_BUFFER struct buffer image = shot.bytes;
    if (!rendered)
        return false;
    AUTO_BUFFER struct buffer text = {0};
    crypto_base64_encode(&text, image.data, image.length);
    json_object_update_new(event, json_pack("{ss ss}", "media_type",
                                            screenshot_media_type(recorded->options.format),
                                            "image", buffer_text(&text)));
    return true;
}

static bool on_event(struct exporter *exporter, json_t *event, struct error *err)
{
    /* A screenshot is its caller's result, so an agent gets only agents' own. */
    const char *kind = json_get_string(json_object_get(event, "actor"), "kind", NULL);
    bool is_shown = !exporter->is_for_agent || text_equal(kind, "agent");
    struct error failure;
    if (is_shown && recorded_screenshot_is(event) && !json_get_boolean(event, "erased", false) &&
        !exporter->screen_is_erased && frame_decoder_picture(exporter->frames)->pixels &&
        !add_image(exporter, event, &failure))
        json_object_set_new(event, "image_error", error_to_json(&failure));
    write_line(exporter, event);
    return true;
}

const struct export_format export_jsonl = {
    .name = "jsonl",
    .content_type = "application/x-ndjson",
    .begin = begin,
    .on_event = on_event,
};
