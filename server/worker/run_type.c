/* The method `type`, and its typing. A web page may move the focus after each character, as the
 * boxes of a one-time code do, so a short text goes to a page one character at a time. Any other
 * goes at full speed. */
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/flush.h"
#include "server/worker/runs.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/typing.h"

/* Room for a card's or an account's number, with its spaces. */
#define SHORT_TEXT_MAX 42
#define KEY_GAP_MS 50
/* How long a slow program may take to read what it was sent. */
#define READ_MS 5000
#define READ_CHARACTER_MS 50

struct typing {
    const char *rest;   /* of the call's text, from the next typeable secret's placeholder on */
    char *text;         /* what comes before that, or a secret's value */
    size_t at;          /* in bytes */
    size_t typed, left; /* in characters */
    bool paced;
    bool flushed_before; /* since the last part */
    struct flush *flush;
    void (*done)(struct call *call);
};

void typing_free(struct typing *typing)
{
    if (!typing)
        return;
    flush_cancel(typing->flush);
    free(typing->text);
    free(typing);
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
    struct typing *typing = call->typing;
    typing->flush = NULL;
    /* A space or a line break would press a button. Only a lone Enter is taken as meant for the
     * dialog. */
    bool answers = typing->typed == 0 && typing->left == 1 && is_line_break(typing->text[0]);
    if (result.buttons_only && typing->left && !answers) {
        call_fail(call, ERROR(ERROR_WRONG_STATE,
                              "stopped after %zu of %zu characters: the page is showing a dialog "
                              "that takes no text; answer it first",
                              typing->typed, typing->typed + typing->left));
        return;
    }
    typing->paced &= result.in_page;
    bool whole = result.in_page && (!typing->left || is_line_break(typing->text[typing->at]));
    if (whole && !typing->flushed_before) {
        typing->flushed_before = true;
        typing->flush = flush_start(call->worker, 0, 0, on_flushed, call);
        return;
    }
    call_set_timer(call, 0, whole ? show : type_next);
}

/* Typing goes on after a timeout: the program queues the keys that it has not read yet. */
static void on_flush_overdue(struct call *call)
{
    struct typing *typing = call->typing;
    flush_cancel(typing->flush);
    on_flushed(call, (struct flush_result){0});
}

static void typing_flush(struct call *call)
{
    struct typing *typing = call->typing;
    typing->flushed_before = false;
    int pause_ms = typing->paced && typing->left ? KEY_GAP_MS : 0;
    typing->flush = flush_start(call->worker, 0, pause_ms, on_flushed, call);
    call_set_timer(call, MIN(READ_MS + READ_CHARACTER_MS * typing->typed, LIMIT_WAIT_MS),
                   on_flush_overdue);
}

static void on_typed(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    struct typing *typing = call->typing;
    call->guest = NULL;
    if (err)
        call_fail(call, err);
    else if (!typing->left && !*typing->rest && is_line_break(typing->text[typing->at - 1]))
        typing->done(call);
    else
        typing_flush(call);
}

static void type_part(struct call *call, size_t length, size_t characters)
{
    static const struct stream_ops OPS = {.on_close = on_typed};
    struct typing *typing = call->typing;
    typing->left -= characters;
    json_auto_t *params =
        json_pack("{ss% sI sI}", "text", typing->text + typing->at, length, "before",
                  (json_int_t)typing->typed, "after", (json_int_t)typing->left);
    typing->at += length;
    typing->typed += characters;
    call_guest(call, "type", params, &OPS);
}

/* A final Enter goes by itself, so that a form is on the screen, whole, before it is sent. */
static void type_next(struct call *call)
{
    struct typing *typing = call->typing;
    const char *rest = typing->text + typing->at;
    size_t length = strlen(rest);
    if (typing->left == 0 && *typing->rest)
        type_rest(call);
    else if (typing->left == 0)
        typing->done(call);
    else if (typing->paced || typing->left == 1)
        type_part(call, character_length(rest), 1);
    else if (is_line_break(rest[length - 1]))
        type_part(call, length - (text_ends_with(rest, "\r\n") ? 2 : 1), typing->left - 1);
    else
        type_part(call, length, typing->left);
}

/* Takes over `text`. */
static void type_text(struct call *call, char *text)
{
    struct typing *typing = call->typing;
    free(typing->text);
    *typing = (struct typing){.rest = typing->rest, .text = text, .done = typing->done};
    for (size_t length; *text && (length = character_length(text)); text += length)
        typing->left++;
    typing->paced = typing->left <= SHORT_TEXT_MAX;
    /* Text with an untypeable character is sent whole; the guest refuses it and names the
     * character. */
    if (*text)
        type_part(call, strlen(typing->text), typing->left);
    else if (call->worker->cdp && cdp_dialog_opened_since(call->worker->cdp, 0))
        typing_flush(call);
    else
        type_next(call);
}

static void on_focused_frame(void *owner, json_t *frame, const struct error *why)
{
    struct call *call = owner;
    struct typing *typing = call->typing;
    struct proxy *proxy = call->worker->proxy;
    call->cdp = NULL;
    size_t at, length;
    const char *name = proxy_find_typeable(proxy, typing->rest, &at, &length);
    name = json_get_string(call->params, "secret", at == 0 ? name : NULL);
    typing->rest += length;

    struct error err;
    char *value =
        why ? NULL : proxy_typeable_secret(proxy, name, json_get_string(frame, "origin", ""), &err);
    if (value) {
        type_text(call, value);
        return;
    }
    err = why ? *why : err;
    if (typing->text)
        error_prefix(&err, "the text before the placeholder was typed");
    call_fail(call, &err);
}

/* The focus is checked just before each secret, since the text before it may have moved that. */
static void type_rest(struct call *call)
{
    struct typing *typing = call->typing;
    const char *text = typing->rest;
    size_t at, length;
    timer_stop(&call->timer);
    if (proxy_find_typeable(call->worker->proxy, text, &at, &length) && at == 0) {
        call->cdp = cdp_focused_frame(call->worker->cdp, on_focused_frame, call);
        return;
    }
    typing->rest += at;
    type_text(call, xstrndup(text, at));
}

/* Enter may load another site's page between the check of the focus and the secret's keys. */
static bool has_secret_after_enter(const struct call *call, const char *text)
{
    size_t at, length;
    return proxy_find_typeable(call->worker->proxy, text + strcspn(text, "\r\n"), &at, &length);
}

bool typing_check(const struct call *call, struct error *err)
{
    const char *text = json_get_string(call->params, "text", NULL);
    if (!json_object_get(call->params, "secret") == !text)
        return error_set(err, ERROR_BAD_REQUEST, "give either text or secret");
    return !text || !has_secret_after_enter(call, text) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "a typeable secret cannot follow a line break; type it in a call of its own");
}

bool typing_check_characters(const char *text, struct error *err)
{
    size_t count = 1;
    for (size_t length; *text && (length = character_length(text)); text += length)
        count++;
    return !*text ||
           error_set(err, ERROR_BAD_REQUEST,
                     "character %zu of the text is a control character, or no character", count);
}

void typing_start(struct call *call, void (*done)(struct call *call))
{
    typing_free(call->typing);
    call->typing = NEW(struct typing);
    *call->typing = (struct typing){json_get_string(call->params, "text", ""), .done = done};
    if (json_object_get(call->params, "secret"))
        call->cdp = cdp_focused_frame(call->worker->cdp, on_focused_frame, call);
    else
        type_rest(call);
}

static void on_all_typed(struct call *call)
{
    call_finish(call, NULL);
}

void run_type(struct call *call)
{
    struct error err;
    if (typing_check(call, &err))
        typing_start(call, on_all_typed);
    else
        call_fail(call, &err);
}
