/* A peer's session: opening it, finding it again, and what the model is told about it. */
#include "server/daemon/mcp/peer.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/mcp/content.h"
#include "server/daemon/mcp/options.h"
#include "server/daemon/mcp/tool_call.h"
#include "server/daemon/sessions/create.h"
#include "server/daemon/sessions/sessions.h"
#include "server/protocol/mapping.h"
#include "server/protocol/visibility.h"

#define LABEL "mcp"
#define TELL_USER "Tell the user that they can watch it, and see what waits for them, at %s"

void peer_forget_session(struct peer *peer)
{
    waiter_leave(&peer->opening);
    worker_call_leave(&peer->prompt);
    free(STEAL(peer->session));
    free(STEAL(peer->view_url));
    json_decref(STEAL(peer->preface));
    json_decref(STEAL(peer->told));
    peer->owns = false;
}

struct session *peer_own_session(const struct peer *peer)
{
    return peer->owns ? sessions_find(peer->peers->sessions, peer->session) : NULL;
}

static void on_opened(void *owner, json_t *outcome)
{
    struct peer *peer = owner;
    struct error err;
    bool failed = outcome_failed(outcome, &err);
    if (failed)
        peer_forget_session(peer);
    else if (!json_get_boolean(peer->options, "sign_in",
                               config_others_can_reach(peer->peers->sessions->config)))
        peer->view_url = xstrdup(json_get_string(outcome, "view_url", ""));
    tool_calls_proceed(peer, failed ? &err : NULL);
}

static struct sha256_hex label_of(const struct peer *peer)
{
    struct sha256_hex hash = crypto_sha256(peer->id, strlen(peer->id));
    hash.text[16] = '\0';
    return hash;
}

bool peer_open_session(struct peer *peer, struct error *err)
{
    if (peer->session)
        return true;
    struct sessions *sessions = peer->peers->sessions;
    json_auto_t *fields = mcp_options_for_session(peer->options);
    json_t *labels = json_pack("{ss}", LABEL, label_of(peer).text);
    json_object_update_missing(labels, json_object_get(fields, "labels"));
    json_object_set_new(fields, "labels", labels);
    struct creator creator = {&peer->token, peer->token.project, peer->base_url};
    struct session *session = session_create(sessions, &creator, fields, err);
    if (!session)
        return false;
    peer->session = xstrdup(session->record.id);
    peer->owns = true;
    peer->opening = (struct waiter){on_opened, peer};
    session->creation = job_new(&peer->opening);
    sessions_start_queued(sessions);
    return true;
}

bool peer_is_opening(const struct peer *peer)
{
    return peer->opening.job || peer->prompt.stream;
}

void peer_recover_session(struct peer *peer)
{
    struct error err;
    json_auto_t *record = store_find_mcp_session(peer->peers->sessions->database, &peer->token,
                                                 label_of(peer).text, &err);
    if (!record || peer->session)
        return;
    peer->session = xstrdup(json_get_string(record, "id", ""));
    peer->owns = true;
    peer->preface = json_array();
}

struct session *peer_running(const struct peer *peer)
{
    struct session *session =
        peer->session ? sessions_find(peer->peers->sessions, peer->session) : NULL;
    return session && session->phase == SESSION_RUNNING ? session : NULL;
}

struct session *peer_session(struct peer *peer, struct error *err)
{
    /* Another call has found that out while this one waited. */
    if (!peer->session) {
        error_set(err, ERROR_WRONG_STATE,
                  "the session has ended. The next call opens a new, empty desktop");
        return NULL;
    }
    struct session *session =
        sessions_running(peer->peers->sessions, &peer->token, peer->session, err);
    struct session *own = peer_own_session(peer);
    if (!session && peer->owns && (!own || !(own->phase & SESSION_LIVE))) {
        peer_forget_session(peer);
        *err = *ERROR(ERROR_WRONG_STATE, "%.300s. The next call opens a new, empty desktop",
                      err->message);
    }
    return session;
}

/* Where a person can watch. */
static char *peer_link(const struct peer *peer)
{
    return peer->view_url ? xstrdup(peer->view_url)
                          : xasprintf("%s/console/#session=%s", peer->base_url, peer->session);
}

static json_t *greeting(const struct peer *peer)
{
    AUTO_FREE char *link = peer_link(peer);
    if (peer->is_handle)
        return json_sprintf("Opened a desktop. Give \"" TOOL_HANDLE
                            "\": \"%s\" in every call. " TELL_USER,
                            peer->id, link);
    return json_sprintf("%s the desktop %s. " TELL_USER, peer->owns ? "Opened" : "Using",
                        peer->session, link);
}

/* The method may be refused, as it is to a viewer. The model then goes without those lines. */
static void on_prompt(void *owner, json_t *body)
{
    struct peer *peer = owner;
    json_auto_t *prompt = body;
    json_t *text = json_object_get(prompt, "text");
    peer->preface = json_pack("[o O*]", greeting(peer), json_is_string(text) ? text : NULL);
    content_take_notices(peer->preface, prompt);
    tool_calls_proceed(peer, NULL);
}

bool peer_prepare(struct peer *peer, struct session *session)
{
    if (!peer->preface && !peer->prompt.stream) {
        peer->prompt = (struct worker_call){on_prompt, peer};
        worker_call_start(&peer->prompt, session, &peer->token, peer->base_url, "prompt",
                          json_object());
    }
    return peer->preface;
}

json_t *peer_take_preface(struct peer *peer)
{
    json_t *texts = json_array();
    json_array_extend(texts, peer->preface);
    json_array_clear(peer->preface);
    return texts;
}

json_t *peer_describe(const struct peer *peer, json_t *prompt)
{
    static const char *const SHOWN[] = {"id",         "state",    "width",      "height",
                                        "page",       "policy",   "controller", "waiting",
                                        "expires_at", "expiring", "secrets"};
    const struct session *session = peer_running(peer);
    if (!session)
        return prompt;
    json_auto_t *answer = prompt;
    json_auto_t *whole = session_record_write(&session->record, MEMBERS_ALL);
    json_auto_t *record = visibility_of_session(peer->token.role, whole);
    AUTO_FREE char *link = peer_link(peer);
    json_t *facts = json_pack("{ss}", "view_url", link);
    for (size_t i = 0; i < ARRAY_SIZE(SHOWN); i++)
        json_object_set_new(facts, SHOWN[i], json_deep_copy(json_object_get(record, SHOWN[i])));
    json_object_set(facts, "notices",
                    json_object_get(json_object_get(answer, "error") ?: answer, "notices"));
    if (json_array_size(peer->preface) == 0)
        json_object_set(facts, "rules", json_object_get(answer, "text"));
    return facts;
}
