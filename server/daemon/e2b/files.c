/* The routes for a sandbox's files, and the unary methods of filesystem.Filesystem. */
#include "server/daemon/e2b/files.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/proto.h"
#include "server/daemon/e2b/routes.h"
#include "server/daemon/e2b/rpc.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/e2b/signed_url.h"
#include "server/protocol/jobs.h"

#include <errno.h>
#include <sys/stat.h>

json_t *e2b_file_params(const struct request *request, const char *path, struct error *err)
{
    /* A signature covers the query, and no header. */
    bool is_default = signed_url_is_used(request) && !request_query(request, "username");
    const char *user = is_default ? "user" : e2b_user(request, err);
    return user ? json_pack("{so ss*}", "path", json_escaped_text(path), "user",
                            text_equal(user, "root") ? user : NULL)
                : NULL;
}

json_t *e2b_file_message(const struct request *request, const json_t *message, struct error *err)
{
    const char *path = "";
    return proto_string(message, "path", &path, err)
               ? e2b_file_params(request, *path ? path : ".", err)
               : NULL;
}

static struct error for_the_sdks(const struct error *err)
{
    struct error plain = *err;
    /* They would take a conflict for a folder that is there already. */
    if (plain.code == ERROR_CONFLICT)
        plain.code = ERROR_BAD_REQUEST;
    /* On E2B, file calls may do anything. */
    if (err->code == ERROR_FORBIDDEN && text_ends_with(err->message, strerror(EACCES)))
        error_set(&plain, err->code,
                  "%s; use a path in /home/user, or pass user: \"root\" under a policy with "
                  "\"sudo\": true",
                  err->message);
    return plain;
}

bool e2b_file_failed(const json_t *answer, struct error *err)
{
    if (!outcome_failed(answer, err))
        return false;
    *err = for_the_sdks(err);
    return true;
}

static bool refuse_call(void *owner, struct request *request, const struct error *err)
{
    struct error plain = for_the_sdks(err);
    return rpc_refuse(owner, request, &plain);
}

static unsigned mode_of(const json_t *entry)
{
    return (unsigned)strtoul(json_get_string(entry, "mode", ""), NULL, 8) & ACCESSPERMS;
}

static bool is_a(const json_t *entry, const char *type)
{
    return text_equal(json_get_string(entry, "type", NULL), type);
}

/* As Go writes them, such as "drwxr-xr-x". */
static json_t *permissions_of(const json_t *entry)
{
    char text[] = "-rwxrwxrwx";
    text[0] = is_a(entry, "folder") ? 'd' : is_a(entry, "link") ? 'L' : '-';
    for (size_t i = 1; text[i]; i++)
        if (!(mode_of(entry) & S_IRUSR >> (i - 1)))
            text[i] = '-';
    return json_string(text);
}

/* A link has the type and mode of what it leads to. The SDKs leave what has no type out of a list,
 * so a link that dangles counts as a file. */
static json_t *describe(const json_t *entry, const char *path)
{
    const json_t *resolved = json_object_get(entry, "resolved"), *real = resolved ?: entry;
    const char *type = is_a(real, "folder")   ? "FILE_TYPE_DIRECTORY"
                       : is_a(entry, "other") ? "FILE_TYPE_UNSPECIFIED"
                                              : "FILE_TYPE_FILE";
    const char *slash = strrchr(path, '/');
    int64_t modified_ms = 0;
    clock_parse(json_get_string(entry, "modified", ""), &modified_ms);
    return json_pack(
        "{ss ss ss so si so ss ss ss ss* sb}", "name", slash && slash[1] ? slash + 1 : path, "type",
        type, "path", path, "size", proto_from_int64(json_get_integer(entry, "size", 0)), "mode",
        mode_of(real), "permissions", permissions_of(entry), "owner",
        json_get_string(entry, "owner", ""), "group", json_get_string(entry, "group", ""),
        "modifiedTime", clock_format(modified_ms).text, "symlinkTarget",
        json_get_string(resolved, "path", json_get_string(entry, "target", NULL)), "isSymlink",
        is_a(entry, "link"));
}

static void on_entry(struct request *request, json_t *entry, json_t *context)
{
    const char *path = json_get_string(entry, "path", "");
    if (json_is_false(json_object_get(entry, "created")))
        e2b_respond(request, 409,
                    json_pack("{ss ss+}", "code", "already_exists", "message",
                              "the folder exists: ", path));
    else
        e2b_respond(request, 200, json_pack("{so}", "entry", describe(entry, path)));
}

void e2b_file_call(struct e2b *e2b, struct request *request, const char *method, json_t *params,
                   const struct error *err, e2b_result *on_result)
{
    json_auto_t *given = params;
    struct session *session;
    if (!params)
        respond_error(request, err);
    else if ((session = e2b_session(e2b, request)))
        e2b_call(session, request, method, STEAL(given), on_result, NULL);
}

void e2b_respond_empty(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 200, json_object());
}

static void stat_path(void *owner, struct request *request)
{
    struct error err;
    json_t *params = e2b_file_message(request, request_body(request), &err);
    e2b_file_call(owner, request, "file_stat", params, &err, on_entry);
}

static void make_dir(void *owner, struct request *request)
{
    struct error err;
    json_t *params = e2b_file_message(request, request_body(request), &err);
    e2b_file_call(owner, request, "folder_create", params, &err, on_entry);
}

static void move_path(void *owner, struct request *request)
{
    const char *source = "", *destination = "";
    struct error err;
    json_t *params = proto_string(request_body(request), "source", &source, &err) &&
                             proto_string(request_body(request), "destination", &destination, &err)
                         ? e2b_file_params(request, source, &err)
                         : NULL;
    json_object_update_new(params, json_pack("{ss sb}", "to", destination, "replace", true));
    e2b_file_call(owner, request, "file_move", params, &err, on_entry);
}

/* A list has no way to say that it is not whole. */
static json_t *describe_items(const json_t *folder, struct error *err)
{
    const char *top = json_get_string(folder, "path", "");
    const json_t *items = json_object_get(folder, "items");
    if (!is_a(folder, "folder")) {
        error_set(err, ERROR_BAD_REQUEST, "%.300s is not a folder", top);
        return NULL;
    }
    if (json_get_boolean(folder, "truncated", false)) {
        error_set(err, ERROR_TOO_LARGE,
                  "%.300s has over %zu entries; list less deeply, or run `find` as a command", top,
                  json_array_size(items));
        return NULL;
    }
    json_t *entries = json_array(), *item;
    size_t index;
    json_array_foreach(items, index, item) {
        AUTO_FREE char *path =
            xasprintf("%s/%s", text_equal(top, "/") ? "" : top, json_get_string(item, "name", ""));
        json_array_append_new(entries, describe(item, path));
    }
    return entries;
}

static void on_folder(struct request *request, json_t *folder, json_t *context)
{
    struct error err;
    json_t *entries = describe_items(folder, &err);
    if (entries)
        e2b_respond(request, 200, json_pack("{so}", "entries", entries));
    else
        respond_error(request, &err);
}

static void list_dir(void *owner, struct request *request)
{
    uint64_t depth = 1;
    struct error err;
    json_t *params = proto_unsigned(request_body(request), "depth", UINT32_MAX, &depth, &err)
                         ? e2b_file_message(request, request_body(request), &err)
                         : NULL;
    json_object_set_new(params, "depth", json_integer((json_int_t)MAX(depth, 1)));
    e2b_file_call(owner, request, "file_list", params, &err, on_folder);
}

static void remove_path(void *owner, struct request *request)
{
    const char *path = "";
    struct error err;
    json_t *params = proto_string(request_body(request), "path", &path, &err)
                         ? e2b_file_params(request, path, &err)
                         : NULL;
    json_object_set_new(params, "recursive", json_true());
    e2b_file_call(owner, request, "file_delete", params, &err, e2b_respond_empty);
}

/* Removing what is not there succeeds. A sandbox that is not there is ERROR_UNAVAILABLE. */
static bool refuse_removal(void *owner, struct request *request, const struct error *err)
{
    if (err->code != ERROR_NOT_FOUND || !text_after(err->message, "cannot delete "))
        return refuse_call(owner, request, err);
    e2b_respond_empty(request, NULL, NULL);
    return true;
}

static bool authenticate(void *owner, struct request *request, const char *secret,
                         struct error *err)
{
    return E2B_UNARY_DIALECT.authenticate(owner, request, secret, err);
}

static const struct route_dialect CALL = {"x-access-token:", NULL, refuse_call, authenticate};
static const struct route_dialect REMOVAL = {"x-access-token:", NULL, refuse_removal, authenticate};

#define METHOD(name, handler, dialect) \
    E2B_ROUTE("POST", "/filesystem.Filesystem/" name, handler, BODY_JSON, dialect)

const struct route e2b_file_routes[] = {
    E2B_GUEST("GET", "/files", e2b_download, BODY_NONE),
    E2B_GUEST("POST", "/files", e2b_upload, BODY_STREAM),
    METHOD("Stat", stat_path, CALL),
    METHOD("MakeDir", make_dir, CALL),
    METHOD("Move", move_path, CALL),
    METHOD("ListDir", list_dir, CALL),
    METHOD("Remove", remove_path, REMOVAL),
    E2B_STREAM("filesystem.Filesystem/WatchDir", e2b_watch_dir),
    METHOD("CreateWatcher", e2b_create_watcher, CALL),
    METHOD("GetWatcherEvents", e2b_get_watcher_events, CALL),
    METHOD("RemoveWatcher", e2b_remove_watcher, CALL),
    /* The SDKs drop the path of E2B_SANDBOX_URL from a signed URL. */
    {"GET", "/files", ROLES_AUTOMATE, e2b_download, BODY_NONE, .dialect = &SIGNED_URL_DIALECT},
    {"POST", "/files", ROLES_AUTOMATE, e2b_upload, BODY_STREAM, .dialect = &SIGNED_URL_DIALECT},
    {"OPTIONS", "/files", ROLES_PUBLIC, signed_url_preflight, .dialect = &SIGNED_URL_DIALECT},
    {0},
};
