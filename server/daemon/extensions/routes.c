/* Approving, listing and deleting extensions. */
#include "policy/section.h"
#include "server/daemon/extensions/extensions.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/token.h"

/* Each is held in memory. */
#define UPLOADS_MAX 4

struct upload {
    struct extensions *extensions;
    struct request *request;
    struct buffer zip;
};

static void on_approved(void *owner, json_t *extension, const struct error *err)
{
    AUTO_FREE struct upload *upload = owner;
    upload->extensions->uploads--;
    buffer_free(&upload->zip);
    respond_outcome(upload->request, json_incref(extension), err);
}

static void on_leave(void *owner)
{
    on_approved(owner, NULL, ERROR(ERROR_CANCELLED, "the client left"));
}

static void on_body(void *owner, const void *data, size_t size)
{
    static const struct request_ops UNTIL_ANSWERED = {0};
    struct upload *upload = owner;
    struct request *request = upload->request;
    if (size > 0) {
        buffer_append(&upload->zip, data, size);
        return;
    }
    request_watch(request, &UNTIL_ANSWERED, NULL);
    extensions_approve(upload->extensions, request_project(request), request_part(request, "name"),
                       request_token(request)->subject, &upload->zip, on_approved, upload);
}

static bool admit(const struct extensions *extensions, struct request *request, struct error *err)
{
    if (!request_limit_body(request, EXTENSION_ZIP_MAX, NULL, err))
        return error_set(err, ERROR_TOO_LARGE, "an extension's zip file may have %d MiB at most",
                         (int)(EXTENSION_ZIP_MAX / MIB));
    if (extensions->uploads == UPLOADS_MAX)
        return error_set(err, ERROR_RATE_LIMITED, "%d extensions are being uploaded; try again",
                         UPLOADS_MAX);
    return section_check_name(request_part(request, "name"), err);
}

static void put_extension(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_body = on_body, .on_leave = on_leave};
    struct extensions *extensions = owner;
    struct error err;
    if (!admit(extensions, request, &err)) {
        respond_error(request, &err);
        return;
    }
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){extensions, request};
    extensions->uploads++;
    request_watch(request, &OPS, upload);
}

static void list_extensions(void *owner, struct request *request)
{
    struct extensions *extensions = owner;
    struct page page;
    struct error err;
    json_t *list =
        request_page(request, &page, &err)
            ? store_list_extensions(extensions->database, request_project(request), page, &err)
            : NULL;
    respond_outcome(request, list, &err);
}

static void get_extension(void *owner, struct request *request)
{
    struct extensions *extensions = owner;
    struct error err;
    respond_outcome(request,
                    store_find_extension(extensions->database, request_project(request),
                                         request_part(request, "name"), &err),
                    &err);
}

static void delete_extension(void *owner, struct request *request)
{
    struct error err;
    respond_outcome(
        request,
        extensions_delete(owner, request_project(request), request_part(request, "name"), &err),
        &err);
}

const struct route extension_routes[] = {
    {"GET", "/v1/extensions", ROLE_ADMIN, list_extensions, BODY_NONE,
     "Lists the approved browser extensions"},
    {"GET", "/v1/extensions/{name}", ROLE_ADMIN, get_extension, BODY_NONE,
     "Describes an extension, with its hash and permissions"},
    {"PUT", "/v1/extensions/{name}", ROLE_ADMIN, put_extension, BODY_STREAM,
     "Approves the extension in the body, a zip file, for policies to name"},
    {"DELETE", "/v1/extensions/{name}", ROLE_ADMIN, delete_extension, BODY_NONE,
     "Deletes an extension; running sessions keep theirs"},
    {0},
};
