/* Masks secrets in a site's replies, and refuses later requests that contain those masks. Only
 * pages are masked: a file is delivered unchanged or refused. */
#include "server/worker/egress/connection.h"

#include "common/text.h"

bool masking_applies(const struct connection *connection)
{
    return injector_has_host(&connection->proxy->injector, &connection->exchange.attempt.to.host);
}

static char *names_found(const struct scrubber *scrubber)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < json_array_size(scrubber->found); i++)
        buffer_printf(&names, "%s%s", i ? " and " : "",
                      json_string_value(json_array_get(scrubber->found, i)));
    return xstrdup(buffer_text(&names));
}

void masking_report(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    if (json_array_size(exchange->scrubber.found) == exchange->secrets_reported)
        return;
    exchange->secrets_reported = json_array_size(exchange->scrubber.found);
    AUTO_FREE char *names = names_found(&exchange->scrubber);
    json_t *message =
        json_sprintf("A reply from %s held the value of the secret %s, which is masked with "
                     "asterisks. They are not the site's text, so do not copy or save them.",
                     exchange->attempt.to.host.name, names);
    connection_report(
        connection, "secret.masked",
        json_pack("{so so}", "secrets", json_copy(exchange->scrubber.found), "message", message));
}

static bool type_has(const struct http_message *response, const char *part)
{
    const char *type = http_message_get(response, "Content-Type");
    AUTO_FREE char *bare = type ? xstrndup(type, strcspn(type, ";")) : NULL;
    return bare && strcasestr(bare, part);
}

static bool is_file(const struct exchange *exchange)
{
    const struct http_message *response = &exchange->response;
    if (http_message_is(response, "Content-Disposition", "attachment"))
        return true;
    if (response->status / 100 != 2 || type_has(response, "html") || type_has(response, "script") ||
        type_has(response, "text/css") || type_has(response, "text/event-stream") ||
        grpc_has_messages(response))
        return false;
    /* APIs use these types too, so they count as files only for a GET of a name with an
     * extension. */
    bool may_be_answer = type_has(response, "json") || type_has(response, "/xml") ||
                         type_has(response, "+xml") || type_has(response, "text/plain") ||
                         !http_message_get(response, "Content-Type");
    const char *name = strrchr(exchange->attempt.path.plain, '/');
    return !may_be_answer ||
           (text_equal(exchange->request.method, "GET") && name && strchr(name, '.'));
}

/* Masks either the headers whose values the browser sends back (Set-Cookie and Location) or all the
 * others. A masked cookie would go back with every request, so its header is emptied. */
static void mask_headers(struct scrubber *scrubber, struct http_message *response, bool sent_back)
{
    for (size_t i = 0; i < response->header_count; i++) {
        struct http_header *header = &response->headers[i];
        bool is_cookie = strcasecmp(header->name, "Set-Cookie") == 0;
        if ((is_cookie || strcasecmp(header->name, "Location") == 0) != sent_back)
            continue;
        grpc_mask_header(scrubber, header);
        scrubber_mask(scrubber, header->name, strlen(header->name));
        if (scrubber_mask(scrubber, header->value, strlen(header->value)) && is_cookie)
            *header->value = '\0';
    }
}

void masking_pass_head(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct http_message *response = &exchange->response;
    struct scrubber *scrubber = &exchange->scrubber;
    const struct injector *injector = &connection->proxy->injector;
    if (scrubber_is_empty(scrubber))
        return;
    if (response->reason)
        scrubber_mask(scrubber, response->reason, strlen(response->reason));
    mask_headers(scrubber, response, false);

    /* Sites keep a login name in a cookie or a redirect and need it back, so do not mask it
     * there. */
    exchange->head_needles = json_copy(scrubber->needles);
    for (size_t i = 0; i < injector->count; i++)
        if (injector->secrets[i].is_login_name)
            scrubber_forget(scrubber, injector->secrets[i].name);
    mask_headers(scrubber, response, true);
    json_object_update(scrubber->needles, exchange->head_needles);
    masking_report(connection);

    exchange->reply_is_file = !response->is_websocket && is_file(exchange);
    if (!exchange->reply_is_file)
        return;
    for (size_t i = 0; i < injector->count; i++)
        if (injector->secrets[i].is_word)
            scrubber_forget(scrubber, injector->secrets[i].name);
    json_array_clear(scrubber->found);
    exchange->secrets_reported = 0;
    scrubber->masks = NULL;
}

/* A compressed message is passed on as it is, or not at all. */
static bool check_compressed(struct connection *connection, struct error *err)
{
    struct exchange *exchange = &connection->exchange;
    json_auto_t *found = json_array();
    struct scrubber searcher = {.needles = exchange->scrubber.needles, .found = found};
    AUTO_BUFFER struct buffer content = {0};
    if (!grpc_inflate(&exchange->compressed, &content, err))
        return false;
    if (!scrubber_mask(&searcher, content.data, content.length))
        return true;
    AUTO_FREE char *names = names_found(&searcher);
    return error_set(err, ERROR_POLICY_DENIED, "holds the value of the secret %s", names);
}

/* Takes the bytes of compressed messages out of `piece`, and puts back each that is whole and has
 * been searched. */
static bool hold_compressed(struct connection *connection, struct buffer *piece, bool last,
                            struct error *err)
{
    struct grpc_reader *messages = &connection->exchange.site_messages;
    struct buffer *held = &connection->exchange.compressed;
    AUTO_BUFFER struct buffer arrived = *piece;
    *piece = (struct buffer){0};
    for (size_t size; arrived.length > 0; buffer_consume(&arrived, size)) {
        size = grpc_step(messages, arrived.data, arrived.length);
        if (!messages->compressed) {
            buffer_append(piece, arrived.data, size);
            continue;
        }
        if (connection->proxy->held_bytes + size > HELD_BODIES_MAX ||
            !buffer_append_within(held, arrived.data, size, HELD_BODY_MAX))
            return error_set(err, ERROR_TOO_LARGE, "is over 8 MiB, or 32 MiB are held already");
        connection->proxy->held_bytes += size;
        if (!grpc_between_messages(messages))
            continue;
        if (!check_compressed(connection, err))
            return false;
        buffer_append(piece, held->data, held->length);
        connection->proxy->held_bytes -= held->length;
        buffer_free(held);
    }
    return !last || held->length == 0 || error_set(err, ERROR_BAD_REQUEST, "is cut short");
}

static void mask_trailers(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct scrubber scrubber = {.needles = exchange->head_needles,
                                .found = exchange->scrubber.found,
                                .masks = &connection->proxy->masks};
    mask_headers(&scrubber, exchange->response.trailers, false);
    mask_headers(&scrubber, exchange->response.trailers, true);
}

bool masking_pass(struct connection *connection, struct buffer *piece, bool last)
{
    struct exchange *exchange = &connection->exchange;
    bool has_messages = exchange->head_needles && grpc_has_messages(&exchange->response);
    struct error err;
    if (has_messages && !hold_compressed(connection, piece, last, &err)) {
        connection_refuse(connection, REFUSAL_DENIED,
                          "A compressed message from %s %s, so it is not delivered. Call without "
                          "compression.",
                          exchange->attempt.to.host.name, err.message);
        return false;
    }
    /* The client may wait for a message's last byte before it says more, so none is kept back. */
    scrubber_pass(&exchange->scrubber, piece,
                  last || (has_messages && exchange->response.framing != HTTP_FRAMING_LENGTH &&
                           grpc_between_messages(&exchange->site_messages)));
    if (!exchange->reply_is_file || json_array_size(exchange->scrubber.found) == 0) {
        if (exchange->response.trailers && exchange->head_needles)
            mask_trailers(connection);
        masking_report(connection);
        return true;
    }
    AUTO_FREE char *names = names_found(&exchange->scrubber);
    connection_refuse(connection, REFUSAL_DENIED,
                      "A file from %s holds the value of the secret %s. That may not enter the "
                      "computer, and masking it would change the file, so it is not delivered.",
                      exchange->attempt.to.host.name, names);
    return false;
}

bool masking_allows(struct connection *connection, const void *piece, size_t size, bool last)
{
    struct exchange *exchange = &connection->exchange;
    if (!masking_applies(connection) ||
        !masks_find(&connection->proxy->masks, &exchange->mask_search, piece, size, last))
        return true;
    connection_refuse(
        connection, REFUSAL_DENIED,
        "A request to %s holds the asterisks that masked a secret, and the site would "
        "store them in place of its own text. Take them out, or ask a person to make "
        "this change.",
        exchange->attempt.to.host.name);
    return false;
}

bool masking_allows_body(struct connection *connection, const struct buffer *piece)
{
    struct exchange *exchange = &connection->exchange;
    bool has_messages = grpc_has_messages(&exchange->request);
    for (size_t at = 0; has_messages && at < piece->length;)
        at += grpc_step(&exchange->guest_messages, piece->data + at, piece->length - at);
    /* A site acts on each message as it comes, so a mask at its end cannot wait for the next. */
    return masking_allows(connection, piece->data, piece->length,
                          exchange->request.done ||
                              (has_messages && grpc_between_messages(&exchange->guest_messages)));
}

bool masking_pass_guest_frames(struct connection *connection, struct buffer *out)
{
    struct websocket_reader *frames = &connection->exchange.guest_frames;
    struct buffer *input = &connection->guest->input;
    AUTO_BUFFER struct buffer payload = {0};
    while (input->length > 0 && websocket_pass_header(frames, input, out)) {
        websocket_peek_payload(frames, input, &payload);
        if (!masking_allows(connection, payload.data, payload.length, frames->remaining == 0))
            return false;
        buffer_append(out, input->data, payload.length);
        buffer_consume(input, payload.length);
    }
    return true;
}
