/* What a template's name stands for: an image, or a snapshot. And making, listing and deleting
 * snapshots, which E2B counts among its templates. */
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/e2b/control.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/e2b/sandbox_options.h"
#include "server/daemon/snapshots/snapshots.h"
#include "server/machine/image/recipe.h"

/* The SDKs' default templates. */
static const char *const STAND_INS[][2] = {
    {"base", RECIPE_DEFAULT},
    {"desktop", RECIPE_DEFAULT},
    {"code-interpreter-v1", "workbench"},
};

/* Without a tag that only says "the usual one". To be freed. */
static char *plain_name(const char *name)
{
    bool usual = text_ends_with(name, ":default") || text_ends_with(name, ":latest");
    return xstrndup(name, usual ? (size_t)(strrchr(name, ':') - name) : strlen(name));
}

static const char *name_of(const json_t *snapshot)
{
    return json_object_get(snapshot, "by_own_token") ? NULL
                                                     : json_get_string(snapshot, "name", NULL);
}

/* A name is its taker's alone, so that nobody else can decide what a create by it starts from. */
static bool is_called(const json_t *snapshot, const struct token *token, const char *name)
{
    return text_equal(json_get_string(snapshot, "id", NULL), name) ||
           (text_equal(name_of(snapshot), name) &&
            text_equal(json_get_string(snapshot, "subject", NULL), token->subject) &&
            text_equal(json_get_string(snapshot, "project", NULL), token->project));
}

/* Newest first. `session` and `name` may be NULL. Each takes so much disk that they are few. */
static json_t *find_snapshots(struct sessions *sessions, const struct token *token,
                              const char *session, const char *name, struct error *err)
{
    AUTO_FREE char *plain = name ? plain_name(name) : NULL;
    json_auto_t *found = json_array();
    struct page page = {0, E2B_PAGE_DEFAULT};
    for (bool more = true; more;) {
        json_auto_t *rows =
            store_list(sessions->database, TABLE_SNAPSHOTS, token, session, NULL, page, err);
        if (!rows)
            return NULL;
        size_t index;
        json_t *snapshot;
        json_array_foreach(json_object_get(rows, "items"), index, snapshot)
            if (!plain || is_called(snapshot, token, plain))
                json_array_append(found, snapshot);
        more = text_to_unsigned(json_get_string(rows, "next", ""), INT64_MAX, &page.cursor);
    }
    return STEAL(found);
}

static bool has_image(const char *name, struct error *err)
{
    AUTO_FREE char *folder = NULL;
    return recipe_find(name, &folder, err);
}

/* The image that a name without its tag stands for, or NULL. */
static const char *image_for(const char *name)
{
    if (has_image(name, &(struct error){0}))
        return name;
    for (size_t i = 0; i < ARRAY_SIZE(STAND_INS); i++)
        if (text_equal(name, STAND_INS[i][0]))
            return STAND_INS[i][1];
    return NULL;
}

bool e2b_is_image(const char *name)
{
    AUTO_FREE char *plain = plain_name(name);
    return image_for(plain);
}

json_t *e2b_find_template(struct sessions *sessions, const struct token *token, const char *name,
                          struct error *err)
{
    AUTO_FREE char *plain = plain_name(name);
    const char *image = image_for(plain);
    json_auto_t *snapshots =
        image ? json_array() : find_snapshots(sessions, token, NULL, name, err);
    if (json_array_size(snapshots))
        return json_pack("{sO}", "snapshot", json_object_get(json_array_get(snapshots, 0), "id"));
    if (!snapshots)
        return NULL;
    if (has_image(image ?: plain, err))
        return json_pack("{ss}", "image", image ?: plain);
    if (err->code == ERROR_BAD_REQUEST)
        error_set(err, ERROR_NOT_FOUND,
                  "no image can have this name; \"deskbox image build --name NAME\" builds one "
                  "whose name is letters, digits and hyphens");
    error_prefix(err, "the template \"%.100s\" is neither an image nor a snapshot", name);
    return NULL;
}

void e2b_get_template(void *owner, struct request *request)
{
    const char *name = request_part(request, "name");
    struct error err;
    json_auto_t *source =
        e2b_find_template(((struct e2b *)owner)->sessions, request_token(request), name, &err);
    respond_outcome(request,
                    source ? json_pack("{ss sb}", "templateID",
                                       json_get_string(source, "snapshot", name), "public", false)
                           : NULL,
                    &err);
}

static json_t *describe_snapshot(const json_t *snapshot)
{
    return json_pack("{sO s[s*]}", "snapshotID", json_object_get(snapshot, "id"), "names",
                     name_of(snapshot));
}

static void on_snapshot(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 201, describe_snapshot(result));
}

void e2b_create_snapshot(void *owner, struct request *request)
{
    static const struct field FIELDS[] = {
        {"name", FIELD_TEXT, .min = 1, LIMIT_LABEL}, {"memory", FIELD_BOOLEAN}, {0}};
    json_t *body = request_body(request);
    struct session *session = e2b_find_running(owner, request, FIELDS);
    if (!session)
        return;
    const char *given = json_get_string(body, "name", NULL);
    AUTO_FREE char *name = given ? plain_name(given) : NULL;
    if (name && image_for(name))
        respond_error(request,
                      ERROR(ERROR_BAD_REQUEST,
                            "\"%s\" means an image; give the snapshot another name", name));
    else
        e2b_call(session, request, "snapshot", json_pack("{ss*}", "name", name), on_snapshot, NULL);
}

void e2b_list_snapshots(void *owner, struct request *request)
{
    struct e2b *e2b = owner;
    const char *sandbox = request_query(request, "sandboxID");
    AUTO_FREE char *session = sandbox ? e2b_session_id(e2b, sandbox) : NULL;
    struct error err;
    json_auto_t *items = json_object(),
                *found = find_snapshots(e2b->sessions, request_token(request), session,
                                        request_query(request, "name"), &err);
    size_t index;
    json_t *snapshot;
    json_array_foreach(found, index, snapshot)
        e2b_page_add(items, json_get_string(snapshot, "created_at", ""),
                     json_get_string(snapshot, "id", ""), describe_snapshot(snapshot));
    if (found)
        e2b_respond_page(request, items, E2B_PAGE_DEFAULT);
    else
        respond_error(request, &err);
}

static bool delete_snapshots(struct sessions *sessions, const struct token *token, const char *name,
                             struct error *err)
{
    if (*token->session)
        return error_set(err, ERROR_FORBIDDEN, "a session's own token cannot delete snapshots");
    json_auto_t *found = find_snapshots(sessions, token, NULL, name, err);
    if (found && !json_array_size(found))
        return image_for(name)
                   ? error_set(err, ERROR_UNSUPPORTED,
                               "this template is an image, which an admin deletes with "
                               "DELETE /v1/images/NAME")
                   : error_set(err, ERROR_NOT_FOUND, "there is no snapshot \"%.64s\"", name);
    /* The oldest first, so that after a failure the name still means what it did. */
    for (size_t i = json_array_size(found); i-- > 0;) {
        json_auto_t *deleted = snapshots_delete(
            sessions->snapshots, token, json_get_string(json_array_get(found, i), "id", ""), err);
        if (!deleted)
            return false;
    }
    return found;
}

void e2b_delete_template(void *owner, struct request *request)
{
    struct error err;
    if (delete_snapshots(((struct e2b *)owner)->sessions, request_token(request),
                         request_part(request, "name"), &err))
        respond_json(request, 204, json_object());
    else
        respond_error(request, &err);
}
