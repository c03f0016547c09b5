/* Volumes, whose id is their name, and the tokens for their files. */
#include "server/daemon/volumes/volumes.h"

#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/routes.h"
#include "server/daemon/e2b/volume_files.h"
#include "server/daemon/http/request.h"

#define KIND "volume"
#define LISTED_MAX 10000

/* The SDKs send a volume's token and files to E2B_VOLUME_API_URL, or else to https://api.DOMAIN. No
 * address can be made of this domain, and their error quotes it. */
#define ADVICE "set E2B_VOLUME_API_URL to the value of E2B_API_URL"
#define NO_DOMAIN "invalid:" ADVICE

/* Earlier releases ignore the domain, and would use E2B's. They get a token that no header can
 * hold, unless their user vouches for the variable through the only other one that they send. */
#define FIRST_RELEASE_WITH_DOMAIN "2.40"
#define PROMISE "volume-api-url-is-set"
#define NO_TOKEN \
    ADVICE ",\nand upgrade e2b to " FIRST_RELEASE_WITH_DOMAIN " or set E2B_ACCESS_TOKEN=" PROMISE

static struct volumes *volumes_of(struct e2b *e2b)
{
    return e2b->sessions->volumes;
}

/* With the time, a token does not pass to a later volume of the same name. With the node, a fleet's
 * proxy can route by it. */
static char *scope_of(const struct e2b *e2b, const json_t *volume)
{
    const char *node = e2b->sessions->config->node;
    return xasprintf("%s%s%s/%s", node ?: "", node ? "-" : "", json_get_string(volume, "name", ""),
                     json_get_string(volume, "created_at", ""));
}

static bool authenticate_volume(void *owner, struct request *request, const char *secret,
                                struct error *err)
{
    AUTO_FREE char *scope = e2b_verify(owner, request, KIND, secret, err);
    if (!scope)
        return false;
    request->token.crosses_projects = false;
    json_auto_t *volume =
        volumes_find(volumes_of(owner), &request->token, request_part(request, "name"), err);
    if (!volume && err->code == ERROR_INTERNAL)
        return false;
    AUTO_FREE char *proper = scope_of(owner, volume);
    return (volume && text_equal(scope, proper)) ||
           error_set(err, ERROR_UNAUTHORIZED,
                     "the token is for another volume, or its volume has been destroyed");
}

static bool keeps_token_from_e2b(const struct request *request)
{
    AUTO_FREE char *agent = request_header(request, WSI_TOKEN_HTTP_USER_AGENT);
    AUTO_FREE char *promise = request_header(request, WSI_TOKEN_HTTP_AUTHORIZATION);
    const char *release =
        agent ? text_after(agent, "e2b-js-sdk/") ?: text_after(agent, "e2b-python-sdk/") : NULL;
    return text_equal(promise, "Bearer " PROMISE) ||
           (release && strverscmp(release, FIRST_RELEASE_WITH_DOMAIN) >= 0);
}

/* Only the node that the client has reached knows its headers and the address that it uses. */
static json_t *direct_client(struct request *request, int status, json_t *body)
{
    if (request->hops || !request->wsi || !json_object_get(body, "token"))
        return body;
    const char *domain = text_after(request_base_url(request), "https://api.");
    json_object_set_new(body, "domain",
                        domain ? json_sprintf("%s" E2B, domain) : json_string(NO_DOMAIN));
    if (!keeps_token_from_e2b(request))
        json_object_set_new(body, "token", json_string(NO_TOKEN));
    return body;
}

static json_t *describe(const json_t *volume)
{
    json_t *name = json_object_get(volume, "name");
    return json_pack("{sO sO}", "volumeID", name, "name", name);
}

/* Steals `found`. */
static void answer_with_token(struct e2b *e2b, struct request *request, int status, json_t *found,
                              struct error *err)
{
    json_auto_t *volume = found;
    AUTO_FREE char *scope = scope_of(e2b, volume);
    AUTO_FREE char *token =
        volume ? e2b_sign(e2b->sessions, KIND, scope, request_token(request)->id, err) : NULL;
    if (!token) {
        respond_error(request, err);
        return;
    }
    json_t *answer = describe(volume);
    json_object_set_new(answer, "token", json_string(token));
    respond_json(request, status, answer);
}

static void create_volume(void *owner, struct request *request)
{
    struct error err;
    json_t *volume = volumes_create(volumes_of(owner), request_token(request),
                                    json_get_string(request_body(request), "name", ""), 0, &err);
    answer_with_token(owner, request, 201, volume, &err);
}

static void get_volume(void *owner, struct request *request)
{
    struct error err;
    json_t *volume = volumes_find(volumes_of(owner), request_token(request),
                                  request_part(request, "name"), &err);
    answer_with_token(owner, request, 200, volume, &err);
}

static void delete_volume(void *owner, struct request *request)
{
    struct error err;
    json_auto_t *volume = volumes_delete(volumes_of(owner), request_token(request),
                                         request_part(request, "name"), &err);
    if (volume)
        respond_json(request, 204, json_object());
    else
        respond_error(request, &err);
}

/* E2B's list has no pages. */
static void list_volumes(void *owner, struct request *request)
{
    struct error err;
    json_auto_t *page = volumes_list(volumes_of(owner), request_token(request),
                                     (struct page){.limit = LISTED_MAX}, &err);
    if (page && !json_is_null(json_object_get(page, "next"))) {
        respond_error(request,
                      ERROR(ERROR_TOO_LARGE,
                            "there are over %d volumes; GET /v1/volumes lists them in pages",
                            LISTED_MAX));
        return;
    }
    json_t *list = page ? json_array() : NULL, *volume;
    size_t index;
    json_array_foreach(json_object_get(page, "items"), index, volume)
        json_array_append_new(list, describe(volume));
    respond_outcome(request, list, &err);
}

static const struct route_dialect WITH_TOKEN = {"x-api-key:", direct_client, e2b_refuse,
                                                e2b_authenticate_key};
static const struct route_dialect FILES = {NULL, NULL, e2b_refuse, authenticate_volume};

#define CONTENT "/volumecontent/{name}"

const struct route e2b_volume_routes[] = {
    E2B_ROUTE("POST", "/volumes", create_volume, BODY_JSON, WITH_TOKEN),
    E2B_ROUTE("GET", "/volumes/{name}", get_volume, BODY_NONE, WITH_TOKEN),
    E2B_API("GET", "/volumes", list_volumes, BODY_NONE),
    E2B_API("DELETE", "/volumes/{name}", delete_volume, BODY_NONE),
    E2B_ROUTE("GET", CONTENT "/path", volume_files_describe, BODY_NONE, FILES),
    E2B_ROUTE("PATCH", CONTENT "/path", volume_files_update, BODY_JSON, FILES),
    E2B_ROUTE("DELETE", CONTENT "/path", volume_files_remove, BODY_NONE, FILES),
    E2B_ROUTE("GET", CONTENT "/dir", volume_files_list, BODY_NONE, FILES),
    E2B_ROUTE("POST", CONTENT "/dir", volume_files_make_folder, BODY_NONE, FILES),
    E2B_ROUTE("GET", CONTENT "/file", volume_files_read, BODY_NONE, FILES),
    E2B_ROUTE("PUT", CONTENT "/file", volume_files_write, BODY_STREAM, FILES),
    {0},
};
