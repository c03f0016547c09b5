#include "server/daemon/extensions/delivery.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "server/daemon/extensions/extensions.h"

#include <errno.h>
#include <unistd.h>

#define PIECE (64 * KIB)

struct delivery {
    struct stream *stream;
    int fd;
    bool *sending;
};

static char *path_in(const char *folder, const char *id)
{
    return xasprintf("%s/extension-%s", folder, id);
}

bool delivery_prepare(const struct config *config, const char *folder, const json_t *extensions,
                      struct error *err)
{
    size_t index;
    const json_t *extension;
    json_array_foreach(extensions, index, extension) {
        const char *id = json_get_string(extension, "id", "");
        AUTO_FREE char *stored = extensions_path(config, id), *own = path_in(folder, id);
        if (link(stored, own) < 0 && errno != EEXIST)
            return error_errno(err, "cannot use the file of the extension \"%s\"",
                               json_get_string(extension, "name", ""));
    }
    return true;
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    AUTO_FREE struct delivery *delivery = owner;
    *delivery->sending = false;
    fd_close(&delivery->fd);
}

static void send_more(void *owner)
{
    struct delivery *delivery = owner;
    uint8_t piece[PIECE];
    ssize_t got;
    while ((got = read(delivery->fd, piece, sizeof(piece))) > 0) {
        stream_write(delivery->stream, piece, (size_t)got);
        if (stream_congested(delivery->stream))
            return;
    }
    if (got == 0)
        stream_close(delivery->stream, NULL);
    else
        stream_fail(delivery->stream,
                    ERROR(ERROR_INTERNAL, "cannot read its file: %s", strerror(errno)));
    on_close(delivery, NULL, NULL);
}

void delivery_send(const char *folder, struct stream *stream, const json_t *head, bool *sending)
{
    static const struct stream_ops OPS = {
        .on_drain = send_more, .on_close = on_close, .bulk = true};
    const char *id = json_get_string(head, "id", "");
    AUTO_FREE char *path = path_in(folder, id);
    int fd = *sending || strchr(id, '/') ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        stream_fail(stream, ERROR(ERROR_NOT_FOUND, "the server has no such file for this session"));
        return;
    }
    struct delivery *delivery = NEW(struct delivery);
    *delivery = (struct delivery){stream, fd, sending};
    *sending = true;
    stream_accept(stream, &OPS, delivery);
    send_more(delivery);
}
