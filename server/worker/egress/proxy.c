#include "server/worker/egress/connection.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/worker/egress/alpn.h"
#include "server/worker/egress/placeholder.h"

static bool take_policy(struct proxy *proxy, struct policy *policy, const json_t *secrets,
                        struct error *err)
{
    struct injector injector;
    CLEANUP(upstream_proxy_free) struct upstream_proxy gateway;
    if (!policy_upstream_proxy(policy, secrets, &gateway, err) ||
        !injector_load(&injector, secrets, policy_secrets(policy), err))
        return false;
    dialler_set_policy_gateway(&proxy->dialler, &gateway);
    injector_free(&proxy->injector);
    proxy->injector = injector;
    injector_add_values(&injector, NULL, &proxy->scrubber);
    policy_ref(policy);
    policy_unref(proxy->policy);
    proxy->policy = policy;
    return true;
}

bool proxy_set_authority(struct proxy *proxy, const char *authority_pem, struct error *err)
{
    struct authority *authority = authority_from_pem(authority_pem, err);
    if (!authority)
        return false;
    host_certificates_free(&proxy->hosts);
    proxy->hosts = (struct host_certificates){.authority = authority};
    return true;
}

static bool set_up_inspection(struct proxy *proxy, const char *authority_pem, struct error *err)
{
    proxy->guest_tls = SSL_CTX_new(TLS_server_method());
    if (!proxy->guest_tls)
        return error_set(err, ERROR_INTERNAL, "cannot set up TLS");
    SSL_CTX_set_min_proto_version(proxy->guest_tls, TLS1_2_VERSION);
    SSL_CTX_set_options(proxy->guest_tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(proxy->guest_tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(proxy->guest_tls, 0);
    alpn_accept_both(proxy->guest_tls);
    return proxy_set_authority(proxy, authority_pem, err);
}

struct proxy *proxy_new(uv_loop_t *loop, const struct proxy_config *config,
                        const struct proxy_ops *ops, void *owner, struct error *err)
{
    struct proxy *proxy = NEW(struct proxy);
    *proxy = (struct proxy){
        .loop = loop,
        .ops = ops,
        .owner = owner,
        .connection_limit = config->connections,
        .remembered = json_object(),
        .visits = json_object(),
        .http1_sites = json_object(),
    };
    proxy->scrubber.masks = &proxy->masks;
    TAILQ_INIT(&proxy->connections);
    TAILQ_INIT(&proxy->questions);
    if (dialler_init(&proxy->dialler, loop, config->own_port, config->upstream_ca,
                     config->upstream_proxy, err) &&
        take_policy(proxy, config->policy, config->secrets, err) &&
        set_up_inspection(proxy, config->authority_pem, err))
        return proxy;
    proxy_free(proxy);
    return NULL;
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &proxy->connections, link) {
        connection_enter(connection, CONNECTION_CLOSED);
        connection_advance(connection);
    }
    dialler_free(&proxy->dialler);
    host_certificates_free(&proxy->hosts);
    SSL_CTX_free(proxy->guest_tls);
    injector_free(&proxy->injector);
    scrubber_free(&proxy->scrubber);
    policy_unref(proxy->policy);
    json_decref(proxy->remembered);
    json_decref(proxy->visits);
    json_decref(proxy->http1_sites);
    free(proxy);
}

static bool read_destination(const json_t *head, struct endpoint *to, struct error *err)
{
    const char *text = json_get_string(head, "to", "");
    return endpoint_parse(text, strlen(text), HOST_FROM_WIRE, 0, to, err);
}

void proxy_accept(struct proxy *proxy, struct stream *stream, const json_t *head)
{
    bool browser = text_equal(json_get_string(head, "from", NULL), "browser");
    struct connection *connection =
        connection_start(proxy, stream, browser ? EGRESS_FROM_BROWSER : EGRESS_FROM_SHELL);
    if (!json_object_get(head, "to") || connection->state != CONNECTION_IDLE)
        return;

    struct endpoint to;
    struct error err;
    if (!read_destination(head, &to, &err))
        return connection_refuse(connection, REFUSAL_MALFORMED, "Malformed destination: %s.",
                                 err.message);
    connection->transparent = true;
    connection->exchange.attempt.to = to;
    connection_enter(connection, CONNECTION_DECIDING);
    connection_advance(connection);
}

/* In two rounds, so that every old question is withdrawn before one is asked again. */
static void review(struct proxy *proxy, enum egress_source from)
{
    struct connection *connection;
    TAILQ_FOREACH(connection, &proxy->connections, link)
        if (from == EGRESS_FROM_ANY || from == connection->from)
            admission_review(connection);
    TAILQ_FOREACH_SAFE(connection, &proxy->connections, link)
        connection_advance(connection);
}

bool proxy_set_policy(struct proxy *proxy, struct policy *policy, const json_t *secrets,
                      struct error *err)
{
    if (!take_policy(proxy, policy, secrets, err))
        return false;
    json_object_clear(proxy->remembered);
    json_object_clear(proxy->visits);
    review(proxy, EGRESS_FROM_ANY);
    return true;
}

void proxy_block_shell(struct proxy *proxy, bool blocked)
{
    proxy->shell_blocked = blocked;
    if (blocked)
        review(proxy, EGRESS_FROM_SHELL);
}

char *proxy_typeable_secret(struct proxy *proxy, const char *name, const char *page_url,
                            struct error *err)
{
    const struct secret *secret = injector_find(&proxy->injector, name);
    struct url page;
    if (!secret) {
        error_set(
            err, ERROR_POLICY_DENIED,
            "secret: this session has no secret of that name; list it in the policy's \"secrets\"");
    } else if (!secret->typeable) {
        error_set(err, ERROR_POLICY_DENIED,
                  "secret: %s is not typeable; type the text %s where its value belongs", name,
                  secret->placeholder);
    } else if (!page_url || !url_parse(page_url, HOST_FROM_WIRE, &page, err) || !page.secure ||
               !endpoint_equal(&page.endpoint, &secret->endpoint)) {
        error_set(err, ERROR_POLICY_DENIED,
                  "secret: %s can be typed only while the focused page is on https://%s", name,
                  endpoint_format(&secret->endpoint, PORT_HTTPS).text);
    } else {
        /* Once typed, the value is in the guest, so mask it in results even if it is a common
         * word. */
        if (!secret->is_login_name)
            scrubber_add(&proxy->scrubber, name, secret->value);
        return secret_value(secret, clock_wall_ms());
    }
    return NULL;
}

const char *proxy_find_typeable(const struct proxy *proxy, const char *text, size_t *at,
                                size_t *length)
{
    const struct secret *first = NULL;
    size_t size = *at = strlen(text);
    for (size_t i = 0; i < proxy->injector.count; i++) {
        const struct secret *secret = &proxy->injector.secrets[i];
        size_t found =
            secret->typeable ? placeholder_find(text, size, 0, secret->typed_placeholder) : size;
        if (found < *at) {
            *at = found;
            first = secret;
        }
    }
    *length = first ? strlen(first->typed_placeholder) : 0;
    return first ? first->name : NULL;
}

char *proxy_explain_secrets(const struct proxy *proxy)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < proxy->injector.count; i++) {
        const struct secret *secret = &proxy->injector.secrets[i];
        AUTO_FREE char *where = secret_explain(secret);
        buffer_printf(&text, "%sWrite %s for the secret %s; %s.", i ? " " : "", secret->placeholder,
                      secret->name, where);
        if (secret->typeable && !text_equal(secret->typed_placeholder, secret->placeholder))
            buffer_printf(&text, " If a field refuses that, type %s.", secret->typed_placeholder);
    }
    return text.length ? xstrdup(buffer_text(&text)) : NULL;
}

bool proxy_scrub(struct proxy *proxy, struct buffer *out, const void *data, size_t size)
{
    if (size == 0)
        return false;
    buffer_append(out, data, size);
    return scrubber_mask(&proxy->scrubber, out->data + out->length - size, size);
}

size_t proxy_longest_secret(const struct proxy *proxy, bool *spans_lines)
{
    return scrubber_longest(&proxy->scrubber, spans_lines);
}

json_t *proxy_scrubbed(struct proxy *proxy, json_t *value)
{
    if (!proxy || scrubber_is_empty(&proxy->scrubber))
        return NULL;
    json_auto_t *copy = json_deep_copy(value);
    return scrubber_mask_json(&proxy->scrubber, copy) ? STEAL(copy) : NULL;
}
