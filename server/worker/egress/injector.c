#include "server/worker/egress/injector.h"

#include "common/crypto.h"
#include "common/json.h"
#include "common/percent.h"
#include "common/text.h"
#include "server/worker/egress/form.h"
#include "server/worker/egress/placeholder.h"

#define OCCURRENCES_MAX 16 /* of one placeholder in a header or body; later ones stay as text */

/* One secret going into one request. */
struct filling {
    const struct injector *injector;
    const struct injection *injection;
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

bool injector_has_host(const struct injector *injector, const struct host *host)
{
    for (size_t i = 0; i < injector->count; i++)
        if (text_equal(injector->secrets[i].endpoint.host.name, host->name))
            return true;
    return false;
}

void injector_add_values(const struct injector *injector, const struct host *host,
                         struct scrubber *scrubber)
{
    for (size_t i = 0; i < injector->count; i++) {
        const struct secret *secret = &injector->secrets[i];
        /* Skip values that could occur by chance. A one-time code could, but its TOTP key
         * cannot. */
        if ((!host || text_equal(secret->endpoint.host.name, host->name)) &&
            (!secret->is_word || secret->totp_key.length))
            scrubber_add(scrubber, secret->name, secret->value);
    }
}

/* Replaces the placeholders in `text` and says whether there were any. */
static bool fill(struct filling *filling, struct buffer *text)
{
    const char *word = filling->secret->placeholder;
    AUTO_BUFFER struct buffer out = {0};
    size_t done = 0;
    for (size_t at; filling->count < OCCURRENCES_MAX &&
                    (at = placeholder_find(text->data, text->length, done, word)) < text->length;) {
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
static bool fill_basic(struct filling *filling, struct buffer *value)
{
    const size_t skip = strlen("Basic ");
    AUTO_BUFFER struct buffer credentials = {0};
    if (strncasecmp(buffer_text(value), "Basic ", skip) != 0 ||
        !crypto_base64_decode(&credentials, buffer_text(value) + skip, value->length - skip) ||
        !fill(filling, &credentials))
        return false;
    value->length = skip;
    crypto_base64_encode(value, credentials.data, credentials.length);
    scrubber_add(filling->injection->scrubber, filling->secret->name, buffer_text(value) + skip);
    return true;
}

static void fill_headers(struct filling *filling)
{
    const struct injection *injection = filling->injection;
    for (size_t i = 0; i < injection->request->header_count; i++) {
        struct http_header *header = &injection->request->headers[i];
        if (strcasecmp(header->name, filling->secret->header) != 0)
            continue;
        AUTO_BUFFER struct buffer value = {0};
        buffer_append_text(&value, header->value);
        if (fill(filling, &value) || fill_basic(filling, &value)) {
            text_replace(&header->value, buffer_text(&value));
            header->has_secret = true;
        }
    }
}

static bool is_bound_to(const struct secret *secret, const struct attempt *attempt)
{
    return secret->field && endpoint_equal(&secret->endpoint, &attempt->to) &&
           path_surely_matches(&attempt->path, secret->path);
}

/* Whether the field holds just this secret's placeholder, cut short by the field's `maxlength`, and
 * could not be another secret's. */
static bool is_cut_placeholder(const struct filling *filling, const void *text, size_t length)
{
    const struct injector *injector = filling->injector;
    for (const struct secret *other = injector->secrets;
         other < injector->secrets + injector->count; other++) {
        bool competes = length == strlen(other->placeholder) ||
                        (is_bound_to(other, filling->injection->attempt) &&
                         text_equal(other->field, filling->secret->field));
        if (other != filling->secret && competes &&
            placeholder_starts_with(other->placeholder, text, length))
            return false;
    }
    return length < strlen(filling->secret->placeholder) &&
           placeholder_starts_with(filling->secret->placeholder, text, length);
}

static void fill_form(struct filling *filling, struct form *form, struct buffer *out)
{
    const struct buffer *body = form->body;
    size_t done = 0;
    while (form_next(form)) {
        if (form->name.length != strlen(filling->secret->field) ||
            !text_equal(buffer_text(&form->name), filling->secret->field))
            continue;
        if (is_cut_placeholder(filling, form->value.data, form->value.length)) {
            buffer_clear(&form->value);
            buffer_append_text(&form->value, filling->secret->placeholder);
        }
        if (!fill(filling, &form->value))
            continue;
        buffer_append(out, body->data + done, form->value_start - done);
        done = form->value_end;
        if (!form_write_value(form, buffer_text(&form->value), out)) {
            filling->count = 0;
            return;
        }
    }
    buffer_append(out, body->data + done, body->length - done);
}

/* Looks `field` up as a literal key, or else as a path of keys joined by dots. */
static const char *json_field(const json_t *object, const char *field)
{
    const char *dot = strchr(field, '.');
    if (!dot || json_object_get(object, field))
        return json_get_string(object, field, "");
    return json_field(json_object_getn(object, field, (size_t)(dot - field)), dot + 1);
}

static json_t *parse_body(const struct buffer *body)
{
    return json_loadb((char *)body->data, body->length,
                      JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
}

/* The offset of the next `word` at or after `from`, or the body's length. */
static size_t find_word(const struct buffer *body, size_t from, const char *word, bool is_cut)
{
    if (!is_cut)
        return placeholder_find(body->data, body->length, from, word);
    AUTO_FREE char *quoted = xasprintf("\"%s\"", word);
    const uint8_t *found = memmem(body->data + from, body->length - from, quoted, strlen(quoted));
    return found ? (size_t)(found + 1 - body->data) : body->length;
}

/* Writing the parsed body out again would change its numbers and spacing. So tag each placeholder,
 * parse that to learn which of them lie in the field, and replace those in the original bytes. */
static void fill_json(struct filling *filling, const struct buffer *body, struct buffer *out)
{
    json_auto_t *given = parse_body(body);
    const char *text = json_field(given, filling->secret->field);
    bool is_cut = is_cut_placeholder(filling, text, strlen(text));
    const char *word = is_cut ? text : filling->secret->placeholder;
    char nonce[17];
    crypto_random_name(nonce, sizeof(nonce));
    size_t offsets[OCCURRENCES_MAX], count = 0, done = 0;
    AUTO_BUFFER struct buffer tagged = {0};
    for (size_t at;
         count < OCCURRENCES_MAX && (at = find_word(body, done, word, is_cut)) < body->length;) {
        buffer_append(&tagged, body->data + done, at - done);
        buffer_printf(&tagged, "<%s%zu>", nonce, at);
        offsets[count++] = at;
        done = at + strlen(word);
    }
    if (count == 0)
        return;
    buffer_append(&tagged, body->data + done, body->length - done);
    json_auto_t *document = parse_body(&tagged);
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

static bool open_form(struct form *form, const struct http_message *request,
                      const struct buffer *body)
{
    const char *type = http_message_get(request, "Content-Type");
    return form_open(form, type ? type : "", body);
}

static bool goes_in_body(const struct secret *secret, const struct attempt *attempt,
                         const struct http_message *request)
{
    AUTO_FORM struct form form = {0};
    return is_bound_to(secret, attempt) && http_message_count(request, "Content-Type") == 1 &&
           (is_json(request) || open_form(&form, request, NULL));
}

static void fill_body(struct filling *filling)
{
    const struct injection *injection = filling->injection;
    AUTO_BUFFER struct buffer out = {0};
    AUTO_FORM struct form form = {0};
    if (open_form(&form, injection->request, injection->body))
        fill_form(filling, &form, &out);
    else
        fill_json(filling, injection->body, &out);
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
        struct filling filling = {injector, injection, secret, value, 0};
        if (secret->header)
            fill_headers(&filling);
        else if (injection->body->length &&
                 goes_in_body(secret, injection->attempt, injection->request))
            fill_body(&filling);
        if (filling.count > 0) {
            scrubber_add(injection->scrubber, secret->name, value);
            json_array_append_new(injection->used, json_string(secret->name));
        }
    }
}

/* Finds a secret of this host that was not injected although its placeholder, whole or cut short,
 * is in `text`. */
static const struct secret *find_unfilled(const struct injector *injector,
                                          const struct injection *injection, const void *text,
                                          size_t size)
{
    AUTO_BUFFER struct buffer plain = {0};
    percent_decode(&plain, text, size);
    for (size_t at = 0, length;
         (at = placeholder_next(plain.data, plain.length, at, &length)) < plain.length;
         at += length) {
        const struct secret *unfilled = NULL;
        bool excused = false;
        for (size_t i = 0; i < injector->count; i++) {
            const struct secret *secret = &injector->secrets[i];
            bool is_whole = length == strlen(secret->placeholder);
            if (!placeholder_starts_with(secret->placeholder, plain.data + at, length))
                continue;
            if (json_array_has_string(injection->used, secret->name))
                excused |= is_whole;
            else if (text_equal(secret->endpoint.host.name, injection->attempt->to.host.name) &&
                     (!unfilled || is_whole))
                unfilled = secret;
        }
        if (unfilled && !excused)
            return unfilled;
    }
    return NULL;
}

static bool refuse_unfilled(const struct secret *secret, const char *place, const char *name,
                            struct error *err)
{
    AUTO_FREE char *where = secret_explain(secret);
    return error_set(err, ERROR_POLICY_DENIED,
                     "%s%.60s holds the placeholder of the secret %s, or the start of it, and %s",
                     place, name, secret->name, where);
}

bool injector_check_filled(const struct injector *injector, const struct injection *injection,
                           struct error *err)
{
    const struct http_message *request = injection->request;
    const struct secret *secret =
        find_unfilled(injector, injection, request->target, strlen(request->target));
    if (secret)
        return refuse_unfilled(secret, "its URL", "", err);
    for (size_t i = 0; i < request->header_count; i++) {
        const struct http_header *header = &request->headers[i];
        /* Skip Cookie and Referer: a page may store a typed placeholder there, and every later
         * request would be refused. */
        if (strcasecmp(header->name, "Cookie") != 0 && strcasecmp(header->name, "Referer") != 0 &&
            (secret = find_unfilled(injector, injection, header->value, strlen(header->value))))
            return refuse_unfilled(secret, "its header ", header->name, err);
    }
    secret = find_unfilled(injector, injection, injection->body->data, injection->body->length);
    if (!secret)
        return true;
    AUTO_FORM struct form form = {0};
    for (bool is_form = open_form(&form, request, injection->body); is_form && form_next(&form);)
        if (find_unfilled(injector, injection, form.value.data, form.value.length) == secret)
            return refuse_unfilled(secret, "its field ", buffer_text(&form.name), err);
    return refuse_unfilled(secret, "its body", "", err);
}
