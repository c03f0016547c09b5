/* `exec`, `process` and `shell`: gathers a command's output from the guest, and streams it if
 * asked. */
#include "common/crypto.h"
#include "common/text.h"
#include "server/protocol/token.h"
#include "server/worker/calls.h"
#include "server/worker/clients.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"

#include <inttypes.h>

#define MESSAGE_LIMIT (64 * KIB + 1)
#define UTF8_LONGEST 4
#define SHELL_DEFAULT_MS 120000
#define GAP "\n[... %" PRIu64 " bytes left out ...]\n"

static const char *const CHANNELS[] = {"stdout", "stderr"};

struct output {
    struct buffer kept[ARRAY_SIZE(CHANNELS)];
    struct buffer unsent[ARRAY_SIZE(CHANNELS)]; /* the start of a character that was cut in two */
    bool truncated;
    /* A model needs to see how a long output ends, so for its commands half the room is for that.
     */
    bool keeps_end;
    struct buffer end[ARRAY_SIZE(CHANNELS)];
    uint64_t left_out[ARRAY_SIZE(CHANNELS)];
};

static void output_free(void *state)
{
    struct output *output = state;
    for (size_t i = 0; i < ARRAY_SIZE(CHANNELS); i++) {
        buffer_free(&output->kept[i]);
        buffer_free(&output->unsent[i]);
        buffer_free(&output->end[i]);
    }
    free(output);
}

static bool wants_base64(const struct call *call)
{
    return text_equal(json_get_string(call->params, "encoding", NULL), "base64");
}

static json_t *encode(struct call *call, const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer masked = {0}, text = {0};
    call->masked |= proxy_scrub(call->worker->proxy, &masked, data, size);
    if (!wants_base64(call))
        return json_lossy(masked.data, masked.length);
    crypto_base64_encode(&text, masked.data, masked.length);
    return json_string(buffer_text(&text));
}

/* How much of `bytes` there is before a last character that may yet be completed. */
static size_t whole_characters(const struct buffer *bytes)
{
    for (size_t back = 1; back < UTF8_LONGEST && back <= bytes->length; back++) {
        const uint8_t *lead = bytes->data + bytes->length - back;
        uint32_t character;
        if (*lead >= 0xc0 && !text_decode_utf8((const char *)lead, back, &character))
            return bytes->length - back;
    }
    return bytes->length;
}

static void stream_output(struct call *call, size_t channel, bool finished)
{
    struct buffer *unsent = &((struct output *)call->state)->unsent[channel];
    size_t size = finished || wants_base64(call) ? unsent->length : whole_characters(unsent);
    if (size && call->client)
        client_notify(call->client, "output",
                      json_pack("{sO? ss so}", "id", call->rpc_id, "stream", CHANNELS[channel],
                                "data", encode(call, unsent->data, size)));
    buffer_consume(unsent, size);
}

static void on_flow(struct call *call)
{
    if (call->client && client_congested(call->client))
        stream_pause(call->guest);
    else
        stream_resume(call->guest);
}

static void keep(struct output *output, size_t channel, const uint8_t *data, size_t size,
                 size_t limit)
{
    struct buffer *end = &output->end[channel];
    size_t end_limit = output->keeps_end ? limit / 2 : 0;
    size_t taken = MIN(size, limit - end_limit - output->kept[channel].length);
    buffer_append(&output->kept[channel], data, taken);
    buffer_append(end, data + taken, size - taken);
    size_t dropped = end->length - MIN(end->length, end_limit);
    buffer_consume(end, dropped);
    output->left_out[channel] += dropped;
    output->truncated |= dropped > 0;
}

static void join_end(struct output *output, size_t channel)
{
    if (output->keeps_end && output->left_out[channel] > 0)
        buffer_printf(&output->kept[channel], GAP, output->left_out[channel]);
    buffer_append(&output->kept[channel], output->end[channel].data, output->end[channel].length);
}

static void on_output(void *owner, const uint8_t *data, size_t size)
{
    struct call *call = owner;
    struct output *output = call->state;
    if (size < 2 || data[0] < 1 || data[0] > ARRAY_SIZE(CHANNELS))
        return;
    size_t channel = data[0] - 1U;
    keep(output, channel, data + 1, size - 1, (size_t)call->worker->limits.exec_output_bytes);
    if (call->on_flow) {
        buffer_append(&output->unsent[channel], data + 1, size - 1);
        stream_output(call, channel, false);
        on_flow(call);
    }
}

static bool in_foreground(const struct call *call)
{
    return run_of(call->method) == run_exec && !json_get_boolean(call->params, "background", false);
}

static bool gives_output(const struct call *call)
{
    const char *action = json_get_string(call->params, "action", NULL);
    return in_foreground(call) || run_of(call->method) == run_shell ||
           text_equal(action, "output") || text_equal(action, "wait");
}

static void on_exit_status(void *owner, json_t *status, const struct error *err)
{
    struct call *call = owner;
    struct output *output = call->state;
    json_auto_t *result = json_copy(status);
    if (result && gives_output(call)) {
        for (size_t i = 0; i < ARRAY_SIZE(CHANNELS); i++) {
            stream_output(call, i, true);
            join_end(output, i);
            json_object_set_new(result, CHANNELS[i],
                                encode(call, output->kept[i].data, output->kept[i].length));
        }
        bool truncated = output->truncated || json_get_boolean(status, "truncated", false);
        json_object_set_new(result, "truncated", json_boolean(truncated));
    }
    call_on_result(call, result, err);
}

/* Steals `params`. */
static void start(struct call *call, json_t *params)
{
    static const struct stream_ops OPS = {
        .on_message = on_output, .message_limit = MESSAGE_LIMIT, .on_close = on_exit_status};
    struct output *output = call->state = NEW(struct output);
    output->keeps_end = run_of(call->method) == run_shell || call_in_dialect(call);
    call->free_state = output_free;
    call->on_flow = json_get_boolean(call->params, "stream", false) ? on_flow : NULL;
    call_guest(call, call->method->name, params, &OPS);
    json_decref(params);
}

void run_process(struct call *call)
{
    start(call, json_copy(call->params));
}

static json_t *command_params(const struct call *call, int64_t default_ms)
{
    json_t *params = json_copy(call->params);
    if (default_ms && !json_object_get(params, "timeout_ms"))
        json_object_set_new(params, "timeout_ms", json_integer(default_ms));
    secrets_add_environment(call->worker, params);
    return params;
}

void run_shell(struct call *call)
{
    if (!json_object_get(call->params, "command") &&
        !json_get_boolean(call->params, "restart", false)) {
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give a command, or restart"));
        return;
    }
    json_t *params = command_params(call, SHELL_DEFAULT_MS);
    json_object_set_new(params, "person", json_boolean(call->by_person));
    start(call, params);
}

void run_exec(struct call *call)
{
    struct error err;
    bool as_root = text_equal(json_get_string(call->params, "user", NULL), "root");
    size_t most = (size_t)call->worker->limits.execs;
    if (!json_object_get(call->params, "command") == !json_object_get(call->params, "argv"))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give either command or argv"));
    else if (as_root && !token_check_role(&call->caller, ROLE_ADMIN, "\"user\": \"root\"", &err))
        call_fail(call, &err);
    else if (calls_count_running(call->worker->calls, in_foreground) > most)
        call_fail(call, ERROR(ERROR_RATE_LIMITED,
                              "%zu commands are running already; wait for one to end (limit execs)",
                              most));
    else
        start(call,
              command_params(call, in_foreground(call) ? call->worker->limits.exec_default_ms : 0));
}
