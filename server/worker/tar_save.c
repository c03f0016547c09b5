#include "server/worker/tar_save.h"

#include "common/file.h"
#include "common/link.h"
#include "common/text.h"
#include "server/protocol/sealed_tar.h"
#include "server/worker/confine.h"

#include <stdio.h>
#include <unistd.h>

struct tar_save {
    struct tar_save_order order; /* less its file and its key */
    char *partial, *whole;
    struct stream *guest;
    struct sealed_tar *seal;
    struct timer silence;
};

void tar_save_cancel(struct tar_save *save)
{
    if (!save)
        return;
    stream_fail(save->guest, ERROR(ERROR_CANCELLED, "the archive is no longer wanted"));
    sealed_tar_free(save->seal);
    unlinkat(AT_FDCWD, save->partial, 0);
    timer_free(&save->silence);
    free(save->partial);
    free(save->whole);
    free(save);
}

static void finish(struct tar_save *save, const struct error *why)
{
    struct tar_save_order order = save->order;
    uint64_t size = sealed_tar_size(save->seal);
    struct error err;
    if (!why && !(sealed_tar_finish(save->seal, &err) &&
                  (renameat(AT_FDCWD, save->partial, AT_FDCWD, save->whole) == 0 ||
                   error_errno(&err, "cannot name its file"))))
        why = &err;
    tar_save_cancel(save);
    order.done(order.owner, size, why);
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct tar_save *save = owner;
    struct error err;
    timer_start(&save->silence, save->order.silence_ms);
    if (!sealed_tar_write(save->seal, data, size, &err))
        finish(save, &err);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct tar_save *save = owner;
    save->guest = NULL;
    finish(save, err);
}

static void on_silence(void *owner)
{
    struct tar_save *save = owner;
    finish(save, ERROR(ERROR_TIMEOUT, "the guest sent nothing of it for %d s",
                       (int)(save->order.silence_ms / 1000)));
}

struct tar_save *tar_save_start(struct worker *worker, const struct tar_save_order *order,
                                json_t *head, struct error *err)
{
    static const struct stream_ops OPS = {.on_data = on_data, .on_close = on_close};
    json_auto_t *request = head;
    uint8_t key[SEALED_TAR_KEY_SIZE];
    if (!text_to_bytes(order->key, key, sizeof(key))) {
        error_set(err, ERROR_INTERNAL, "the server gave no key for it");
        return NULL;
    }
    struct tar_save *save = NEW(struct tar_save);
    *save = (struct tar_save){*order, xasprintf(CONFINED_FOLDER "/%s.partial", order->file),
                              xasprintf(CONFINED_FOLDER "/%s", order->file)};
    save->seal =
        sealed_tar_create(open(save->partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
                          worker->order.session.id, key, order->limit, order->limit_name, err);
    if (!save->seal) {
        tar_save_cancel(save);
        return NULL;
    }
    save->guest = stream_open(worker->guest, STEAL(request), &OPS, save);
    timer_init(&save->silence, worker->loop, on_silence, save);
    timer_start(&save->silence, order->silence_ms);
    return save;
}

void tar_save_remove(const char *file)
{
    AUTO_FREE char *path = xasprintf(CONFINED_FOLDER "/%s", file);
    unlinkat(AT_FDCWD, path, 0);
}

void tar_save_leave_failure(const char *file, const struct error *why)
{
    AUTO_FREE char *path = xasprintf(CONFINED_FOLDER "/%s" SEALED_TAR_FAILURE_SUFFIX, file);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    file_write_all(fd, why->message, strlen(why->message));
}
