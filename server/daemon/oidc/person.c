#include "server/daemon/oidc/person.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/protocol/token.h"

#include <strings.h>

#define NAME_BYTES 120
#define EMAIL_BYTES 254

const json_t *person_groups(const json_t *settings, const json_t *claims)
{
    const char *name = json_get_string(settings, "groups_claim", "");
    /* A claim's own name may have dots, as a URL does. Otherwise they lead into objects. */
    while (claims && !json_object_get(claims, name) && strchr(name, '.')) {
        claims = json_object_getn(claims, name, strcspn(name, "."));
        name = strchr(name, '.') + 1;
    }
    return json_object_get(claims, name);
}

/* Many providers let people enter any address, so only a verified one says who they are. */
static const char *email_of(const json_t *claims)
{
    const char *email = json_get_string(claims, "email", "");
    bool plain = strchr(email, '@') && !strpbrk(email, " ()") && strlen(email) <= EMAIL_BYTES;
    return plain && json_get_boolean(claims, "email_verified", false) ? email : NULL;
}

/* "Name (address)". People can often choose their names, and a subject owns sessions, so it ends
 * with what is theirs alone: the address, or else the start of a hash of their id. */
static char *subject_of(const json_t *claims)
{
    const char *id = json_get_string(claims, "sub", ""), *email = email_of(claims);
    const char *name = json_get_string(claims, "name", "");
    if (!*name)
        name = json_get_string(claims, "preferred_username", json_get_string(claims, "email", id));
    AUTO_FREE char *hash = xstrndup(crypto_sha256(id, strlen(id)).text, 12);
    char *subject =
        xasprintf("%.*s (%s)", (int)text_fitting(name, NAME_BYTES), name, email ? email : hash);
    text_make_printable(subject);
    return subject;
}

static bool rule_fits(const json_t *rule, const json_t *groups, const char *email)
{
    const char *group = json_get_string(rule, "group", NULL);
    return group ? json_array_has_string(groups, group) ||
                       text_equal(json_string_value(groups), group)
                 : email && strcasecmp(email, json_get_string(rule, "email", "")) == 0;
}

static unsigned roles_of(const json_t *rule)
{
    unsigned roles;
    struct error checked_at_start;
    roles_parse(json_object_get(rule, "roles"), &roles, &checked_at_start);
    return roles;
}

static void add_once(json_t *list, const char *text)
{
    if (!json_array_has_string(list, text))
        json_array_append_new(list, json_string(text));
}

/* Adds the grants of the rules that give one of these roles. */
static void add_grants(json_t *document, const json_t *rules, unsigned roles)
{
    static const char *const GRANTS[] = {"policies", "profiles", "volumes", "isolation"};
    for (size_t i = 0; i < ARRAY_SIZE(GRANTS); i++) {
        json_t *all = json_array(), *rule, *granted;
        size_t j, k;
        json_array_foreach(rules, j, rule)
            if (roles_of(rule) & roles)
                json_array_foreach(json_object_get(rule, GRANTS[i]), k, granted)
                    add_once(all, json_string_value(granted));
        json_object_set_new(document, GRANTS[i], all);
    }
}

static void refuse(const json_t *settings, const json_t *claims, const char *project,
                   enum person_use use, struct error *err)
{
    AUTO_FREE char *subject = subject_of(claims);
    AUTO_FREE char *where = project ? xasprintf("the project \"%.64s\"", project) : NULL;
    AUTO_FREE char *hint = person_groups(settings, claims)
                               ? NULL
                               : xasprintf("; the provider sent no claim \"%.60s\"",
                                           json_get_string(settings, "groups_claim", ""));
    error_set(err, ERROR_FORBIDDEN, "%s is in no group that has %s in %s%s", subject,
              use == PERSON_AS_AGENT ? "the role agent or admin" : "a role",
              where ? where : "this Deskbox", hint ? hint : "");
}

json_t *person_admit(const json_t *settings, const json_t *claims, const char *project,
                     enum person_use use, struct error *err)
{
    const json_t *groups = person_groups(settings, claims);
    const char *email = email_of(claims);
    unsigned wanted = use == PERSON_AS_AGENT ? ROLES_AUTOMATE : ROLES_ANY, roles = 0;
    json_auto_t *projects = json_array(), *rules = json_array();
    size_t index;
    json_t *rule;
    json_array_foreach(json_object_get(settings, "access"), index, rule) {
        const char *its_project = json_get_string(rule, "project", "");
        if (!(roles_of(rule) & wanted) || !rule_fits(rule, groups, email))
            continue;
        add_once(projects, its_project);
        project = project ? project : its_project;
        if (text_equal(its_project, project)) {
            json_array_append(rules, rule);
            roles |= roles_of(rule) & wanted;
        }
    }
    if (!roles) {
        refuse(settings, claims, project, use, err);
        return NULL;
    }
    if (use == PERSON_IN_CONSOLE && roles != ROLE_AGENT)
        roles &= ~(unsigned)ROLE_AGENT;

    AUTO_FREE char *subject = subject_of(claims);
    json_t *document =
        json_pack("{ss ss s{ss ss ss* sO}}", "subject", subject, "project", project, "person",
                  "issuer", json_get_string(settings, "issuer", ""), "id",
                  json_get_string(claims, "sub", ""), "email", email, "projects", projects);
    roles_write(use == PERSON_AS_AGENT ? ROLE_AGENT : roles, document);
    add_grants(document, rules, roles & ROLES_DRIVE);
    return document;
}
