#include "server/machine/qemu/qmp.h"

#include "common/text.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    REPLY_TIMEOUT_MS = 60000,
    LINE_MAX_BYTES = 65536,
    EVENTS_MAX = 1000000, /* before one reply; they pile up while the guest runs */
};

int qmp_open(struct qmp *qmp, struct error *err)
{
    int pair[2] = {-1, -1};
    bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0;
    *qmp = (struct qmp){.fd = pair[0]};
    if (!made || setsockopt(qmp->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0) {
        error_errno(err, "cannot create QEMU's monitor");
        fd_close(&pair[1]);
    }
    return pair[1];
}

void qmp_close(struct qmp *qmp)
{
    fd_close(&qmp->fd);
    buffer_free(&qmp->input);
}

static ssize_t read_from_peer(struct qmp *qmp, void *data, size_t size)
{
    struct ucred sender;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(sender))];
    } control = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){data, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(qmp->fd, &message, 0));
    if (got > 0 && !qmp->peer && control.header.cmsg_type == SCM_CREDENTIALS) {
        memcpy(&sender, CMSG_DATA(&control.header), sizeof(sender));
        qmp->peer = sender.pid;
    }
    return got;
}

static bool fill(struct qmp *qmp, struct error *err)
{
    struct pollfd readable = {.fd = qmp->fd, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, REPLY_TIMEOUT_MS)) != 1)
        return error_set(err, ERROR_TIMEOUT, "QEMU does not answer");

    char chunk[4096];
    ssize_t got = read_from_peer(qmp, chunk, sizeof(chunk));
    if (got <= 0)
        return error_set(err, ERROR_GUEST_FAILED, "QEMU has exited");
    if (!buffer_append_within(&qmp->input, chunk, (size_t)got, LINE_MAX_BYTES))
        return error_set(err, ERROR_GUEST_FAILED, "QEMU's answer is too long");
    return true;
}

static json_t *receive(struct qmp *qmp, struct error *err)
{
    const uint8_t *end;
    while (!qmp->input.length || !(end = memchr(qmp->input.data, '\n', qmp->input.length)))
        if (!fill(qmp, err))
            return NULL;

    size_t length = (size_t)(end - qmp->input.data) + 1;
    json_t *message = json_parse(qmp->input.data, length, err);
    buffer_consume(&qmp->input, length);
    return message;
}

static bool send_command(struct qmp *qmp, const char *command, json_t *arguments, struct error *err)
{
    json_auto_t *request = json_pack("{ss so*}", "execute", command, "arguments", arguments);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, request);
    return TEMP_FAILURE_RETRY(send(qmp->fd, text.data, text.length, MSG_NOSIGNAL)) ==
               (ssize_t)text.length ||
           error_set(err, ERROR_GUEST_FAILED, "QEMU has exited");
}

json_t *qmp_query(struct qmp *qmp, const char *command, json_t *arguments, struct error *err)
{
    if (!send_command(qmp, command, arguments, err))
        return NULL;
    /* Skips QMP's greeting and any events. */
    for (int i = 0; i < EVENTS_MAX; i++) {
        json_auto_t *message = receive(qmp, err);
        if (!message || json_object_get(message, "return"))
            return json_incref(json_object_get(message, "return"));
        const json_t *refusal = json_object_get(message, "error");
        if (refusal) {
            error_set(err, ERROR_GUEST_FAILED, "QEMU refused %s: %s", command,
                      json_get_string(refusal, "desc", "no reason given"));
            return NULL;
        }
    }
    error_set(err, ERROR_GUEST_FAILED, "QEMU does not answer %s", command);
    return NULL;
}

bool qmp_run(struct qmp *qmp, const char *command, json_t *arguments, struct error *err)
{
    json_auto_t *result = qmp_query(qmp, command, arguments, err);
    return result != NULL;
}

bool qmp_await(struct qmp *qmp, const char *event, struct error *err)
{
    for (int i = 0; i < EVENTS_MAX; i++) {
        json_auto_t *message = receive(qmp, err);
        if (!message || text_equal(json_get_string(message, "event", NULL), event))
            return message != NULL;
    }
    return error_set(err, ERROR_GUEST_FAILED, "QEMU does not report %s", event);
}
