#include "server/worker/terminal.h"

#include "common/reader.h"
#include "server/protocol/jobs.h"
#include "server/protocol/methods.h"
#include "server/worker/calls.h"
#include "server/worker/command_output.h"
#include "server/worker/control.h"
#include "server/worker/masker.h"
#include "server/worker/runs.h"
#include "server/worker/transcript.h"

#include <stddef.h>

#define MESSAGE_LIMIT MIB

struct terminal {
    struct raw_io raw_io; /* its `input` holds the messages that wait, each after its 32-bit size */
    struct worker *worker;
    struct waiter waiter;
    struct call *call; /* once it runs */
    json_t *terms;     /* on which it was attached to a background command */
    struct masker masker;
    struct transcript transcript;
};

static struct terminal *terminal_of(struct call *call)
{
    return (struct terminal *)((char *)call->raw_io - offsetof(struct terminal, raw_io));
}

/* Keys that cannot be recorded are dropped. */
static void pass_input(struct call *call, struct buffer *input)
{
    struct reader reader = reader_of(input->data, input->length);
    while (reader.remaining) {
        size_t size = reader_u32(&reader);
        const uint8_t *message = reader_bytes(&reader, size);
        struct error err;
        if (message[0] != TERMINAL_KEYS || call->by_person ||
            transcript_add_keys(&terminal_of(call)->transcript, message + 1, size - 1, &err))
            stream_send(call->guest, message, size);
    }
    buffer_clear(input);
}

static void close_unapproved(struct call *call)
{
    call_cut_short(call, ERROR(ERROR_POLICY_DENIED, "the policy now confirms terminals; open one "
                                                    "again, for a person to approve"));
}

static void close_outdated(struct call *call)
{
    call_cut_short(call, ERROR(ERROR_WRONG_STATE, "the policy's `sudo` or the takeover's privacy "
                                                  "has changed; attach again"));
}

/* A terminal lasts, so it must not outlast what allowed it. */
static bool closes_soon(struct call *call)
{
    const json_t *terms = terminal_of(call)->terms;
    json_auto_t *now = terms ? command_input_terms(call) : NULL;
    if (call_needs_confirming(call))
        call_set_timer(call, 0, close_unapproved);
    else if (terms && !json_equal(terms, now))
        call_set_timer(call, 0, close_outdated);
    else
        return false;
    return true;
}

static void on_flow(struct call *call)
{
    struct raw_io *raw_io = call->raw_io;
    bool frozen = closes_soon(call) || (control_held(call->worker->control) && !call->by_person);
    if (!frozen)
        pass_input(call, &raw_io->input);
    if (frozen || stream_congested(call->guest))
        stream_pause(raw_io->stream);
    else
        stream_resume(raw_io->stream);
    if (stream_congested(raw_io->stream))
        stream_pause(call->guest);
    else
        stream_resume(call->guest);
}

static void show(void *owner, const uint8_t *data, size_t size)
{
    struct terminal *terminal = owner;
    transcript_add(&terminal->transcript, data, size);
    stream_write(terminal->raw_io.stream, data, size);
}

static void on_guest_output(void *owner, const uint8_t *data, size_t size)
{
    struct call *call = owner;
    struct terminal *terminal = terminal_of(call);
    if (size < 2 || data[0] != TERMINAL_OUTPUT)
        return;
    if (call->by_person)
        show(terminal, data + 1, size - 1);
    else
        masker_write(&terminal->masker, data + 1, size - 1);
    on_flow(call);
}

static void on_guest_drain(void *owner)
{
    on_flow(owner);
}

static void on_call_over(void *state)
{
    struct terminal *terminal = state;
    masker_flush(&terminal->masker);
    masker_free(&terminal->masker);
    transcript_close(&terminal->transcript);
}

static bool is_terminal(const struct call *call)
{
    return run_of(call->method) == run_terminal;
}

void run_terminal(struct call *call)
{
    static const struct stream_ops OPS = {.on_message = on_guest_output,
                                          .message_limit = MESSAGE_LIMIT,
                                          .on_drain = on_guest_drain,
                                          .on_close = command_on_result};
    size_t most = (size_t)call->worker->limits.execs;
    if (calls_count_running(call->worker->calls, is_terminal) > most) {
        call_fail(call, ERROR(ERROR_RATE_LIMITED,
                              "%zu terminals are open already; close one (limit execs)", most));
        return;
    }
    json_auto_t *params = json_pack("{sb}", "person", call->by_person);
    json_object_update(params, call->params);
    bool attaches = json_object_get(params, "process");
    struct terminal *terminal = call->state = terminal_of(call);
    if (attaches) {
        terminal->terms = command_input_terms(call);
        json_object_update(params, terminal->terms);
        json_object_set_new(params, "action", json_string("attach"));
    }
    terminal->call = call;
    masker_init(&terminal->masker, call, show, terminal);
    masker_set_terminal(&terminal->masker);
    transcript_init(&terminal->transcript, call);
    call->free_state = on_call_over;
    call->on_flow = on_flow;
    call_guest(call, attaches ? "job" : "pty", params, &OPS);
    on_flow(call);
}

static void terminal_free(struct terminal *terminal)
{
    buffer_free(&terminal->raw_io.input);
    json_decref(terminal->terms);
    free(terminal);
}

static void on_client_drain(void *owner)
{
    struct terminal *terminal = owner;
    if (terminal->call)
        on_flow(terminal->call);
}

static void on_client_message(void *owner, const uint8_t *data, size_t size)
{
    struct terminal *terminal = owner;
    if (size == 0)
        return;
    buffer_put_u32(&terminal->raw_io.input, (uint32_t)size);
    buffer_append(&terminal->raw_io.input, data, size);
    on_client_drain(terminal);
}

static void on_client_close(void *owner, json_t *result, const struct error *err)
{
    struct terminal *terminal = owner;
    calls_leave(terminal->worker->calls, &terminal->waiter);
    terminal_free(terminal);
}

static void on_outcome(void *owner, json_t *outcome)
{
    struct terminal *terminal = owner;
    stream_close(terminal->raw_io.stream, json_incref(outcome));
    terminal_free(terminal);
}

void terminal_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    static const struct stream_ops OPS = {.on_message = on_client_message,
                                          .message_limit = MESSAGE_LIMIT,
                                          .on_drain = on_client_drain,
                                          .on_close = on_client_close};
    struct terminal *terminal = NEW(struct terminal);
    *terminal = (struct terminal){{stream}, worker, {on_outcome, terminal}};
    stream_accept(stream, &OPS, terminal);
    stream_pause(stream);
    struct call_source source = {json_object_get(head, "actor"), .raw_io = &terminal->raw_io};
    calls_submit(worker, method_find("pty"), json_object_get(head, "params"), &source,
                 &terminal->waiter);
}
