#include "server/worker/egress/override.h"

#include "common/text.h"
#include "server/worker/egress/form.h"

#define TWICE "the method is overridden twice"
#define PLAIN_FORM "application/x-www-form-urlencoded"

static const char *const NAMES[] = {"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"};

static bool take(struct exchange *exchange, const char *method, struct error *err)
{
    char upper[sizeof(exchange->method_override)];
    text_copy(upper, sizeof(upper), method);
    text_make_upper(upper);
    if (exchange->attempt.method_override && !text_equal(upper, exchange->method_override))
        return error_set(err, ERROR_BAD_REQUEST, TWICE);
    text_copy(exchange->method_override, sizeof(exchange->method_override), upper);
    exchange->attempt.method_override = exchange->method_override;
    return true;
}

bool override_read_headers(struct exchange *exchange, struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++) {
        const char *value = http_message_get(&exchange->request, NAMES[i]);
        count += http_message_count(&exchange->request, NAMES[i]);
        if (value && !take(exchange, value, err))
            return false;
    }
    return count <= 1 || error_set(err, ERROR_BAD_REQUEST, TWICE);
}

void override_remove(struct http_message *trailers)
{
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++)
        http_message_remove(trailers, NAMES[i]);
}

static bool read_form(struct exchange *exchange, const char *type, const struct buffer *fields,
                      struct error *err)
{
    AUTO_FORM struct form form = {0};
    for (bool is_form = fields->length && form_open(&form, type, fields);
         is_form && form_next(&form);)
        if (text_equal(buffer_text(&form.name), "_method") && form.value.length &&
            !take(exchange, buffer_text(&form.value), err))
            return false;
    return true;
}

bool override_read_parameters(struct exchange *exchange, struct error *err)
{
    const char *mark = strchr(exchange->target, '?');
    const char *type = http_message_get(&exchange->request, "Content-Type");
    AUTO_BUFFER struct buffer query = {0};
    buffer_append_text(&query, mark ? mark + 1 : "");
    return read_form(exchange, PLAIN_FORM, &query, err) &&
           read_form(exchange, type ? type : PLAIN_FORM, &exchange->body, err);
}

bool override_matters(const struct exchange *exchange, const struct policy *policy)
{
    static const char *const METHODS[] = {"PUT", "PATCH", "DELETE"};
    struct attempt attempt = exchange->attempt;
    for (size_t i = 0; text_equal(attempt.method, "POST") && i < ARRAY_SIZE(METHODS); i++) {
        attempt.method_override = METHODS[i];
        if (verdict_reach(policy, &attempt).index != exchange->verdict.index)
            return true;
    }
    return false;
}

bool override_needs_body(const struct exchange *exchange, const struct policy *policy)
{
    const char *type = http_message_get(&exchange->request, "Content-Type");
    AUTO_FORM struct form form = {0};
    return form_open(&form, type ? type : PLAIN_FORM, NULL) && override_matters(exchange, policy);
}
