#include "server/webhook.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/log.h"
#include "common/text.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <openssl/hmac.h>

#define QUEUE_LIMIT 256
#define TIMEOUT_S 5L
#define ATTEMPTS 3

struct webhook {
    uv_loop_t *loop;
    const char *url, *key;
    json_t *queue;
    struct buffer body; /* of the delivery under way */
    uv_work_t work;
};

struct webhook *webhook_new(uv_loop_t *loop, const char *url, const char *key)
{
    struct webhook *webhook = NEW(struct webhook);
    *webhook = (struct webhook){loop, url, key, json_array(), .work.data = webhook};
    return webhook;
}

void webhook_close(struct webhook *webhook)
{
    if (webhook)
        json_array_clear(webhook->queue);
}

void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    json_decref(webhook->queue);
    buffer_free(&webhook->body);
    free(webhook);
}

static char *signature_header(const char *key, const char *body)
{
    int64_t now = clock_wall_ms() / 1000;
    AUTO_FREE char *signed_text = xasprintf("%" PRId64 ".%s", now, body);
    uint8_t mac[SHA256_SIZE];
    struct sha256_hex hex;
    HMAC(EVP_sha256(), key, (int)strlen(key), (uint8_t *)signed_text, strlen(signed_text), mac,
         NULL);
    text_from_bytes(hex.text, mac, sizeof(mac));
    return xasprintf("Deskbox-Signature: t=%" PRId64 ",v1=%s", now, hex.text);
}

static size_t discard(char *data, size_t size, size_t count, void *owner)
{
    return size * count;
}

static void deliver(uv_work_t *work)
{
    struct webhook *webhook = work->data;
    const char *body = buffer_text(&webhook->body);
    AUTO_FREE char *signature = signature_header(webhook->key, body);
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    headers = curl_slist_append(headers, signature);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, webhook->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_S);

    CURLcode status = curl_easy_perform(curl);
    for (int attempt = 1; status != CURLE_OK && attempt < ATTEMPTS; attempt++)
        status = curl_easy_perform(curl);
    if (status != CURLE_OK)
        log_warning("the webhook missed an event: %s", curl_easy_strerror(status));
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
}

static void deliver_next(uv_work_t *work, int status)
{
    struct webhook *webhook = work->data;
    buffer_clear(&webhook->body);
    if (json_array_size(webhook->queue) == 0)
        return;
    json_write(&webhook->body, json_array_get(webhook->queue, 0));
    json_array_remove(webhook->queue, 0);
    uv_queue_work(webhook->loop, work, deliver, deliver_next);
}

void webhook_send(struct webhook *webhook, const json_t *event)
{
    if (!webhook)
        return;
    if (json_array_size(webhook->queue) >= QUEUE_LIMIT) {
        log_warning("the webhook missed an event: %d are waiting for it", QUEUE_LIMIT);
        return;
    }
    json_array_append(webhook->queue, (json_t *)event);
    if (webhook->body.length == 0)
        deliver_next(&webhook->work, 0);
}
