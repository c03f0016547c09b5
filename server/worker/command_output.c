#include "server/worker/command_output.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/clients.h"
#include "server/worker/control.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/masker.h"
#include "server/worker/secrets.h"
#include "server/worker/transcript.h"

#include <inttypes.h>

#define MESSAGE_LIMIT (64 * KIB + 1)
#define GAP "\n[... %" PRIu64 " bytes left out ...]\n"

/* Stdout or stderr. */
struct channel {
    struct call *call;
    enum terminal_channel number;
    const char *name;
    struct buffer kept, end; /* for the result */
    uint64_t left_out;
    struct masker masker;
    struct buffer unsent; /* the start of a character that was cut in two */
};

struct output {
    unsigned flags;
    struct channel channels[2];
    json_t *status;               /* of a followed command, as it began */
    struct transcript transcript; /* if that has a terminal */
};

static void output_free(void *state)
{
    struct output *output = state;
    for (size_t i = 0; i < ARRAY_SIZE(output->channels); i++) {
        buffer_free(&output->channels[i].kept);
        buffer_free(&output->channels[i].end);
        masker_free(&output->channels[i].masker);
        buffer_free(&output->channels[i].unsent);
    }
    transcript_close(&output->transcript);
    json_decref(output->status);
    free(output);
}

static bool wants_base64(const struct call *call)
{
    return text_equal(json_get_string(call->params, "encoding", NULL), "base64");
}

static json_t *encode(const struct call *call, const uint8_t *data, size_t size)
{
    if (!wants_base64(call))
        return json_lossy(data, size);
    AUTO_BUFFER struct buffer text = {0};
    crypto_base64_encode(&text, data, size);
    return json_string(buffer_text(&text));
}

/* Streaming */

static void notify_output(struct channel *channel, bool finished)
{
    struct call *call = channel->call;
    struct buffer *unsent = &channel->unsent;
    size_t size = finished || wants_base64(call)
                      ? unsent->length
                      : text_whole_characters(unsent->data, unsent->length);
    if (size && call->client)
        client_notify(call->client, "output",
                      json_pack("{sO? ss so}", "id", call->rpc_id, "stream", channel->name, "data",
                                encode(call, unsent->data, size)));
    buffer_consume(unsent, size);
}

static void send_message(struct call *call, uint8_t channel, const uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size; done += COMMAND_PIECE_MAX) {
        AUTO_BUFFER struct buffer message = {0};
        buffer_put_u8(&message, channel);
        buffer_append(&message, data + done, MIN(size - done, COMMAND_PIECE_MAX));
        stream_send(call->raw_io->stream, message.data, message.length);
    }
}

static void on_masked(void *owner, const uint8_t *data, size_t size)
{
    struct channel *channel = owner;
    struct output *output = channel->call->state;
    if (output->transcript.call)
        transcript_add(&output->transcript, data, size);
    if (channel->call->raw_io) {
        send_message(channel->call, channel->number, data, size);
    } else {
        buffer_append(&channel->unsent, data, size);
        notify_output(channel, false);
    }
}

static void stop_following(struct call *call)
{
    call_fail(call, ERROR(ERROR_CANCELLED, "its client left"));
}

static void on_flow(struct call *call)
{
    if (call->following && !call->client && !call->raw_io)
        call_set_timer(call, 0, stop_following);
    else if (call_client_congested(call))
        stream_pause(call->guest);
    else
        stream_resume(call->guest);
}

/* The result */

static void keep(struct channel *channel, const uint8_t *data, size_t size)
{
    const struct call *call = channel->call;
    const struct output *output = call->state;
    size_t limit = (size_t)call->worker->limits.exec_output_bytes;
    /* A raw call's is only for the replay. */
    limit = call->raw_io ? MIN(limit, LIMIT_EVENT_DATA) : limit;
    size_t end_limit = output->flags & OUTPUT_KEEPS_END ? limit / 2 : 0;
    size_t taken = MIN(size, limit - end_limit - channel->kept.length);
    buffer_append(&channel->kept, data, taken);
    buffer_append(&channel->end, data + taken, size - taken);
    size_t dropped = channel->end.length - MIN(channel->end.length, end_limit);
    buffer_consume(&channel->end, dropped);
    channel->left_out += dropped;
}

static json_t *take_kept(struct channel *channel)
{
    struct call *call = channel->call;
    struct buffer *kept = &channel->kept;
    if (channel->end.length > 0 && channel->left_out > 0)
        buffer_printf(kept, GAP, channel->left_out);
    buffer_append(kept, channel->end.data, channel->end.length);
    AUTO_BUFFER struct buffer masked = {0};
    call->masked |= proxy_scrub(call->worker->proxy, &masked, kept->data, kept->length);
    return encode(call, masked.data, masked.length);
}

static json_t *with_output(struct output *output, json_t *status)
{
    json_t *result = json_copy(status);
    bool truncated = json_get_boolean(status, "truncated", false) ||
                     json_get_boolean(output->status, "truncated", false);
    for (size_t i = 0; i < ARRAY_SIZE(output->channels); i++) {
        struct channel *channel = &output->channels[i];
        json_object_set_new(result, channel->name, take_kept(channel));
        truncated |= channel->left_out > 0;
    }
    json_object_set_new(result, "truncated", json_boolean(truncated));
    return result;
}

static void record_with_output(struct call *call, json_t *status, json_t *error)
{
    call->public_outcome =
        json_pack("{so sO*}", "result", with_output(call->state, status), "error", error);
}

/* The replay keeps what the client was shown. A followed command goes on, so it has not failed. */
static void on_fail(struct call *call, json_t *error)
{
    struct output *output = call->state;
    json_auto_t *nothing = json_object();
    masker_flush(&output->channels[0].masker); /* into a terminal's transcript */
    record_with_output(call, output->status ?: nothing, output->status ? NULL : error);
    json_decref(secrets_mask_result(call, json_object())); /* tells of any masking */
}

/* The guest's stream */

static void take_status(struct call *call, const uint8_t *data, size_t size)
{
    struct output *output = call->state;
    struct error err;
    json_auto_t *given = json_parse(data, size, &err);
    const char *process = json_get_string(given, "process", "");
    bool terminal = json_get_boolean(given, "terminal", false);
    output->status = json_pack(
        "{so sI sb sb sb}", "process", json_lossy(process, text_fitting(process, LIMIT_LABEL)),
        "pid", (json_int_t)json_get_integer(given, "pid", 0), "terminal", terminal, "running", true,
        "truncated", json_get_boolean(given, "truncated", false));
    call->on_fail = on_fail;
    if (terminal) {
        transcript_init(&output->transcript, call);
        masker_set_terminal(&output->channels[0].masker);
    }
    if (call->raw_io) {
        AUTO_BUFFER struct buffer text = {0};
        json_write(&text, output->status);
        send_message(call, TERMINAL_STATUS, text.data, text.length);
    } else if (call->client) {
        client_notify(call->client, "following",
                      json_pack("{sO? sO}", "id", call->rpc_id, "status", output->status));
    }
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct call *call = owner;
    struct output *output = call->state;
    if (size < 2)
        return;
    if (output->flags & OUTPUT_FOLLOWS && !output->status) {
        if (data[0] == TERMINAL_STATUS)
            take_status(call, data + 1, size - 1);
        return;
    }
    if (data[0] != TERMINAL_OUTPUT && data[0] != TERMINAL_ERRORS)
        return;
    struct channel *channel = &output->channels[data[0] == TERMINAL_ERRORS];
    if (!output->transcript.call)
        keep(channel, data + 1, size - 1);
    if (call->on_flow) {
        call->on_fail = on_fail;
        masker_write(&channel->masker, data + 1, size - 1);
        on_flow(call);
    }
}

static void on_close(void *owner, json_t *status, const struct error *err)
{
    struct call *call = owner;
    struct output *output = call->state;
    if (err || !(output->flags & OUTPUT_IN_RESULT)) {
        command_on_result(call, status, err);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(output->channels); i++) {
        masker_flush(&output->channels[i].masker);
        notify_output(&output->channels[i], true);
    }
    if (call->raw_io)
        record_with_output(call, status, NULL);
    json_auto_t *result = call->raw_io ? json_incref(status) : with_output(output, status);
    call_on_result(call, result, NULL);
}

json_t *command_input_terms(const struct call *call)
{
    return json_pack("{sb sb}", "may_be_root", call_may_be_root(call, &(struct error){0}),
                     "private", call->by_person && control_private(call->worker->control));
}

void command_on_result(void *call, json_t *result, const struct error *err)
{
    if (err && err->code == ERROR_UNSUPPORTED)
        call_on_result(call, NULL,
                       ERROR(ERROR_UNSUPPORTED,
                             "this session's guest comes from a snapshot that is too old "
                             "for that; start a session from its image"));
    else
        call_on_result(call, result, err);
}

void command_output_start(struct call *call, const char *op, json_t *params, unsigned flags)
{
    static const struct stream_ops OPS = {
        .on_message = on_message, .message_limit = MESSAGE_LIMIT, .on_close = on_close};
    struct output *output = call->state = NEW(struct output);
    *output = (struct output){
        flags, {{call, TERMINAL_OUTPUT, "stdout"}, {call, TERMINAL_ERRORS, "stderr"}}};
    call->free_state = output_free;
    call->following = flags & OUTPUT_FOLLOWS;
    if (flags & (OUTPUT_STREAMS | OUTPUT_FOLLOWS)) {
        call->on_flow = on_flow;
        for (size_t i = 0; i < ARRAY_SIZE(output->channels); i++)
            masker_init(&output->channels[i].masker, call, on_masked, &output->channels[i]);
    }
    call_guest(call, op, params, &OPS);
}
