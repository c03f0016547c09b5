/* The proxy's internals. A `struct connection` is one connection from the guest, together with its
 * upstream, which is the socket to the site. It is a state machine: after any event,
 * connection_advance() runs the current state's step until the state stops changing.
 *
 *   IDLE -> DECIDING -> [HOLDING] -> [ASKING] -> DIALLING -+-> FORWARDING -> IDLE or RELAYING
 *     ^                                                    +-> OPENING ---> RELAYING (a tunnel)
 *     +--------------- requests inside a CONNECT --------------+
 *
 * A connection that turns out to speak HTTP/2 stays in MULTIPLEXING. Each of its streams is a
 * `struct connection` too, which goes through the states above once.
 *
 * Only connection_advance() frees a connection, so a step may close it and go on using it. */
#pragma once

#include "common/json.h"
#include "common/limits.h"
#include "common/list.h"
#include "common/timer.h"
#include "policy/verdict.h"
#include "server/worker/egress/dial.h"
#include "server/worker/egress/grpc.h"
#include "server/worker/egress/host_certificates.h"
#include "server/worker/egress/http2.h"
#include "server/worker/egress/injector.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/egress/refusal.h"

#define APPROVAL_ID_SIZE 96
#define HELD_BODY_MAX (8 * MIB)
#define HELD_BODIES_MAX (32 * MIB)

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
    struct http2_usage http2_usage;
    json_t *http1_sites; /* {"host:port": true}: they offer HTTP/2, and then require HTTP/1.1 */
    size_t held_bytes;   /* the total size of all held request bodies and compressed messages */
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
    CONNECTION_OPENING,      /* CONNECT is answered; waiting to see what the guest speaks */
    CONNECTION_FORWARDING,   /* a request and its reply */
    CONNECTION_RELAYING,     /* bytes both ways: a tunnel or a WebSocket */
    CONNECTION_MULTIPLEXING, /* it speaks HTTP/2, and its streams do the work */
    CONNECTION_LINGERING,    /* all is sent, but closing now could make the guest lose it */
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
    struct grpc_reader guest_messages;

    struct http_message response;
    struct scrubber scrubber;
    size_t secrets_reported; /* how many of the masked secrets have been reported */
    json_t *head_needles;    /* the scrubber's, as they were for the head; for the trailers */
    bool reply_is_file;
    struct grpc_reader site_messages;
    struct buffer compressed; /* a gRPC message that is held until it can be searched; charged */
    struct buffer pending;    /* response body that has not been passed on yet */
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
    struct http2 *http2; /* while it is multiplexing */
    struct pool *pool;
    struct {
        TAILQ_ENTRY(connection) link;
        struct dial_plan plan;
        const struct dial_ops *ops;
        int64_t since_ms;
        bool waiting, has_socket;
    } borrowing; /* pool.c's */

    struct endpoint bound;    /* the CONNECT's target; the port is 0 without one */
    bool decrypted;           /* the proxy terminates the guest's TLS */
    bool transparent;         /* the stream's head stands in for a CONNECT */
    bool awaits_guest;        /* that is answered, and the program has yet to be connected */
    bool ssh;                 /* the guest speaks SSH to a host that is otherwise inspected */
    struct endpoint approved; /* a site that a person allowed for this connection */
    struct {
        enum refusal_kind kind;
        char *message;
    } deferred; /* the refusal of a browser's CONNECT, to be shown as a page inside it */
};

/* connection.c */
struct connection *connection_start(struct proxy *proxy, struct stream *stream,
                                    enum egress_source from);
/* Gives it no guest transport, and does not count it against the limit. */
struct connection *connection_new(struct proxy *proxy, enum egress_source from);
/* The callback of both transports. It may free the connection. */
void connection_advance(void *connection);
void connection_enter(struct connection *connection, enum connection_state state);
/* Ends the exchange and waits for the next request. */
void connection_reset(struct connection *connection);
void connection_close_upstream(struct connection *connection);
/* Closes it, and reports that unless it is only a stream. */
void upstream_close(struct proxy *proxy, enum egress_source from, struct upstream *upstream);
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
void tunnel_expire(struct connection *connection);
void tunnel_relay(struct connection *connection);

/* multiplex.c: HTTP/2 from the guest */
void multiplex_start(struct connection *connection);
void multiplex_send_refusal(struct connection *connection, enum refusal_kind kind,
                            const char *message, enum refusal_body form);

/* pool.c: upstreams that outlast a request */
/* Dials, with the connection as the owner, or lends an open upstream and sends the request. */
void pool_connect(struct connection *connection, const struct dial_plan *plan,
                  const struct dial_ops *ops);
/* Takes an upstream that was just dialled if it speaks HTTP/2, and lends a stream of it later. */
bool pool_adopt(struct connection *connection);
/* Takes the HTTP/1.1 upstream of a stream that has finished with it. */
void pool_keep(struct connection *connection);
/* From now on, the connection's site is not offered HTTP/2. */
void pool_require_http1(struct connection *connection);
/* Stops waiting, and frees the place of the connection's dial or upstream. */
void pool_leave(struct connection *connection);
/* After a change of policy, what is open serves no new request. */
void pool_review(struct connection *connection);
void pool_share(struct connection *parent, struct connection *stream);
void pool_release(struct connection *connection);

/* outbound.c: the request */
void outbound_read_head(struct connection *connection);
void outbound_hold(struct connection *connection);
/* How long the body may be held, and what happens then. */
unsigned outbound_hold_ms(const struct connection *connection);
void outbound_stop_holding(struct connection *connection);
void outbound_send_head(struct connection *connection);
void outbound_send_body(struct connection *connection);

/* masking.c */
/* Whether the request is to a host that has a secret. */
bool masking_applies(const struct connection *connection);
/* Masks the reply's head, and decides how its body is treated. */
void masking_pass_head(struct connection *connection);
/* Reports the secrets that were masked in the reply since the last call. */
void masking_report(struct connection *connection);
/* These return false once they have refused the exchange. They take a piece of the reply, with its
 * trailers after the last; a part of the request; a piece of the request's body; and the guest's
 * WebSocket frames, which are moved to `out`. */
bool masking_pass(struct connection *connection, struct buffer *piece, bool last);
bool masking_allows(struct connection *connection, const void *piece, size_t size, bool last);
bool masking_allows_body(struct connection *connection, const struct buffer *piece);
bool masking_pass_guest_frames(struct connection *connection, struct buffer *out);

/* inbound.c: the reply */
void inbound_forward(struct connection *connection);
