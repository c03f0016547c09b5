#include "server/daemon/sealed/names.h"

#include "common/text.h"
#include "server/daemon/store/tokens.h"

static size_t name_length(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    return length < NAME_SIZE ? length : 0;
}

bool names_check(const char *kind, const char *name, struct error *err)
{
    return (*name && !name[name_length(name)]) ||
           error_set(err, ERROR_BAD_REQUEST, "a %s's name must be up to %d of a-z, 0-9, - and _",
                     kind, NAME_SIZE - 1);
}

static const json_t *patterns_of(const char *kind, const json_t *grants)
{
    AUTO_FREE char *plural = xasprintf("%ss", kind);
    return json_object_get(grants, plural);
}

bool names_check_grants(const char *kind, const json_t *grants, struct error *err)
{
    const json_t *patterns = patterns_of(kind, grants);
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        const char *rest = pattern + name_length(pattern);
        if (!*pattern || (*rest && !text_equal(rest, "*")))
            return error_set(err, ERROR_BAD_REQUEST,
                             "%ss[%zu] must be up to %d of a-z, 0-9, - and _, and may end in *",
                             kind, i, NAME_SIZE - 1);
    }
    return true;
}

bool names_allow(struct database *database, const char *kind, const struct token *token,
                 const char *name, struct error *err)
{
    if (!names_check(kind, name, err))
        return false;
    if (token->role == ROLE_ADMIN)
        return true;
    json_auto_t *grants = tokens_document(database, token->id, err);
    if (!grants)
        return false;
    const json_t *patterns = patterns_of(kind, grants);
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (text_ends_with(pattern, "*") ? strncmp(name, pattern, strlen(pattern) - 1) == 0
                                         : text_equal(name, pattern))
            return true;
    }
    return error_set(err, ERROR_FORBIDDEN, "this token has no grant for the %s \"%s\"", kind, name);
}

bool names_take_policy(const char *kind, const json_t *document, json_t **policy, struct error *err)
{
    const char *name = json_get_string(document, "name", "");
    json_t *own = json_object_get(document, "policy");
    if (!own)
        return true;
    if (json_is_null(own))
        return error_set(err, ERROR_BAD_REQUEST,
                         "the %s \"%s\" was saved under more than one policy, or under one that is "
                         "not kept; give policy",
                         kind, name);
    if (*policy && !json_equal(*policy, own))
        return error_set(err, ERROR_BAD_REQUEST,
                         "the %s \"%s\" was saved under another policy than the rest of what this "
                         "session starts with; give policy",
                         kind, name);
    json_replace(policy, json_incref(own));
    return true;
}
