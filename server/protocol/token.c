#include "server/protocol/token.h"

#include "common/clock.h"
#include "common/text.h"

static const char *const ROLE_NAMES[] = {"agent", "viewer", "operator", "auditor", "admin"};

const char *role_name(enum role role)
{
    return role ? ROLE_NAMES[__builtin_ctz(role)] : "none";
}

enum role role_from_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(ROLE_NAMES); i++)
        if (text_equal(name, ROLE_NAMES[i]))
            return 1 << i;
    return 0;
}

bool roles_parse(const json_t *names, unsigned *roles, struct error *err)
{
    *roles = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        enum role role = role_from_name(name);
        if (!role)
            return error_set(err, ERROR_BAD_REQUEST,
                             "roles[%zu] must be agent, viewer, operator, auditor or admin, not "
                             "\"%.60s\"",
                             i, name);
        *roles |= role;
    }
    return true;
}

enum role roles_strongest(unsigned roles)
{
    static const enum role ORDER[] = {ROLE_ADMIN, ROLE_OPERATOR, ROLE_AUDITOR, ROLE_VIEWER,
                                      ROLE_AGENT};
    for (size_t i = 0; i < ARRAY_SIZE(ORDER); i++)
        if (roles & ORDER[i])
            return ORDER[i];
    return 0;
}

void roles_write(unsigned roles, json_t *document)
{
    json_auto_t *names = json_array();
    for (enum role role; (role = roles_strongest(roles)); roles &= ~(unsigned)role)
        json_array_append_new(names, json_string(role_name(role)));
    json_object_set(document, "role", json_array_get(names, 0));
    json_object_del(document, "roles");
    if (json_array_size(names) > 1)
        json_object_set(document, "roles", names);
}

char *roles_names(unsigned roles)
{
    AUTO_BUFFER struct buffer names = {0};
    for (; roles; roles &= roles - 1) {
        bool last = !(roles & (roles - 1));
        if (names.length)
            buffer_append_text(&names, last ? " or " : ", ");
        buffer_append_text(&names, role_name(roles));
    }
    return xstrdup(buffer_text(&names));
}

bool token_check_role(const struct token *token, unsigned roles, const char *what,
                      struct error *err)
{
    if (token->role & roles)
        return true;
    AUTO_FREE char *names = roles_names(roles), *own = roles_names(token->roles | token->role);
    return error_set(err, ERROR_FORBIDDEN, "%s needs the role %s, and this token's is %s", what,
                     names, own);
}

bool token_choose_role(struct token *token, unsigned roles, const char *what, struct error *err)
{
    token->role = roles_strongest(token->roles & roles);
    return token_check_role(token, roles, what, err);
}

bool token_reaches_project(const struct token *token, const char *project)
{
    return token->crosses_projects || text_equal(token->project, project);
}

struct ownership ownership_of(const json_t *document, const char *session_key)
{
    return (struct ownership){json_get_string(document, session_key, ""),
                              json_get_string(document, "project", NULL),
                              json_get_string(document, "subject", NULL)};
}

bool token_sees_only_its_own(const struct token *token)
{
    return token->role == ROLE_AGENT && !*token->session;
}

bool token_sees(const struct token *token, struct ownership ownership)
{
    return token_reaches_project(token, ownership.project) &&
           (!*token->session || text_equal(token->session, ownership.session)) &&
           (!token_sees_only_its_own(token) || text_equal(token->subject, ownership.subject));
}

json_t *token_actor(const struct token *token)
{
    return json_pack("{ss ss ss ss}", "kind", role_name(token->role), "subject", token->subject,
                     "token_id", token->id, "role", role_name(token->role));
}

struct token token_from_actor(const json_t *actor)
{
    struct token token = {.role = role_from_name(json_get_string(actor, "role", NULL))};
    text_copy(token.id, sizeof(token.id), json_get_string(actor, "token_id", ""));
    text_copy(token.subject, sizeof(token.subject), json_get_string(actor, "subject", ""));
    return token;
}

const char *token_as_parent(const struct token *token)
{
    return token->from_provider ? NULL : token->id;
}

int64_t token_expiry_within(const struct token *token, int64_t ttl_s)
{
    int64_t wanted = ttl_s ? clock_wall_ms() + ttl_s * 1000 : 0;
    int64_t latest = token_as_parent(token) ? token->expires_ms : 0;
    return wanted && latest ? MIN(wanted, latest) : MAX(wanted, latest);
}

bool token_check_project(const struct token *token, const char *project, struct error *err)
{
    size_t length = strspn(project, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    if (project[length] || length == 0 || length >= NAME_SIZE)
        return error_set(err, ERROR_BAD_REQUEST, "project must be up to %d of a-z, 0-9, - and _",
                         NAME_SIZE - 1);
    return token_reaches_project(token, project) ||
           error_set(err, ERROR_FORBIDDEN, "only the first admin token reaches other projects");
}
