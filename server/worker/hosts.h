/* What is behind a sandbox's host names, PORT-SANDBOX.DOMAIN: whose tokens may open a port at its
 * first request, and what has become of each number. The daemon has checked the name. */
#pragma once

#include "server/worker/call.h"
#include "server/worker/ports.h"

/* A number's host is one origin, so for the whole session it has the guest's pages or ours. */
enum host_use {
    HOST_UNUSED,
    HOST_GUEST, /* a server of the guest's has answered there */
    HOST_VIEW,
    HOST_REVOKED,
    HOST_RESERVED, /* for Deskbox or the image */
};

struct hosts *hosts_new(struct worker *worker);
enum host_use hosts_use(const struct hosts *hosts, uint16_t number);
void hosts_set_use(struct hosts *hosts, uint16_t number, enum host_use use);

/* The ops `host_enable`, `host_find` and `host_open` of the daemon's link. */
void hosts_accept_enable(struct worker *worker, struct stream *stream, json_t *head);
void hosts_accept_find(struct worker *worker, struct stream *stream, json_t *head);
void hosts_accept_open(struct worker *worker, struct stream *stream, json_t *head);

/* Whether a call of `port_open` is on behalf of a visitor. */
bool hosts_made_call(struct call *call);
/* Whether such a call may go on, given the guest's answer about its number. */
bool hosts_check_call(const struct call *call, const json_t *answer, struct error *err);
/* A visitor is never the person in control, even if the port is in that person's name. */
bool hosts_allow_visitor(struct worker *worker, struct error *err);

json_t *hosts_save(const struct hosts *hosts);
void hosts_restore(struct hosts *hosts, const json_t *saved);
