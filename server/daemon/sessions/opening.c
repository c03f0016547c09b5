#include "server/daemon/sessions/opening.h"

#include "common/text.h"
#include "server/daemon/profiles/transfer.h"
#include "server/daemon/sessions/create.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/volumes/mounts.h"
#include "server/daemon/volumes/transfer.h"

static void opening_clear(struct opening *opening)
{
    waiter_leave(&opening->waiter);
    opening->session = NULL;
    free(STEAL(opening->base_url));
    json_decref(STEAL(opening->fields));
}

static void on_outcome(void *owner, json_t *outcome)
{
    struct opening *opening = owner;
    opening_clear(opening);
    opening->done(opening->owner, outcome);
}

static void create(struct opening *opening)
{
    struct creator creator = {&opening->token, opening->token.project, opening->base_url};
    struct error err;
    opening->session = session_create(opening->sessions, &creator, opening->fields, &err);
    if (!opening->session) {
        json_auto_t *outcome = outcome_of_error(&err);
        on_outcome(opening, outcome);
        return;
    }
    opening->waiter = (struct waiter){on_outcome, opening};
    opening->session->creation = job_new(&opening->waiter);
    sessions_start_queued(opening->sessions);
}

/* A session that is ending and has yet to save the profile or one of the volumes, or that has the
 * profile and that this caller has left. */
static struct session *find_last_writer(const struct opening *opening)
{
    const char *profile = json_get_string(opening->fields, "profile", NULL);
    json_t *volumes = json_object_get(opening->fields, "volumes");
    json_auto_t *mounts = volumes ? mounts_parse(volumes, &(struct error){0}) : NULL;
    const struct token *token = &opening->token;
    struct session *session;
    TAILQ_FOREACH(session, &opening->sessions->all, in_sessions) {
        const struct session_record *record = &session->record;
        if (!text_equal(record->project, token->project) || session->phase >= SESSION_ENDED)
            continue;
        bool has_profile = text_equal(record->profile, profile) && transfer_saves(record);
        bool own = !*token->session && text_equal(record->subject, token->subject);
        if (session_is_ending(session) ? has_profile || volume_transfer_saves_any(record, mounts)
                                       : has_profile && own && linger_is_abandoned(session))
            break;
    }
    return session;
}

static void create_after_writers(void *owner, json_t *unused)
{
    struct opening *opening = owner;
    struct session *writer = find_last_writer(opening);
    opening->waiter = (struct waiter){create_after_writers, opening};
    if (writer)
        session_end(writer, "its client left, and asked for its profile again", NULL,
                    &opening->waiter);
    else
        create(opening);
}

void opening_start(struct opening *opening, struct sessions *sessions,
                   const struct request *request, json_t *fields, opening_done *done, void *owner)
{
    *opening = (struct opening){
        sessions, *request_token(request), xstrdup(request_base_url(request)), fields, .done = done,
        owner};
    create_after_writers(opening, NULL);
}

void opening_cancel(struct opening *opening)
{
    struct session *session = opening->session;
    opening_clear(opening);
    if (session)
        session_end(session, "its creator left before it started", NULL, NULL);
}
