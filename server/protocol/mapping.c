#include "server/protocol/mapping.h"

#include "common/text.h"

static bool is_in(const struct member *member, unsigned group)
{
    return (member->groups | MEMBERS_ALL) & group;
}

static void member_read(const struct member *member, void *place, json_t *value)
{
    const char *text = json_string_value(value);
    if (member->type == MEMBER_TEXT && (text || json_is_null(value)))
        text_replace(place, text);
    else if (member->type == MEMBER_INTEGER && json_is_integer(value))
        *(int64_t *)place = json_integer_value(value);
    else if (member->type == MEMBER_BOOLEAN && json_is_boolean(value))
        *(bool *)place = json_is_true(value);
    else if (member->type == MEMBER_JSON && value)
        json_replace(place, json_is_null(value) ? NULL : json_incref(value));
    for (unsigned i = 0; member->choices && member->choices[i]; i++)
        if (text_equal(text, member->choices[i]))
            *(unsigned *)place = i;
}

void mapping_read(const struct member *table, unsigned group, void *object, const json_t *json)
{
    for (const struct member *member = table; member->name; member++)
        if (is_in(member, group))
            member_read(member, (char *)object + member->offset,
                        json_object_get(json, member->name));
}

static json_t *member_write(const struct member *member, const void *place)
{
    switch (member->type) {
    case MEMBER_TEXT:
        return *(char *const *)place ? json_lossy_text(*(char *const *)place) : NULL;
    case MEMBER_INTEGER:
        return json_integer(*(const int64_t *)place);
    case MEMBER_BOOLEAN:
        return json_boolean(*(const bool *)place);
    case MEMBER_CHOICE:
        return json_string(member->choices[*(const unsigned *)place]);
    default:
        return json_incref(*(json_t *const *)place);
    }
}

json_t *mapping_write(const struct member *table, unsigned group, const void *object)
{
    json_t *json = json_object();
    for (const struct member *member = table; member->name; member++) {
        if (!is_in(member, group))
            continue;
        json_t *value = member_write(member, (const char *)object + member->offset);
        if (value || !(member->groups & MEMBER_OPTIONAL))
            json_object_set_new(json, member->name, value ? value : json_null());
    }
    return json;
}

void mapping_clear(const struct member *table, void *object)
{
    for (const struct member *member = table; member->name; member++)
        member_read(member, (char *)object + member->offset, json_null());
}
