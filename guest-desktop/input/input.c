#include "guest-desktop/input/input.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/list.h"
#include "common/log.h"
#include "common/text.h"
#include "guest-desktop/input/accessibility.h"
#include "guest-desktop/input/runner.h"

#define PERSON_MESSAGE_MAX 256
/* With more jobs than this waiting, the person's stream gets no credit. */
#define BACKLOG_MAX 1024

/* One of our open streams. */
struct client {
    TAILQ_ENTRY(client) entry;
    struct clients *list;
    struct input *input;
    struct stream *stream;
    struct runner_job *job; /* of a call */
    bool paused;            /* a person */
    json_t *unsent;         /* the latest copy, for a watcher that is behind */
};

TAILQ_HEAD(clients, client);

struct input {
    uv_loop_t *loop;
    char *const *environment;
    struct runner *runner;
    struct clients calls, persons, watchers;
};

static struct client *client_new(struct input *input, struct clients *list, struct stream *stream,
                                 const struct stream_ops *ops)
{
    struct client *client = NEW(struct client);
    *client = (struct client){.list = list, .input = input, .stream = stream};
    TAILQ_INSERT_TAIL(list, client, entry);
    stream_accept(stream, ops, client);
    return client;
}

static void client_free(struct client *client)
{
    TAILQ_REMOVE(client->list, client, entry);
    json_decref(client->unsent);
    free(client);
}

static void on_call_closed(void *owner, json_t *result, const struct error *err)
{
    struct client *call = owner;
    runner_cancel(call->input->runner, call->job);
    client_free(call);
}

static void on_person_message(void *owner, const uint8_t *data, size_t size)
{
    struct client *person = owner;
    struct runner *runner = person->input->runner;
    struct error err;
    json_auto_t *message = json_parse(data, size, &err);
    if (message)
        runner_submit(runner, action_person, message, NULL);
    if (!person->paused && runner_backlog(runner) > BACKLOG_MAX) {
        person->paused = true;
        stream_pause(person->stream);
    }
}

static void on_person_closed(void *owner, json_t *result, const struct error *err)
{
    struct client *person = owner;
    runner_submit(person->input->runner, action_person_left, NULL, NULL);
    client_free(person);
}

static void on_watcher_ready(void *owner)
{
    struct client *watcher = owner;
    if (!watcher->unsent || stream_congested(watcher->stream))
        return;
    json_auto_t *text = STEAL(watcher->unsent);
    if (json_string_length(text) <= LIMIT_CLIPBOARD)
        stream_send(watcher->stream, json_string_value(text), json_string_length(text));
}

static void on_watcher_closed(void *owner, json_t *result, const struct error *err)
{
    struct input *input = ((struct client *)owner)->input;
    client_free(owner);
    runner_watch_clipboard(input->runner, !TAILQ_EMPTY(&input->watchers));
}

static void on_done(void *owner, void *tag, json_t *result, const struct error *err)
{
    struct input *input = owner;
    struct client *call = tag, *person;
    if (call && result)
        stream_close(call->stream, result);
    else if (call)
        stream_fail(call->stream, err);
    else if (result)
        json_decref(result);
    else
        log_warning("a person's key was lost: %s", err->message);
    if (call)
        client_free(call);

    TAILQ_FOREACH(person, &input->persons, entry) {
        if (person->paused && runner_backlog(input->runner) <= BACKLOG_MAX / 2) {
            person->paused = false;
            stream_resume(person->stream);
        }
    }
}

static void on_copy(void *owner, json_t *text)
{
    struct input *input = owner;
    struct client *watcher;
    TAILQ_FOREACH(watcher, &input->watchers, entry) {
        json_replace(&watcher->unsent, json_incref(text));
        on_watcher_ready(watcher);
    }
}

struct input *input_new(uv_loop_t *loop, const char *display, char *const *environment,
                        struct error *err)
{
    static const struct runner_ops OPS = {.on_done = on_done, .on_copy = on_copy};
    AUTO_FREE struct input *input = NEW(struct input);
    input->loop = loop;
    input->environment = environment;
    TAILQ_INIT(&input->calls);
    TAILQ_INIT(&input->persons);
    TAILQ_INIT(&input->watchers);
    input->runner = runner_new(loop, display, &OPS, input, err);
    return input->runner ? STEAL(input) : NULL;
}

bool input_offer(struct input *input, struct stream *stream, json_t *head)
{
    static const struct stream_ops CALL_OPS = {.on_close = on_call_closed};
    static const struct stream_ops PERSON_OPS = {.on_message = on_person_message,
                                                 .message_limit = PERSON_MESSAGE_MAX,
                                                 .on_close = on_person_closed};
    static const struct stream_ops WATCHER_OPS = {.on_drain = on_watcher_ready,
                                                  .on_close = on_watcher_closed};

    const char *op = json_get_string(head, "op", "");
    action_fn *action = action_find(op);
    if (action) {
        struct client *call = client_new(input, &input->calls, stream, &CALL_OPS);
        call->job = runner_submit(input->runner, action, head, call);
    } else if (text_equal(op, "person")) {
        client_new(input, &input->persons, stream, &PERSON_OPS);
    } else if (text_equal(op, "clipboard_watch")) {
        client_new(input, &input->watchers, stream, &WATCHER_OPS);
        runner_watch_clipboard(input->runner, true);
    } else if (text_equal(op, "accessibility")) {
        accessibility_start(input->loop, stream, input->environment);
    } else {
        return false;
    }
    return true;
}

void input_reset(struct input *input)
{
    runner_submit(input->runner, action_reset, NULL, NULL);
}
