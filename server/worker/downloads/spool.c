#include "server/worker/downloads/spool.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/downloads/label.h"

#define ANNOUNCEMENTS_MAX 256
#define GUID_LENGTH 36
/* How long a finished file waits for its name. */
#define NAMELESS_MS 3000
#define EXTRA_WINDOW ((uint32_t)MIB)

struct announcement {
    char guid[GUID_LENGTH + 1];
    char *name, *url;
    bool over;
};

struct arrival {
    struct spool *spool;
    TAILQ_ENTRY(arrival) in_spool;
    struct stream *stream; /* NULL once the bytes are complete */
    struct download_writer *writer;
    char *file;
    bool named;
    struct timer nameless;
};

struct spool {
    struct announcement announcements[ANNOUNCEMENTS_MAX]; /* a ring */
    size_t announced;
    TAILQ_HEAD(, arrival) arrivals;
};

static bool is_guid(const char *text)
{
    return strlen(text) == GUID_LENGTH && strspn(text, "0123456789abcdef-") == GUID_LENGTH;
}

/* Finds an announcement by GUID or by name: when CDP does not control downloads, Chromium saves the
 * file under the name that it announced. */
static struct announcement *spool_find(struct spool *spool, const char *file)
{
    for (size_t age = 0; age < MIN(spool->announced, ANNOUNCEMENTS_MAX); age++) {
        struct announcement *each =
            &spool->announcements[(spool->announced - 1 - age) % ANNOUNCEMENTS_MAX];
        if (text_equal(each->guid, file) ||
            (!each->over && !is_guid(file) && text_equal(each->name, file)))
            return each;
    }
    return NULL;
}

static struct download_origin arrival_origin(struct arrival *arrival)
{
    struct announcement *announcement = spool_find(arrival->spool, arrival->file);
    if (!announcement)
        return (struct download_origin){.name = arrival->file, .source = "browser"};
    arrival->named = announcement->over = true;
    return (struct download_origin){.name = announcement->name,
                                    .url = announcement->url,
                                    .source = "browser",
                                    .guid = announcement->guid};
}

static void arrival_free(struct arrival *arrival)
{
    TAILQ_REMOVE(&arrival->spool->arrivals, arrival, in_spool);
    if (arrival->writer)
        download_writer_free(arrival->writer);
    timer_free(&arrival->nameless);
    free(arrival->file);
    free(arrival);
}

static void arrival_finish(void *owner)
{
    struct arrival *arrival = owner;
    struct error err;
    json_decref(download_writer_finish(STEAL(arrival->writer), &err));
    arrival_free(arrival);
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct arrival *arrival = owner;
    struct error err;
    if (download_writer_write(arrival->writer, data, size, &err))
        return;
    stream_fail(arrival->stream, &err);
    arrival_free(arrival);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct arrival *arrival = owner;
    arrival->stream = NULL;
    if (err) {
        download_writer_abort(STEAL(arrival->writer), err->message);
        arrival_free(arrival);
    } else if (!arrival->named && is_guid(arrival->file)) {
        timer_start(&arrival->nameless, NAMELESS_MS);
    } else {
        arrival_finish(arrival);
    }
}

void downloads_receive(struct downloads *downloads, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {.on_data = on_data, .on_close = on_close, .bulk = true};

    struct arrival *arrival = NEW(struct arrival);
    *arrival = (struct arrival){.spool = downloads->spool,
                                .stream = stream,
                                .file = label_name(json_get_string(head, "file", NULL), NULL)};
    TAILQ_INSERT_TAIL(&downloads->spool->arrivals, arrival, in_spool);
    timer_init(&arrival->nameless, link_loop(downloads->guest), arrival_finish, arrival);

    struct download_origin origin = arrival_origin(arrival);
    struct error err;
    arrival->writer = download_writer_new(downloads, &origin, &err);
    if (!arrival->writer) {
        stream_fail(stream, &err);
        arrival_free(arrival);
        return;
    }
    stream_accept(stream, &OPS, arrival);
    stream_widen(stream, EXTRA_WINDOW);
}

static void spool_add(struct spool *spool, const char *guid, const char *name, const char *url)
{
    struct announcement *slot = &spool->announcements[spool->announced++ % ANNOUNCEMENTS_MAX];
    free(slot->name);
    free(slot->url);
    *slot = (struct announcement){.name = label_name(name, url), .url = label_url(url)};
    text_copy(slot->guid, sizeof(slot->guid), guid);

    struct arrival *arrival;
    TAILQ_FOREACH(arrival, &spool->arrivals, in_spool) {
        if (arrival->named)
            continue;
        struct download_origin origin = arrival_origin(arrival);
        download_writer_label(arrival->writer, &origin);
        if (arrival->named && !arrival->stream)
            timer_start(&arrival->nameless, 0);
    }
}

/* CDP may announce a download twice, once for the browser and once for the page. */
void downloads_announce(struct downloads *downloads, const char *guid, const char *name,
                        const char *url)
{
    if (!is_guid(guid))
        return;
    struct announcement *known = spool_find(downloads->spool, guid);
    if (name && !known) {
        spool_add(downloads->spool, guid, name, url);
    } else if (!name && known && !known->over) {
        known->over = true;
        downloads_report_lost(downloads, guid, known->name, known->url,
                              ERROR(ERROR_GUEST_FAILED, "it was cancelled or interrupted"));
    }
}

bool downloads_are_arriving(const struct downloads *downloads)
{
    const struct spool *spool = downloads->spool;
    for (size_t i = 0; i < MIN(spool->announced, ANNOUNCEMENTS_MAX); i++)
        if (!spool->announcements[i].over)
            return true;
    return downloads->writers > 0;
}

struct spool *spool_new(void)
{
    struct spool *spool = NEW(struct spool);
    TAILQ_INIT(&spool->arrivals);
    return spool;
}

void spool_free(struct spool *spool)
{
    struct arrival *arrival;
    TAILQ_FOREACH_SAFE(arrival, &spool->arrivals, in_spool) {
        stream_fail(arrival->stream, ERROR(ERROR_WRONG_STATE, "the session has ended"));
        arrival_free(arrival);
    }
    for (size_t i = 0; i < ANNOUNCEMENTS_MAX; i++) {
        free(spool->announcements[i].name);
        free(spool->announcements[i].url);
    }
    free(spool);
}
