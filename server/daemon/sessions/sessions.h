/* The sessions that this daemon has in memory: admission, the queue of starts, and lookup. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/daemon/sessions/session.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/fields.h"

struct sessions {
    /* What sessions use. All of it is borrowed. */
    uv_loop_t *loop;
    const struct config *config;
    struct database *database;
    struct vault *vault;
    struct authority *root_ca;
    char *guest_ca; /* what guests trust, as PEM */
    int own_port;
    struct images *images;
    struct replays *replays;
    struct profiles *profiles;
    struct volumes *volumes;
    struct snapshots *snapshots;
    struct quarantine *quarantine;
    struct feed *feed;
    struct metrics *metrics;
    struct webhook *webhook;
    const struct port_settings *port_settings; /* with the port that their listener got */

    TAILQ_HEAD(session_list, session) all; /* oldest first */
    struct jobs *endings;
    struct timer refill; /* of the pool */
    uint64_t refill_ms;
    bool draining; /* it starts no sessions, and those that it has run on */
    bool stopping;
};

extern const struct route session_routes[], stream_routes[], download_routes[], approval_routes[];
/* The body that creates a session, which is also the options of the command that does. */
extern const struct field SESSION_FIELDS[];

/* Set the borrowed members first. Takes up what an earlier daemon left, and runs the loop until
 * what was paused to disk answers. */
bool sessions_open(struct sessions *sessions, struct error *err);
/* Calls session_shut_down() for each, and stops the loop when none is left. */
void sessions_shut_down(struct sessions *sessions, bool keep);
/* Once none is left. Harmless if it was never opened. */
void sessions_close(struct sessions *sessions);

/* Draining, or stopping. */
bool sessions_closed(const struct sessions *sessions);
/* Has the server room for `count` more? */
bool sessions_admit(const struct sessions *sessions, size_t count, struct error *err);
/* Starts as many queued sessions as may start at once. */
void sessions_start_queued(struct sessions *sessions);

/* `phases` is a set of `enum session_phase`. The first is the oldest. */
size_t sessions_count(const struct sessions *sessions, unsigned phases);
struct session *sessions_first(const struct sessions *sessions, unsigned phases);
struct session *sessions_find(const struct sessions *sessions, const char *id);
/* The record of a live or past session that `token` may see. */
json_t *sessions_record(struct sessions *sessions, const struct token *token, const char *id,
                        struct error *err);
/* The page that a request asks for, as store_list() gives it. */
json_t *sessions_list(struct sessions *sessions, const struct request *request, enum table table,
                      const char *session, const char *state, struct error *err);
/* A session that `token` may see and that is running. */
struct session *sessions_running(struct sessions *sessions, const struct token *token,
                                 const char *id, struct error *err);

/* For session_free(). */
void sessions_remove(struct sessions *sessions, struct session *session);
