#include "guest-desktop/agent/browser.h"

#include "common/buffer.h"
#include "common/log.h"
#include "common/text.h"
#include "guest-desktop/agent/pipe.h"
#include "guest-desktop/agent/service.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* A script with Chromium's flags, which an image may add to. */
#define CHROMIUM "/usr/libexec/deskbox/chromium"
/* A FIFO that deskbox-browser writes to, one address a line. */
#define REQUESTS "/run/deskbox-browser"

struct browser {
    struct service service;
    void (*on_exit)(void *owner);
    void *owner;

    struct pipe *pipe; /* NULL between runs */
    struct stream *stream;
    struct buffer early; /* from the host between runs; a window at most, as it is paused */
    bool reading_message, writing_message; /* the pipe is in the middle of one */
    bool dropping;                         /* the rest of a message that the stream did not begin */

    struct pipe *requests;
    struct buffer addresses; /* a read at most, as the FIFO is paused while one is opened */
    struct child opener;     /* a second Chromium, which hands an address over and exits */
};

/* DevTools */

static void on_pipe_data(void *owner, const uint8_t *data, size_t size)
{
    struct browser *browser = owner;
    while (size > 0) {
        const uint8_t *end = memchr(data, '\0', size);
        size_t length = end ? (size_t)(end - data) : size;
        if (browser->stream && !browser->dropping)
            (end ? stream_send : stream_write)(browser->stream, data, length);
        browser->reading_message = !end;
        browser->dropping &= !end;
        data += length + (end != NULL);
        size -= length + (end != NULL);
    }
    pipe_set_paused(browser->pipe, browser->stream && stream_congested(browser->stream));
}

static void on_pipe_drain(void *owner)
{
    struct browser *browser = owner;
    if (browser->stream)
        stream_resume(browser->stream);
}

static void browser_write(struct browser *browser, const void *data, size_t size)
{
    if (!browser->pipe)
        buffer_append(&browser->early, data, size);
    if ((!browser->pipe || !pipe_write(browser->pipe, data, size)) && browser->stream)
        stream_pause(browser->stream);
}

static void on_stream_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct browser *browser = owner;
    browser_write(browser, data, size);
    if (last)
        browser_write(browser, "", 1);
    browser->writing_message = !last;
}

static void on_stream_drain(void *owner)
{
    struct browser *browser = owner;
    pipe_set_paused(browser->pipe, false);
}

static void on_stream_close(void *owner, json_t *result, const struct error *err)
{
    struct browser *browser = owner;
    browser->stream = NULL;
    if (browser->writing_message)
        browser_write(browser, "", 1);
    browser->writing_message = false;
    buffer_free(&browser->early);
    pipe_set_paused(browser->pipe, false);
}

static void browser_detach(struct browser *browser, const struct error *why)
{
    stream_fail(browser->stream, why);
    on_stream_close(browser, NULL, why);
}

void browser_attach(struct browser *browser, struct stream *stream)
{
    static const struct stream_ops OPS = {
        .on_data = on_stream_data,
        .on_drain = on_stream_drain,
        .on_close = on_stream_close,
    };
    browser_detach(browser, ERROR(ERROR_CONFLICT, "another cdp stream has taken over"));
    browser->stream = stream;
    browser->dropping = browser->reading_message;
    stream_accept(stream, &OPS, browser);
}

/* Opening addresses */

static bool is_address(const char *text)
{
    return text_after(text, "http://") || text_after(text, "https://") ||
           text_after(text, "file:///") || text_equal(text, "about:blank");
}

static void browser_open_next(struct browser *browser)
{
    struct buffer *addresses = &browser->addresses;
    for (uint8_t *end; browser->pipe && browser->opener.pid == 0 && addresses->length > 0 &&
                       (end = memchr(addresses->data, '\n', addresses->length));) {
        *end = '\0';
        char *const argv[] = {CHROMIUM, "--", (char *)addresses->data, NULL};
        if (!is_address(argv[2]) ||
            !child_start(&browser->opener, browser->service.reaper, &account_browser, argv, -1))
            log_warning("did not open %.200s", argv[2]);
        buffer_consume(addresses, (size_t)(end + 1 - addresses->data));
    }
    bool waiting = !browser->pipe || browser->opener.pid != 0;
    if (!waiting && addresses->length > PIPE_BUF)
        buffer_clear(addresses);
    pipe_set_paused(browser->requests, waiting);
}

static void on_request(void *owner, const uint8_t *data, size_t size)
{
    struct browser *browser = owner;
    buffer_append(&browser->addresses, data, size);
    browser_open_next(browser);
}

static void on_opener_exit(void *owner, int exit_code)
{
    browser_open_next(owner);
}

/* Running */

static void on_start(void *owner, int channel)
{
    static const struct pipe_ops OPS = {.on_data = on_pipe_data, .on_drain = on_pipe_drain};
    struct browser *browser = owner;
    browser->pipe = pipe_new(browser->service.reaper->signal.loop, channel, &OPS, browser);
    if (pipe_write(browser->pipe, browser->early.data, browser->early.length))
        on_pipe_drain(browser);
    buffer_free(&browser->early);
    browser_open_next(browser);
}

static void on_service_exit(void *owner)
{
    struct browser *browser = owner;
    pipe_free(STEAL(browser->pipe));
    browser->reading_message = false;
    browser_detach(browser, ERROR(ERROR_GUEST_FAILED, "Chromium exited, and is starting again"));
    /* An opener that finds no running Chromium would become the browser, without a DevTools
     * pipe. */
    child_kill(&browser->opener);
    browser->on_exit(browser->owner);
}

struct browser *browser_new(struct reaper *reaper, void (*on_exit)(void *owner), void *owner,
                            struct error *err)
{
    static char *const ARGV[] = {CHROMIUM, "--remote-debugging-pipe", "about:blank", NULL};
    static const struct service_ops SERVICE_OPS = {on_start, on_service_exit};
    static const struct pipe_ops REQUEST_OPS = {.on_data = on_request};

    /* The agent opens the FIFO for writing too, so that it never reads an end of file. */
    mkfifo(REQUESTS, 0600);
    AUTO_CLOSE int fd = open(REQUESTS, O_RDWR | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0622) < 0) {
        error_errno(err, "cannot make " REQUESTS);
        return NULL;
    }
    struct browser *browser = NEW(struct browser);
    *browser = (struct browser){
        .service = {.reaper = reaper,
                    .account = &account_browser,
                    .argv = ARGV,
                    .ops = &SERVICE_OPS,
                    .owner = browser},
        .on_exit = on_exit,
        .owner = owner,
        .requests = pipe_new(reaper->signal.loop, fd_steal(&fd), &REQUEST_OPS, browser),
        .opener = {.on_exit = on_opener_exit, .owner = browser},
    };
    return browser;
}

void browser_start(struct browser *browser)
{
    service_start(&browser->service);
}

void browser_stop(struct browser *browser, bool gently)
{
    service_release(&browser->service);
    child_kill(&browser->opener);
    /* Unlike a signal, the end of its pipe makes Chromium quit without asking any page. */
    if (gently)
        pipe_free(STEAL(browser->pipe));
    else
        child_kill(&browser->service.child);
}

bool browser_restart(struct browser *browser)
{
    child_kill(&browser->service.child);
    return browser->service.child.pid != 0;
}

bool browser_failing(const struct browser *browser)
{
    return service_failing(&browser->service);
}
