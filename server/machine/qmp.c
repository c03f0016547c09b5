#include "server/machine/qmp.h"

#include "common/json.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    REPLY_TIMEOUT_MS = 60000,
    LINE_MAX_BYTES = 65536,
    EVENTS_MAX = 1000, /* before one reply */
};

void qmp_close(struct qmp *qmp)
{
    fd_close(&qmp->fd);
    buffer_free(&qmp->input);
}

static bool send_with(int socket, const struct buffer *text, int fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){text->data, text->length},
        .msg_iovlen = 1,
    };
    if (fd >= 0) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)text->length;
}

static bool fill(struct qmp *qmp, struct error *err)
{
    struct pollfd readable = {.fd = qmp->fd, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, REPLY_TIMEOUT_MS)) != 1)
        return error_set(err, ERROR_GUEST_FAILED, "QEMU does not answer");

    char chunk[4096];
    ssize_t got = TEMP_FAILURE_RETRY(read(qmp->fd, chunk, sizeof chunk));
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

json_t *qmp_call(struct qmp *qmp, const char *command, json_t *arguments, int fd, struct error *err)
{
    json_auto_t *request = json_pack("{ss so*}", "execute", command, "arguments", arguments);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, request);
    if (!send_with(qmp->fd, &text, fd)) {
        error_set(err, ERROR_GUEST_FAILED, "QEMU has exited");
        return NULL;
    }

    /* The greeting and events are passed over. */
    for (int i = 0; i < EVENTS_MAX; i++) {
        json_auto_t *message = receive(qmp, err);
        if (!message)
            return NULL;
        if (json_object_get(message, "return"))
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

bool qmp_run(struct qmp *qmp, const char *command, json_t *arguments, int fd, struct error *err)
{
    json_auto_t *result = qmp_call(qmp, command, arguments, fd, err);
    return result != NULL;
}
