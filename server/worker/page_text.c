#include "server/worker/page_text.h"

#include "server/worker/calls.h"
#include "server/worker/cdp/call.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"
#include "server/worker/screen/settle.h"

/* Input waits this long at most for the page's text. A slower page is still read. */
#define INPUT_HOLD_MS 500

struct page_text {
    struct worker *worker;
    struct cdp_call *reading;
    struct timer input_hold;
    uint64_t mark;         /* the screen of the last screenshot */
    int64_t seq, next_seq; /* the screenshot that is being read, and one that waits, or 0 */
    json_t *last;          /* the text that was last recorded */
};

static void page_text_read(struct page_text *page_text);

static json_t *join_items(const json_t *items)
{
    static const char *const MEMBERS[] = {"name", "value"};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(items); i++)
        for (size_t j = 0; j < ARRAY_SIZE(MEMBERS); j++) {
            const char *line = json_get_string(json_array_get(items, i), MEMBERS[j], "");
            if (*line)
                buffer_printf(&text, "%s%s", text.length ? "\n" : "", line);
        }
    return json_lossy_text(buffer_text(&text));
}

static void on_read(void *owner, json_t *result, const struct error *err)
{
    struct page_text *page_text = owner;
    struct worker *worker = page_text->worker;
    page_text->reading = NULL;
    json_auto_t *text = join_items(json_object_get(result, "items"));
    if (json_string_length(text) > 0 && !json_equal(text, page_text->last) &&
        !control_private(worker->control)) {
        json_replace(&page_text->last, json_incref(text));
        events_note(worker->events, "page.text", NULL,
                    json_pack("{ss sO sI}", "url", json_get_string(result, "url", ""), "text", text,
                              "screenshot", (json_int_t)page_text->seq));
    }
    if (page_text->next_seq && !err) {
        page_text_read(page_text);
        return;
    }
    page_text->next_seq = 0;
    timer_stop(&page_text->input_hold);
    calls_wake(worker->calls);
}

static void page_text_read(struct page_text *page_text)
{
    page_text->seq = page_text->next_seq;
    page_text->next_seq = 0;
    page_text->reading = cdp_text_in_view(page_text->worker->cdp, on_read, page_text);
}

static void on_input_hold_over(void *owner)
{
    struct page_text *page_text = owner;
    calls_wake(page_text->worker->calls);
}

struct page_text *page_text_new(struct worker *worker)
{
    struct page_text *page_text = NEW(struct page_text);
    *page_text = (struct page_text){worker, .mark = UINT64_MAX};
    timer_init(&page_text->input_hold, worker->loop, on_input_hold_over, page_text);
    return page_text;
}

void page_text_note_screenshot(struct page_text *page_text)
{
    struct worker *worker = page_text->worker;
    if (!worker->cdp || page_text->mark == settle_mark(worker->settle) ||
        !lifecycle_check_running(worker->lifecycle, &(struct error){0}))
        return;
    page_text->mark = settle_mark(worker->settle);
    page_text->next_seq = events_seq(worker->events);
    if (page_text->reading)
        return;
    timer_start(&page_text->input_hold, INPUT_HOLD_MS);
    page_text_read(page_text);
}

bool page_text_is_reading(const struct page_text *page_text)
{
    return timer_running(&page_text->input_hold);
}
