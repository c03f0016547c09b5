#include "server/session/session.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "server/api/listener.h"
#include "server/egress/authority.h"
#include "server/replays/replays.h"
#include "server/session/folder.h"
#include "server/session/images.h"
#include "server/session/keeper.h"
#include "server/session/news.h"
#include "server/session/sessions.h"
#include "server/store/tokens.h"

#include <sys/pidfd.h>
#include <sys/wait.h>

#define END_GRACE_MS 5000
#define CERTIFICATE_SLACK_S 3600

bool session_save(struct session *session, struct error *err)
{
    json_t *record = session->record;
    return database_run(session->server->database,
                        "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5)"
                        " ON CONFLICT (id) DO UPDATE SET state = ?4, document = ?5",
                        json_pack("[s s O O O]", session->id, session->project,
                                  json_object_get(record, "subject"),
                                  json_object_get(record, "state"), record),
                        err);
}

static void session_close_handles(struct session *session)
{
    if (session->link)
        link_free(STEAL(session->link));
    if (session->keeper_exit) {
        AUTO_CLOSE int pidfd = -1;
        uv_fileno((uv_handle_t *)session->keeper_exit, &pidfd);
        handle_free(STEAL(session->keeper_exit));
    }
    timer_free(&session->kill_timer);
}

void session_abandon(struct session *session)
{
    session->phase = SESSION_ENDING;
    session_close_handles(session);
    sessions_remove(session->server->sessions, session);
    json_decref(session->record);
    json_decref(session->order);
    json_decref(session->outcome);
    json_decref(session->creator);
    free(session->folder);
    free(session);
}

static void clear_folder(uv_work_t *work)
{
    struct session *session = work->data;
    json_t *outcome = folder_clear(session->folder);
    if (session->outcome)
        json_decref(outcome);
    else
        session->outcome = outcome;
}

static void on_cleared(uv_work_t *work, int status)
{
    struct session *session = work->data;
    struct server *server = session->server;
    const char *state = json_get_string(session->outcome, "state", "");
    const char *reason = json_get_string(session->outcome, "reason", "");
    log_info("session %s %s: %s", session->id, state, reason);
    json_object_update_new(session->record,
                           json_pack("{ss ss so s{si si sn}}", "state", state, "end_reason", reason,
                                     "ended_at", json_time(clock_wall_ms()), "waiting", "approvals",
                                     0, "downloads", 0, "help"));
    struct error err;
    if (!session_save(session, &err) || !tokens_revoke_session(server->database, session->id, &err))
        log_error("session %s: %s", session->id, err.message);
    news_cancel_approvals(session);
    replays_end(server->replays, session->id);

    if (session->creation)
        job_finish(
            session->creation,
            outcome_of_error(ERROR(ERROR_GUEST_FAILED, "the session did not start: %s", reason)),
            false);
    if (session->ending)
        job_finish(session->ending, json_incref(session->record), false);
    session_abandon(session);
}

/* No keeper is left. */
static void session_clear(struct session *session)
{
    session->phase = SESSION_ENDING;
    session_close_handles(session);
    session->clearing.data = session;
    uv_queue_work(session->server->loop, &session->clearing, clear_folder, on_cleared);
}

static void session_signal(struct session *session, int signal)
{
    int pidfd;
    if (session->keeper_exit && uv_fileno((uv_handle_t *)session->keeper_exit, &pidfd) == 0)
        pidfd_send_signal(pidfd, signal, NULL, 0);
}

static void on_kill_timer(void *owner)
{
    session_signal(owner, SIGTERM);
}

static void session_fail(struct session *session, const struct error *why)
{
    if (session->creation)
        job_finish(STEAL(session->creation), outcome_of_error(why), false);
    session->outcome = json_pack("{ss so}", "state", "failed", "reason",
                                 json_lossy(why->message, strlen(why->message)));
    session->phase = SESSION_ENDING;
    if (session->keeper_exit)
        session_signal(session, SIGTERM);
    else
        session_clear(session);
}

/* The worker is ending, or will be made to. */
static void session_expect_end(struct session *session)
{
    session->phase = SESSION_ENDING;
    if (session->keeper_exit && !timer_running(&session->kill_timer))
        timer_start(&session->kill_timer, END_GRACE_MS);
}

void session_end(struct session *session, const char *reason, const json_t *actor,
                 struct waiter *waiter)
{
    static const struct stream_ops UNHEARD = {0};
    json_auto_t *request = json_object();
    struct job *job =
        waiter ? jobs_join(session->server->jobs, "end", session->id, request, waiter) : NULL;
    if (job)
        session->ending = job;
    if (session->phase == SESSION_ENDING)
        return;
    if (session->link) {
        stream_open(session->link,
                    json_pack("{ss ss sO*}", "op", "end", "reason", reason, "actor", actor),
                    &UNHEARD, NULL);
        session_expect_end(session);
    } else {
        waiter_leave(&session->image_waiter);
        session->outcome = json_pack("{ss ss}", "state", "ended", "reason", reason);
        session_clear(session);
    }
}

static void on_keeper_exit(uv_poll_t *poll, int status, int events)
{
    struct session *session = poll->data;
    waitpid(session->keeper, NULL, WNOHANG);
    session_clear(session);
}

static void on_link_down(void *owner, const struct error *err)
{
    struct session *session = owner;
    link_free(STEAL(session->link));
    session_expect_end(session);
}

static bool session_connect(struct session *session, pid_t keeper, struct error *err)
{
    static const struct link_ops OPS = {.on_down = on_link_down};
    int pidfd = pidfd_open(keeper, 0);
    if (pidfd < 0)
        return error_errno(err, "watching the keeper");
    session->keeper = keeper;
    session->keeper_exit = NEW(uv_poll_t);
    session->keeper_exit->data = session;
    uv_poll_init(session->server->loop, session->keeper_exit, pidfd);
    uv_poll_start(session->keeper_exit, UV_READABLE, on_keeper_exit);

    int socket = folder_connect(session->folder, err);
    if (socket < 0)
        return false;
    session->link = link_new(session->server->loop, socket, LINK_DIALLER, &OPS, session);
    news_follow(session);
    return true;
}

static json_t *session_token(struct session *session, const char *role, const char *parent,
                             const char *subject, int64_t expires_ms, struct error *err)
{
    return tokens_mint(session->server->database,
                       json_pack("{ss ss ss ss}", "role", role, "subject", subject, "project",
                                 session->project, "session", session->id),
                       parent, expires_ms, err);
}

json_t *session_view_url(struct session *session, const char *base_url, const char *parent,
                         const char *subject, int64_t expires_ms, struct error *err)
{
    json_auto_t *token = session_token(session, "viewer", parent, subject, expires_ms, err);
    return token ? json_sprintf("%s/console/#session=%s&token=%s", base_url, session->id,
                                json_get_string(token, "token", ""))
                 : NULL;
}

static json_t *session_with_urls(struct session *session, struct error *err)
{
    const char *base = json_get_string(session->creator, "base_url", "");
    const char *parent = json_get_string(session->creator, "token_id", "");
    const char *subject = json_get_string(session->record, "subject", "");
    json_auto_t *token = session_token(session, "agent", parent, subject, 0, err);
    json_t *view_url = token ? session_view_url(session, base, parent, subject, 0, err) : NULL;
    if (!view_url)
        return NULL;

    AUTO_FREE char *root = xasprintf("ws%s/v1/sessions/%s", text_after(base, "http"), session->id);
    const char *secret = json_get_string(token, "token", "");
    json_t *answer = json_deep_copy(session->record);
    json_object_set_new(answer, "control_url", json_sprintf("%s/control?token=%s", root, secret));
    json_object_set_new(answer, "cdp_url", json_sprintf("%s/cdp?token=%s", root, secret));
    json_object_set_new(answer, "view_url", view_url);
    return answer;
}

static void on_started(void *owner, json_t *status, const struct error *why)
{
    struct session *session = owner;
    if (why || session->phase != SESSION_STARTING)
        return; /* the keeper's exit will tell the story */
    news_apply_status(session, status);
    json_object_set_new(session->record, "state", json_string("running"));
    struct error err;
    json_t *answer = session_save(session, &err) ? session_with_urls(session, &err) : NULL;
    if (!answer) {
        session_fail(session, &err);
        return;
    }
    log_info("session %s runs, isolation %s", session->id,
             json_get_string(session->record, "isolation", ""));
    session->phase = SESSION_RUNNING;
    job_finish(STEAL(session->creation), answer, true);
    sessions_start_queued(session->server->sessions);
}

/* What a replay's signed header says of its session: the part of the record that never changes. */
static json_t *session_facts(const struct session *session)
{
    static const char *const FACTS[] = {"id",    "project", "subject", "labels", "isolation",
                                        "image", "size",    "width",   "height", "created_at"};
    json_t *facts = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(FACTS); i++)
        json_object_set(facts, FACTS[i], json_object_get(session->record, FACTS[i]));
    return facts;
}

static bool session_launch(struct session *session, json_t *image, struct error *err)
{
    static const struct stream_ops STARTING = {.on_close = on_started};
    struct server *server = session->server;
    const struct server_config *config = server->config;
    int64_t lifetime_s = json_get_integer(session->record, "ttl_s", 0) + CERTIFICATE_SLACK_S;
    AUTO_FREE char *authority = authority_issue(server->authority, session->id, lifetime_s, err);
    if (!authority || !file_make_folder(session->folder, 0700, err))
        return false;
    json_auto_t *facts = session_facts(session);
    json_auto_t *credentials = replays_begin(server->replays, facts, err);
    AUTO_CLOSE int listener = credentials ? folder_listen(session->folder, err) : -1;
    if (listener < 0)
        return false;

    json_auto_t *order =
        json_pack("{ss ss sO sO ss*}", "id", session->id, "folder", session->folder, "image", image,
                  "replay", json_object_get(credentials, "path"), "scanner", config->scanner);
    pid_t keeper = keeper_spawn(order, listener, err);
    if (keeper < 0 || !session_connect(session, keeper, err))
        return false;

    json_object_update_new(session->order,
                           json_pack("{ss sO sO ss ss ss* ss* si}", "op", "start", "session",
                                     session->record, "credentials", credentials, "authority",
                                     authority, "ca_pem", server->guest_ca, "upstream_ca",
                                     config->upstream_ca, "upstream_proxy", config->upstream_proxy,
                                     "own_port", listener_port(server->listener)));
    stream_open(session->link, STEAL(session->order), &STARTING, session);
    return true;
}

static void on_image(void *owner, json_t *image)
{
    struct error err;
    if (outcome_failed(image, &err) || !session_launch(owner, image, &err))
        session_fail(owner, &err);
}

void session_start(struct session *session)
{
    enum isolation level;
    struct error err;
    isolation_parse(json_get_string(session->record, "isolation", ""), &level, &err);
    session->phase = SESSION_STARTING;
    images_get(session->server->images, level, json_get_string(session->record, "image", ""),
               json_get_string(session->record, "size", ""), &session->image_waiter);
}

void session_adopt(struct session *session)
{
    struct error err;
    pid_t keeper = folder_keeper(session->folder);
    news_cancel_approvals(session);
    if (!keeper) {
        session_clear(session);
        return;
    }
    replays_adopt(session->server->replays, session->id);
    session->phase = SESSION_RUNNING;
    if (!session_connect(session, keeper, &err))
        session_fail(session, &err);
    else if (!text_equal(json_get_string(session->record, "state", NULL), "running"))
        session_end(session, "the server stopped while it was starting", NULL, NULL);
}

struct session *session_new(struct server *server, json_t *record)
{
    struct session *session = NEW(struct session);
    *session = (struct session){
        .server = server,
        .record = record,
        .id = json_get_string(record, "id", ""),
        .project = json_get_string(record, "project", ""),
        .image_waiter = {on_image, session},
    };
    session->folder = xasprintf("%s/sessions/%s", server->config->data_dir, session->id);
    timer_init(&session->kill_timer, server->loop, on_kill_timer, session);
    sessions_add(server->sessions, session);
    return session;
}
