#include "server/daemon/archive/bucket.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/percent.h"
#include "common/text.h"
#include "recorder/format/tail.h"
#include "server/daemon/archive/reply.h"
#include "server/daemon/curl/curl.h"

#include <errno.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_MS 5000
#define SILENCE_TIMEOUT_S 30L
#define ANSWER_MAX (4 * MIB)
#define MD5_SIZE 16
#define EMPTY_PAGES_MAX 10000 /* a listing fails after this many in a row */
#define HASH_PIECE (256 * KIB)

struct bucket {
    const struct archive_settings *settings;
    struct credentials *credentials;
    const atomic_bool *stopping;
    CURL *curl;
};

struct exchange {
    struct bucket *bucket;
    const char *verb;
    const char *name; /* NULL for the bucket itself, with `query` */
    const char *query;
    const struct etag *expected;

    /* What is sent, from memory or else from a file. */
    const uint8_t *data;
    int source;
    uint64_t size, sent;
    struct sha256_hex hash;
    uint8_t md5[MD5_SIZE]; /* a bucket with Object Lock takes no object without it */

    /* If `room` is not 0, the body of a successful answer is written to `target`. */
    int target;
    uint64_t room;
    int file_errno;
    long status;
    struct buffer answer;
    struct etag etag;
};

static void exchange_free(struct exchange *exchange)
{
    buffer_free(&exchange->answer);
}

#define AUTO_EXCHANGE CLEANUP(exchange_free)

DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)

struct bucket *bucket_new(const struct archive_settings *settings, struct credentials *credentials,
                          const atomic_bool *stopping)
{
    struct bucket *bucket = NEW(struct bucket);
    *bucket = (struct bucket){settings, credentials, stopping, curl_easy_init()};
    if (!bucket->curl)
        abort();
    return bucket;
}

void bucket_free(struct bucket *bucket)
{
    curl_easy_cleanup(bucket->curl);
    free(bucket);
}

static size_t on_send(char *room, size_t one, size_t count, void *owner)
{
    struct exchange *exchange = owner;
    size_t size = MIN(count, exchange->size - exchange->sent);
    if (exchange->data)
        memcpy(room, exchange->data + exchange->sent, size);
    else if (size && pread(exchange->source, room, size, (off_t)exchange->sent) != (ssize_t)size)
        return CURL_READFUNC_ABORT;
    exchange->sent += size;
    return size;
}

/* libcurl sends the body again if a reused connection turns out to be closed. */
static int on_rewind(void *owner, curl_off_t offset, int origin)
{
    struct exchange *exchange = owner;
    exchange->sent = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

static size_t on_receive(char *data, size_t one, size_t size, void *owner)
{
    struct exchange *exchange = owner;
    if (!exchange->room || curl_status(exchange->bucket->curl) != 200)
        return buffer_append_within(&exchange->answer, data, size, ANSWER_MAX) ? size : 0;
    errno = EFBIG;
    if (size >= exchange->room || !file_write_all(exchange->target, data, size)) {
        exchange->file_errno = errno;
        return 0;
    }
    exchange->room -= size;
    return size;
}

static int on_progress(void *owner, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    const struct bucket *bucket = owner;
    return *bucket->stopping;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const char *value)
{
    AUTO_FREE char *line = value ? xasprintf("%s: %s", name, value) : NULL;
    return line ? curl_slist_append(headers, line) : headers;
}

static struct curl_slist *headers_of(const struct exchange *exchange, const json_t *keys)
{
    const struct etag *expected = exchange->expected;
    struct sha256_hex hash =
        *exchange->hash.text ? exchange->hash : crypto_sha256(exchange->data, exchange->size);
    struct curl_slist *headers = add_header(NULL, "x-amz-content-sha256", hash.text);
    headers = add_header(headers, "x-amz-security-token", json_get_string(keys, "Token", NULL));
    AUTO_BUFFER struct buffer md5 = {0};
    crypto_base64_encode(&md5, exchange->md5, MD5_SIZE);
    if (text_equal(exchange->verb, "PUT"))
        headers = add_header(headers, "Content-MD5", buffer_text(&md5));
    if (expected && *expected->text)
        return add_header(headers, "If-Match", expected->text);
    return add_header(headers, "If-None-Match", expected ? "*" : NULL);
}

static CURLcode transfer(struct exchange *exchange, const json_t *keys)
{
    CURL *curl = exchange->bucket->curl;
    const struct archive_settings *settings = exchange->bucket->settings;
    AUTO_FREE char *url =
        exchange->name
            ? xasprintf("%s/%s%s", settings->bucket_url, settings->prefix, exchange->name)
            : xasprintf("%s?%s", settings->bucket_url, exchange->query);
    AUTO_FREE char *scope = xasprintf("aws:amz:%s:s3", settings->region);
    AUTO_CURL_LIST struct curl_slist *headers = headers_of(exchange, keys);
    curl_prepare(curl, &(struct curl_options){exchange->verb, url, headers, on_receive, exchange,
                                              .connect_timeout_ms = CONNECT_TIMEOUT_MS,
                                              .ca_pem = settings->ca});
    if (settings->ca)
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope);
    curl_easy_setopt(curl, CURLOPT_USERNAME, json_get_string(keys, "AccessKeyId", ""));
    curl_easy_setopt(curl, CURLOPT_PASSWORD, json_get_string(keys, "SecretAccessKey", ""));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange->bucket);
    curl_easy_setopt(curl, CURLOPT_UPLOAD, (long)text_equal(exchange->verb, "PUT"));
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)exchange->size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, exchange);

    CURLcode outcome = curl_easy_perform(curl);
    exchange->status = curl_status(curl);
    text_copy(exchange->etag.text, sizeof(exchange->etag.text),
              curl_response_header(curl, "ETag") ?: "");
    return outcome;
}

static bool perform(struct exchange *exchange, struct error *err)
{
    json_auto_t *keys = credentials_get(exchange->bucket->credentials, err);
    if (!keys) {
        err->code = ERROR_UNAVAILABLE;
        return false;
    }
    CURLcode outcome = transfer(exchange, keys);
    if ((errno = exchange->file_errno))
        return error_errno(err, "cannot store %s from the archive", exchange->name);
    if (outcome != CURLE_OK)
        return error_set(err, ERROR_UNAVAILABLE, "the archive cannot be reached: %s",
                         curl_easy_strerror(outcome));
    long status = exchange->status;
    if (status / 100 == 2)
        return true;

    json_auto_t *reply = reply_parse(exchange->answer.data, exchange->answer.length);
    const char *code = json_get_string(reply, "code", "");
    if (status == 400 || status == 403)
        credentials_invalidate(exchange->bucket->credentials);
    if (exchange->expected && (status == 412 || status == 409))
        return error_set(err, ERROR_CONFLICT, "another server has just changed %s; try again",
                         exchange->name);
    /* Any other 404, as for the bucket or from a proxy, says nothing about the object. */
    if (status == 404 && text_equal(code, "NoSuchKey"))
        return error_set(err, ERROR_NOT_FOUND, "the archive has no %s", exchange->name);
    /* A refusal of this one object must not hold up the others. */
    bool is_too_large = status == 413 || text_equal(code, "EntityTooLarge");
    return error_set(err, is_too_large ? ERROR_TOO_LARGE : ERROR_UNAVAILABLE,
                     "the archive answers %ld %.60s: %.200s", status, code,
                     json_get_string(reply, "message", "it gives no reason"));
}

bool bucket_get(struct bucket *bucket, const char *name, struct buffer *out, struct etag *etag,
                struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {bucket, "GET", name};
    *etag = (struct etag){0};
    if (!perform(&exchange, err))
        return false;
    buffer_append(out, exchange.answer.data, exchange.answer.length);
    *etag = exchange.etag;
    return true;
}

bool bucket_put(struct bucket *bucket, const char *name, const void *data, size_t size,
                const struct etag *expected, struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {
        bucket, "PUT", name, .expected = expected, .data = data, .size = size,
    };
    EVP_Digest(data, size, exchange.md5, NULL, EVP_md5(), NULL);
    if (perform(&exchange, err))
        return true;
    /* Some stores have no conditional writes. */
    return expected && exchange.status == 501 && bucket_put(bucket, name, data, size, NULL, err);
}

bool bucket_delete(struct bucket *bucket, const char *name, struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {bucket, "DELETE", name};
    return perform(&exchange, err) || err->code == ERROR_NOT_FOUND;
}

bool bucket_download(struct bucket *bucket, const char *name, int fd, uint64_t limit,
                     struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {bucket, "GET", name, .target = fd, .room = limit + 1};
    return perform(&exchange, err);
}

static bool hash_source(struct exchange *exchange, struct error *err)
{
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *hash = crypto_sha256_start();
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *md5 = EVP_MD_CTX_new();
    EVP_DigestInit(md5, EVP_md5());
    AUTO_FREE uint8_t *piece = xmalloc(HASH_PIECE);
    for (uint64_t done = 0; done < exchange->size && !*exchange->bucket->stopping;) {
        size_t size = MIN(HASH_PIECE, exchange->size - done);
        if (pread(exchange->source, piece, size, (off_t)done) != (ssize_t)size)
            return error_errno(err, "cannot read the file for %s", exchange->name);
        EVP_DigestUpdate(hash, piece, size);
        EVP_DigestUpdate(md5, piece, size);
        done += size;
    }
    exchange->hash = crypto_sha256_finish(hash);
    EVP_DigestFinal(md5, exchange->md5, NULL);
    return tail_is_at(exchange->source, exchange->size) ||
           error_set(err, ERROR_CONFLICT, "the file for %s has just changed", exchange->name);
}

bool bucket_upload(struct bucket *bucket, const char *name, int fd, uint64_t size,
                   struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {bucket, "PUT", name, .source = fd, .size = size};
    return hash_source(&exchange, err) && perform(&exchange, err);
}

/* A page begins at the last one's `token`, or without one after the key `after`. */
static json_t *list_page(struct bucket *bucket, const char *prefix, const char *after,
                         const char *token, struct error *err)
{
    /* The parameters are sorted and escaped as the signature requires, because older versions of
     * libcurl sign the query as it is. */
    AUTO_BUFFER struct buffer query = {0};
    if (token) {
        buffer_append_text(&query, "continuation-token=");
        percent_encode(&query, token, PERCENT_UNRESERVED);
    }
    buffer_append_text(&query, token ? "&list-type=2&prefix=" : "list-type=2&prefix=");
    percent_encode(&query, prefix, PERCENT_UNRESERVED);
    if (!token) {
        buffer_append_text(&query, "&start-after=");
        percent_encode(&query, after, PERCENT_UNRESERVED);
    }

    AUTO_EXCHANGE struct exchange exchange = {bucket, "GET", .query = buffer_text(&query)};
    if (!perform(&exchange, err))
        return NULL;
    json_auto_t *page = reply_parse(exchange.answer.data, exchange.answer.length);
    if (page && !json_object_get(page, "code"))
        return STEAL(page);
    error_set(err, ERROR_UNAVAILABLE, "the archive's list is not one of S3's");
    return NULL;
}

bool bucket_list(struct bucket *bucket, const char *folder, const char *after,
                 bool (*on_name)(void *owner, const char *name), void *owner, struct error *err)
{
    AUTO_FREE char *prefix = xasprintf("%s%s", bucket->settings->prefix, folder);
    AUTO_FREE char *last = xasprintf("%s%s", prefix, after);
    json_auto_t *token = NULL;
    for (int empty_pages = 0; empty_pages < EMPTY_PAGES_MAX;) {
        json_auto_t *page = list_page(bucket, prefix, last, json_string_value(token), err);
        if (!page)
            return false;
        empty_pages++;
        size_t i;
        json_t *item;
        json_array_foreach(json_object_get(page, "keys"), i, item) {
            const char *key = json_string_value(item);
            if (!text_after(key, prefix) || strcmp(key, last) <= 0)
                continue;
            if (!on_name(owner, text_after(key, prefix)))
                return true;
            text_replace(&last, key);
            empty_pages = 0;
        }
        if (!json_get_boolean(page, "truncated", false))
            return true;
        json_t *next = json_object_get(page, "token");
        if (empty_pages && (!next || json_equal(next, token)))
            break;
        json_replace(&token, json_incref(next));
    }
    return error_set(err, ERROR_UNAVAILABLE,
                     "the archive's list says that it goes on, and does not");
}
