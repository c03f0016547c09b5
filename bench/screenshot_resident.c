/* The fast baseline of bench/screenshot.py: a resident HTTP server in the guest that answers every
 * request with XShmGetImage() and a PNG compressed by zlib at level 1.
 *
 * "GET /floor" runs only an XShm copy and one pass of ISA-L over ready scanlines, and answers with
 * the nanoseconds that those took. The server prints its port and leaves when it is killed. */
#include <X11/Xlib.h>
#include <X11/extensions/XShm.h>
#include <arpa/inet.h>
#include <err.h>
#include <isa-l/igzip_lib.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

struct camera {
    Display *display;
    XShmSegmentInfo segment;
    XImage *image;
    uint8_t *scanlines, *png;
    size_t scanlines_size, png_capacity;
    struct isal_zstream deflate;
    uint8_t level_buffer[ISAL_DEF_LVL1_DEFAULT];
};

static void camera_open(struct camera *camera)
{
    Display *display = camera->display = XOpenDisplay(NULL);
    if (!display)
        errx(1, "cannot open the display");
    XImage *image = camera->image =
        XShmCreateImage(display, DefaultVisual(display, 0), 24, ZPixmap, NULL, &camera->segment,
                        DisplayWidth(display, 0), DisplayHeight(display, 0));
    camera->segment.shmid =
        shmget(IPC_PRIVATE, (size_t)image->bytes_per_line * image->height, 0600);
    if (camera->segment.shmid < 0)
        err(1, "shmget");
    camera->segment.shmaddr = image->data = shmat(camera->segment.shmid, NULL, 0);
    XShmAttach(display, &camera->segment);
    XSync(display, False);
    shmctl(camera->segment.shmid, IPC_RMID, NULL);

    camera->scanlines_size = (1 + 3 * (size_t)image->width) * image->height;
    camera->png_capacity = compressBound(camera->scanlines_size) + 1024;
    camera->scanlines = malloc(camera->scanlines_size);
    camera->png = malloc(camera->png_capacity);
    if (!camera->scanlines || !camera->png)
        err(1, "malloc");
}

static void camera_copy(struct camera *camera)
{
    XShmGetImage(camera->display, DefaultRootWindow(camera->display), camera->image, 0, 0,
                 AllPlanes);
}

static void camera_pack(struct camera *camera)
{
    const uint8_t *in = (const uint8_t *)camera->image->data;
    uint8_t *out = camera->scanlines;
    int width = camera->image->width;
    for (int y = 0; y < camera->image->height; y++) {
        *out++ = 0;
        for (int x = 0; x < width; x++, in += 4, out += 3) {
            out[0] = in[2];
            out[1] = in[1];
            out[2] = in[0];
        }
    }
}

static void put_u32(uint8_t *at, uint32_t value)
{
    memcpy(at, &(uint32_t){htonl(value)}, sizeof(value));
}

/* Wraps the `size` bytes at `at + 8` as a chunk, and returns its end. */
static uint8_t *wrap_chunk(uint8_t *at, const char *type, size_t size)
{
    put_u32(at, (uint32_t)size);
    memcpy(at + 4, type, 4);
    put_u32(at + 8 + size, (uint32_t)crc32(0, at + 4, (uInt)size + 4));
    return at + 12 + size;
}

static size_t camera_shoot(struct camera *camera)
{
    camera_copy(camera);
    camera_pack(camera);
    uint8_t *at = mempcpy(camera->png, "\x89PNG\r\n\x1a\n", 8);
    put_u32(at + 8, (uint32_t)camera->image->width);
    put_u32(at + 12, (uint32_t)camera->image->height);
    memcpy(at + 16, (uint8_t[]){8, 2, 0, 0, 0}, 5);
    at = wrap_chunk(at, "IHDR", 13);
    uLongf size = compressBound(camera->scanlines_size);
    compress2(at + 8, &size, camera->scanlines, camera->scanlines_size, 1);
    at = wrap_chunk(at, "IDAT", size);
    return (size_t)(wrap_chunk(at, "IEND", 0) - camera->png);
}

static long long now_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* The scanlines are those of the last screenshot. */
static size_t camera_time_floor(struct camera *camera)
{
    long long start = now_ns(CLOCK_MONOTONIC);
    camera_copy(camera);
    struct isal_zstream *stream = &camera->deflate;
    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->level_buf = camera->level_buffer;
    stream->level_buf_size = sizeof(camera->level_buffer);
    stream->next_in = camera->scanlines;
    stream->avail_in = (uint32_t)camera->scanlines_size;
    stream->next_out = camera->png;
    stream->avail_out = (uint32_t)camera->png_capacity;
    isal_deflate_stateless(stream);
    return (size_t)sprintf((char *)camera->png, "%lld", now_ns(CLOCK_MONOTONIC) - start);
}

static void serve(struct camera *camera, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    char request[4096];
    while (read(fd, request, sizeof(request)) > 0) {
        long long cpu = now_ns(CLOCK_PROCESS_CPUTIME_ID);
        size_t size = strncmp(request, "GET /floor", 10) == 0 ? camera_time_floor(camera)
                                                              : camera_shoot(camera);
        char head[128];
        int length = sprintf(head, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\nCpu-Ns: %lld\r\n\r\n",
                             size, now_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu);
        if (writev(fd, (struct iovec[]){{head, (size_t)length}, {camera->png, size}}, 2) < 0)
            return;
    }
}

int main(void)
{
    static struct camera camera;
    camera_open(&camera);
    camera_shoot(&camera);

    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, 1) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        err(1, "cannot listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd))
        serve(&camera, fd);
    err(1, "accept");
}
