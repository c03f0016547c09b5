/* Handles what follows a CONNECT, or a transparent connection's head: TLS to relay or to terminate,
 * plain HTTP, or any protocol where the verdict allows that. */
#include "server/worker/egress/connection.h"

#include "common/guest_network.h"
#include "common/text.h"
#include "server/worker/egress/client_hello.h"

#define METHOD_MAX 32
#define SSH_GREETING "SSH-"

/* Answers the CONNECT. If there is no upstream yet, each request inside is checked separately. */
void tunnel_accept(struct connection *connection)
{
    static const char ESTABLISHED[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    bool answered = connection->exchange.replying;
    if (!answered && connection->transparent) {
        transport_write(connection->guest, &(uint8_t){GUEST_CONNECTED}, 1);
        connection->awaits_guest = true;
    } else if (!answered) {
        transport_write(connection->guest, ESTABLISHED, strlen(ESTABLISHED));
    }
    connection->exchange.replying = true;
    connection->bound = connection->exchange.attempt.to;
    connection_enter(connection, CONNECTION_OPENING);
}

static void decrypt(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;
    struct error err = {.message = "cannot set up TLS"};
    SSL *tls = SSL_new(proxy->guest_tls);
    if (!tls || !host_certificates_present(&proxy->hosts, tls, connection->bound.host.name, &err)) {
        SSL_free(tls);
        return connection_refuse(connection, REFUSAL_UNREACHABLE, "%s.", err.message);
    }
    SSL_set_accept_state(tls);
    transport_start_tls(connection->guest, tls);
    connection->decrypted = true;
    connection_reset(connection);
}

static void check_hello(struct connection *connection)
{
    const struct buffer *input = &connection->guest->input;
    const struct host *wanted = &connection->bound.host;
    struct host named;
    enum parse_status status = client_hello_server_name(input->data, input->length, &named);
    if (status == PARSE_NEED_MORE)
        return;
    if (status == PARSE_ERROR)
        connection_refuse(connection, REFUSAL_DENIED,
                          "The tunnel to %s does not start with a valid TLS hello.", wanted->name);
    else if (named.name[0] ? !text_equal(named.name, wanted->name) : !wanted->address.family)
        connection_refuse(connection, REFUSAL_DENIED,
                          "The tunnel is to %s, but its TLS hello names %s.", wanted->name,
                          named.name[0] ? named.name : "no server");
    else if (connection->upstream.transport)
        connection_enter(connection, CONNECTION_RELAYING);
    else
        decrypt(connection);
}

static void refuse_protocol(struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    const char *advice =
        exchange->inspected || connection->ssh
            ? "The host is inspected, for a secret or a rule, so the proxy must read what it gets."
        : connection->bound.port == PORT_HTTPS
            ? "On port 443, other protocols need a rule whose host is an address."
            : "Other protocols need a rule that names this host and this port.";
    connection_refuse(connection, REFUSAL_DENIED,
                      "The connection to %s carries neither TLS nor HTTP. %s",
                      endpoint_format(&connection->bound, 0).text, advice);
}

/* Whether the input starts with a method and a space. */
static enum parse_status find_method(const struct buffer *input)
{
    for (size_t i = 0; i < MIN(input->length, METHOD_MAX); i++) {
        uint8_t c = input->data[i];
        if (c == ' ')
            return PARSE_DONE;
        if ((c < 'A' || c > 'Z') && c != '-' && c != '\r' && c != '\n')
            return PARSE_ERROR;
    }
    return input->length < METHOD_MAX ? PARSE_NEED_MORE : PARSE_ERROR;
}

static bool greets_as_ssh(const struct buffer *input)
{
    return input->length >= strlen(SSH_GREETING) &&
           memcmp(input->data, SSH_GREETING, strlen(SSH_GREETING)) == 0;
}

/* A host that is inspected, such as a forge with a secret, may have an SSH server too. Nothing is
 * sent until the site has shown that it is one, so no request can reach a web server unread. */
static void check_ssh_server(struct connection *connection, const struct transport *site)
{
    if (greets_as_ssh(&site->input))
        connection_enter(connection, CONNECTION_RELAYING);
    else if (site->input.length >= strlen(SSH_GREETING) || site->ended)
        refuse_protocol(connection);
}

static void check_protocol(struct connection *connection)
{
    const struct buffer *input = &connection->guest->input;
    if (input->data[0] == TLS_HANDSHAKE_RECORD)
        return check_hello(connection);

    enum parse_status status = find_method(input);
    if (status == PARSE_DONE) { /* as browsers do for ws:// */
        connection->upstream.plan.mode = DIAL_HTTP;
        connection_reset(connection);
    } else if (status == PARSE_NEED_MORE) {
        return;
    } else if (connection->exchange.inspected && connection->exchange.verdict.any_protocol &&
               !connection->deferred.kind && greets_as_ssh(input)) {
        connection->ssh = true;
        connection_enter(connection, CONNECTION_DECIDING);
    } else {
        refuse_protocol(connection);
    }
}

/* A browser opens connections that it never uses, and a web server may answer those with a 408. */
static bool may_be_unused(const struct connection *connection)
{
    return connection->from == EGRESS_FROM_BROWSER || port_is_web(connection->bound.port);
}

static void choose_protocol(struct connection *connection)
{
    const struct transport *site = connection->upstream.transport;
    bool any_protocol = site && connection->exchange.verdict.any_protocol;
    if (any_protocol && connection->ssh)
        check_ssh_server(connection, site);
    else if (any_protocol)
        connection_enter(connection, CONNECTION_RELAYING);
    else if (connection->guest->input.length > 0)
        check_protocol(connection);
    else if (site && site->input.length > 0 && !may_be_unused(connection))
        refuse_protocol(connection);
}

void tunnel_open(struct connection *connection)
{
    struct transport *guest = connection->guest;
    if (connection->awaits_guest && guest->input.length > 0) {
        buffer_consume(&guest->input, 1);
        connection->awaits_guest = false;
    }
    if (!connection->awaits_guest)
        choose_protocol(connection);
    if (connection->state == CONNECTION_OPENING && guest->ended)
        connection_enter(connection, CONNECTION_CLOSED);
}

/* A program that waits for an inspected host to speak first would otherwise never learn why. */
void tunnel_expire(struct connection *connection)
{
    if (!may_be_unused(connection) && (connection->exchange.inspected || connection->ssh))
        refuse_protocol(connection);
    else
        connection_enter(connection, CONNECTION_CLOSED);
}

/* Sends `data` on, and says whether this direction is finished. */
static bool relay(const struct transport *from, struct transport *to, struct buffer *data)
{
    transport_drain(to, data);
    if (from->ended)
        transport_end(to);
    return to->write_closed || (from->ended && transport_flushed(to));
}

void tunnel_relay(struct connection *connection)
{
    struct transport *guest = connection->guest, *site = connection->upstream.transport;
    struct scrubber *scrubber = &connection->exchange.scrubber;
    /* Only a WebSocket to a secret's host has masks, and so only its frames are searched. */
    bool searched = scrubber->masks, sent = false, received = false;
    AUTO_BUFFER struct buffer frames = {0};
    if (!transport_congested(site)) {
        if (searched && !masking_pass_guest_frames(connection, &frames))
            return;
        sent = relay(guest, site, searched ? &frames : &guest->input);
    }
    if (!transport_congested(guest)) {
        if (searched) {
            scrubber_pass_frames(scrubber, &site->input, &frames);
            masking_report(connection);
        }
        received = relay(site, guest, searched ? &frames : &site->input);
    }
    if (sent && received)
        connection_enter(connection, CONNECTION_CLOSED);
}
