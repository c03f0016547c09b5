/* Contexts, which are profiles. A context's id is its profile's name. */
#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/profiles/profiles.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/store/tokens.h"

#define RANDOM_SIZE 17

/* A new name within the first of the token's grants that ends in "*". */
static json_t *invent_name(struct profiles *profiles, const struct token *token, struct error *err)
{
    char random[RANDOM_SIZE];
    crypto_random_name(random, sizeof(random));
    if (token->role == ROLE_ADMIN)
        return json_sprintf("context-%s", random);
    json_auto_t *grants = tokens_document(profiles->database, token->id, err);
    size_t index;
    json_t *grant;
    json_array_foreach(json_object_get(grants, "profiles"), index, grant)
        if (text_ends_with(json_string_value(grant), "*"))
            return json_sprintf("%.*s%s", (int)json_string_length(grant) - 1,
                                json_string_value(grant), random);
    if (grants)
        error_set(err, ERROR_FORBIDDEN,
                  "a context is a profile, and this token has no grant for new ones; give the name "
                  "of one that it has, or ask an admin for a token with --profiles 'PREFIX-*'");
    return NULL;
}

const char *browserbase_context_profile(struct profiles *profiles, struct request *request,
                                        struct error *err)
{
    static const struct field FIELDS[] = {{"name", FIELD_TEXT}, {"projectId", FIELD_TEXT}, {0}};
    const struct token *token = request_token(request);
    json_t *body = request_body(request);
    if (!fields_check(FIELDS, body, err))
        return NULL;
    AUTO_FREE char *given = json_copy_string(body, "name");
    if (given)
        text_make_lower(given);
    json_t *name =
        given ? json_string(text_trim(given, " \t\r\n")) : invent_name(profiles, token, err);
    if (json_object_set_new(body, "name", name) != 0)
        return NULL;
    return profiles_allow(profiles, token, json_string_value(name), err) ? json_string_value(name)
                                                                         : NULL;
}

static struct profiles *profiles_of(const struct browserbase *browserbase)
{
    return browserbase->sessions->profiles;
}

void browserbase_create_context(void *owner, struct request *request)
{
    struct error err;
    const char *name = browserbase_context_profile(profiles_of(owner), request, &err);
    if (!name || !profiles_create(profiles_of(owner), request_token(request), name, &err)) {
        respond_error(request, &err);
        return;
    }
    /* The other members are for uploading a context, which Browserbase itself has given up. */
    respond_json(request, 201,
                 json_pack("{ss ss ss ss si}", "id", name, "uploadUrl", "", "publicKey", "",
                           "cipherAlgorithm", "", "initializationVectorSize", 0));
}

void browserbase_get_context(void *owner, struct request *request)
{
    const char *name = request_part(request, "name");
    struct error err;
    json_auto_t *profile = profiles_find(profiles_of(owner), request_token(request), name, &err);
    respond_outcome(request,
                    profile ? json_pack("{ss ss ss sO sO}", "id", name, "name", name, "projectId",
                                        request_project(request), "createdAt",
                                        json_object_get(profile, "created_at"), "updatedAt",
                                        json_object_get(profile, "saved_at"))
                            : NULL,
                    &err);
}

struct deletion {
    struct browserbase *browserbase;
    struct request *request;
    struct waiter waiter;
};

static void on_user_ended(void *owner, json_t *outcome)
{
    AUTO_FREE struct deletion *deletion = owner;
    struct error err;
    if (outcome_failed(outcome, &err))
        respond_error(deletion->request, &err);
    else
        browserbase_delete_context(deletion->browserbase, deletion->request);
}

/* A client that has just left cannot tell when its session is over, so this waits for that. */
static bool await_ending_user(struct browserbase *browserbase, struct request *request)
{
    struct session *session;
    TAILQ_FOREACH(session, &browserbase->sessions->all, in_sessions)
        if (text_equal(session->record.profile, request_part(request, "name")) &&
            text_equal(session->record.project, request_project(request)) &&
            session_is_ending(session) && session->phase < SESSION_ENDED)
            break;
    if (!session)
        return false;
    struct deletion *deletion = NEW(struct deletion);
    *deletion = (struct deletion){browserbase, request, {on_user_ended, deletion}};
    session_end(session, "", NULL, &deletion->waiter);
    return true;
}

void browserbase_delete_context(void *owner, struct request *request)
{
    if (await_ending_user(owner, request))
        return;
    struct error err;
    json_auto_t *profile = profiles_delete(profiles_of(owner), request_token(request),
                                           request_part(request, "name"), &err);
    if (profile)
        respond_json(request, 204, json_object());
    else
        respond_error(request, &err);
}
