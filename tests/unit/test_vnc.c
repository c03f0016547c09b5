/* The live view, with LibVNCServer and a viewer that takes raw rectangles. */
#include "common/limits.h"
#include "server/worker/screen/rfb_reader.h"
#include "server/worker/screen/rfb_screen.h"
#include "server/worker/screen/vnc.h"
#include "tests/unit/screen_rig.h"

#include <rfb/rfbproto.h>
#include <signal.h>
#include <unistd.h>

/* The version, the security types, the security result, then ServerInit with its name. */
#define HANDSHAKE_SIZE (12 + 2 + 4 + 24 + 7)

struct viewer {
    struct stream *stream;
    struct vnc_viewer *served;
    struct buffer input;
    bool greeted, gone, closed;
    struct error why;
    struct picture picture;
    int updates, cursor_width;
    char heard[64]; /* the last input that the server reported, or clipboard that it sent */
};

struct scene {
    struct rig *rig;
    struct vnc *vnc;
    struct link_pair links;
    struct viewer viewers[LIMIT_VIEWERS];
    int count;
};

static void viewer_ask(struct viewer *viewer, bool incremental)
{
    uint8_t request[] = {rfbFramebufferUpdateRequest, incremental, 0, 0, 0, 0, 255, 255, 255, 255};
    stream_write(viewer->stream, request, sizeof(request));
}

static void viewer_read_rectangle(struct viewer *viewer, struct reader *in, bool apply)
{
    struct rect area;
    area.x = reader_u16(in);
    area.y = reader_u16(in);
    area.width = reader_u16(in);
    area.height = reader_u16(in);
    uint32_t encoding = reader_u32(in);
    if (encoding == rfbEncodingNewFBSize) {
        if (apply)
            picture_resize(&viewer->picture, area.width, area.height);
        return;
    }
    struct reader pixels = reader_slice(in, sizeof(uint32_t) * area.width * area.height);
    if (encoding == rfbEncodingRichCursor) {
        reader_bytes(in, (size_t)howmany(area.width, 8) * area.height);
        viewer->cursor_width = apply ? area.width : viewer->cursor_width;
        return;
    }
    for (int i = 0; apply && i < area.width * area.height; i++)
        *picture_at(&viewer->picture, area.x + i % area.width, area.y + i / area.width) =
            reader_u32(&pixels) >> 8;
}

/* It runs once to see whether the whole message is there, and again to apply it. */
static struct reader viewer_read(struct viewer *viewer, bool apply)
{
    struct reader in = reader_of(viewer->input.data, viewer->input.length);
    if (!viewer->greeted) {
        reader_bytes(&in, HANDSHAKE_SIZE);
        viewer->greeted = apply;
    } else if (reader_u16(&in) >> 8 == rfbServerCutText) {
        reader_u16(&in);
        reader_text(&in, reader_u32(&in), viewer->heard, sizeof(viewer->heard));
    } else {
        for (int count = reader_u16(&in); count > 0 && !in.failed; count--)
            viewer_read_rectangle(viewer, &in, apply);
        viewer->updates += apply;
        if (apply)
            viewer_ask(viewer, true);
    }
    return in;
}

static void on_viewer_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct viewer *viewer = owner;
    buffer_append(&viewer->input, data, size);
    while (!viewer_read(viewer, false).failed)
        buffer_consume(&viewer->input, viewer->input.length - viewer_read(viewer, true).remaining);
}

static void on_viewer_close(void *owner, json_t *result, const struct error *err)
{
    struct viewer *viewer = owner;
    viewer->closed = true;
    viewer->why = err ? *err : viewer->why;
}

static void on_key(void *owner, uint32_t keysym, bool down)
{
    struct viewer *viewer = owner;
    snprintf(viewer->heard, sizeof(viewer->heard), "key %c", (char)keysym);
    if (keysym == 'q')
        vnc_viewer_close(viewer->served, NULL);
}

static void on_pointer(void *owner, int x, int y, unsigned buttons)
{
    struct viewer *viewer = owner;
    snprintf(viewer->heard, sizeof(viewer->heard), "pointer %d %d", x, y);
}

static void on_gone(void *owner)
{
    ((struct viewer *)owner)->gone = true;
}

static void on_open(void *owner, struct stream *stream, json_t *head)
{
    struct scene *scene = owner;
    struct viewer *viewer = &scene->viewers[json_integer_value(json_object_get(head, "viewer"))];
    viewer->served = vnc_add_viewer(scene->vnc, stream, viewer);
}

static struct viewer *join(struct scene *scene)
{
    static const struct stream_ops OPS = {.on_data = on_viewer_data, .on_close = on_viewer_close};
    /* It asks for the screen to itself, and takes raw pixels, cursors and new sizes. */
    static const char HELLO[] = "RFB 003.008\n\1\0\2\0\0\3\0\0\0\0\xff\xff\xff\x11\xff\xff\xff\x21";
    struct viewer *viewer = &scene->viewers[scene->count];
    picture_resize(&viewer->picture, scene->rig->screen.width, scene->rig->screen.height);
    viewer->stream = stream_open(scene->links.dialler, json_pack("{si}", "viewer", scene->count++),
                                 &OPS, viewer);
    stream_write(viewer->stream, HELLO, sizeof(HELLO) - 1);
    viewer_ask(viewer, false);
    RUN_UNTIL(&scene->rig->loop, viewer->updates > 0 || viewer->closed);
    return viewer;
}

static void await_screen(struct scene *scene, const struct viewer *viewer)
{
    rig_sync(scene->rig);
    RUN_UNTIL(&scene->rig->loop, same_pixels(&viewer->picture, &scene->rig->screen));
}

static int scene_new(void **state)
{
    static const struct vnc_ops OPS = {
        .on_key = on_key, .on_pointer = on_pointer, .on_gone = on_gone};
    struct scene *scene = *state = NEW(struct scene);
    scene->rig = rig_new(rig_on_open);
    scene->vnc = vnc_new(&scene->rig->loop, scene->rig->mirror, &OPS);
    link_pair_open(&scene->links, &scene->rig->loop, on_open, scene);
    return 0;
}

static int scene_free(void **state)
{
    struct scene *scene = *state;
    vnc_free(scene->vnc);
    link_pair_close(&scene->links);
    rig_free(scene->rig);
    for (int i = 0; i < scene->count; i++) {
        buffer_free(&scene->viewers[i].input);
        picture_free(&scene->viewers[i].picture);
    }
    free(scene);
    return 0;
}

static void a_viewer_follows_random_damage_and_resizes(void **state)
{
    struct scene *scene = *state;
    struct viewer *viewer = join(scene);
    uint64_t seed = 1;
    for (int round = 0; round < 60; round++) {
        if (round % 15 == 14)
            picture_resize(&scene->rig->screen, 50 + (int)random_below(&seed, 200),
                           50 + (int)random_below(&seed, 200));
        random_damage(&seed, &scene->rig->screen);
        await_screen(scene, viewer);
    }
}

static void sixteen_watch_while_one_stalls(void **state)
{
    struct scene *scene = *state;
    for (int i = 0; i < LIMIT_VIEWERS; i++)
        join(scene);

    struct viewer *stalled = &scene->viewers[0];
    stream_pause(stalled->stream);
    uint64_t seed = 2;
    for (int round = 0; round < 8; round++) {
        viewer_ask(stalled, false);
        scribble(&seed, &scene->rig->screen, (struct rect){0, 0, 30, 30});
        for (int i = 1; i < LIMIT_VIEWERS; i++)
            await_screen(scene, &scene->viewers[i]);
    }
    assert_false(same_pixels(&stalled->picture, &scene->rig->screen));
    stream_resume(stalled->stream);
    await_screen(scene, stalled);
}

static void a_hidden_viewer_sees_black_and_hears_nothing(void **state)
{
    struct scene *scene = *state;
    struct rig *rig = scene->rig;
    struct viewer *hidden = join(scene);
    struct viewer *other = join(scene);
    fill(&rig->screen, (struct rect){0, 0, 200, 150}, 0x336699);
    rig->new_cursor = &(struct cursor_shape){.width = 12, .height = 12, .pixels = {0xffffffff}};
    await_screen(scene, hidden);
    assert_int_equal(hidden->cursor_width, 12);

    CLEANUP(picture_free) struct picture black = {0};
    picture_resize(&black, 200, 150);
    vnc_viewer_set_hidden(hidden->served, true);
    RUN_UNTIL(&rig->loop, same_pixels(&hidden->picture, &black));
    assert_int_equal(hidden->cursor_width, 0);
    int updates = hidden->updates;
    fill(&rig->screen, (struct rect){0, 0, 20, 20}, 0xffffff);
    await_screen(scene, other);
    vnc_viewer_send_clipboard(hidden->served, "fence", 5);
    RUN_UNTIL(&rig->loop, strcmp(hidden->heard, "fence") == 0);
    assert_int_equal(hidden->updates, updates);
    assert_string_equal(other->heard, "");

    viewer_ask(hidden, false);
    RUN_UNTIL(&rig->loop, hidden->updates > updates);
    assert_true(same_pixels(&hidden->picture, &black));
    vnc_viewer_set_hidden(hidden->served, false);
    await_screen(scene, hidden);
    assert_int_equal(hidden->cursor_width, 12);
}

static void input_names_its_viewer_and_may_close_it(void **state)
{
    struct scene *scene = *state;
    struct viewer *first = join(scene);
    struct viewer *second = join(scene);
    stream_write(second->stream, "\5\1\xff\xff\0\7", 6);
    stream_write(first->stream, "\4\1\0\0\0\0\0q\4\1\0\0\0\0\0z", 16);
    RUN_UNTIL(&scene->rig->loop, first->closed && second->heard[0]);
    assert_string_equal(first->heard, "key q");
    assert_false(first->gone);
    assert_string_equal(second->heard, "pointer 199 7");

    stream_write(second->stream, "\7", 1);
    RUN_UNTIL(&scene->rig->loop, second->closed);
    assert_true(second->gone);
    assert_contains(second->why.message, "type 7");

    struct viewer *third = join(scene);
    stream_close(third->stream, NULL);
    RUN_UNTIL(&scene->rig->loop, third->gone);
}

/* A pixel format that is often valid and seldom usual, some encodings, and a request. */
static void write_random_setup(uint64_t *seed, struct buffer *out)
{
    static const uint32_t ENCODINGS[] = {
        rfbEncodingRaw,           rfbEncodingHextile,       rfbEncodingTight,
        rfbEncodingZRLE,          rfbEncodingRichCursor,    rfbEncodingLastRect,
        rfbEncodingQualityLevel0, rfbEncodingQualityLevel9, rfbEncodingCompressLevel0,
    };
    uint8_t bits = (uint8_t)(8 << random_below(seed, 3));
    uint8_t format[20] = {rfbSetPixelFormat, 0, 0, 0, bits, 0, random_below(seed, 2), true};
    format[5] = (uint8_t)(bits == 32 && random_below(seed, 2) ? 24 : random_below(seed, bits + 1));
    size_t first = random_below(seed, 3);
    size_t shift = random_below(seed, bits / 4 + 1);
    for (size_t i = 0; i < 3; i++) {
        size_t width = random_below(seed, 4) ? bits / 4 : 1 + random_below(seed, bits / 4);
        format[9 + 2 * ((first + i) % 3)] = (uint8_t)((1 << width) - 1);
        format[14 + (first + i) % 3] = (uint8_t)shift;
        shift += width;
    }
    buffer_append(out, format, sizeof(format));
    buffer_append(out, (uint8_t[]){rfbSetEncodings, 0, 0, 4}, 4);
    for (int i = 0; i < 4; i++)
        buffer_put_u32(out, ENCODINGS[random_below(seed, ARRAY_SIZE(ENCODINGS))]);
    buffer_append(out, (uint8_t[]){rfbFramebufferUpdateRequest, false}, 2);
    for (int i = 0; i < 4; i++)
        buffer_put_u16(out, (uint16_t)random_below(seed, i < 2 ? 90 : 200));
}

static void the_library_survives_whatever_the_reader_lets_through(void **state)
{
    uint64_t seed = 3;
    struct error err;
    CLEANUP(picture_free) struct picture picture = {0};
    picture_resize(&picture, 83, 70);
    struct cursor cursor = {.width = 21, .height = 30, .hot_x = 9, .hot_y = 20};
    random_fill(&seed, cursor.pixels, sizeof(cursor.pixels));
    struct rfb_screen *screen = rfb_screen_new(&picture, &cursor);
    int updates = 0;
    for (int round = 0; round < 150; round++) {
        AUTO_CLOSE int fd = -1;
        struct rfb_client *client = rfb_client_new(screen, &fd, &err);
        struct rfb_reader reader = {0};
        for (int turn = 0; turn < 4; turn++) {
            AUTO_BUFFER struct buffer sent = {0};
            if (turn == 0)
                buffer_append_text(&sent, "RFB 003.003\n\1");
            write_random_setup(&seed, &sent);
            struct rfb_work work = {0};
            struct reader input = reader_of(sent.data, sent.length);
            for (struct rfb_event event; input.remaining > 0;) {
                assert_int_equal(rfb_read(&reader, &input, &event, &work.messages, &err),
                                 PARSE_DONE);
                work.message_count += event.type == RFB_EVENT_FORWARD;
            }
            random_damage(&seed, &picture);
            cursor.x = (int)random_below(&seed, 83);
            cursor.y = (int)random_below(&seed, 70);
            assert_true(rfb_client_prepare(client, fd, &work, turn == 2, &err));
            assert_true(rfb_client_run(client, &work));
            buffer_free(&work.messages);
            updates += read(fd, buffer_reserve(&sent, MIB), MIB) > HANDSHAKE_SIZE;
        }
        rfb_client_free(client);
    }
    rfb_screen_free(screen);
    assert_true(updates > 200);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
#define TEST(name) cmocka_unit_test_setup_teardown(name, scene_new, scene_free)
    const struct CMUnitTest tests[] = {
        TEST(a_viewer_follows_random_damage_and_resizes),
        TEST(sixteen_watch_while_one_stalls),
        TEST(a_hidden_viewer_sees_black_and_hears_nothing),
        TEST(input_names_its_viewer_and_may_close_it),
        cmocka_unit_test(the_library_survives_whatever_the_reader_lets_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
