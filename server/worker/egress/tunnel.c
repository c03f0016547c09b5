/* Handles what follows a CONNECT: TLS to relay or to terminate, plain HTTP, or any protocol if a
 * rule allows the address. */
#include "server/worker/egress/connection.h"

#include "common/text.h"
#include "server/worker/egress/client_hello.h"

/* Answers the CONNECT. If there is no upstream yet, each request inside is checked separately. */
void tunnel_accept(struct connection *connection)
{
    static const char ESTABLISHED[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    transport_write(connection->guest, ESTABLISHED, strlen(ESTABLISHED));
    connection->exchange.replying = true;
    connection->bound = connection->exchange.attempt.to;
    bool any_protocol = connection->upstream.transport && connection->exchange.verdict.by_address;
    connection_enter(connection, any_protocol ? CONNECTION_RELAYING : CONNECTION_OPENING);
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

void tunnel_open(struct connection *connection)
{
    const struct transport *guest = connection->guest;
    if (guest->input.length > 0 && guest->input.data[0] == TLS_HANDSHAKE_RECORD) {
        check_hello(connection);
    } else if (guest->input.length > 0) { /* as browsers do for ws:// */
        connection->upstream.plan.mode = DIAL_HTTP;
        connection_reset(connection);
    }
    if (connection->state == CONNECTION_OPENING && guest->ended)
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
