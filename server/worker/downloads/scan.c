#include "server/worker/downloads/scan.h"

#include "common/descriptor.h"
#include "common/text.h"
#include "common/timer.h"

#include <errno.h>
#include <sys/socket.h>

/* The service has a deadline of its own. This one is for a service that has stopped. */
#define SILENCE_MS (SCANNER_TIMEOUT_MS + 10000)

struct scan {
    int socket; /* -1 once the service is gone */
    uv_poll_t *poll;
    struct timer silence;
    scan_done_fn *done;
    void *owner;
};

static void scan_disconnect(struct scan *scan)
{
    handle_free(STEAL(scan->poll));
    fd_close(&scan->socket);
    timer_stop(&scan->silence);
}

/* Disconnects permanently, because a late answer would be mistaken for the next file's. */
static void on_gone(void *owner)
{
    struct scan *scan = owner;
    scan_disconnect(scan);
    scan->done(scan->owner, SCAN_ANSWER_FAILED, "the scanner's service does not answer");
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct scan *scan = poll->data;
    char answer[1 + SCAN_DETAIL_MAX + 1] = {0};
    ssize_t got = recv(scan->socket, answer, sizeof(answer) - 1, MSG_DONTWAIT);
    if (got < 0 && status == 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0) {
        on_gone(scan);
        return;
    }
    uv_poll_stop(poll);
    timer_stop(&scan->silence);
    text_make_printable(answer + 1);
    scan->done(scan->owner, (enum scan_answer)answer[0], answer + 1);
}

bool scan_start(struct scan *scan, int fd, struct error *err)
{
    if (scan->socket < 0 || descriptor_send(scan->socket, "", 1, fd, MSG_DONTWAIT) < 0)
        return error_set(err, ERROR_INTERNAL, "the scanner's service is not running");
    uv_poll_start(scan->poll, UV_READABLE, on_readable);
    timer_start(&scan->silence, SILENCE_MS);
    return true;
}

struct scan *scan_new(uv_loop_t *loop, int socket, scan_done_fn *done, void *owner)
{
    struct scan *scan = NEW(struct scan);
    *scan = (struct scan){.socket = socket, .poll = NEW(uv_poll_t), .done = done, .owner = owner};
    timer_init(&scan->silence, loop, on_gone, scan);
    if (uv_poll_init(loop, scan->poll, socket) == 0) {
        scan->poll->data = scan;
    } else {
        free(STEAL(scan->poll));
        scan_disconnect(scan);
    }
    return scan;
}

void scan_free(struct scan *scan)
{
    if (!scan)
        return;
    scan_disconnect(scan);
    timer_free(&scan->silence);
    free(scan);
}
