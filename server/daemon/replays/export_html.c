/* One page that plays the replay with no server. The frames keep their tile coding, and so their
 * small size; they are only recompressed from zstd to deflate, which browsers can decompress. */
#include "recorder/format/frame_decoder.h"
#include "recorder/format/record.h"
#include "server/daemon/replays/export.h"

#include <inttypes.h>
#include <zlib.h>

#define EMBED(name, file)                                                                   \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n.byte 0\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(export_page_html, SOURCE_DIR "/server/daemon/replays/export_page.html");
/* web/module.am bundles these two with the parts of the console that they use. */
EMBED(export_page_css, BUILD_DIR "/web/export/page.css");
EMBED(export_player_js, BUILD_DIR "/web/export/player.js");

/* Escapes "<", so that no recorded text can close the script element. */
static void write_data(struct exporter *exporter, const char *class, const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, value);
    buffer_printf(&exporter->output, "<script type=\"application/json\" class=\"%s\">", class);
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == '<')
            buffer_append_text(&exporter->output, "\\u003c");
        else
            buffer_put_u8(&exporter->output, text.data[i]);
    buffer_append_text(&exporter->output, "</script>\n");
}

static bool begin(struct exporter *exporter, struct error *err)
{
    buffer_printf(&exporter->output, "%s<style>%s</style>\n", export_page_html, export_page_css);
    write_data(exporter, "replay", exporter->replay);
    write_data(exporter, "verification", exporter->verification);
    return true;
}

static bool on_event(struct exporter *exporter, json_t *event, struct error *err)
{
    write_data(exporter, "event", event);
    return true;
}

static bool on_frame(struct exporter *exporter, int64_t at_ms, bool is_key, struct error *err)
{
    struct span tiles = frame_decoder_expanded(exporter->frames);
    uLongf size = compressBound(tiles.size);
    AUTO_FREE uint8_t *packed = xmalloc(size);
    if (compress2(packed, &size, tiles.data, tiles.size, Z_BEST_SPEED) != Z_OK)
        return error_set(err, ERROR_INTERNAL, "cannot compress a frame");

    struct buffer *out = &exporter->output;
    const struct picture *picture = frame_decoder_picture(exporter->frames);
    buffer_printf(out, "<script type=\"text/plain\" class=\"frame\" data-at=\"%" PRId64 "\"",
                  at_ms);
    if (is_key)
        buffer_printf(out, " data-width=\"%d\" data-height=\"%d\"", picture->width,
                      picture->height);
    buffer_append_text(out, ">");
    crypto_base64_encode(out, packed, size);
    buffer_append_text(out, "</script>\n");
    return true;
}

static bool end(struct exporter *exporter, struct error *err)
{
    buffer_printf(&exporter->output, "<script type=\"module\">\n%s</script>\n", export_player_js);
    return true;
}

const struct export_format export_html = {
    .name = "html",
    .content_type = "text/html; charset=utf-8",
    .begin = begin,
    .on_event = on_event,
    .on_frame = on_frame,
    .end = end,
};
