/* The method `type`. A web page may move the focus after each character, as the boxes of a one-time
 * code do, so a short text goes to a page one character at a time. Any other goes at full speed. */
#include "common/clock.h"
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/flush.h"
#include "server/worker/runs.h"
#include "server/worker/screen/mirror.h"

/* Room for a card's or an account's number, with its spaces. */
#define SHORT_TEXT_MAX 42
#define KEY_GAP_MS 50
/* How long a slow program may take to read what it was sent. */
#define READ_MS 5000
#define READ_CHARACTER_MS 50

struct typist {
    const char *rest;   /* of the call's text, from the next typeable secret's placeholder on */
    char *text;         /* what comes before that, or a secret's value */
    size_t at;          /* in bytes */
    size_t typed, left; /* in characters */
    bool paced;
    bool flushed_before; /* since the last part */
    int64_t next_key_ms;
    struct flush *flush;
};

static void typist_free(void *state)
{
    struct typist *typist = state;
    flush_cancel(typist->flush);
    free(typist->text);
    free(typist);
}

/* The length of the first character, taking \r\n as one, or 0 if it cannot be typed. */
static size_t character_length(const char *text)
{
    uint32_t character;
    size_t length = text_decode_utf8(text, strnlen(text, sizeof(character)), &character);
    return text_after(text, "\r\n") ? 2 : length && text_is_typeable(character) ? length : 0;
}

static bool is_line_break(char byte)
{
    return byte == '\r' || byte == '\n';
}

static void type_next(struct call *call);
static void type_rest(struct call *call);

static void on_shown(void *owner, const struct error *err)
{
    struct call *call = owner;
    call->sync = NULL;
    type_next(call);
}

static void show(struct call *call)
{
    call->sync = mirror_sync(call->worker->mirror, on_shown, call);
}

/* A form may be sent next, and an approval's picture must then have all of its text. The frame that
 * a page has drawn is on the screen once it has drawn another. */
static void on_flushed(void *owner, struct flush_result result)
{
    struct call *call = owner;
    struct typist *typist = call->state;
    typist->flush = NULL;
    /* A space or a line break would press a button. Enter by itself is meant to. */
    bool answers = typist->typed == 0 && typist->left == 1 && is_line_break(typist->text[0]);
    if (result.buttons_only && typist->left && !answers) {
        call_fail(call, ERROR(ERROR_WRONG_STATE,
                              "stopped after %zu of %zu characters: the page is showing a dialog "
                              "that takes no text; answer it first",
                              typist->typed, typist->typed + typist->left));
        return;
    }
    typist->paced &= result.in_page;
    bool whole = result.in_page && (!typist->left || is_line_break(typist->text[typist->at]));
    if (whole && !typist->flushed_before) {
        typist->flushed_before = true;
        typist->flush = flush_start(call->worker, 0, on_flushed, call);
        return;
    }
    int64_t pause_ms =
        typist->paced && typist->left ? typist->next_key_ms - clock_monotonic_ms() : 0;
    call_set_timer(call, (uint64_t)MAX(pause_ms, 0), whole ? show : type_next);
}

/* The program keeps what it has not read, so the rest can follow. */
static void on_flush_overdue(struct call *call)
{
    struct typist *typist = call->state;
    flush_cancel(typist->flush);
    on_flushed(call, (struct flush_result){0});
}

static void typist_flush(struct call *call)
{
    struct typist *typist = call->state;
    typist->flushed_before = false;
    typist->flush = flush_start(call->worker, 0, on_flushed, call);
    call_set_timer(call, MIN(READ_MS + READ_CHARACTER_MS * typist->typed, LIMIT_WAIT_MS),
                   on_flush_overdue);
}

static void on_typed(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    struct typist *typist = call->state;
    call->guest = NULL;
    if (err || (!typist->left && !*typist->rest && is_line_break(typist->text[typist->at - 1])))
        call_on_result(call, result, err);
    else
        typist_flush(call);
}

static void type_part(struct call *call, size_t length, size_t characters)
{
    static const struct stream_ops OPS = {.on_close = on_typed};
    struct typist *typist = call->state;
    typist->left -= characters;
    json_auto_t *params =
        json_pack("{ss% sI sI}", "text", typist->text + typist->at, length, "before",
                  (json_int_t)typist->typed, "after", (json_int_t)typist->left);
    typist->at += length;
    typist->typed += characters;
    typist->next_key_ms = clock_monotonic_ms() + KEY_GAP_MS;
    call_guest(call, "type", params, &OPS);
}

/* A final Enter goes by itself, so that a form is on the screen, whole, before it is sent. */
static void type_next(struct call *call)
{
    struct typist *typist = call->state;
    const char *rest = typist->text + typist->at;
    size_t length = strlen(rest);
    if (typist->left == 0 && *typist->rest)
        type_rest(call);
    else if (typist->left == 0)
        call_finish(call, NULL);
    else if (typist->paced || typist->left == 1)
        type_part(call, character_length(rest), 1);
    else if (is_line_break(rest[length - 1]))
        type_part(call, length - (text_ends_with(rest, "\r\n") ? 2 : 1), typist->left - 1);
    else
        type_part(call, length, typist->left);
}

/* Takes over `text`. */
static void type_text(struct call *call, char *text)
{
    struct typist *typist = call->state;
    free(typist->text);
    *typist = (struct typist){.rest = typist->rest, .text = text};
    for (size_t length; *text && (length = character_length(text)); text += length)
        typist->left++;
    typist->paced = typist->left <= SHORT_TEXT_MAX;
    /* The guest refuses such a text whole, and says which character is at fault. */
    if (*text)
        type_part(call, strlen(typist->text), typist->left);
    else if (call->worker->cdp && cdp_dialog_opened_since(call->worker->cdp, 0))
        typist_flush(call);
    else
        type_next(call);
}

static void on_focused_frame(void *owner, json_t *frame, const struct error *why)
{
    struct call *call = owner;
    struct typist *typist = call->state;
    struct proxy *proxy = call->worker->proxy;
    call->cdp = NULL;
    size_t at, length;
    const char *name = proxy_find_typeable(proxy, typist->rest, &at, &length);
    name = json_get_string(call->params, "secret", at == 0 ? name : NULL);
    typist->rest += length;

    struct error err;
    char *value =
        why ? NULL : proxy_typeable_secret(proxy, name, json_get_string(frame, "origin", ""), &err);
    if (value) {
        type_text(call, value);
        return;
    }
    err = why ? *why : err;
    if (typist->text)
        error_prefix(&err, "the text before the placeholder was typed");
    call_fail(call, &err);
}

/* The focus is checked just before each secret, since the text before it may have moved that. */
static void type_rest(struct call *call)
{
    struct typist *typist = call->state;
    const char *text = typist->rest;
    size_t at, length;
    timer_stop(&call->timer);
    if (proxy_find_typeable(call->worker->proxy, text, &at, &length) && at == 0) {
        call->cdp = cdp_focused_frame(call->worker->cdp, on_focused_frame, call);
        return;
    }
    typist->rest += at;
    type_text(call, xstrndup(text, at));
}

/* Enter may load another site's page between the check of the focus and the secret's keys. */
static bool has_secret_after_enter(const struct call *call, const char *text)
{
    size_t at, length;
    return proxy_find_typeable(call->worker->proxy, text + strcspn(text, "\r\n"), &at, &length);
}

void run_type(struct call *call)
{
    const char *text = json_get_string(call->params, "text", NULL);
    bool secret = json_object_get(call->params, "secret");
    struct typist *typist = call->state = NEW(struct typist);
    call->free_state = typist_free;
    typist->rest = text ? text : "";
    if (secret == !!text)
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give either text or secret"));
    else if (has_secret_after_enter(call, typist->rest))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "a typeable secret cannot follow a line break; "
                                                 "type it in a call of its own"));
    else if (secret)
        call->cdp = cdp_focused_frame(call->worker->cdp, on_focused_frame, call);
    else
        type_rest(call);
}
