#include "server/cli/client.h"

#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"

#include <curl/curl.h>

#define DEFAULT_URL "http://127.0.0.1:7700"
#define ANSWER_LIMIT (256 * MIB)

DEFINE_CLEANUP(CURL, curl_easy_cleanup)
DEFINE_CLEANUP(struct curl_slist, curl_slist_free_all)

struct answer {
    CURL *curl;
    FILE *file; /* takes the body of a success, if given */
    struct buffer text;
};

static bool succeeded(CURL *curl)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status / 100 == 2;
}

static size_t on_body(char *data, size_t size, size_t count, void *owner)
{
    struct answer *answer = owner;
    if (answer->file && succeeded(answer->curl))
        return fwrite(data, 1, count, answer->file);
    return buffer_append_within(&answer->text, data, count, ANSWER_LIMIT) ? count : 0;
}

static bool read_refusal(struct answer *answer, const char *url, struct error *err)
{
    json_auto_t *body = json_parse(buffer_text(&answer->text), answer->text.length, err);
    if (!json_object_get(body, "error"))
        return error_set(err, ERROR_INTERNAL, "%s is not Deskbox's API; check DESKBOX_URL", url);
    error_from_json(err, json_object_get(body, "error"));
    return false;
}

static bool exchange(const char *verb, const char *path, const json_t *body, struct answer *answer,
                     struct error *err)
{
    const char *base = getenv("DESKBOX_URL"), *token = getenv("DESKBOX_TOKEN");
    base = base && *base ? base : DEFAULT_URL;
    if (!token || !*token)
        return error_set(err, ERROR_UNAUTHORIZED,
                         "set DESKBOX_TOKEN; the first one is in the data folder's admin.token");
    AUTO_FREE char *url =
        xasprintf("%.*s%s", (int)strlen(base) - text_ends_with(base, "/"), base, path);
    AUTO_FREE char *bearer =
        xasprintf("Authorization: Bearer %.*s", (int)strcspn(token, "\r\n"), token);
    AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    CLEANUP(curl_slist_free_all_cleanup)
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, bearer), "Content-Type: application/json");
    CLEANUP(curl_easy_cleanup_cleanup) CURL *curl = answer->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, verb);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    if (text)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text);

    CURLcode status = curl_easy_perform(curl);
    if (status != CURLE_OK)
        return error_set(err, ERROR_INTERNAL, "%s: %s", base, curl_easy_strerror(status));
    return succeeded(curl) || read_refusal(answer, base, err);
}

json_t *client_call(const char *verb, const char *path, json_t *body, struct error *err)
{
    struct answer answer = {0};
    json_t *result = exchange(verb, path, body, &answer, err)
                         ? json_parse(buffer_text(&answer.text), answer.text.length, err)
                         : NULL;
    buffer_free(&answer.text);
    json_decref(body);
    return result;
}

json_t *client_list(const char *path, struct error *err)
{
    json_auto_t *items = json_array();
    AUTO_FREE char *page_path = xstrdup(path);
    for (;;) {
        json_auto_t *page = client_call("GET", page_path, NULL, err);
        if (!page)
            return NULL;
        json_array_extend(items, json_object_get(page, "items"));
        const char *next = json_get_string(page, "next", NULL);
        if (!next)
            return json_pack("{sO}", "items", items);
        AUTO_FREE char *cursor = client_escape(next);
        free(page_path);
        page_path = xasprintf("%s%ccursor=%s", path, strchr(path, '?') ? '&' : '?', cursor);
    }
}

bool client_download(const char *path, FILE *out, struct error *err)
{
    struct answer answer = {.file = out};
    bool whole = exchange("GET", path, NULL, &answer, err);
    buffer_free(&answer.text);
    return whole && (fflush(out) == 0 || error_errno(err, "writing"));
}

char *client_escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    char *copy = xstrdup(escaped);
    curl_free(escaped);
    return copy;
}

bool client_wants_json(int *argc, char **argv)
{
    int kept = 0;
    for (int i = 0; i < *argc; i++)
        if (!text_equal(argv[i], "--json"))
            argv[kept++] = argv[i];
    argv[kept] = NULL;
    bool found = kept < *argc;
    *argc = kept;
    return found;
}

/* Text from a guest or a page must not drive the terminal. */
static char *cell_of(const json_t *value)
{
    if (!value || json_is_null(value))
        return xstrdup("-");
    char *text = json_is_string(value) ? xstrdup(json_string_value(value))
                                       : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    text_make_printable(text);
    return text;
}

static void print_table(const json_t *rows, const char *columns)
{
    size_t count = json_array_size(rows) + 1;
    AUTO_FREE struct buffer *lines = xcalloc(count, sizeof(*lines));
    AUTO_FREE char *names = xstrdup(columns);
    int start = 0;
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        size_t widest = 0;
        for (size_t i = 0; i < count; i++) {
            AUTO_FREE char *cell =
                i ? cell_of(json_object_get(json_array_get(rows, i - 1), name)) : xstrdup(name);
            buffer_printf(&lines[i], "%*s%s", start - (int)lines[i].length, "", cell);
            widest = MAX(widest, lines[i].length);
        }
        start = (int)widest + 2;
    }
    for (size_t i = 0; i < count; i++) {
        puts(buffer_text(&lines[i]));
        buffer_free(&lines[i]);
    }
}

static void print_fields(const json_t *object, const char *columns)
{
    AUTO_FREE char *names = xstrdup(columns);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        AUTO_FREE char *cell = cell_of(json_object_get(object, name));
        if (json_object_get(object, name))
            printf("%-12s %s\n", name, cell);
    }
}

int client_finish(json_t *answer, const struct error *err, bool as_json, const char *columns)
{
    json_auto_t *owned = answer;
    if (!owned) {
        log_error("%s", err->message);
        return EXIT_FAILURE;
    }
    if (as_json || !columns) {
        json_dumpf(owned, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (json_object_get(owned, "items")) {
        print_table(json_object_get(owned, "items"), columns);
    } else {
        print_fields(owned, columns);
    }
    return EXIT_SUCCESS;
}
