#include "server/egress/injector.h"

#include "common/crypto.h"
#include "common/json.h"
#include "common/percent.h"
#include "common/text.h"

#include <ctype.h>

#define FORM_TYPE "application/x-www-form-urlencoded"
#define OCCURRENCES_MAX 16 /* of one placeholder in a header or body; later ones stay as text */

/* One secret going into one request. */
struct filling {
    const struct secret *secret;
    const char *value;
    unsigned count;
};

bool injector_load(struct injector *injector, const json_t *documents, const json_t *names,
                   struct error *err)
{
    *injector =
        (struct injector){xcalloc(json_object_size(documents) + 1, sizeof(struct secret)), 0};
    const char *name;
    json_t *document;
    json_object_foreach((json_t *)documents, name, document) {
        if (json_array_has_string(names, name) &&
            !secret_parse(&injector->secrets[injector->count++], name, document, err)) {
            injector_free(injector);
            return error_prefix(err, "the secret %s", name);
        }
    }
    return true;
}

void injector_free(struct injector *injector)
{
    for (size_t i = 0; i < injector->count; i++)
        secret_free(&injector->secrets[i]);
    free(injector->secrets);
    *injector = (struct injector){0};
}

const struct secret *injector_find(const struct injector *injector, const char *name)
{
    for (size_t i = 0; i < injector->count; i++)
        if (text_equal(injector->secrets[i].name, name))
            return &injector->secrets[i];
    return NULL;
}

bool injector_guards(const struct injector *injector, const struct host *host)
{
    for (size_t i = 0; i < injector->count; i++)
        if (text_equal(injector->secrets[i].endpoint.host.name, host->name))
            return true;
    return false;
}

void injector_teach(const struct injector *injector, const struct host *host,
                    struct scrubber *scrubber)
{
    for (size_t i = 0; i < injector->count; i++)
        if (!host || text_equal(injector->secrets[i].endpoint.host.name, host->name))
            scrubber_add(scrubber, injector->secrets[i].value);
}

static bool is_word(uint8_t c)
{
    return isupper(c) || isdigit(c) || c == '_';
}

/* The offset of the next placeholder at or after `from` that is a whole word, or `size`. */
static size_t find_placeholder(const uint8_t *text, size_t size, size_t from, const char *word)
{
    size_t length = strlen(word);
    for (const uint8_t *found;
         from < size && (found = memmem(text + from, size - from, word, length)); from++) {
        from = (size_t)(found - text);
        if ((from == 0 || !is_word(found[-1])) &&
            (from + length == size || !is_word(found[length])))
            return from;
    }
    return size;
}

/* Replaces the placeholders in `text` and says whether there were any. */
static bool fill(struct filling *filling, struct buffer *text)
{
    const char *word = filling->secret->placeholder;
    AUTO_BUFFER struct buffer out = {0};
    size_t done = 0;
    for (size_t at; filling->count < OCCURRENCES_MAX &&
                    (at = find_placeholder(text->data, text->length, done, word)) < text->length;) {
        buffer_append(&out, text->data + done, at - done);
        buffer_append_text(&out, filling->value);
        done = at + strlen(word);
        filling->count++;
    }
    buffer_consume(text, done);
    buffer_append(&out, text->data, text->length);
    buffer_clear(text);
    buffer_append(text, out.data, out.length);
    return done > 0;
}

/* `curl -u`, git and pip hide the placeholder in base64. */
static bool fill_basic(struct filling *filling, struct buffer *value, struct scrubber *scrubber)
{
    const size_t skip = strlen("Basic ");
    AUTO_BUFFER struct buffer credentials = {0};
    if (strncasecmp(buffer_text(value), "Basic ", skip) != 0 ||
        !crypto_base64_decode(&credentials, buffer_text(value) + skip, value->length - skip) ||
        !fill(filling, &credentials))
        return false;
    value->length = skip;
    crypto_base64_encode(value, credentials.data, credentials.length);
    scrubber_add(scrubber, buffer_text(value) + skip);
    return true;
}

static void fill_headers(struct filling *filling, const struct injection *injection)
{
    for (size_t i = 0; i < injection->request->header_count; i++) {
        struct http_header *header = &injection->request->headers[i];
        if (strcasecmp(header->name, filling->secret->header) != 0)
            continue;
        AUTO_BUFFER struct buffer value = {0};
        buffer_append_text(&value, header->value);
        if (fill(filling, &value) || fill_basic(filling, &value, injection->scrubber)) {
            free(header->value);
            header->value = xstrdup(buffer_text(&value));
        }
    }
}

static void decode_form_text(struct buffer *out, const uint8_t *text, size_t length)
{
    AUTO_FREE char *spaced = xstrndup((const char *)text, length);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    percent_decode(out, spaced, strlen(spaced));
}

static void fill_pair(struct filling *filling, const uint8_t *pair, size_t size, struct buffer *out)
{
    const uint8_t *equals = memchr(pair, '=', size);
    size_t name_size = equals ? (size_t)(equals - pair) : size;
    AUTO_BUFFER struct buffer name = {0}, value = {0};
    decode_form_text(&name, pair, name_size);
    if (equals && name.length == strlen(filling->secret->field) &&
        text_equal(buffer_text(&name), filling->secret->field))
        decode_form_text(&value, equals + 1, size - name_size - 1);

    if (value.length > 0 && fill(filling, &value)) {
        buffer_append(out, pair, name_size + 1);
        escape_for_form(out, buffer_text(&value));
    } else {
        buffer_append(out, pair, size);
    }
}

static void fill_form(struct filling *filling, const struct buffer *body, struct buffer *out)
{
    for (size_t at = 0; at < body->length; at++) {
        const uint8_t *next = memchr(body->data + at, '&', body->length - at);
        size_t size = next ? (size_t)(next - body->data) - at : body->length - at;
        fill_pair(filling, body->data + at, size, out);
        if (next)
            buffer_put_u8(out, '&');
        at += size;
    }
}

/* A key as it stands, or else keys joined by dots. */
static const char *json_field(const json_t *object, const char *field)
{
    const char *dot = strchr(field, '.');
    if (!dot || json_object_get(object, field))
        return json_get_string(object, field, "");
    return json_field(json_object_getn(object, field, (size_t)(dot - field)), dot + 1);
}

/* Writing the parsed body out again would change its numbers and spacing. So tag each placeholder,
 * parse that to learn which of them lie in the field, and replace those in the original bytes. */
static void fill_json(struct filling *filling, const struct buffer *body, struct buffer *out)
{
    const char *word = filling->secret->placeholder;
    char nonce[17];
    crypto_random_name(nonce, sizeof(nonce));
    size_t offsets[OCCURRENCES_MAX], count = 0, done = 0;
    AUTO_BUFFER struct buffer tagged = {0};
    for (size_t at; count < OCCURRENCES_MAX &&
                    (at = find_placeholder(body->data, body->length, done, word)) < body->length;) {
        buffer_append(&tagged, body->data + done, at - done);
        buffer_printf(&tagged, "<%s%zu>", nonce, at);
        offsets[count++] = at;
        done = at + strlen(word);
    }
    if (count == 0)
        return;
    buffer_append(&tagged, body->data + done, body->length - done);
    json_auto_t *document = json_loadb((char *)tagged.data, tagged.length,
                                       JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    const char *field = json_field(document, filling->secret->field);

    done = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *tag = xasprintf("<%s%zu>", nonce, offsets[i]);
        if (!strstr(field, tag))
            continue;
        buffer_append(out, body->data + done, offsets[i] - done);
        escape_for_json(out, filling->value);
        done = offsets[i] + strlen(word);
        filling->count++;
    }
    buffer_append(out, body->data + done, body->length - done);
}

static bool is_json(const struct http_message *request)
{
    const char *type = http_message_get(request, "Content-Type");
    return http_message_is(request, "Content-Type", "application/json") ||
           (type && memmem(type, strcspn(type, ";"), "+json", strlen("+json")));
}

static bool goes_in_body(const struct secret *secret, const struct attempt *attempt,
                         const struct http_message *request)
{
    return secret->field && endpoint_equal(&secret->endpoint, &attempt->to) &&
           path_surely_matches(&attempt->path, secret->path) &&
           http_message_count(request, "Content-Type") == 1 &&
           (is_json(request) || http_message_is(request, "Content-Type", FORM_TYPE));
}

static void fill_body(struct filling *filling, const struct injection *injection)
{
    AUTO_BUFFER struct buffer out = {0};
    (is_json(injection->request) ? fill_json : fill_form)(filling, injection->body, &out);
    if (filling->count > 0) {
        buffer_clear(injection->body);
        buffer_append(injection->body, out.data, out.length);
    }
}

bool injector_needs_body(const struct injector *injector, const struct attempt *attempt,
                         const struct http_message *request)
{
    for (size_t i = 0; i < injector->count; i++)
        if (goes_in_body(&injector->secrets[i], attempt, request))
            return true;
    return false;
}

void injector_apply(const struct injector *injector, const struct injection *injection)
{
    for (size_t i = 0; i < injector->count; i++) {
        const struct secret *secret = &injector->secrets[i];
        if (!endpoint_equal(&secret->endpoint, &injection->attempt->to))
            continue;
        AUTO_FREE char *value = secret_value(secret, injection->wall_ms);
        struct filling filling = {secret, value, 0};
        if (secret->header)
            fill_headers(&filling, injection);
        else if (goes_in_body(secret, injection->attempt, injection->request))
            fill_body(&filling, injection);
        if (filling.count > 0) {
            scrubber_add(injection->scrubber, value);
            json_array_append_new(injection->used, json_string(secret->name));
        }
    }
}
