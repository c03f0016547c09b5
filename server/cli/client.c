#include "server/cli/client.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/percent.h"
#include "common/text.h"
#include "server/cli/config.h"
#include "server/cli/progress.h"

#include <errno.h>

#define DEFAULT_URL "http://127.0.0.1:7700"
#define UNREACHABLE "cannot reach "
#define ANSWER_LIMIT (256 * MIB)
#define CONNECT_TIMEOUT_MS 10000
#define TICK_MS 900 /* libcurl calls back each second while nothing moves */

struct exchange {
    const struct client_request *request;
    struct progress progress;
    int64_t ticked_ms;
    int write_errno;
    struct buffer answer;
    CURL *curl;
};

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *client_url(void)
{
    const char *url = setting("DESKBOX_URL");
    return url ? xstrndup(url, strlen(url) - text_ends_with(url, "/")) : xstrdup(DEFAULT_URL);
}

char *client_token(struct error *err)
{
    const char *token = setting("DESKBOX_TOKEN");
    if (token) {
        /* The token is often read from a file, so drop any byte order mark and white space. */
        token += text_bom_size(token, strlen(token));
        token += strspn(token, " \t\r\n");
        return xstrndup(token, strcspn(token, " \t\r\n"));
    }

    /* The local admin token is used only with the default URL, so it never goes to another server
     * by accident. */
    AUTO_FREE char *folder = config_default_data_folder();
    AUTO_FREE char *path = xasprintf("%s/admin.token", folder);
    AUTO_BUFFER struct buffer text = {0};
    if (!setting("DESKBOX_URL") && file_read_text(AT_FDCWD, path, KIB, &text, err))
        return xstrdup(buffer_text(&text));
    error_set(err, ERROR_UNAUTHORIZED,
              "set DESKBOX_TOKEN; the first one is in the data folder's admin.token");
    return NULL;
}

static size_t on_body(char *data, size_t size, size_t count, void *owner)
{
    struct exchange *exchange = owner;
    const struct client_request *request = exchange->request;
    if (!request->download || curl_status(exchange->curl) / 100 != 2)
        return buffer_append_within(&exchange->answer, data, count, ANSWER_LIMIT) ? count : 0;
    if (request->hash)
        EVP_DigestUpdate(request->hash, data, count);
    size_t written = fwrite(data, 1, count, request->download);
    exchange->write_errno = written < count ? errno : 0;
    return written;
}

static int on_progress(void *owner, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    struct exchange *exchange = owner;
    const struct client_request *request = exchange->request;
    if (request->on_tick && clock_monotonic_ms() - exchange->ticked_ms >= TICK_MS) {
        request->on_tick(request->owner);
        exchange->ticked_ms = clock_monotonic_ms();
    }
    if (request->in_background)
        return request->cancelled && *request->cancelled;
    if (sent < to_send)
        progress_show(&exchange->progress, (uint64_t)sent, (uint64_t)to_send);
    else
        progress_show(&exchange->progress, (uint64_t)got, (uint64_t)to_get);
    return 0;
}

/* An orderly close would wait behind the bytes that the server is not reading yet. */
static int reset_on_close(void *owner, curl_socket_t fd, curlsocktype purpose)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return CURL_SOCKOPT_OK;
}

static bool read_refusal(struct exchange *exchange, const char *base, struct error *err)
{
    long status = curl_status(exchange->curl);
    json_auto_t *body = json_parse(buffer_text(&exchange->answer), exchange->answer.length, err);
    if (json_object_get(body, "error"))
        error_from_json(err, json_object_get(body, "error"));
    else if (status >= 502 && status <= 504)
        error_set(err, ERROR_INTERNAL, UNREACHABLE "%s: a proxy answered %ld", base, status);
    else
        error_set(err, ERROR_INTERNAL, "%s is not Deskbox's API; check DESKBOX_URL", base);
    return false;
}

static bool read_failure(struct exchange *exchange, CURLcode status, const char *base,
                         struct error *err)
{
    if (exchange->write_errno)
        return error_set(err, ERROR_INTERNAL, "cannot write: %s", strerror(exchange->write_errno));
    if (text_after(base, "ws://") || text_after(base, "wss://"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "DESKBOX_URL takes the server's address, such as " DEFAULT_URL
                         ", and not that of a WebSocket");
    return error_set(err, ERROR_INTERNAL, UNREACHABLE "%s: %s; %s", base,
                     curl_easy_strerror(status),
                     status == CURLE_PEER_FAILED_VERIFICATION
                         ? "DESKBOX_CA_FILE can name the certificate's issuer"
                         : "is the server running, and DESKBOX_URL right?");
}

char *client_address(const char *path)
{
    AUTO_FREE char *base = client_url();
    AUTO_BUFFER struct buffer url = {0};
    buffer_printf(&url, "%s%s", base, path);
    if (setting("DESKBOX_PROJECT")) {
        AUTO_FREE char *project = client_escape(setting("DESKBOX_PROJECT"));
        buffer_printf(&url, "%cproject=%s", strchr(path, '?') ? '&' : '?', project);
    }
    return xstrdup(buffer_text(&url));
}

const char *client_ca_file(void)
{
    return setting("DESKBOX_CA_FILE");
}

CURL *client_curl(const char *path, struct curl_options options)
{
    AUTO_FREE char *url = client_address(path);
    options.url = url;
    options.connect_timeout_ms = CONNECT_TIMEOUT_MS;
    options.use_signals = true;
    CURL *curl = curl_easy_init();
    curl_prepare(curl, &options);
    if (client_ca_file())
        curl_easy_setopt(curl, CURLOPT_CAINFO, client_ca_file());
    return curl;
}

static bool perform(struct exchange *exchange, struct error *err)
{
    const struct client_request *request = exchange->request;
    AUTO_FREE char *token = request->token ? xstrdup(request->token) : client_token(err);
    if (!token)
        return false;
    AUTO_FREE char *base = client_url();
    AUTO_FREE char *bearer = xasprintf("Authorization: Bearer %s", token);
    AUTO_FREE char *text = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL;
    exchange->progress = progress_start(request->upload     ? "Sending"
                                        : request->download ? "Fetching"
                                                            : "Waiting for the server");
    AUTO_CURL_LIST struct curl_slist *headers = curl_slist_append(NULL, bearer);
    AUTO_CURL CURL *curl = exchange->curl = client_curl(
        request->path, (struct curl_options){request->verb, .headers = headers, on_body, exchange});
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, (long)request->in_background);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (text) {
        curl_slist_append(headers, "Content-Type: application/json");
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text);
    } else if (request->upload) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, reset_on_close);
        curl_easy_setopt(curl, CURLOPT_READDATA, request->upload);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload_size);
    }

    CURLcode status = curl_easy_perform(curl);
    progress_end(&exchange->progress);
    if (status == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, ERROR_CANCELLED, "the transfer was stopped");
    if (status != CURLE_OK)
        return read_failure(exchange, status, base, err);
    return curl_status(curl) / 100 == 2 || read_refusal(exchange, base, err);
}

json_t *client_send(const struct client_request *request, struct error *err)
{
    struct exchange exchange = {request, .ticked_ms = clock_monotonic_ms()};
    bool done = perform(&exchange, err);
    AUTO_BUFFER struct buffer answer = exchange.answer;
    if (!done)
        return NULL;
    if (request->download)
        return fflush(request->download) == 0 || error_errno(err, "cannot write") ? json_object()
                                                                                  : NULL;
    json_t *result = json_parse(buffer_text(&answer), answer.length, err);
    if (!result)
        error_set(err, ERROR_INTERNAL, "the answer is not JSON; check DESKBOX_URL");
    return result;
}

/* Logs the warnings of an answer that may be incomplete, and returns the answer. */
static json_t *with_warnings(json_t *answer)
{
    const json_t *missing = json_object_get(answer, "missing_nodes");
    for (size_t i = 0; i < json_array_size(missing); i++)
        log_warning("the node %s did not answer", json_string_value(json_array_get(missing, i)));
    if (json_get_string(answer, "warning", NULL))
        log_warning("%s", json_get_string(answer, "warning", NULL));
    return answer;
}

json_t *client_call(const char *verb, const char *path, json_t *body, struct error *err)
{
    json_auto_t *owned = body;
    return with_warnings(client_send(&(struct client_request){verb, path, owned}, err));
}

json_t *client_upload(const char *path, FILE *in, uint64_t size, struct error *err)
{
    return client_send(&(struct client_request){"PUT", path, .upload = in, size}, err);
}

static void add_page(json_t *list, json_t *page)
{
    json_array_extend(json_object_get(list, "items"), json_object_get(page, "items"));
    json_object_del(list, "next");
    if (json_array_size(json_object_get(list, "missing_nodes")) == 0)
        json_object_del(list, "missing_nodes");
    json_object_update_missing(list, page);
}

json_t *client_list(const char *path, struct error *err)
{
    json_auto_t *list = client_send(&(struct client_request){"GET", path}, err);
    for (const char *next; (next = json_get_string(list, "next", NULL));) {
        AUTO_FREE char *cursor = client_escape(next);
        AUTO_FREE char *page_path =
            xasprintf("%s%ccursor=%s", path, strchr(path, '?') ? '&' : '?', cursor);
        json_auto_t *page = client_send(&(struct client_request){"GET", page_path}, err);
        if (!page)
            return NULL;
        add_page(list, page);
    }
    json_object_del(list, "next");
    return with_warnings(STEAL(list));
}

bool client_download(const char *path, FILE *out, struct error *err)
{
    json_auto_t *done = client_send(&(struct client_request){"GET", path, .download = out}, err);
    return done;
}

bool client_unreachable(const struct error *err)
{
    return err->code == ERROR_INTERNAL && text_after(err->message, UNREACHABLE);
}

char *client_escape(const char *text)
{
    AUTO_BUFFER struct buffer escaped = {0};
    percent_encode(&escaped, text, PERCENT_UNRESERVED);
    return xstrdup(buffer_text(&escaped));
}
