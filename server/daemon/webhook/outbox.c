#include "server/daemon/webhook/outbox.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "common/timer.h"
#include "server/daemon/curl/curl.h"
#include "server/daemon/store/tables.h"

#include <inttypes.h>

#define TIMEOUT_MS 5000
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 30000

struct webhook_outbox {
    uv_loop_t *loop;
    const struct config *config;
    struct database *database;
    int64_t count;
    int64_t delivered; /* the number of the last row that was delivered */
    struct timer next;
    int64_t pause_ms; /* 0 unless the last try failed */
    bool closed;

    /* The delivery under way. */
    json_t *row; /* [number, event] */
    CURL *curl;
    CURLcode outcome;
    long status;
};

static char *signature_header(const char *key, const char *body)
{
    int64_t now = clock_wall_ms() / 1000;
    AUTO_FREE char *signed_text = xasprintf("%" PRId64 ".%s", now, body);
    return xasprintf("Deskbox-Signature: t=%" PRId64 ",v1=%s", now,
                     crypto_hmac(key, strlen(key), signed_text).text);
}

static void deliver(void *owner)
{
    struct webhook_outbox *outbox = owner;
    const struct config *config = outbox->config;
    AUTO_BUFFER struct buffer body = {0};
    json_write(&body, json_array_get(outbox->row, 1));
    AUTO_FREE char *signature = signature_header(config->webhook_key, buffer_text(&body));
    AUTO_CURL_LIST struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), signature);
    curl_prepare(outbox->curl, &(struct curl_options){
                                   .url = config->webhook_url, headers, .timeout_ms = TIMEOUT_MS});
    curl_easy_setopt(outbox->curl, CURLOPT_POSTFIELDS, buffer_text(&body));
    outbox->outcome = curl_easy_perform(outbox->curl);
    outbox->status = curl_status(outbox->curl);
}

static void back_off(struct webhook_outbox *outbox, const char *why)
{
    if (!outbox->pause_ms)
        log_warning("events wait for the webhook: %s", why);
    outbox->pause_ms = MIN(MAX(2 * outbox->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
}

static void schedule(struct webhook_outbox *outbox)
{
    if (!outbox->closed && !outbox->row && !timer_running(&outbox->next))
        timer_start(&outbox->next, (uint64_t)outbox->pause_ms);
}

static void on_delivered(void *owner)
{
    struct webhook_outbox *outbox = owner;
    json_auto_t *row = STEAL(outbox->row);
    if (outbox->outcome != CURLE_OK || outbox->status / 100 != 2) {
        AUTO_FREE char *answer = xasprintf("its receiver answers %ld", outbox->status);
        back_off(outbox, outbox->outcome ? curl_easy_strerror(outbox->outcome) : answer);
        schedule(outbox);
        return;
    }
    if (outbox->pause_ms)
        log_info("the webhook takes events again");
    outbox->pause_ms = 0;
    outbox->delivered = json_integer_value(json_array_get(row, 0));
    outbox->count = MAX(outbox->count - 1, 0);
    store_outbox_remove(outbox->database, outbox->delivered);
    schedule(outbox);
}

static void on_next(void *owner)
{
    struct webhook_outbox *outbox = owner;
    struct error err;
    bool all_stored = database_apply_deferred(outbox->database);
    outbox->row = store_outbox_next(outbox->database, outbox->delivered, &err);
    if (outbox->row) {
        background_run(outbox->loop, deliver, on_delivered, outbox);
    } else if (all_stored && err.code == ERROR_NOT_FOUND) {
        outbox->count = 0;
    } else {
        back_off(outbox, "the database cannot be used");
        schedule(outbox);
    }
}

struct webhook_outbox *webhook_outbox_new(uv_loop_t *loop, const struct config *config,
                                          struct database *database)
{
    struct webhook_outbox *outbox = NEW(struct webhook_outbox);
    *outbox = (struct webhook_outbox){loop, config, database, store_outbox_count(database),
                                      .curl = curl_easy_init()};
    timer_init(&outbox->next, loop, on_next, outbox);
    schedule(outbox);
    return outbox;
}

void webhook_outbox_close(struct webhook_outbox *outbox)
{
    outbox->closed = true;
    timer_free(&outbox->next);
}

void webhook_outbox_free(struct webhook_outbox *outbox)
{
    curl_easy_cleanup(outbox->curl);
    free(outbox);
}

void webhook_outbox_add(struct webhook_outbox *outbox, json_t *event)
{
    outbox->count++;
    store_outbox_add(outbox->database, event);
    schedule(outbox);
}

int64_t webhook_outbox_count(const struct webhook_outbox *outbox)
{
    return outbox->count;
}
