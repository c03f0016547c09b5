#include "server/worker/guest_file.h"

#include "server/worker/editor/view.h"
#include "server/worker/egress/proxy.h"

static void on_closed(void *owner, json_t *result, const struct error *err)
{
    struct guest_file *file = owner;
    file->call->guest = NULL;
    file->on_read(file->call, err);
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct guest_file *file = owner;
    if (buffer_append_within(&file->contents, data, size, GUEST_FILE_MAX))
        return;
    stream_close(file->call->guest, NULL);
    on_closed(file, NULL,
              ERROR(ERROR_TOO_LARGE, "the file is over %d MiB; use a command on it",
                    (int)(GUEST_FILE_MAX / MIB)));
}

void guest_file_read(struct guest_file *file, struct call *call, const char *path,
                     void (*on_read)(struct call *call, const struct error *err))
{
    static const struct stream_ops OPS = {.on_data = on_data, .on_close = on_closed, .bulk = true};
    buffer_clear(&file->contents);
    file->call = call;
    file->on_read = on_read;
    call->guest = stream_open(call->worker->guest,
                              json_pack("{ss ss}", "op", "file_get", "path", path), &OPS, file);
}

json_t *guest_file_view(struct call *call, const struct buffer *contents, size_t first, size_t last,
                        size_t max_characters, struct error *err)
{
    AUTO_BUFFER struct buffer masked = {0};
    call->masked |= proxy_scrub(call->worker->proxy, &masked, contents->data, contents->length);
    return view_lines(span_of_file(&masked), first, last, max_characters, err);
}
