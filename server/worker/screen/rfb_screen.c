#include "server/worker/screen/rfb_screen.h"

#include "server/imaging/parallel.h"
#include "server/worker/screen/rfb_reader.h"

#include <rfb/rfb.h>
#include <rfb/rfbregion.h>
#include <sys/socket.h>

/* The cursor's mask has one bit for each pixel. */
#define OPAQUE_ALPHA 128

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

struct rfb_screen {
    rfbScreenInfoPtr library;
    const struct picture *picture;
    const struct cursor *cursor;

    /* Red is in the low byte: the library's own format, and noVNC's, so nothing is translated. */
    uint32_t *pixels;
    uint32_t *black; /* never written, so it takes no memory */
    uint64_t generation;

    rfbCursor shape;
    uint64_t shape_generation;
    uint32_t shape_pixels[SCREEN_CURSOR_EDGE * SCREEN_CURSOR_EDGE];
    uint8_t shape_mask[SCREEN_CURSOR_EDGE * SCREEN_CURSOR_EDGE / 8];
};

struct rfb_client {
    struct rfb_screen *screen;
    rfbClientPtr library;
    uint64_t generation, shape_generation;
    int width, height; /* as the viewer knows them */
    bool hidden;
};

VECTORISED static void swap_red_and_blue(uint32_t *out, const uint32_t *in, int count)
{
    int i = 0;
    for (; i + 4 <= count; i += 4)
        *(bytes16 *)&out[i] =
            __builtin_shufflevector(*(const bytes16 *)&in[i], (bytes16){0}, 2, 1, 0, 16, 6, 5, 4,
                                    16, 10, 9, 8, 16, 14, 13, 12, 16);
    for (; i < count; i++)
        out[i] = __builtin_bswap32(in[i]) >> 8;
}

static void screen_allocate(struct rfb_screen *screen)
{
    size_t count = (size_t)screen->picture->width * (size_t)screen->picture->height;
    free(screen->pixels);
    free(screen->black);
    screen->pixels = xcalloc(count, sizeof(*screen->pixels));
    screen->black = xcalloc(count, sizeof(*screen->black));
    screen->generation = 0;
}

struct rfb_screen *rfb_screen_new(const struct picture *picture, const struct cursor *cursor)
{
    struct rfb_screen *screen = NEW(struct rfb_screen);
    screen->picture = picture;
    screen->cursor = cursor;
    screen->shape_generation = 1;
    screen_allocate(screen);

    /* Without rfbInitServer(), the library listens on nothing. */
    rfbLogEnable(false);
    screen->library = rfbGetScreen(NULL, NULL, picture->width, picture->height, 8, 3, 4);
    if (!screen->library)
        abort();
    screen->library->desktopName = "Deskbox";
    screen->library->depth = screen->library->serverFormat.depth = 24;
    screen->library->alwaysShared = true;
    screen->library->deferUpdateTime = 0;
    screen->library->cursor = NULL;
    FD_ZERO(&screen->library->allFds);
    return screen;
}

void rfb_screen_free(struct rfb_screen *screen)
{
    if (!screen)
        return;
    screen->library->cursor = NULL;
    rfbScreenCleanup(screen->library);
    free(screen->pixels);
    free(screen->black);
    free(screen);
}

void rfb_screen_note_cursor_shape(struct rfb_screen *screen)
{
    screen->shape_generation++;
}

static void screen_copy_shape(struct rfb_screen *screen)
{
    const struct cursor *cursor = screen->cursor;
    int mask_stride = howmany(cursor->width, 8);
    swap_red_and_blue(screen->shape_pixels, cursor->pixels, cursor->width * cursor->height);
    memset(screen->shape_mask, 0, sizeof(screen->shape_mask));
    for (int y = 0; y < cursor->height; y++)
        for (int x = 0; x < cursor->width; x++)
            if (cursor->pixels[y * cursor->width + x] >> 24 >= OPAQUE_ALPHA)
                screen->shape_mask[y * mask_stride + x / 8] |= 0x80 >> x % 8;
    screen->shape = (rfbCursor){
        .width = (unsigned short)cursor->width,
        .height = (unsigned short)cursor->height,
        .xhot = (unsigned short)cursor->hot_x,
        .yhot = (unsigned short)cursor->hot_y,
        .richSource = (unsigned char *)screen->shape_pixels,
        .mask = screen->shape_mask,
    };
}

/* Calls `visit` for each run of tiles, side by side, that have changed. */
static void each_change(const struct picture *picture, uint64_t since,
                        void (*visit)(void *context, struct rect area), void *context)
{
    for (int row = 0; row < picture->rows; row++) {
        for (int column = 0; column < picture->columns; column++) {
            struct rect area = picture_tile(picture, column, row);
            while (column < picture->columns && picture_tile_changed(picture, column, row, since))
                column++;
            area.width = MIN(column * PICTURE_TILE, picture->width) - area.x;
            if (area.width > 0)
                visit(context, area);
        }
    }
}

static void screen_copy_area(void *context, struct rect area)
{
    struct rfb_screen *screen = context;
    for (int y = area.y; y < area.y + area.height; y++)
        swap_red_and_blue(&screen->pixels[y * screen->picture->width + area.x],
                          picture_at(screen->picture, area.x, y), area.width);
}

static void screen_catch_up(struct rfb_screen *screen)
{
    const struct picture *picture = screen->picture;
    rfbScreenInfoPtr library = screen->library;
    if (library->width != picture->width || library->height != picture->height) {
        screen_allocate(screen);
        /* The library compares the format before and after, and its own depth is 32. */
        library->serverFormat.depth = 32;
        rfbNewFramebuffer(library, (char *)screen->pixels, picture->width, picture->height, 8, 3,
                          4);
        library->depth = library->serverFormat.depth = 24;
    }
    each_change(picture, screen->generation, screen_copy_area, screen);
    screen->generation = picture->generation;
}

struct rfb_client *rfb_client_new(struct rfb_screen *screen, int *fd, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(err, "cannot make a socket for a viewer");
        return NULL;
    }
    AUTO_CLOSE int theirs = ends[0];
    AUTO_CLOSE int ours = ends[1];
    rfbClientPtr library = NULL;
    /* The library calls select(), with no check of its own on the descriptor. */
    if (theirs < FD_SETSIZE && write(ours, RFB_PREAMBLE, strlen(RFB_PREAMBLE)) > 0)
        library = rfbNewClient(screen->library, fd_steal(&theirs));
    if (!library) {
        error_set(err, ERROR_RATE_LIMITED, "the session has too many connections open");
        return NULL;
    }
    library->viewOnly = true;
    *fd = fd_steal(&ours);

    struct rfb_client *client = NEW(struct rfb_client);
    *client = (struct rfb_client){.screen = screen, .library = library};
    return client;
}

void rfb_client_free(struct rfb_client *client)
{
    if (!client)
        return;
    rfbClientConnectionGone(client->library);
    free(client);
}

bool rfb_client_waiting(const struct rfb_client *client)
{
    return !sraRgnEmpty(client->library->requestedRegion);
}

static void client_mark_area(void *context, struct rect area)
{
    struct rfb_client *client = context;
    sraRegionPtr region =
        sraRgnCreateRect(area.x, area.y, area.x + area.width, area.y + area.height);
    sraRgnOr(client->library->modifiedRegion, region);
    sraRgnDestroy(region);
}

static void client_catch_up(struct rfb_client *client)
{
    struct rfb_screen *screen = client->screen;
    each_change(screen->picture, client->generation, client_mark_area, client);
    client->generation = screen->picture->generation;
    client->library->cursorWasChanged |= client->shape_generation != screen->shape_generation;
    client->shape_generation = screen->shape_generation;
}

bool rfb_client_prepare(struct rfb_client *client, int fd, const struct rfb_work *work, bool hidden,
                        struct error *err)
{
    struct rfb_screen *screen = client->screen;
    rfbScreenInfoPtr library = screen->library;
    screen_catch_up(screen);
    screen_copy_shape(screen);

    bool resized = client->width != library->width || client->height != library->height;
    if (resized && client->library->state == RFB_NORMAL && !client->library->useNewFBSize)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the screen's size has changed and the viewer cannot follow");
    client->width = library->width;
    client->height = library->height;

    if (hidden != client->hidden) {
        client_mark_area(client, (struct rect){0, 0, library->width, library->height});
        client->library->cursorWasChanged = true;
        client->hidden = hidden;
    }
    /* A hidden viewer must not learn even when or where the screen changes. */
    if (!hidden)
        client_catch_up(client);
    library->frameBuffer = (char *)(hidden ? screen->black : screen->pixels);
    library->cursor = hidden || screen->shape.width == 0 ? NULL : &screen->shape;
    library->cursorX = hidden ? 0 : screen->cursor->x;
    library->cursorY = hidden ? 0 : screen->cursor->y;

    /* This cannot block: the socket is empty, and its buffer is far larger than the caller's
     * limit. */
    size_t size = work->messages.length;
    if (size > 0 && write(fd, work->messages.data, size) != (ssize_t)size)
        return error_errno(err, "cannot pass on a viewer's messages");
    return true;
}

bool rfb_client_run(struct rfb_client *client, const struct rfb_work *work)
{
    rfbClientPtr library = client->library;
    for (int i = 0; i < work->message_count && library->sock != RFB_INVALID_SOCKET; i++)
        rfbProcessClientMessage(library);
    if (library->sock != RFB_INVALID_SOCKET && work->output.length > 0 &&
        rfbWriteExact(library, (const char *)work->output.data, (int)work->output.length) < 0)
        return false;
    rfbUpdateClient(library);
    return library->sock != RFB_INVALID_SOCKET;
}
