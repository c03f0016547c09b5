#include "server/protocol/visibility.h"

#include "common/text.h"

#define NAMES(...)        \
    (const char *const[]) \
    {                     \
        __VA_ARGS__, NULL \
    }
#define NOTHING NAMES(NULL)

/* An event's outline says that something happened, and has nothing that was typed, run, read or
 * fetched. A type that is not listed has none. A type that ends in a dot stands for its family. */
/* clang-format off */
static const struct outline {
    const char *type;
    const char *const *members;
} OUTLINES[] = {
    {"session.", NAMES("state", "on_disk", "expires_at", "idle_timeout_s", "cause", "ends_at",
                       "slept_ms")},
    {"call", NAMES("method", "within", "params")},
    {"result", NAMES("call", "method", "error")},
    {"screenshot", NOTHING},
    {"pointer", NAMES("x", "y")},
    {"page.navigated", NOTHING},
    {"control.", NAMES("private", "force")},
    {"help.", NOTHING},
    {"approval.", NAMES("id", "session", "state", "kind", "method", "host", "port", "seq",
                        "rememberable", "created_at", "expires_at", "decided_at", "decided_by")},
    {"download.", NAMES("id", "session", "state", "size", "type", "source", "scan", "created")},
    {"policy.changed", NOTHING},
};

/* The outlines of the members that are objects themselves. */
static const struct outline INNER[] = {
    {"params", NAMES("x", "y", "path", "button", "count", "dx", "dy")},
    {"error", NAMES("code", "performed")},
};
/* clang-format on */

static json_t *pick(const json_t *object, const char *const *members)
{
    json_t *picked = json_object();
    for (; *members; members++)
        json_object_set(picked, *members, json_object_get(object, *members));
    return picked;
}

static json_t *outline_of(const char *type, const json_t *data)
{
    const struct outline *outline = OUTLINES;
    while (outline < OUTLINES + ARRAY_SIZE(OUTLINES) &&
           !(text_ends_with(outline->type, ".") ? text_after(type, outline->type) != NULL
                                                : text_equal(type, outline->type)))
        outline++;
    if (outline == OUTLINES + ARRAY_SIZE(OUTLINES))
        return NULL;
    json_t *picked = pick(data, outline->members);
    for (size_t i = 0; i < ARRAY_SIZE(INNER); i++)
        if (json_object_get(picked, INNER[i].type))
            json_object_set_new(picked, INNER[i].type,
                                pick(json_object_get(picked, INNER[i].type), INNER[i].members));
    /* A drag's path is a list of points, and is shown. Any other path names a file, and is not. */
    json_t *params = json_object_get(picked, "params");
    if (!json_is_array(json_object_get(params, "path")))
        json_object_del(params, "path");
    return picked;
}

static bool is_a_persons_request(const char *type, const json_t *data)
{
    return text_after(type, "approval.") && json_get_string(data, "controller", NULL);
}

/* The agent is not shown what a person does in the guest, because a page may have taken control of
 * the agent. */
static bool is_a_persons_work(const json_t *event)
{
    const char *type = json_get_string(event, "type", "");
    const char *kind = json_get_string(json_object_get(event, "actor"), "kind", NULL);
    if (is_a_persons_request(type, json_object_get(event, "data")))
        return true;
    return (text_equal(kind, "human") || text_equal(kind, "operator")) &&
           (text_equal(type, "call") || text_equal(type, "result") || text_after(type, "pty.") ||
            text_after(type, "port."));
}

json_t *visibility_of_event(enum role role, json_t *event)
{
    if (role != ROLE_VIEWER && !(role == ROLE_AGENT && is_a_persons_work(event)))
        return json_incref(event);
    json_t *data = outline_of(json_get_string(event, "type", ""), json_object_get(event, "data"));
    json_t *shown = data ? json_copy(event) : NULL;
    json_object_set_new(shown, "data", data);
    return shown;
}

json_t *visibility_of_data(enum role role, const char *type, json_t *data)
{
    bool hidden = role == ROLE_VIEWER || (role == ROLE_AGENT && is_a_persons_request(type, data));
    return hidden && data ? outline_of(type, data) : json_incref(data);
}

json_t *visibility_of_page(enum role role, const char *type, json_t *page)
{
    json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++)
        json_array_set_new(items, i, visibility_of_data(role, type, json_array_get(items, i)));
    return page;
}

/* Drops the URL's query and fragment, which may hold a token that the address bar does not show. */
static void cut_address(json_t *page)
{
    const char *url = json_get_string(page, "url", NULL);
    if (url)
        json_object_set_new(page, "url", json_stringn(url, strcspn(url, "?#")));
}

json_t *visibility_of_tab(enum role role, json_t *page)
{
    json_t *shown = json_copy(page);
    if (role == ROLE_VIEWER)
        cut_address(shown);
    return shown;
}

json_t *visibility_of_session(enum role role, json_t *record)
{
    if (role != ROLE_VIEWER)
        return json_incref(record);
    json_t *shown = json_deep_copy(record);
    json_object_del(shown, "secrets");
    json_object_del(shown, "sleep_error"); /* it may have the host's paths */
    cut_address(json_object_get(shown, "page"));
    json_object_set_new(json_object_get(json_object_get(shown, "waiting"), "help"), "message",
                        json_string(""));
    return shown;
}

bool visibility_has_past(enum role role)
{
    return role != ROLE_VIEWER;
}
