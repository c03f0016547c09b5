/* The mirror against a scripted guest, and against the real capture on a real X server. */
#include "common/text.h"
#include "guest-desktop/capture/capture.h"
#include "tests/unit/screen_rig.h"

#include <X11/extensions/Xrandr.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xcb/xcb.h>

static void a_frame_that_was_not_asked_for_is_a_fault(void **state)
{
    struct rig *rig = rig_new(rig_on_open);
    rig->requested = rig->sync = true;
    rig->token += 100;
    fill(&rig->screen, (struct rect){0, 0, 10, 10}, 0xffffff);
    rig_serve(rig);
    RUN_UNTIL(&rig->loop, rig->fault.message[0]);
    assert_contains(rig->fault.message, "not asked for");
    assert_int_equal(mirror_picture(rig->mirror)->pixels[0], 0);
    rig_sync(rig);
    assert_int_equal(rig->sync_error.code, ERROR_GUEST_FAILED);

    mirror_attach(rig->mirror, rig->links.dialler);
    rig_sync(rig);
    assert_true(same_pixels(mirror_picture(rig->mirror), &rig->screen));
    rig_free(rig);
}

static void on_synced_free(void *owner, const struct error *err)
{
    struct rig *rig = owner;
    mirror_free(STEAL(rig->mirror));
}

static void a_sync_may_be_cancelled_or_free_the_mirror(void **state)
{
    struct rig *rig = rig_new(rig_on_open);
    mirror_sync_cancel(mirror_sync(rig->mirror, rig_on_synced, rig));
    mirror_sync(rig->mirror, on_synced_free, rig);
    mirror_sync(rig->mirror, rig_on_synced, rig);
    RUN_UNTIL(&rig->loop, !rig->mirror);
    assert_int_equal(rig->syncs_done, 1);
    rig_free(rig);
}

static void a_waiting_sync_fails_with_the_stream(void **state)
{
    struct rig *rig = rig_new(rig_on_open);
    rig->hung = true;
    stream_fail(rig->stream, ERROR(ERROR_INTERNAL, "X died"));
    rig_sync(rig);
    assert_int_equal(rig->sync_error.code, ERROR_GUEST_FAILED);
    assert_contains(rig->fault.message, "X died");
    rig_free(rig);
}

static void a_frozen_mirror_needs_no_guest(void **state)
{
    struct rig *rig = rig_new(rig_on_open);
    rig->hung = true;
    mirror_sync(rig->mirror, rig_on_synced, rig);
    mirror_set_frozen(rig->mirror, true);
    RUN_UNTIL(&rig->loop, rig->syncs_done == 2);
    assert_string_equal(rig->sync_error.message, "");
    rig_sync(rig);
    assert_string_equal(rig->sync_error.message, "");

    rig->hung = false;
    mirror_set_frozen(rig->mirror, false);
    fill(&rig->screen, (struct rect){0, 0, 10, 10}, 0xffffff);
    rig_serve(rig);
    RUN_UNTIL(&rig->loop, same_pixels(mirror_picture(rig->mirror), &rig->screen));
    rig_free(rig);
}

static void a_mirror_moves_to_another_link(void **state)
{
    struct rig *rig = rig_new(rig_on_open);
    uint64_t seed = 1;
    for (int guest = 0; guest < 3; guest++) {
        mirror_detach(rig->mirror);
        link_pair_close(&rig->links);
        scribble(&seed, &rig->screen, random_area(&seed, 200, 150));
        link_pair_open(&rig->links, &rig->loop, rig_on_open, rig);
        mirror_attach(rig->mirror, rig->links.dialler);
        rig_sync(rig);
        assert_true(same_pixels(mirror_picture(rig->mirror), &rig->screen));
    }
    assert_string_equal(rig->fault.message, "");
    rig_free(rig);
}

/* The X server's name is in DISPLAY. */
static pid_t start_x_server(void)
{
    int ends[2];
    assert_return_code(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        execlp("Xvfb", "Xvfb", "-displayfd", xasprintf("%d", ends[1]), "-screen", "0", "333x222x24",
               "-nolisten", "tcp", "-extension", "GLX", NULL);
        _exit(127);
    }
    close(ends[1]);
    char name[16] = ":";
    for (size_t at = 1; at < sizeof(name) - 1 && read(ends[0], &name[at], 1) == 1; at++)
        if (name[at] == '\n')
            break;
    close(ends[0]);
    if (!text_ends_with(name, "\n"))
        fail_msg("Xvfb did not start; scripts/setup installs it");
    *strchr(name, '\n') = '\0';
    setenv("DISPLAY", name, true);
    return pid;
}

static void on_open_capture(void *owner, struct stream *stream, json_t *head)
{
    capture_start(&((struct rig *)owner)->loop, stream, head, getenv("DISPLAY"));
}

/* Draws on the X server and on the picture that the test expects. */
static void draw(xcb_connection_t *x, struct picture *expected, struct rect area, uint32_t colour)
{
    xcb_window_t root = xcb_setup_roots_iterator(xcb_get_setup(x)).data->root;
    xcb_gcontext_t pen = xcb_generate_id(x);
    xcb_create_gc(x, pen, root, XCB_GC_FOREGROUND, &colour);
    xcb_poly_fill_rectangle(x, root, pen, 1,
                            &(xcb_rectangle_t){(int16_t)area.x, (int16_t)area.y,
                                               (uint16_t)area.width, (uint16_t)area.height});
    xcb_warp_pointer(x, XCB_NONE, root, 0, 0, 0, 0, (int16_t)area.x, (int16_t)area.y);
    free(xcb_get_input_focus_reply(x, xcb_get_input_focus(x), NULL));
    fill(expected, area, colour);
}

static void resize_x_screen(int width, int height)
{
    Display *display = XOpenDisplay(NULL);
    Window root = DefaultRootWindow(display);
    XRRScreenResources *resources = XRRGetScreenResources(display, root);
    XRRSetCrtcConfig(display, resources, resources->crtcs[0], CurrentTime, 0, 0, None, RR_Rotate_0,
                     NULL, 0);
    XRRSetScreenSize(display, root, width, height, width, height);
    XRRFreeScreenResources(resources);
    XCloseDisplay(display);
}

static void follow_a_real_x_server(bool share_memory)
{
    pid_t server = start_x_server();
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    struct rig *rig = rig_new(on_open_capture);
    const struct picture *picture = mirror_picture(rig->mirror);
    assert_string_equal(rig->fault.message, "");
    picture_resize(&rig->screen, 333, 222);
    if (share_memory) {
        mirror_share_memory(rig->mirror);
        mirror_attach(rig->mirror, rig->links.dialler);
    }

    /* Frames and sizes come without a sync, */
    resize_x_screen(100, 70);
    RUN_UNTIL(&rig->loop, picture->width == 100 && picture->height == 70);
    resize_x_screen(333, 222);
    draw(x, &rig->screen, (struct rect){0, 0, 333, 222}, 0x123456);
    RUN_UNTIL(&rig->loop, same_pixels(picture, &rig->screen));

    /* and after one nothing is stale, even while another program has grabbed the server. */
    uint64_t seed = 1;
    for (int round = 0; round < 60; round++) {
        if (round == 30)
            xcb_grab_server(x);
        struct rect area = random_area(&seed, 333, 222);
        draw(x, &rig->screen, area, (uint32_t)random_next(&seed) & 0xffffff);
        rig_sync(rig);
        assert_true(same_pixels(picture, &rig->screen));
        assert_int_equal(mirror_cursor(rig->mirror)->x, area.x);
        assert_int_equal(mirror_cursor(rig->mirror)->y, area.y);
    }

    /* Drawing goes on while frames are on their way, and syncs cross them. */
    for (int round = 0; round < 300; round++) {
        draw(x, &rig->screen, random_area(&seed, 333, 222),
             (uint32_t)random_next(&seed) & 0xffffff);
        mirror_sync_cancel(mirror_sync(rig->mirror, rig_on_synced, rig));
        for (size_t turns = random_below(&seed, 6); turns > 0; turns--)
            uv_run(&rig->loop, UV_RUN_NOWAIT);
        if (round % 10 == 9) {
            rig_sync(rig);
            assert_true(same_pixels(picture, &rig->screen));
        }
    }

    kill(server, SIGTERM);
    RUN_UNTIL(&rig->loop, rig->fault.message[0]);
    assert_contains(rig->fault.message, "the X server has gone");
    waitpid(server, NULL, 0);
    xcb_disconnect(x);
    rig_free(rig);
}

static void the_mirror_follows_a_real_x_server(void **state)
{
    follow_a_real_x_server(false);
}

static void the_mirror_follows_it_through_shared_memory(void **state)
{
    follow_a_real_x_server(true);
}

/* The scripted guest, with a white tile that only the file holds. */
static void pixels_come_through_the_file_that_is_offered(void **state)
{
    struct rig *rig = rig_new(rig_on_open);
    assert_int_equal(stream_take_fd(rig->stream), -1);
    mirror_share_memory(rig->mirror);
    mirror_attach(rig->mirror, rig->links.dialler);
    rig_sync(rig);
    AUTO_CLOSE int file = stream_take_fd(rig->stream);
    uint32_t tile[PICTURE_TILE * PICTURE_TILE];
    assert_int_equal(write(file, memset(tile, 0xff, sizeof(tile)), sizeof(tile)), sizeof(tile));

    struct rect area = {32, 64, PICTURE_TILE, PICTURE_TILE};
    delta_add(&rig->delta, &(struct grab){200, 150, area});
    rig_sync(rig);
    fill(&rig->screen, area, 0xffffff);
    assert_true(same_pixels(mirror_picture(rig->mirror), &rig->screen));
    rig_free(rig);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_that_was_not_asked_for_is_a_fault),
        cmocka_unit_test(a_sync_may_be_cancelled_or_free_the_mirror),
        cmocka_unit_test(a_waiting_sync_fails_with_the_stream),
        cmocka_unit_test(a_frozen_mirror_needs_no_guest),
        cmocka_unit_test(a_mirror_moves_to_another_link),
        cmocka_unit_test(the_mirror_follows_a_real_x_server),
        cmocka_unit_test(the_mirror_follows_it_through_shared_memory),
        cmocka_unit_test(pixels_come_through_the_file_that_is_offered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
