/* Extensions. An upload stores nothing: it only finds the approved extension that has the same
 * content, whose name is then its id. */
#include "server/daemon/extensions/extensions.h"

#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/extensions/package.h"
#include "server/daemon/http/multipart.h"
#include "server/daemon/http/request.h"
#include "server/daemon/store/policies.h"
#include "server/daemon/store/tokens.h"

/* A zip file is held in memory, so only this many arrive at once. */
#define UPLOADS_MAX 8

struct extension_upload {
    struct browserbase *browserbase;
    struct request *request;
    struct multipart form;
    struct buffer zip;
};

static bool check_granted(struct database *database, const struct token *token, const char *name,
                          struct error *err)
{
    if (token->role == ROLE_ADMIN)
        return true;
    json_auto_t *grants = tokens_document(database, token->id, err);
    size_t index;
    json_t *granted;
    json_array_foreach(json_object_get(grants, "policies"), index, granted) {
        json_auto_t *policy =
            policies_get(database, token->project, json_string_value(granted), err);
        if (json_array_has_string(json_object_get(policy, "extensions"), name))
            return true;
    }
    return grants && error_set(err, ERROR_FORBIDDEN,
                               "no policy of this token's names the extension \"%.64s\"; an admin "
                               "must add it to one's `extensions`",
                               name);
}

static json_t *describe(const json_t *extension)
{
    const char *name = json_get_string(extension, "name", "");
    const char *approved = json_get_string(extension, "approved_at", "");
    return json_pack("{ss ss+ ss ss ss}", "id", name, "fileName", name, ".zip", "projectId",
                     json_get_string(extension, "project", ""), "createdAt", approved, "updatedAt",
                     approved);
}

static void upload_finish(struct extension_upload *upload, json_t *answer, const struct error *err)
{
    respond_outcome(upload->request, answer, err);
    upload->browserbase->extension_uploads--;
    multipart_free(&upload->form);
    buffer_free(&upload->zip);
    free(upload);
}

static void on_matched(void *owner, json_t *matches, const struct error *err)
{
    struct extension_upload *upload = owner;
    struct error refusal;
    json_t *answer = NULL;
    for (size_t i = 0; !answer && i < json_array_size(matches); i++) {
        const json_t *extension = json_array_get(matches, i);
        if (check_granted(upload->browserbase->sessions->database, request_token(upload->request),
                          json_get_string(extension, "name", ""), &refusal))
            answer = describe(extension);
    }
    upload_finish(upload, answer, err ?: &refusal);
}

static void on_body(void *owner, const void *data, size_t size)
{
    struct extension_upload *upload = owner;
    struct error err;
    if (!(size ? multipart_feed(&upload->form, data, size, &upload->zip, &err)
               : multipart_finish(&upload->form, &err))) {
        upload_finish(upload, NULL, &err);
    } else if (size == 0) {
        request_watch(upload->request, NULL, NULL);
        extensions_match(upload->browserbase->extensions, request_project(upload->request),
                         &upload->zip, on_matched, upload);
    }
}

static void on_leave(void *owner)
{
    upload_finish(owner, NULL, ERROR(ERROR_CANCELLED, "the client left"));
}

static bool upload_admit(struct extension_upload *upload, struct error *err)
{
    if (!request_limit_body(upload->request, EXTENSION_ZIP_MAX, NULL, err))
        return error_set(err, ERROR_TOO_LARGE, "an extension may have %d MiB",
                         (int)(EXTENSION_ZIP_MAX / MIB));
    if (upload->browserbase->extension_uploads > UPLOADS_MAX)
        return error_set(err, ERROR_RATE_LIMITED, "%d extensions are being uploaded already",
                         UPLOADS_MAX);
    AUTO_FREE char *type = request_header(upload->request, WSI_TOKEN_HTTP_CONTENT_TYPE);
    return multipart_open(&upload->form, type, err);
}

void browserbase_upload_extension(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_body = on_body, .on_leave = on_leave};
    struct extension_upload *upload = NEW(struct extension_upload);
    *upload = (struct extension_upload){owner, request};
    upload->browserbase->extension_uploads++;
    struct error err;
    if (upload_admit(upload, &err))
        request_watch(request, &OPS, upload);
    else
        upload_finish(upload, NULL, &err);
}

static json_t *find(const struct browserbase *browserbase, const struct request *request,
                    struct error *err)
{
    struct database *database = browserbase->sessions->database;
    const char *name = request_part(request, "name");
    json_auto_t *extension = store_find_extension(database, request_project(request), name, err);
    return extension && check_granted(database, request_token(request), name, err)
               ? describe(extension)
               : NULL;
}

void browserbase_get_extension(void *owner, struct request *request)
{
    struct error err;
    respond_outcome(request, find(owner, request, &err), &err);
}

/* Stagehand deletes its upload after each session. The approval is the admin's, and stays. */
void browserbase_delete_extension(void *owner, struct request *request)
{
    struct error err;
    json_auto_t *extension = find(owner, request, &err);
    if (extension)
        respond_json(request, 204, json_object());
    else
        respond_error(request, &err);
}
