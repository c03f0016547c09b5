/* The proxy's internals. A `struct connection` is one connection from the guest, together with its
 * upstream, which is the socket to the site. It is a state machine: after any event,
 * connection_advance() runs the current state's step until the state stops changing.
 *
 *   IDLE -> DECIDING -> [HOLDING] -> [ASKING] -> DIALLING -+-> FORWARDING -> IDLE or RELAYING
 *     ^                                                    +-> OPENING ---> RELAYING (a tunnel)
 *     +--------------- requests inside a CONNECT --------------+
 *
 * Only connection_advance() frees a connection, so a step may close it and go on using it. */
#pragma once

#include "common/json.h"
#include "common/list.h"
#include "common/timer.h"
#include "policy/verdict.h"
#include "server/worker/egress/dial.h"
#include "server/worker/egress/host_certificates.h"
#include "server/worker/egress/injector.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/egress/refusal.h"

#define APPROVAL_ID_SIZE 96

struct proxy {
    uv_loop_t *loop;
    const struct proxy_ops *ops;
    void *owner;
    struct policy *policy;
    struct injector injector;
    struct scrubber scrubber; /* for events and results: every value that the session ever had */
    struct masks masks;
    struct dialler dialler;
    struct host_certificates hosts;
    SSL_CTX *guest_tls;
    bool shell_blocked;

    TAILQ_HEAD(, connection) connections;
    size_t connection_count, connection_limit;
    size_t held_bytes; /* the total size of all held request bodies */
    TAILQ_HEAD(, proxy_question) questions;
    json_t *remembered; /* {"host:port": true} */
    json_t *visits;     /* {"host:port": {answer, until_ms}}; see question.c */
};

enum connection_state {
    CONNECTION_IDLE,     /* reading a request's head */
    CONNECTION_DECIDING, /* about to ask the policy */
    CONNECTION_HOLDING,  /* reading a body that must be seen whole */
    CONNECTION_ASKING,   /* waiting for a person */
    CONNECTION_DIALLING,
    CONNECTION_OPENING,    /* CONNECT is answered; waiting to see what the guest speaks */
    CONNECTION_FORWARDING, /* a request and its reply */
    CONNECTION_RELAYING,   /* bytes both ways: a tunnel or a WebSocket */
    CONNECTION_LINGERING,  /* all is sent, but closing now could make the guest lose it */
    CONNECTION_CLOSED,
};

/* One request, or one CONNECT, and its reply. */
struct exchange {
    struct http_message request;
    struct attempt attempt;
    bool secure;  /* the site is to be reached over TLS */
    char *target; /* path and query, as they go to the site */
    struct verdict verdict;
    bool inspected;
    bool approved;
    char approval[APPROVAL_ID_SIZE]; /* the id of the question that allowed it, or empty */
    bool expects_continue;
    char method_override[32];
    struct buffer body; /* held, and charged to the proxy */
    enum {
        BODY_STREAMING,
        BODY_HELD,
        BODY_BEGUN, /* its start is held, and the rest streams */
    } body_state;
    struct mask_search mask_search;
    struct websocket_reader guest_frames;

    struct http_message response;
    struct scrubber scrubber;
    size_t secrets_reported; /* how many of the masked secrets have been reported */
    bool reply_is_file;
    struct buffer pending; /* response body that has not been passed on yet */
    enum http_framing reply_framing;
    bool replying; /* a head has gone to the guest, so it is too late for a refusal */
    bool sniffed;
    void *diverted; /* the quarantine's file */
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct proxy *proxy;
    enum egress_source from;
    enum connection_state state;
    struct timer timer;
    struct transport *guest;
    struct upstream upstream;
    struct dial *dial;
    struct proxy_question *question;
    struct exchange exchange;

    struct endpoint bound;    /* the CONNECT's target; the port is 0 without one */
    bool decrypted;           /* the proxy terminates the guest's TLS */
    struct endpoint approved; /* a site that a person allowed for this connection */
    struct {
        enum refusal_kind kind;
        char *message;
    } deferred; /* the refusal of a browser's CONNECT, to be shown as a page inside it */
};

/* connection.c */
void connection_start(struct proxy *proxy, struct stream *stream, enum egress_source from);
/* The callback of both transports. It may free the connection. */
void connection_advance(void *connection);
void connection_enter(struct connection *connection, enum connection_state state);
/* Ends the exchange and waits for the next request. */
void connection_reset(struct connection *connection);
void connection_close_upstream(struct connection *connection);
void connection_release_body(struct connection *connection);
/* {from, host, port, method?, url?} and `extra`, which is stolen; values of secrets are masked. */
json_t *connection_describe(const struct connection *connection, json_t *extra);
/* Reports an event with that description, and says whether it was recorded. */
bool connection_report(const struct connection *connection, const char *type, json_t *extra);
/* Reports what is about to be sent. If that cannot be recorded, refuses it and returns false. */
bool connection_announce(struct connection *connection, const char *type, json_t *extra);
/* Sends the guest a refusal, unless a reply has already begun, and ends the connection. */
void connection_send_refusal(struct connection *connection, enum refusal_kind kind,
                             const char *message);
/* Reports an egress.denied or egress.failed event, and then sends the refusal. */
void connection_refuse(struct connection *connection, enum refusal_kind kind, const char *format,
                       ...) PRINTF_LIKE(3, 4);

static inline bool connection_is_tunnel(const struct connection *connection)
{
    return !connection->exchange.attempt.method;
}

/* admission.c: from the verdict to an open connection */
void admission_decide(struct connection *connection);
/* Whether a person or a secret needs the whole of the request's body. */
bool admission_needs_body(const struct connection *connection);
/* `note` is the person's, or NULL. */
void admission_answer(struct connection *connection, enum proxy_answer answer, const char *note);
/* Checks the connection again after the policy has changed or the shell has been blocked. */
void admission_review(struct connection *connection);

/* question.c */
/* Looks for an earlier answer that still covers this connection's site. */
bool question_recall(const struct connection *connection, enum proxy_answer *answer,
                     const char **note);
/* Asks, or joins a question that is open. admission_answer() follows. */
bool question_ask(struct connection *connection, struct error *err);
void question_leave(struct connection *connection);

/* tunnel.c */
void tunnel_accept(struct connection *connection);
void tunnel_open(struct connection *connection);
void tunnel_relay(struct connection *connection);

/* outbound.c: the request */
void outbound_read_head(struct connection *connection);
void outbound_hold(struct connection *connection);
void outbound_send_head(struct connection *connection);
void outbound_send_body(struct connection *connection);

/* masking.c */
/* Whether the request is to a host that has a secret. */
bool masking_applies(const struct connection *connection);
/* Masks the reply's head, and decides how its body is treated. */
void masking_pass_head(struct connection *connection);
/* Reports the secrets that were masked in the reply since the last call. */
void masking_report(struct connection *connection);
/* These return false once they have refused the exchange. The first takes a piece of the reply, the
 * second one of the request, and the third moves the guest's WebSocket frames to `out`. */
bool masking_pass(struct connection *connection, struct buffer *piece, bool last);
bool masking_allows(struct connection *connection, const void *piece, size_t size, bool last);
bool masking_pass_guest_frames(struct connection *connection, struct buffer *out);

/* inbound.c: the reply */
void inbound_forward(struct connection *connection);
