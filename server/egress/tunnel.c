/* What follows a CONNECT: TLS to pass on or to end here, plain HTTP, or bytes for an address. */
#include "server/egress/passage.h"

#include "common/text.h"
#include "server/egress/client_hello.h"

/* Without an upstream, the requests inside are read one by one. */
void tunnel_accept(struct passage *passage)
{
    static const char ESTABLISHED[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    conduit_write(passage->guest, ESTABLISHED, strlen(ESTABLISHED));
    passage->exchange.replying = true;
    passage->bound = passage->exchange.attempt.to;
    bool any_protocol = passage->upstream.conduit && passage->exchange.verdict.by_address;
    passage_enter(passage, any_protocol ? PASSAGE_RELAYING : PASSAGE_OPENING);
}

static void decrypt(struct passage *passage)
{
    struct proxy *proxy = passage->proxy;
    struct error err = {.message = "cannot set up TLS"};
    SSL *tls = SSL_new(proxy->guest_tls);
    if (!tls || !authority_impersonate(proxy->authority, tls, passage->bound.host.name, &err)) {
        SSL_free(tls);
        return passage_refuse(passage, REFUSAL_UNREACHABLE, "%s.", err.message);
    }
    SSL_set_accept_state(tls);
    conduit_start_tls(passage->guest, tls);
    passage->decrypted = true;
    passage_reset(passage);
}

static void check_hello(struct passage *passage)
{
    const struct buffer *input = &passage->guest->input;
    const struct host *wanted = &passage->bound.host;
    struct host named;
    enum parse_status status = client_hello_server_name(input->data, input->length, &named);
    if (status == PARSE_NEED_MORE)
        return;
    if (status == PARSE_ERROR)
        passage_refuse(passage, REFUSAL_DENIED,
                       "The tunnel to %s does not start with a valid TLS hello.", wanted->name);
    else if (named.name[0] ? !text_equal(named.name, wanted->name) : !wanted->address.family)
        passage_refuse(passage, REFUSAL_DENIED, "The tunnel is to %s, but its TLS hello names %s.",
                       wanted->name, named.name[0] ? named.name : "no server");
    else if (passage->upstream.conduit)
        passage_enter(passage, PASSAGE_RELAYING);
    else
        decrypt(passage);
}

void tunnel_open(struct passage *passage)
{
    const struct conduit *guest = passage->guest;
    if (guest->input.length > 0 && guest->input.data[0] == TLS_HANDSHAKE_RECORD) {
        check_hello(passage);
    } else if (guest->input.length > 0) { /* as browsers do for ws:// */
        passage->upstream.plan.mode = DIAL_HTTP;
        passage_reset(passage);
    }
    if (passage->state == PASSAGE_OPENING && guest->ended)
        passage_enter(passage, PASSAGE_CLOSED);
}

/* Sends `data` on, and says whether this direction is finished. */
static bool relay(const struct conduit *from, struct conduit *to, struct buffer *data)
{
    conduit_drain(to, data);
    if (from->ended)
        conduit_end(to);
    return to->deaf || (from->ended && conduit_flushed(to));
}

void tunnel_relay(struct passage *passage)
{
    struct conduit *guest = passage->guest, *site = passage->upstream.conduit;
    struct scrubber *scrubber = &passage->exchange.scrubber;
    /* Only a WebSocket to a secret's host has these. */
    bool searched = scrubber->masks, sent = false, received = false;
    AUTO_BUFFER struct buffer frames = {0};
    if (!conduit_congested(site)) {
        if (searched && !masking_pass_guest_frames(passage, &frames))
            return;
        sent = relay(guest, site, searched ? &frames : &guest->input);
    }
    if (!conduit_congested(guest)) {
        if (searched) {
            scrubber_pass_frames(scrubber, &site->input, &frames);
            masking_report(passage);
        }
        received = relay(site, guest, searched ? &frames : &site->input);
    }
    if (sent && received)
        passage_enter(passage, PASSAGE_CLOSED);
}
