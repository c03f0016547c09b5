#include "recorder/store/occurrences.h"

#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/store/text_finder.h"

#define EVENTS_PER_PAGE 1000
#define SITES_MAX 1000
/* A page is on the screen before its `page.navigated`, which comes after at most 2 s of loading
 * unless the guest is very slow. */
#define PAGE_LEAD_MS 10000

struct pass {
    struct occurrences *found;
    const struct text_pattern *pattern;
    struct text_finder *finder;
    json_t *sites;         /* by origin: the `at_ms` of its first page */
    int64_t unrecorded_ms; /* the first input whose text the replay lacks, or INT64_MAX */
    int64_t erased_ms;     /* the first event that is erased already, or INT64_MAX */
};

void occurrences_free(struct occurrences *found)
{
    json_decref(STEAL(found->events));
    json_decref(STEAL(found->remains));
}

static void note_if_in(struct pass *pass, const json_t *value, const char *place)
{
    if (!json_array_has_string(pass->found->remains, place) &&
        text_finder_is_in(pass->pattern, value))
        json_array_append_new(pass->found->remains, json_string(place));
}

/* The caller frees it. */
static char *site_of(const json_t *event)
{
    const char *url = json_get_string(json_object_get(event, "data"), "url", "");
    const char *host = strstr(url, "://");
    size_t length = host ? (size_t)(host + 3 - url) + strcspn(host + 3, "/?#") : strcspn(url, ":");
    return xstrndup(url, text_fitting(url, MIN(length, 300)));
}

/* A person's keys are left out of a replay, and so is the value of a secret that is typed. */
static bool is_unrecorded_input(const char *type, const json_t *data)
{
    return text_equal(type, "control.takeover") ||
           (text_equal(type, "call") && json_object_get(json_object_get(data, "params"), "secret"));
}

static void take_event(struct pass *pass, const json_t *event)
{
    const char *type = json_get_string(event, "type", "");
    const json_t *data = json_object_get(event, "data");
    int64_t at_ms = json_get_integer(event, "at_ms", 0);
    note_if_in(pass, json_object_get(json_object_get(event, "actor"), "subject"), "actors");
    if (!event_is_erasable(type)) {
        note_if_in(pass, json_object_get(data, "reason"), "notes");
        return;
    }
    text_finder_add(pass->finder, event);
    if (is_unrecorded_input(type, data))
        pass->unrecorded_ms = MIN(pass->unrecorded_ms, at_ms);
    if (json_get_boolean(event, "erased", false))
        pass->erased_ms = MIN(pass->erased_ms, at_ms);
    AUTO_FREE char *site = text_equal(type, "page.navigated") ? site_of(event) : NULL;
    if (site && !json_object_get(pass->sites, site) && json_object_size(pass->sites) < SITES_MAX)
        json_object_set_new(pass->sites, site, json_integer(at_ms));
}

static bool read_events(struct pass *pass, struct playback *playback, const atomic_bool *stopping,
                        struct error *err)
{
    struct event_query query = {.limit = EVENTS_PER_PAGE};
    for (bool more = true; more;) {
        if (*stopping)
            return error_set(err, ERROR_CANCELLED, "the server is stopping");
        json_auto_t *page = playback_events(playback, &query, err);
        if (!page)
            return false;
        size_t i;
        json_t *event;
        json_array_foreach(json_object_get(page, "items"), i, event) {
            take_event(pass, event);
            query.after = json_get_integer(event, "seq", 0);
        }
        more = json_get_string(page, "next", NULL);
    }
    return true;
}

static void start_by(struct occurrences *found, int64_t *start_ms, int64_t at_ms, const char *cause)
{
    if (at_ms < *start_ms) {
        *start_ms = at_ms;
        found->cause = cause;
    }
}

/* Judges by the first event that holds the text. Input is recorded before it has any effect. What
 * was only seen was there before the event: since its site was opened, or for all we know always.
 */
static void start_by_event(struct pass *pass, const json_t *event, int64_t *start_ms)
{
    const char *type = json_get_string(event, "type", "");
    AUTO_FREE char *site = text_after(type, "page.") ? site_of(event) : NULL;
    int64_t at_ms = json_get_integer(event, "at_ms", 0);
    int64_t opened_ms = site ? MIN(at_ms, json_get_integer(pass->sites, site, 0)) : 0;
    if (text_equal(type, "call") || text_equal(type, "cdp.command") ||
        text_equal(type, "pty.input"))
        start_by(pass->found, start_ms, at_ms, "input");
    else
        start_by(pass->found, start_ms, MAX(0, opened_ms - PAGE_LEAD_MS), "seen");
}

static bool list_events(struct pass *pass, struct playback *playback, int64_t *start_ms,
                        struct error *err)
{
    json_t *events = pass->found->events;
    for (int64_t seq = 1; seq <= playback->replay.scanned.chain.seq; seq++) {
        enum holding holding = text_finder_holding(pass->finder, seq);
        if (holding == HOLDS_NOTHING)
            continue;
        if (json_array_size(events) == OCCURRENCES_MAX)
            return error_set(err, ERROR_TOO_LARGE,
                             "more than %d events hold the text; give more of it, or delete the "
                             "replay",
                             OCCURRENCES_MAX);
        json_t *event = playback_event(playback, seq, &(struct moment){0}, err);
        if (!event)
            return false;
        if (text_equal(json_get_string(event, "type", NULL), EVENT_ANNOTATED))
            json_object_set(event, "annotation",
                            json_object_get(json_object_get(event, "data"), "id"));
        else if (!json_array_size(events))
            start_by_event(pass, event, start_ms);
        if (text_after(json_get_string(event, "type", ""), "download."))
            json_object_set(event, "download",
                            json_object_get(json_object_get(event, "data"), "id"));
        json_object_del(event, "data");
        json_object_set_new(event, "part", json_boolean(holding == HOLDS_PART));
        json_array_append_new(events, event);
    }
    return true;
}

static bool find_screen(struct occurrences *found, struct playback *playback, int64_t start_ms,
                        struct error *err)
{
    const struct replay *replay = &playback->replay;
    json_auto_t *page = playback_frames(playback, start_ms - 1, 1, err);
    const json_t *first = json_array_get(json_object_get(page, "items"), 0);
    return page &&
           (!first || playback_stretch(playback, json_integer_value(first),
                                       replay->ended_ms - replay->started_ms, &found->screen, err));
}

bool occurrences_find(struct occurrences *found, struct playback *playback,
                      const struct text_pattern *pattern, const atomic_bool *stopping,
                      struct error *err)
{
    *found = (struct occurrences){json_array(), .remains = json_array()};
    CLEANUP(text_finder_free_cleanup) struct text_finder *finder = text_finder_new(pattern);
    json_auto_t *sites = json_object();
    json_auto_t *session = catalog_session(playback->index, playback->replay.number);
    struct pass pass = {found, pattern, finder, sites, INT64_MAX, INT64_MAX};
    int64_t start_ms = INT64_MAX;
    const char *name;
    json_t *member;
    json_object_foreach(session, name, member)
        note_if_in(&pass, member, "description");
    if (!read_events(&pass, playback, stopping, err) ||
        !list_events(&pass, playback, &start_ms, err))
        return false;

    /* A copy of another session begins with that one's screen. */
    if (start_ms < INT64_MAX && json_is_object(json_object_get(session, "parent")))
        start_by(found, &start_ms, 0, "parent");
    start_by(found, &start_ms, pass.erased_ms, "erased_event");
    start_by(found, &start_ms, pass.unrecorded_ms, "unrecorded_input");
    return start_ms == INT64_MAX || find_screen(found, playback, start_ms, err);
}

json_t *occurrences_describe(const struct occurrences *found)
{
    const struct stretch *screen = &found->screen;
    json_t *stretch = screen->frames
                          ? json_pack("{sI sI sI ss}", "from_ms", (json_int_t)screen->from_ms,
                                      "to_ms", (json_int_t)screen->to_ms, "frames",
                                      (json_int_t)screen->frames, "cause", found->cause)
                          : NULL;
    return json_pack("{sO s[o*] sO}", "events", found->events, "screen", stretch, "remains",
                     found->remains);
}
