/* The methods that read a page or a program: `accessibility`, `read` and `find`. */
#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/excerpt.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"

#define ITEMS_AT_ONCE 1000
#define PAGE_ITEMS_MAX 50000
#define PAGE_CHARACTERS_MAX 4000000
#define MATCHES_MAX 20
#define COPY_BLOCK_MIN 1000000
#define COPY_BLOCK_MAX 10000000
/* No line of an outline is shorter. */
#define LINE_MIN 12
/* Text is read this far past the part that is wanted, so that a secret at its end is whole. */
#define TEXT_MARGIN 65536

static bool has(const struct call *call, const char *field, const char *value)
{
    return text_equal(json_get_string(call->params, field, NULL), value);
}

static struct excerpt excerpt_wanted(const struct call *call, const json_t *page)
{
    return (struct excerpt){
        .offset = (size_t)json_get_integer(call->params, "offset", 0),
        .max_chars = (size_t)json_get_integer(call->params, "max_chars", EXCERPT_USUAL),
        .incomplete = json_get_boolean(page, "truncated", false),
        .url = json_get_string(page, "url", NULL),
    };
}

/* Gives what was read with its secrets masked, or fails the call and gives NULL. */
static json_t *receive(struct call *call, json_t *result, const struct error *err)
{
    call->cdp = NULL;
    call->guest = NULL;
    if (err) {
        call_fail(call, err);
        return NULL;
    }
    json_t *masked = secrets_mask(call->worker, result ? json_incref(result) : json_object());
    call->masked |= result && masked != result;
    return masked;
}

static void finish_with_page(struct call *call, json_t *result, const json_t *page)
{
    json_object_set(result, "url", json_object_get(page, "url"));
    json_object_set(result, "title", json_object_get(page, "title"));
    call_finish(call, result);
}

/* Whoever drives a copy of a session may remember the original's references. So a copy's own begin
 * at a random place, far beyond those. */
static void read_page(struct call *call, enum cdp_reading reading, json_t *options, size_t most,
                      cdp_done_fn *done)
{
    struct cdp *cdp = call->worker->cdp;
    if (call->worker->order.session.parent && refs_used(cdp_refs(cdp)) == 0) {
        uint32_t random;
        crypto_random(&random, sizeof(random));
        refs_skip(cdp_refs(cdp), COPY_BLOCK_MIN + random % (COPY_BLOCK_MAX - COPY_BLOCK_MIN));
    }
    call->cdp = cdp_read(cdp, reading, options, most, done, call);
}

/* Of a PDF, only what is in view can be read. */
static bool is_pdf(const json_t *page)
{
    return json_get_boolean(page, "pdf", false);
}

static void read_view(struct call *call, cdp_done_fn *done)
{
    json_auto_t *options = json_copy(call->params);
    json_object_del(options, "ref");
    read_page(call, CDP_READ_VIEW, options, ITEMS_AT_ONCE, done);
}

/* accessibility */

static bool wants_whole_page(const struct call *call)
{
    return has(call, "scope", "page") || json_object_get(call->params, "ref");
}

static json_t *items_from(const json_t *page, size_t offset)
{
    const json_t *all = json_object_get(page, "items");
    size_t end = MIN(json_array_size(all), offset + ITEMS_AT_ONCE);
    bool more = end < json_array_size(all);
    json_t *items = json_array();
    for (size_t i = offset; i < end; i++)
        json_array_append(items, json_array_get(all, i));
    return json_pack("{so sb so*}", "items", items, "truncated",
                     more || json_get_boolean(page, "truncated", false), "next",
                     more ? json_integer((json_int_t)end) : NULL);
}

static void finish_items(struct call *call, const json_t *page)
{
    struct excerpt excerpt = excerpt_wanted(call, page);
    if (has(call, "format", "outline"))
        finish_with_page(call, excerpt_of_items(json_object_get(page, "items"), excerpt), page);
    else
        call_finish(call, items_from(page, excerpt.offset));
}

static void on_pdf_items(void *owner, json_t *result, const struct error *err)
{
    json_auto_t *page = receive(owner, result, err);
    json_object_set(page, "truncated", json_true());
    if (page)
        finish_items(owner, page);
}

static void on_items(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *page = receive(call, result, err);
    if (is_pdf(page) && wants_whole_page(call))
        read_view(call, on_pdf_items);
    else if (page)
        finish_items(call, page);
}

static void read_tree(struct call *call, bool of_page)
{
    static const struct stream_ops DESKTOP = {.on_close = on_items};
    struct excerpt excerpt = excerpt_wanted(call, NULL);
    size_t count = has(call, "format", "outline") ? excerpt.max_chars / LINE_MIN : ITEMS_AT_ONCE;
    if (!of_page)
        call_guest(call, "accessibility", NULL, &DESKTOP);
    else if (wants_whole_page(call))
        read_page(call, CDP_READ_PAGE, call->params,
                  MIN(excerpt.offset + count + 1, PAGE_ITEMS_MAX), on_items);
    else
        read_view(call, on_items);
}

static void on_windows(void *owner, json_t *windows, const struct error *err)
{
    struct call *call = owner;
    call->guest = NULL;
    size_t index;
    json_t *window, *focused = NULL;
    json_array_foreach(json_object_get(windows, "items"), index, window)
        if (json_get_boolean(window, "focused", false))
            focused = window;
    bool in_browser = strcasestr(json_get_string(focused, "class", ""), "chromium");
    if (err)
        call_fail(call, err);
    else if (in_browser && json_get_boolean(focused, "dialog", false))
        call_fail(call, ERROR(ERROR_WRONG_STATE,
                              "the browser is showing a dialog, such as its file dialog; answer it "
                              "from a screenshot, or type a file's path and press Enter"));
    else
        read_tree(call, in_browser);
}

void run_accessibility(struct call *call)
{
    static const struct stream_ops WINDOWS = {.on_close = on_windows};
    bool for_pages = wants_whole_page(call) || has(call, "filter", "interactive") ||
                     json_object_get(call->params, "depth");
    if (for_pages && has(call, "source", "desktop"))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "scope, filter, depth and ref are for web pages"));
    else if (has(call, "scope", "view") && json_object_get(call->params, "ref"))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "a ref is read whole; leave out the scope"));
    else if (for_pages || json_object_get(call->params, "source"))
        read_tree(call, !has(call, "source", "desktop"));
    else
        call_guest(call, "windows", NULL, &WINDOWS);
}

/* read */

static void on_pdf_text(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *page = receive(call, result, err);
    if (!page)
        return;
    json_auto_t *lines = json_array();
    size_t index;
    json_t *item;
    /* The viewer's own texts are elements, and so have references. */
    json_array_foreach(json_object_get(page, "items"), index, item)
        if (!json_object_get(item, "ref"))
            json_array_append_new(
                lines, json_pack("{ss+}", "name", json_get_string(item, "name", ""), "\n"));
    struct excerpt excerpt = excerpt_wanted(call, page);
    excerpt.incomplete = true;
    finish_with_page(call, excerpt_of_text(lines, excerpt), page);
}

static void on_text(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *page = receive(call, result, err);
    if (is_pdf(page))
        read_view(call, on_pdf_text);
    else if (page)
        finish_with_page(
            call, excerpt_of_text(json_object_get(page, "items"), excerpt_wanted(call, page)),
            page);
}

/* The script counts UTF-16 units, of which a character may have two. */
void run_read(struct call *call)
{
    struct excerpt excerpt = excerpt_wanted(call, NULL);
    size_t units = 2 * (excerpt.offset + excerpt.max_chars) + TEXT_MARGIN;
    read_page(call, CDP_READ_TEXT, call->params, MIN(units, PAGE_CHARACTERS_MAX), on_text);
}

/* find */

static void on_matches(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *page = receive(call, result, err);
    if (is_pdf(page)) {
        call_fail(call, ERROR(ERROR_WRONG_STATE, "a PDF has no elements to find; read it instead"));
    } else if (page) {
        json_t *items = json_object_get(page, "items");
        json_t *found = excerpt_of_items(items, excerpt_wanted(call, page));
        json_object_set(found, "items", items);
        if (json_array_size(items) == 0)
            json_object_set_new(found, "text",
                                json_string("Nothing matches. Try the words that the page itself "
                                            "would use, or read its outline."));
        call_finish(call, found);
    }
}

void run_find(struct call *call)
{
    read_page(call, CDP_READ_MATCHES, call->params, MATCHES_MAX, on_matches);
}
