#include "server/daemon/sessions/session.h"

#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/extensions/delivery.h"
#include "server/daemon/images/images.h"
#include "server/daemon/profiles/transfer.h"
#include "server/daemon/sessions/daemon_request.h"
#include "server/daemon/sessions/event_stream.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/sessions/sleep.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/volumes/transfer.h"
#include "server/protocol/folder.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

struct session *session_new(struct sessions *sessions, struct session_record *record)
{
    struct session *session = NEW(struct session);
    *session = (struct session){sessions, *record, SESSION_NEW,
                                xasprintf("%s/sessions/%s", sessions->config->data_dir, record->id),
                                .callers = TAILQ_HEAD_INITIALIZER(session->callers)};
    *record = (struct session_record){0};
    session->secrets_given = json_object();
    timer_init(&session->timer, sessions->loop, NULL, session);
    linger_init(session);
    TAILQ_INSERT_TAIL(&sessions->all, session, in_sessions);
    return session;
}

void session_free(struct session *session)
{
    waiter_leave(&session->waiter);
    session_disconnect(session);
    timer_free(&session->timer);
    timer_free(&session->linger.timer);
    json_decref(session->secrets_given);
    json_decref(session->unfinished_text);
    image_release(session->image);
    daemon_request_forget_callers(session);
    sessions_remove(session->sessions, session);
    session_record_clear(&session->record);
    session_policy_clear(&session->policy);
    free(session->base_url);
    free(session->url);
    json_decref(session->env);
    free(session->problem);
    free(session->end_reason);
    free(session->folder);
    free(session);
}

void session_set_timer(struct session *session, uint64_t ms, void (*expired)(void *session))
{
    session->timer.expired = expired;
    timer_start(&session->timer, ms);
}

static void on_supervisor_exit(uv_poll_t *poll, int status, int events)
{
    struct session *session = poll->data;
    waitpid(session->supervisor, NULL, WNOHANG);
    session_advance(session, ON_EXIT);
}

bool session_watch(struct session *session, pid_t supervisor, struct error *err)
{
    int pidfd = pidfd_open(supervisor, 0);
    if (pidfd < 0)
        return error_errno(err, "watching the supervisor");
    session->supervisor = supervisor;
    session->supervisor_exit = NEW(uv_poll_t);
    session->supervisor_exit->data = session;
    uv_poll_init(session->sessions->loop, session->supervisor_exit, pidfd);
    uv_poll_start(session->supervisor_exit, UV_READABLE, on_supervisor_exit);
    return true;
}

static void on_link_down(void *owner, const struct error *err)
{
    struct session *session = owner;
    link_free(STEAL(session->link));
    session_advance(session, ON_LINK_LOST);
}

static void on_worker_open(void *owner, struct stream *stream, json_t *head)
{
    struct session *session = owner;
    const char *op = json_get_string(head, "op", NULL);
    if (text_equal(op, "profile"))
        transfer_send(session->sessions->profiles, &session->record, session->sessions->loop,
                      stream, &session->sending_profile);
    else if (text_equal(op, "volume"))
        volume_transfer_accept(session->sessions->volumes, &session->record, session->folder,
                               stream, head, &session->sending_volume);
    else if (text_equal(op, "extension"))
        delivery_send(session->folder, stream, head, &session->sending_extension);
    else if (text_equal(op, "sleep") || text_equal(op, "wake"))
        sleep_accept(session, stream, text_equal(op, "wake"));
    else
        daemon_request_accept(session, stream, head);
}

bool session_connect(struct session *session, pid_t supervisor, struct error *err)
{
    static const struct link_ops OPS = {on_worker_open, on_link_down};
    int socket =
        session_watch(session, supervisor, err) ? folder_connect(session->folder, err) : -1;
    if (socket < 0)
        return false;
    session->link = link_new(session->sessions->loop, socket, LINK_DIALLER, &OPS, session);
    event_stream_follow(session);
    return true;
}

void session_disconnect(struct session *session)
{
    timer_stop(&session->timer);
    if (session->link)
        link_free(STEAL(session->link));
    if (session->supervisor_exit) {
        AUTO_CLOSE int pidfd = -1;
        uv_fileno((uv_handle_t *)session->supervisor_exit, &pidfd);
        handle_free(STEAL(session->supervisor_exit));
    }
}

void session_kill(void *owner)
{
    struct session *session = owner;
    int pidfd;
    if (session->supervisor_exit && uv_fileno((uv_handle_t *)session->supervisor_exit, &pidfd) == 0)
        pidfd_send_signal(pidfd, SIGTERM, NULL, 0);
}

struct stream *session_open_stream(struct session *session, const struct token *token,
                                   const char *base_url, json_t *head, const struct stream_ops *ops,
                                   void *owner)
{
    if (base_url)
        daemon_request_note_caller(session, token, base_url);
    json_object_set_new(head, "actor", token_actor(token));
    return stream_open(session->link, head, ops, owner);
}

/* Steals `document`, which has the role and the subject. */
static char *mint(struct session *session, json_t *document, const struct token *parent,
                  int64_t expires_ms, struct error *err)
{
    json_object_update_new(document, json_pack("{ss ss}", "project", session->record.project,
                                               "session", session->record.id));
    json_auto_t *token = tokens_mint(session->sessions->database, document, token_as_parent(parent),
                                     expires_ms, err);
    return token ? xstrdup(json_get_string(token, "token", "")) : NULL;
}

char *session_agent_token(struct session *session, struct error *err)
{
    return mint(session, json_pack("{ss ss}", "role", "agent", "subject", session->creator.subject),
                &session->creator, 0, err);
}

static char *mint_viewer(struct session *session, const struct token *parent, int64_t expires_ms,
                         struct error *err)
{
    /* Anyone may hold a link, so what they do is not recorded under the sharer's name. */
    AUTO_FREE char *guest = xasprintf("guest of %s", parent->subject);
    guest[text_fitting(guest, SUBJECT_SIZE - 1)] = '\0';
    return mint(
        session,
        json_pack("{ss ss ss}", "role", "viewer", "subject", guest, "shared_by", parent->subject),
        parent, expires_ms, err);
}

json_t *session_view_url(struct session *session, const char *base_url, const struct token *parent,
                         int64_t expires_ms, struct error *err)
{
    AUTO_FREE char *secret = mint_viewer(session, parent, expires_ms, err);
    return secret ? session_console_url(session, base_url, "", secret) : NULL;
}

char *session_token(struct session *session, enum role role, const struct token *parent,
                    int64_t ttl_s, struct error *err)
{
    AUTO_FREE char *key = xasprintf("%s %s", role_name(role), parent->id);
    char *secret = ttl_s ? NULL : json_copy_string(session->secrets_given, key);
    if (secret)
        return secret;
    int64_t expires_ms = token_expiry_within(parent, ttl_s);
    secret = role == ROLE_VIEWER
                 ? mint_viewer(session, parent, expires_ms, err)
                 : mint(session, json_pack("{ss ss}", "role", "agent", "subject", parent->subject),
                        parent, expires_ms, err);
    if (secret && !ttl_s)
        json_object_set_new(session->secrets_given, key, json_string(secret));
    return secret;
}

json_t *session_console_url(const struct session *session, const char *base_url, const char *page,
                            const char *secret)
{
    return json_sprintf("%s/console/%s#session=%s%s%s", base_url, page, session->record.id,
                        secret ? "&token=" : "", secret ?: "");
}
