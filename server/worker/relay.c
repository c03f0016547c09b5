#include "server/worker/relay.h"

struct relay {
    struct stream *server, *guest;
    uint64_t size;
    relay_done *done;
    void *owner;
};

uint64_t relay_size(const struct relay *relay)
{
    return relay->size;
}

void relay_cancel(struct relay *relay)
{
    if (!relay)
        return;
    const struct error *why = ERROR(ERROR_CANCELLED, "the file is no longer wanted");
    stream_fail(relay->guest, why);
    stream_fail(relay->server, why);
    free(relay);
}

static void relay_finish(struct relay *relay, const struct error *err)
{
    struct relay ended = *relay;
    relay_cancel(relay);
    ended.done(ended.owner, ended.size, err);
}

static void on_server_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct relay *relay = owner;
    relay->size += size;
    stream_write(relay->guest, data, size);
    if (stream_congested(relay->guest))
        stream_pause(relay->server);
}

static void on_server_close(void *owner, json_t *result, const struct error *err)
{
    struct relay *relay = owner;
    relay->server = NULL;
    if (err)
        relay_finish(relay, err);
    else
        stream_end(relay->guest);
}

static void on_guest_drain(void *owner)
{
    struct relay *relay = owner;
    if (relay->server)
        stream_resume(relay->server);
}

static void on_guest_close(void *owner, json_t *result, const struct error *err)
{
    struct relay *relay = owner;
    relay->guest = NULL;
    relay_finish(relay, err);
}

struct relay *relay_start(struct link *server, json_t *request, struct link *guest, json_t *head,
                          relay_done *done, void *owner)
{
    static const struct stream_ops SERVER = {.on_data = on_server_data,
                                             .on_close = on_server_close};
    static const struct stream_ops GUEST = {.on_drain = on_guest_drain, .on_close = on_guest_close};
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.done = done, .owner = owner};
    relay->guest = stream_open(guest, head, &GUEST, relay);
    relay->server = stream_open(server, request, &SERVER, relay);
    return relay;
}
