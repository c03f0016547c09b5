/* The requests of E2B's SDKs that name no node: lists, snapshots' names and signed URLs. */
#include "common/percent.h"
#include "common/text.h"
#include "server/daemon/e2b/control.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/signed_url.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/broadcast.h"
#include "server/daemon/fleet/claims.h"
#include "server/daemon/fleet/forward.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/steer.h"
#include "server/daemon/http/request.h"

/* Anyone can send a signed URL, and must not keep the lists from being gathered. */
#define SIGNED_URLS_MAX (FLEET_LISTS / 2)

static bool is_for_this_node(const struct request *request)
{
    return request->hops || request->addressed || *request->token.session;
}

static int status_of(const json_t *answer)
{
    return (int)json_get_integer(answer, "status", 0);
}

static const char *other_than_this(const struct fleet *fleet, const char *node)
{
    return text_equal(node, fleet->name) ? NULL : node;
}

/* Answers with the first refusal that blames the request, if there is one. */
static bool pass_on_refusal(struct request *request, json_t *answers)
{
    const char *node;
    json_t *answer;
    json_object_foreach(answers, node, answer)
        if (status_of(answer) >= 400 && status_of(answer) != 404) {
            forward_answer(request, answer);
            return true;
        }
    return false;
}

static void refuse_for_missing(struct request *request, const char *what, const json_t *missing)
{
    respond_error(request, ERROR(ERROR_UNAVAILABLE, "node %s is missing, and may have %s",
                                 json_string_value(json_array_get(missing, 0)), what));
}

/* Lists */

static void on_lists(struct fleet *fleet, struct request *request, json_t *answers, json_t *missing)
{
    if (pass_on_refusal(request, answers))
        return;
    json_auto_t *items = json_object(), *unpaged = json_array();
    int64_t limit = 0;
    const char *node;
    json_t *each;
    json_object_foreach(answers, node, each) {
        json_t *body = json_object_get(each, "body");
        json_array_extend(unpaged, body);
        json_object_update(items, json_object_get(body, "items"));
        limit = json_get_integer(body, "limit", limit);
    }
    AUTO_BUFFER struct buffer names = {0};
    size_t index;
    json_array_foreach(missing, index, each)
        buffer_printf(&names, "%s%s", index ? ", " : "", json_string_value(each));
    if (names.length)
        respond_header(request, "Deskbox-Missing-Nodes", buffer_text(&names));
    if (limit)
        e2b_respond_page(request, items, (uint64_t)limit);
    else
        e2b_respond(request, 200, STEAL(unpaged));
}

void steer_e2b_list(struct fleet *fleet, struct request *request, const struct rule *rule)
{
    if (is_for_this_node(request))
        steer_run_on(fleet, request, NULL);
    else
        broadcast_start(fleet, request, NULL, FLEET_LISTS, on_lists);
}

/* Templates */

static const char *template_of(const struct request *request)
{
    return request_part(request, "name")
               ?: json_get_string(request_body(request), "templateID", "base");
}

/* An id is on one node, whereas a missing node may have a later snapshot of a name. */
static bool could_be_missing(const struct fleet *fleet, const char *template, const char *found_on,
                             const json_t *missing)
{
    return json_array_size(missing) > 0 &&
           !text_equal(members_node_of(fleet->members, template), found_on);
}

static void on_snapshots(struct fleet *fleet, struct request *request, json_t *answers,
                         json_t *missing)
{
    if (pass_on_refusal(request, answers))
        return;
    const char *node, *key, *newest = "", *home = NULL;
    json_t *answer, *snapshot;
    json_object_foreach(answers, node, answer)
        json_object_foreach(json_object_get(json_object_get(answer, "body"), "items"), key,
                            snapshot)
            if (strcmp(key, newest) > 0) {
                newest = key;
                home = node;
            }
    if (could_be_missing(fleet, template_of(request), home, missing))
        refuse_for_missing(request, "this snapshot, or a later one of its name", missing);
    else
        steer_run_on(fleet, request, other_than_this(fleet, home));
}

void steer_e2b_template(struct fleet *fleet, struct request *request, const struct rule *rule)
{
    const char *template = template_of(request);
    if (is_for_this_node(request) || e2b_is_image(template))
        steer_run_on(fleet, request, NULL);
    else
        broadcast_start(fleet, request,
                        json_pack("{ss ss s{s[s] s[s]}}", "verb", "GET", "path", E2B "/snapshots",
                                  "queries", "name", template, "limit", "1"),
                        FLEET_LISTS, on_snapshots);
}

static void on_deleted(struct fleet *fleet, struct request *request, json_t *answers,
                       json_t *missing)
{
    if (pass_on_refusal(request, answers))
        return;
    const char *node, *home = NULL;
    json_t *answer;
    json_object_foreach(answers, node, answer)
        home = status_of(answer) < 400 ? node : home;
    if (could_be_missing(fleet, template_of(request), home, missing))
        refuse_for_missing(request, "this snapshot still; delete it again once the node is back",
                           missing);
    else
        forward_answer(request, json_object_get(answers, home ?: fleet->name));
}

void steer_e2b_template_deletion(struct fleet *fleet, struct request *request,
                                 const struct rule *rule)
{
    if (is_for_this_node(request) || e2b_is_image(template_of(request)))
        steer_run_on(fleet, request, NULL);
    else
        broadcast_start(fleet, request, NULL, FLEET_LISTS, on_deleted);
}

/* As with our own create, a snapshot's node has the last word, and says so if it lacks a volume. */
void steer_e2b_create(struct fleet *fleet, struct request *request, const struct rule *rule)
{
    const json_t *mounts = json_object_get(request_body(request), "volumeMounts");
    const char *volume = json_get_string(json_array_get(mounts, 0), "name", NULL);
    if (!e2b_is_image(template_of(request)))
        steer_e2b_template(fleet, request, rule);
    else if (volume)
        claims_acquire(fleet, request, CLAIM_VOLUME_IF_ANY, request_project(request), volume,
                       steer_run_on);
    else
        steer_run_once(fleet, request, NULL);
}

/* Signed URLs. A file cannot be passed on, so the client is sent to the node that knows the
 * signature. */

static void redirect(struct request *request, const char *node)
{
    AUTO_BUFFER struct buffer url = {0};
    buffer_printf(&url, NODE_PREFIX "%s%s", node, request->route->pattern);
    const char *name, *separator = "?";
    json_t *values;
    json_object_foreach((json_t *)request_queries(request), name, values) {
        buffer_append_text(&url, separator);
        percent_encode(&url, name, PERCENT_UNRESERVED);
        buffer_put_u8(&url, '=');
        percent_encode(&url, request_query(request, name), PERCENT_UNRESERVED);
        separator = "&";
    }
    respond_header(request, "Location", buffer_text(&url));
    e2b_respond_failure(request, 307, "the sandbox is on another node; follow the redirect");
}

static void on_signature(struct fleet *fleet, struct request *request, json_t *answers,
                         json_t *missing)
{
    const char *node, *home = NULL;
    json_t *answer;
    json_object_foreach(answers, node, answer)
        home = status_of(answer) == 200 ? node : home;
    if (home && request->proxied)
        redirect(request, home);
    else if (home)
        respond_error(request,
                      ERROR(ERROR_UNAVAILABLE,
                            "this belongs to node %s; send it through the front door", home));
    else if (json_array_size(missing))
        refuse_for_missing(request, "this URL's sandbox", missing);
    else
        respond_error(request, ERROR(ERROR_UNAUTHORIZED, SIGNED_URL_UNKNOWN));
}

void steer_e2b_signed_url(struct fleet *fleet, struct request *request, const struct rule *rule)
{
    bool is_known = *request->token.session;
    struct error err;
    if (is_known && request->hops) {
        respond_json(request, 200, json_object());
    } else if (is_known) {
        steer_run_on(fleet, request, NULL);
    } else if (!fleet_admit(fleet, request, "", &err)) {
        respond_error(request, &err);
    } else if (request->hops || request->addressed) {
        respond_error(request, ERROR(ERROR_UNAUTHORIZED, SIGNED_URL_UNKNOWN));
    } else {
        json_t *queries = json_copy((json_t *)request_queries(request));
        json_object_set_new(queries, SIGNED_URL_VERB, json_pack("[s]", request->route->verb));
        broadcast_start(fleet, request, json_pack("{ss so}", "verb", "GET", "queries", queries),
                        SIGNED_URLS_MAX, on_signature);
    }
}
