/* What is known of a session. As JSON it is what GET /v1/sessions/ID shows, what the database keeps
 * and what a worker is told of its session. docs/api.md describes each member. */
#pragma once

#include "server/protocol/isolation.h"
#include "server/protocol/token.h"

enum session_state {
    STATE_STARTING,
    STATE_RUNNING,
    STATE_PAUSED,
    STATE_SLEEPING,
    STATE_ENDED,
    STATE_FAILED,
};

enum idle_action {
    IDLE_END,
    IDLE_SLEEP,
};

enum ttl_action {
    TTL_END,
    TTL_SUSPEND,
};

/* The values of `end_reason` that mean that its time was up. */
#define END_OF_TTL "its time to live ran out"
#define END_OF_IDLE "idle timeout"
#define END_OF_SLEEP "it slept for too long"
#define END_WITHOUT_CLIENT "no client connected"

struct session_record {
    char *id;
    char *project, *subject; /* NULL for a spare in the pool */
    enum session_state state;
    enum isolation isolation;
    char *image, *size, *timezone, *locale, *profile;
    int64_t width, height, disk_mib, ttl_s, idle_timeout_s, slept_s;
    bool profile_read_only, on_disk;
    json_t *policy; /* a name; for an unnamed policy NULL, or its document until it is admitted */
    json_t *parent; /* the snapshot or fork that it is a copy from, or NULL */
    char *created_at, *expires_at, *ended_at, *end_reason;
    int64_t seq;            /* of its last event */
    json_t *linger_s;       /* how long it outlasts its last CDP client, or NULL if it needs none */
    json_t *keep_downloads; /* true if its released downloads outlast it too, or else NULL */
    json_t *volumes;        /* [{name, path, read_only, save}], or NULL for none */
    enum idle_action on_idle;
    json_t *sleep_timeout_s; /* NULL unless it sleeps when idle */
    enum ttl_action on_ttl;
    bool auto_resume; /* a call that needs the guest ends a suspension */
    json_t *firewall; /* {allow?, deny?}, or NULL */
    /* These are only shown. */
    json_t *asleep, *sleep_error;
    json_t *user_metadata;
    json_t *e2b; /* what E2B's API was asked and gives back, or NULL */
    json_t *labels, *controller, *waiting, *page, *expiring, *secrets, *profile_save;
};

/* Groups of its members, beside MEMBERS_ALL. */
#define SESSION_ASKED (1u << 2)     /* a request to create a session may set them */
#define SESSION_FIXED (1u << 3)     /* the replay's header has them, as they were at first */
#define SESSION_INHERITED (1u << 4) /* a guest's memory holds them, so its copies have the same */
#define SESSION_REPORTED (1u << 5)  /* the session's worker decides them */

extern const char *const SESSION_STATE_NAMES[];

void session_record_read(struct session_record *record, unsigned group, const json_t *json);
json_t *session_record_write(const struct session_record *record, unsigned group);
void session_record_copy(struct session_record *to, unsigned group,
                         const struct session_record *from);
void session_record_clear(struct session_record *record);
#define AUTO_SESSION_RECORD CLEANUP(session_record_clear)

/* Whether a call wakes it once it is asleep or suspended. */
bool session_record_wakes(const struct session_record *record);
struct ownership session_record_ownership(const struct session_record *record);
