/* A session as the server knows it while it lives: its record, its keeper and the link to its
 * worker. docs/architecture.md lists the streams on that link. */
#pragma once

#include "common/link.h"
#include "common/timer.h"
#include "server/api/token.h"
#include "server/jobs.h"
#include "server/server.h"

enum session_phase {
    SESSION_QUEUED,
    SESSION_STARTING,
    SESSION_RESTORING, /* it is paused to disk, and has no worker */
    SESSION_RUNNING,
    SESSION_ENDING,
    SESSION_WARMING, /* for the pool */
    SESSION_SPARE,
};

struct session {
    struct server *server;
    const char *id, *project; /* within `record` */
    char *folder;
    enum session_phase phase;
    bool owned;      /* not a spare or an orphan: it has an owner and a row */
    bool has_replay; /* or had one */
    json_t *record;  /* what GET /v1/sessions/ID shows */
    json_t *order;   /* until it is handed to the worker: {policy, secrets, url, ...} */
    json_t *outcome; /* why it ends, if the server knows better than the keeper */

    struct handover *handover; /* while its profile is on the way to the worker */
    json_t *profile_save;      /* from handover_collect() to handover_finish() */
    json_t *held_downloads;    /* from quarantine_collect() to quarantine_keep() */
    bool downloads_kept;       /* the quarantine now answers for them */

    struct image *image;  /* until it runs */
    struct waiter waiter; /* for that, or for its replay to be reopened */
    struct job *creation, *ending;
    json_t *creator; /* {token_id, base_url} */

    TAILQ_HEAD(, caller) callers; /* the latest first */

    bool end_wanted;  /* the server has asked for its end */
    bool was_on_disk; /* it is paused to disk, or has been */

    /* For restore.c. */
    bool restoring; /* until it has its worker, also while a keeper that failed is going */
    int restores;
    char *problem; /* why the last try failed, or NULL */
    struct timer retry;

    pid_t keeper;
    uv_poll_t *keeper_exit; /* on a pidfd */
    struct link *link;
    struct timer kill_timer;
    struct timer linger; /* once it is over, until the database has been told */
    TAILQ_ENTRY(session) in_sessions;
};

/* Steals `record`. The session frees itself when it is over. */
struct session *session_new(struct server *server, json_t *record);
/* Steals `record`, which has the same id. */
void session_set_record(struct session *session, json_t *record);
bool session_save(struct session *session, struct error *err);
/* The same without waiting for the disk: a power cut ends a live session anyway. */
bool session_save_lightly(struct session *session, struct error *err);
/* For a change that cannot be refused, as with database_owe(). */
bool session_save_eventually(struct session *session);
/* Takes up a session that an earlier server started, or clears up after it. */
void session_adopt(struct session *session);
/* Clears up a session's folder that has no live record: a spare's, or what a crash left. */
void session_sweep(struct server *server, const char *id);
/* Watches a keeper, and opens the link to its worker. */
bool session_connect(struct session *session, pid_t keeper, struct error *err);
/* The worker is ending, or will be made to. */
void session_expect_end(struct session *session);
void session_fail(struct session *session, const struct error *why);
/* `waiter` and `actor` may be NULL. The outcome is the final record, once nothing is left. */
void session_end(struct session *session, const char *reason, const json_t *actor,
                 struct waiter *waiter);
/* As the server stops: ends the processes of a session that is paused to disk, and leaves its
 * folder for the next server. Returns false for any other. */
bool session_leave_on_disk(struct session *session);
/* Lets go of the session and leaves it running. */
void session_abandon(struct session *session);

/* A new token for this session alone, and a console link with such a viewer token. `expires_ms` may
 * be 0. */
json_t *session_token(struct session *session, const char *role, const char *parent,
                      const char *subject, int64_t expires_ms, struct error *err);
json_t *session_view_url(struct session *session, const char *base_url, const char *parent,
                         const char *subject, int64_t expires_ms, struct error *err);
