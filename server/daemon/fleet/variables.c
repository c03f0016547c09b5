#include "server/daemon/fleet/variables.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/http_client.h"

#include <inttypes.h>

struct query {
    struct fleet *fleet;
    char *name; /* NULL for a list */
    variable_done *done;
    void *owner;
};

static const char *setting(const struct fleet *fleet, const char *name)
{
    return json_get_string(fleet->settings, name, NULL);
}

static json_t *read_list(const struct fleet *fleet, const json_t *list)
{
    AUTO_FREE char *root = xasprintf("%s/", setting(fleet, "variables"));
    json_t *names = json_object(), *each;
    size_t i;
    json_array_foreach(list, i, each) {
        const char *name = text_after(json_get_string(each, "Path", ""), root);
        if (name)
            json_object_set_new(names, name,
                                json_pack("[I I]", json_get_integer(each, "ModifyIndex", 0),
                                          json_get_integer(each, "ModifyTime", 0) / 1000000));
    }
    return names;
}

static bool is_understood(const struct query *query, const struct http_answer *http)
{
    if (!query->name)
        return http->status == 200 && json_is_array(http->body);
    return http->status == 204 || http->status == 404 ||
           ((http->status == 200 || http->status == 409) && json_is_object(http->body));
}

static void on_answer(void *owner, const struct http_answer *http)
{
    AUTO_FREE struct query *query = owner;
    AUTO_FREE char *name = query->name;
    struct variable_answer answer = {.conflict = http->status == 409};
    struct error err;
    if (!is_understood(query, http)) {
        error_set(&err, ERROR_UNAVAILABLE, "Nomad %s: %.200s",
                  http->status ? "refused" : "did not answer", http->problem);
        text_make_printable(err.message);
        answer.err = &err;
    } else if (!name) {
        answer.index = http->index;
        answer.value = read_list(query->fleet, http->body);
    } else if (http->status == 204) {
        answer.index = http->index;
    } else {
        answer.index = (uint64_t)json_get_integer(http->body, "ModifyIndex", 0);
        const json_t *sealed = json_object_get(json_object_get(http->body, "Items"), "sealed");
        answer.value = envelope_open(&query->fleet->key, name, sealed);
        /* If this counted as absent, a claim would be overwritten or a token's children deleted. */
        if (!answer.value && envelope_is_newer(sealed)) {
            error_set(&err, ERROR_UNAVAILABLE,
                      "the variable %s is from a newer Deskbox; upgrade this node", name);
            answer.err = &err;
        }
    }
    query->done(query->owner, &answer);
    json_decref(answer.value);
}

/* `target` ends with "?" or "&", so that the namespace can be appended. */
static void query_send(struct query query, const char *target, struct http_client_request request)
{
    struct fleet *fleet = query.fleet;
    const char *nomad = setting(fleet, "nomad"), *token = setting(fleet, "nomad_token");
    request.socket = text_after(nomad, "unix://");
    AUTO_FREE char *url =
        xasprintf("%s/v1/%snamespace=%s", request.socket ? "http://localhost" : nomad, target,
                  setting(fleet, "namespace"));
    AUTO_FREE char *header = token ? xasprintf("X-Nomad-Token: %s", token) : NULL;
    request.url = url;
    request.header = header;
    request.timeout_ms += FLEET_CALL_MS;
    struct query *kept = NEW(struct query);
    *kept = query;
    http_client_send(fleet->http, &request, on_answer, kept);
}

void variables_list(struct fleet *fleet, const char *prefix, uint64_t index, long wait_ms,
                    variable_done *done, void *owner)
{
    AUTO_FREE char *target =
        xasprintf("vars?prefix=%s/%s&per_page=%d&index=%" PRIu64 "&wait=%ldms&",
                  setting(fleet, "variables"), prefix, 2 * FLEET_RECORDS, index, wait_ms);
    /* Nomad adds up to a sixteenth to the wait. */
    query_send((struct query){fleet, NULL, done, owner}, target,
               (struct http_client_request){"GET", .timeout_ms = wait_ms + wait_ms / 16});
}

static void variable_send(struct query query, const char *verb, int64_t expected,
                          const json_t *body)
{
    AUTO_BUFFER struct buffer target = {0};
    buffer_printf(&target, "var/%s/%s?", setting(query.fleet, "variables"), query.name);
    if (expected != VARIABLE_ANY_INDEX)
        buffer_printf(&target, "cas=%" PRId64 "&", expected);
    query_send(query, buffer_text(&target), (struct http_client_request){verb, .body = body});
}

void variable_get(struct fleet *fleet, const char *name, variable_done *done, void *owner)
{
    variable_send((struct query){fleet, xstrdup(name), done, owner}, "GET", VARIABLE_ANY_INDEX,
                  NULL);
}

void variable_put(struct fleet *fleet, const char *name, const json_t *value, int64_t expected,
                  variable_done *done, void *owner)
{
    json_auto_t *body = json_pack("{s{so}}", "Items", "sealed",
                                  envelope_seal(&fleet->key, name, value, ENVELOPE_PACKED));
    variable_send((struct query){fleet, xstrdup(name), done, owner}, "PUT", expected, body);
}

void variable_delete(struct fleet *fleet, const char *name, int64_t expected, variable_done *done,
                     void *owner)
{
    variable_send((struct query){fleet, xstrdup(name), done, owner}, "DELETE", expected, NULL);
}

bool variable_fits(const struct fleet *fleet, const json_t *value)
{
    json_auto_t *sealed = envelope_seal(&fleet->key, "", value, ENVELOPE_PACKED);
    return json_string_length(sealed) <= FLEET_VARIABLE_BYTES;
}

char *variable_name(const char *folder, const char *first, const char *second)
{
    AUTO_FREE char *parts = xasprintf("%s\n%s", first, second);
    return xasprintf("%s/%.32s", folder, crypto_sha256(parts, strlen(parts)).text);
}
