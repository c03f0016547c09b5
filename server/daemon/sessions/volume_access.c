#include "server/daemon/sessions/volume_access.h"

#include "common/text.h"
#include "server/daemon/sessions/create.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/volumes/transfer.h"

#define FOLDER "/volume"
#define LINGER_S 10

static bool is_transient(const struct session *session)
{
    return session &&
           json_get_boolean(json_array_get(session->record.volumes, 0), "transient", false);
}

static bool give_way(void *owner, const char *id)
{
    struct session *session = sessions_find(owner, id);
    if (!is_transient(session) || volume_transfer_is_storing(session->folder))
        return false;
    if (session->linger.clients == 0 && !session->linger.on_hold)
        session_end(session, "its volume is needed elsewhere", NULL, NULL);
    session = sessions_find(owner, id);
    return !session || session_is_ending(session);
}

void volume_access_setup(struct sessions *sessions)
{
    TAILQ_INIT(&sessions->volumes->writes);
    sessions->volumes->give_way = give_way;
    sessions->volumes->owner = sessions;
}

static void on_started(void *owner, json_t *outcome)
{
    struct volume_access *access = owner;
    struct error err;
    access->on_open(access->owner, outcome_failed(outcome, &err) ? &err : NULL);
}

/* Keeps a transient session from ending, also while it starts. */
static void hold(struct volume_access *access, struct session *session, const char *folder)
{
    access->session = xstrdup(session->record.id);
    access->folder = xstrdup(folder);
    access->waiter = (struct waiter){on_started, access};
    if (is_transient(session))
        linger_add_client(session);
}

static void start_transient(struct volume_access *access)
{
    struct sessions *sessions = access->sessions;
    json_auto_t *fields = json_pack("{s[{ss ss}] sb si sI}", "volumes", "name", access->name,
                                    "path", FOLDER, "transient", true, "linger_s", LINGER_S,
                                    "ttl_s", (json_int_t)sessions->config->limits.session_ttl_s);
    struct error err;
    struct session *session = session_create(sessions, &access->caller, fields, &err);
    if (!session) {
        access->on_open(access->owner, &err);
        return;
    }
    hold(access, session, FOLDER);
    session->creation = job_new(&access->waiter);
    sessions_start_queued(sessions);
}

static void choose_session(struct volume_access *access);

static void on_ended(void *owner, json_t *outcome)
{
    choose_session(owner);
}

/* Returns false if the session turns out to have let go of the volume. */
static bool join(struct volume_access *access, const char *id, const char *folder)
{
    struct session *session = sessions_find(access->sessions, id);
    bool usable = session && !session_is_ending(session) &&
                  token_sees(access->caller.token, session_record_ownership(&session->record));
    if (usable) {
        hold(access, session, folder);
        if (session->creation)
            job_add_waiter(session->creation, &access->waiter);
        else
            access->on_open(access->owner, NULL);
        return true;
    }
    if (give_way(access->sessions, id))
        return false;
    if (session && session_is_ending(session) && !access->waited_for_end) {
        access->waited_for_end = true;
        access->waiter = (struct waiter){on_ended, access};
        session_end(session, "", NULL, &access->waiter);
    } else {
        access->on_open(access->owner,
                        ERROR(ERROR_CONFLICT,
                              "session %s has the volume \"%s\", and this token may not use that "
                              "session; try again once it has ended",
                              id, access->name));
    }
    return true;
}

static void choose_session(struct volume_access *access)
{
    struct error err;
    json_auto_t *users =
        store_volume_users(access->sessions->database, access->caller.project, access->name, &err);
    size_t index;
    json_t *user;
    json_array_foreach(users, index, user)
        if (!json_get_boolean(user, "read_only", false) &&
            join(access, json_get_string(user, "id", ""), json_get_string(user, "path", "")))
            return;
    if (users)
        start_transient(access);
    else
        access->on_open(access->owner, &err);
}

/* The write to the same volume whose turn it is. */
static struct volume_access *first_write(const struct volume_access *access)
{
    struct volume_access *write;
    TAILQ_FOREACH(write, &access->sessions->volumes->writes, in_writes)
        if (text_equal(write->name, access->name) &&
            text_equal(write->caller.project, access->caller.project))
            break;
    return write;
}

void volume_access_open(struct volume_access *access)
{
    if (access->writes)
        TAILQ_INSERT_TAIL(&access->sessions->volumes->writes, access, in_writes);
    if (!access->writes || first_write(access) == access)
        choose_session(access);
}

void volume_access_close(struct volume_access *access, bool unsaved)
{
    waiter_leave(&access->waiter);
    AUTO_FREE char *id = STEAL(access->session);
    free(STEAL(access->folder));
    struct session *session = id ? sessions_find(access->sessions, id) : NULL;
    if (is_transient(session) && session->phase != SESSION_GONE) {
        linger_remove_client(session, false);
        if (unsaved)
            session_end(session, "a change to its volume was not saved", NULL, NULL);
    }
    if (!access->writes)
        return;
    bool had_turn = first_write(access) == access;
    TAILQ_REMOVE(&access->sessions->volumes->writes, access, in_writes);
    struct volume_access *next = had_turn ? first_write(access) : NULL;
    if (next)
        choose_session(next);
}
