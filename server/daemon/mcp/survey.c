#include "server/daemon/mcp/survey.h"

#include "common/limits.h"
#include "server/daemon/config/config.h"
#include "server/daemon/mcp/waiting.h"
#include "server/daemon/sessions/sessions.h"

/* As many as a session can have. A worker that gives more is not asked for them. */
#define DOWNLOADS_MAX 1000

static json_t *pending_approvals(const struct peer *peer)
{
    struct error ignored; /* the console lists them too */
    json_auto_t *page =
        store_list(peer->peers->sessions->database, TABLE_APPROVALS, &peer->token, peer->session,
                   "pending", (struct page){.limit = LIMIT_LIST}, &ignored);
    json_t *oldest_first = json_array(), *approval;
    size_t index;
    json_array_foreach(json_object_get(page, "items"), index, approval)
        json_array_insert(oldest_first, 0, approval);
    return oldest_first;
}

static void survey_finish(struct survey *survey)
{
    const struct peer *peer = survey->peer;
    const struct session *session = peer_running(peer);
    json_auto_t *downloads = STEAL(survey->downloads);
    json_auto_t *items = json_array();
    if (session && peer->token.role & ROLES_DRIVE) {
        struct console console = {peer->base_url, peer->session};
        const json_t *waiting = session->record.waiting;
        json_auto_t *approvals =
            json_get_integer(waiting, "approvals", 0) ? pending_approvals(peer) : NULL;
        waiting_add_approvals(items, console, approvals);
        waiting_add_help(items, console, json_object_get(waiting, "help"));
        waiting_add_downloads(items, console, downloads);
    }
    survey->on_done(survey->owner, items, downloads);
}

static void survey_list(struct survey *survey, struct session *session)
{
    const struct peer *peer = survey->peer;
    worker_call_start(&survey->listing, session, &peer->token, peer->base_url, "download_list",
                      json_pack("{sI sI}", "cursor", (json_int_t)json_array_size(survey->downloads),
                                "limit",
                                (json_int_t)peer->peers->sessions->config->limits.list_items));
}

static void on_page(void *owner, json_t *body)
{
    struct survey *survey = owner;
    json_auto_t *page = body;
    json_t *items = json_object_get(page, "items");
    struct session *session = peer_running(survey->peer);
    json_array_extend(survey->downloads, items);
    if (session && json_array_size(items) > 0 && json_get_string(page, "next", NULL) &&
        json_array_size(survey->downloads) < DOWNLOADS_MAX)
        survey_list(survey, session);
    else
        survey_finish(survey);
}

void survey_start(struct survey *survey, struct peer *peer, enum survey_scope scope)
{
    struct session *session = peer_running(peer);
    bool holds = session && json_get_integer(session->record.waiting, "downloads", 0) > 0;
    survey->peer = peer;
    survey->downloads = json_array();
    survey->listing = (struct worker_call){on_page, survey};
    if (session && (scope == SURVEY_ALL || (scope == SURVEY_HELD && holds)))
        survey_list(survey, session);
    else
        survey_finish(survey);
}

bool survey_is_under_way(const struct survey *survey)
{
    return survey->downloads;
}

void survey_stop(struct survey *survey)
{
    worker_call_leave(&survey->listing);
    json_decref(STEAL(survey->downloads));
}
