#include "guest-desktop/capture/grabber.h"

#include "common/limits.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xcb/damage.h>
#include <xcb/shm.h>
#include <xcb/xfixes.h>
#include <xcb/xtest.h>

/* A grab fails, and is tried again, if the screen shrinks under it. */
#define GRAB_ATTEMPTS 8

struct grabber {
    xcb_connection_t *x;
    xcb_window_t root;
    xcb_damage_damage_t damage;
    xcb_xfixes_region_t region;
    uint8_t cursor_event;
    bool stirred, cursor_stale;

    int width, height;
    xcb_shm_seg_t segment;
    uint32_t *shared;
    struct cursor_shape cursor;
};

static bool lost(struct error *err)
{
    return error_set(err, ERROR_GUEST_FAILED, "the X server has gone");
}

static bool has_extension(xcb_connection_t *x, xcb_extension_t *extension)
{
    const xcb_query_extension_reply_t *reply = xcb_get_extension_data(x, extension);
    return reply && reply->present;
}

static bool grabber_subscribe(struct grabber *grabber, struct error *err)
{
    xcb_connection_t *x = grabber->x;
    if (!has_extension(x, &xcb_shm_id) || !has_extension(x, &xcb_damage_id) ||
        !has_extension(x, &xcb_xfixes_id) || !has_extension(x, &xcb_test_id))
        return error_set(err, ERROR_GUEST_FAILED,
                         "the X server lacks MIT-SHM, DAMAGE, XFIXES or XTEST");
    const xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(x)).data;
    if (screen->root_depth != 24)
        return error_set(err, ERROR_GUEST_FAILED, "the screen's depth is %d, not 24",
                         screen->root_depth);

    /* A window manager may grab the server for as long as a button is held. Carry on regardless. */
    xcb_test_grab_control(x, true);
    xcb_discard_reply(x, xcb_xfixes_query_version(x, 4, 0).sequence);
    xcb_discard_reply(x, xcb_damage_query_version(x, 1, 1).sequence);

    grabber->root = screen->root;
    grabber->damage = xcb_generate_id(x);
    grabber->region = xcb_generate_id(x);
    grabber->segment = xcb_generate_id(x);
    grabber->cursor_event =
        xcb_get_extension_data(x, &xcb_xfixes_id)->first_event + XCB_XFIXES_CURSOR_NOTIFY;
    xcb_damage_create(x, grabber->damage, grabber->root, XCB_DAMAGE_REPORT_LEVEL_NON_EMPTY);
    xcb_xfixes_create_region(x, grabber->region, 0, NULL);
    xcb_xfixes_select_cursor_input(x, grabber->root, XCB_XFIXES_CURSOR_NOTIFY_MASK_DISPLAY_CURSOR);
    xcb_change_window_attributes(x, grabber->root, XCB_CW_EVENT_MASK,
                                 &(uint32_t){XCB_EVENT_MASK_STRUCTURE_NOTIFY});
    return true;
}

struct grabber *grabber_open(const char *display, struct error *err)
{
    struct grabber *grabber = NEW(struct grabber);
    grabber->x = xcb_connect(display, NULL);
    grabber->stirred = grabber->cursor_stale = true;
    if (xcb_connection_has_error(grabber->x))
        error_set(err, ERROR_GUEST_FAILED, "cannot open the X display %s", display);
    else if (grabber_subscribe(grabber, err))
        return grabber;
    grabber_close(grabber);
    return NULL;
}

static size_t shared_size(const struct grabber *grabber)
{
    return (size_t)grabber->width * (size_t)grabber->height * sizeof(*grabber->shared);
}

void grabber_close(struct grabber *grabber)
{
    if (!grabber)
        return;
    xcb_disconnect(grabber->x);
    if (grabber->shared)
        munmap(grabber->shared, shared_size(grabber));
    free(grabber);
}

int grabber_fd(const struct grabber *grabber)
{
    return xcb_get_file_descriptor(grabber->x);
}

bool grabber_poll(struct grabber *grabber)
{
    for (xcb_generic_event_t *event; (event = xcb_poll_for_event(grabber->x)); free(event)) {
        grabber->stirred = true;
        grabber->cursor_stale |= event->response_type == grabber->cursor_event;
    }
    return grabber->stirred || xcb_connection_has_error(grabber->x);
}

static bool grabber_resize(struct grabber *grabber, int width, int height, struct error *err)
{
    if (width > LIMIT_SCREEN_WIDTH || height > LIMIT_SCREEN_HEIGHT)
        return error_set(err, ERROR_GUEST_FAILED, "a screen of %dx%d is too large", width, height);
    if (grabber->shared) {
        xcb_shm_detach(grabber->x, grabber->segment);
        munmap(STEAL(grabber->shared), shared_size(grabber));
    }
    grabber->width = width;
    grabber->height = height;

    AUTO_CLOSE int fd = memfd_create("screen", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)shared_size(grabber)) < 0)
        return error_errno(err, "cannot make memory to share with the X server");
    void *shared = mmap(NULL, shared_size(grabber), PROT_READ, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        return error_errno(err, "cannot map memory to share with the X server");
    grabber->shared = shared;
    xcb_shm_attach_fd(grabber->x, grabber->segment, fd_steal(&fd), false);
    return true;
}

static xcb_xfixes_fetch_region_cookie_t damage_ask(const struct grabber *grabber)
{
    xcb_damage_subtract(grabber->x, grabber->damage, XCB_NONE, grabber->region);
    return xcb_xfixes_fetch_region(grabber->x, grabber->region);
}

static struct rect damage_answer(const struct grabber *grabber,
                                 xcb_xfixes_fetch_region_cookie_t cookie)
{
    AUTO_FREE xcb_xfixes_fetch_region_reply_t *reply =
        xcb_xfixes_fetch_region_reply(grabber->x, cookie, NULL);
    if (!reply)
        return (struct rect){0};
    xcb_rectangle_t box = reply->extents;
    int left = MAX(box.x, 0) / PICTURE_TILE * PICTURE_TILE;
    int top = MAX(box.y, 0) / PICTURE_TILE * PICTURE_TILE;
    int right = MIN(roundup(box.x + box.width, PICTURE_TILE), grabber->width);
    int bottom = MIN(roundup(box.y + box.height, PICTURE_TILE), grabber->height);
    if (box.width == 0 || right <= left || bottom <= top)
        return (struct rect){0};
    return (struct rect){left, top, right - left, bottom - top};
}

static bool covers(struct rect outer, struct rect inner)
{
    return inner.width == 0 || (inner.x >= outer.x && inner.y >= outer.y &&
                                inner.x + inner.width <= outer.x + outer.width &&
                                inner.y + inner.height <= outer.y + outer.height);
}

/* False if it failed, or if something was drawn across the edge of `area` since that was chosen,
 * which would leave half a drawing in the frame. */
static bool grabber_read_pixels(struct grabber *grabber, struct rect area)
{
    xcb_xfixes_fetch_region_cookie_t damage = damage_ask(grabber);
    xcb_shm_get_image_cookie_t image = xcb_shm_get_image(
        grabber->x, grabber->root, (int16_t)area.x, (int16_t)area.y, (uint16_t)area.width,
        (uint16_t)area.height, UINT32_MAX, XCB_IMAGE_FORMAT_Z_PIXMAP, grabber->segment, 0);
    struct rect since = damage_answer(grabber, damage);
    AUTO_FREE xcb_shm_get_image_reply_t *reply = xcb_shm_get_image_reply(grabber->x, image, NULL);
    return reply && covers(area, since);
}

static const struct cursor_shape *grabber_read_cursor(struct grabber *grabber)
{
    AUTO_FREE xcb_xfixes_get_cursor_image_reply_t *reply = xcb_xfixes_get_cursor_image_reply(
        grabber->x, xcb_xfixes_get_cursor_image(grabber->x), NULL);
    struct cursor_shape *shape = &grabber->cursor;
    grabber->cursor_stale = false;
    shape->width = shape->height = shape->hot_x = shape->hot_y = 0;
    if (!reply || reply->width == 0 || reply->height == 0)
        return shape;

    /* Of an outsize shape, keep the part around the hot spot. */
    shape->width = MIN(reply->width, SCREEN_CURSOR_EDGE);
    shape->height = MIN(reply->height, SCREEN_CURSOR_EDGE);
    int left = MIN(MAX(reply->xhot - shape->width / 2, 0), reply->width - shape->width);
    int top = MIN(MAX(reply->yhot - shape->height / 2, 0), reply->height - shape->height);
    shape->hot_x = MIN(reply->xhot - left, shape->width - 1);
    shape->hot_y = MIN(reply->yhot - top, shape->height - 1);
    const uint32_t *pixels = xcb_xfixes_get_cursor_image_cursor_image(reply);
    for (int y = 0; y < shape->height; y++)
        memcpy(&shape->pixels[y * shape->width], &pixels[(top + y) * reply->width + left],
               (size_t)shape->width * sizeof(*pixels));
    return shape;
}

/* One round trip, which is all that a grab takes when nothing was drawn. */
static bool grabber_survey(struct grabber *grabber, struct grab *grab, struct error *err)
{
    xcb_connection_t *x = grabber->x;
    xcb_xfixes_fetch_region_cookie_t damage = damage_ask(grabber);
    xcb_get_geometry_cookie_t geometry = xcb_get_geometry(x, grabber->root);
    AUTO_FREE xcb_query_pointer_reply_t *pointer =
        xcb_query_pointer_reply(x, xcb_query_pointer(x, grabber->root), NULL);
    AUTO_FREE xcb_get_geometry_reply_t *size = xcb_get_geometry_reply(x, geometry, NULL);
    if (!pointer || !size)
        return lost(err);
    *grab = (struct grab){
        .width = size->width,
        .height = size->height,
        .area = damage_answer(grabber, damage),
        .pointer_x = pointer->root_x,
        .pointer_y = pointer->root_y,
    };
    if (grab->width == grabber->width && grab->height == grabber->height)
        return true;
    grab->area = (struct rect){0, 0, grab->width, grab->height};
    return grabber_resize(grabber, grab->width, grab->height, err);
}

bool grabber_grab(struct grabber *grabber, struct grab *grab, struct error *err)
{
    grabber->stirred = false;
    for (int attempt = 0; attempt < GRAB_ATTEMPTS; attempt++) {
        if (!grabber_survey(grabber, grab, err))
            return false;
        /* A change of cursor from before the survey belongs in this grab. */
        grabber_poll(grabber);
        if (attempt > 0)
            grab->area = (struct rect){0, 0, grab->width, grab->height};
        if (grab->area.width > 0 && !grabber_read_pixels(grabber, grab->area))
            continue;
        grab->pixels = grabber->shared;
        grab->cursor = grabber->cursor_stale ? grabber_read_cursor(grabber) : NULL;
        return true;
    }
    return error_set(err, ERROR_GUEST_FAILED, "the X server will not copy the screen");
}
