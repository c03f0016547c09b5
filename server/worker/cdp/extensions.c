#include "server/worker/cdp/extensions.h"

#include "common/crypto.h"
#include "common/guest_extensions.h"
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/address.h"
#include "server/worker/cdp/client.h"

/* An extension that sees its client go closes its own socket, and may not recover if that is closed
 * for it. So one whose opener has gone is closed only at the second look. */
#define ORPHAN_CHECK_MS 10000

/* Like the worker's browser, this lasts as long as the process. */
struct cdp_extensions {
    json_t *items;
    struct timer orphan_check;
};

static const json_t *items_of(const struct cdp *cdp)
{
    return cdp->extensions ? cdp->extensions->items : NULL;
}

/* The extension that an origin or a URL belongs to, or NULL. */
static const json_t *extension_at(const struct cdp *cdp, const char *url)
{
    const char *host = text_after(url, EXTENSION_SCHEME);
    size_t index;
    const json_t *item;
    json_array_foreach(host ? items_of(cdp) : NULL, index, item) {
        const char *rest = text_after(host, json_get_string(item, "id", ""));
        if (rest && strchr("/", *rest))
            return item;
    }
    return NULL;
}

/* An extension's own socket */

static struct cdp_client *client_with_key(const struct cdp *cdp, const char *key)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        if (client->stream && !client->is_extension && key[0] &&
            text_equal(client->extension_key, key))
            return client;
    return NULL;
}

static bool is_orphan(const struct cdp_client *client)
{
    return client->is_extension && !client_with_key(client->cdp, client->extension_key);
}

static void on_orphan_check(void *owner)
{
    struct cdp *cdp = owner;
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp) {
        if (!client->stream || !client->is_extension)
            continue;
        if (client->orphaned) {
            stream_fail(client->stream, ERROR(ERROR_CANCELLED, "the extension's client has left"));
            cdp_client_leave(client);
        } else {
            client->orphaned = is_orphan(client);
            timer_start(&cdp->extensions->orphan_check, ORPHAN_CHECK_MS);
        }
    }
}

void cdp_extensions_set(struct cdp *cdp, json_t *items)
{
    if (!cdp->extensions) {
        cdp->extensions = NEW(struct cdp_extensions);
        timer_init(&cdp->extensions->orphan_check, cdp->loop, on_orphan_check, cdp);
    }
    json_replace(&cdp->extensions->items, json_incref(items));
}

void cdp_extensions_rewrite(struct cdp_client *client, const struct cdp_session *session,
                            struct cdp_message *command, struct buffer *body)
{
    if (!session->in_extension)
        return;
    if (!client->extension_key[0])
        crypto_random_name(client->extension_key, sizeof(client->extension_key));
    AUTO_FREE char *address =
        xasprintf("ws://127.0.0.1:%d/%s", EXTENSION_CDP_PORT, client->extension_key);
    if (cdp_address_replace(command->body, address, body))
        command->body = (struct cdp_span){(const char *)body->data, body->length};
}

void *cdp_extensions_find_opener(struct cdp *cdp, const char *key, const char *origin,
                                 const char **name, struct error *err)
{
    const json_t *extension = extension_at(cdp, origin);
    const struct cdp_client *opener = extension ? client_with_key(cdp, key) : NULL;
    if (!opener) {
        error_set(err, ERROR_FORBIDDEN,
                  "only an extension may connect, to an address that a client has given it");
        return NULL;
    }
    *name = json_get_string(extension, "name", "");
    return opener->owner;
}

bool cdp_extensions_attach(struct cdp *cdp, const char *key, struct stream *stream, void *client,
                           struct error *err)
{
    if (!cdp_attach(cdp, stream, client, err))
        return false;
    struct cdp_client *attached;
    TAILQ_FOREACH(attached, &cdp->clients, in_cdp) {
        if (attached->stream == stream) {
            attached->is_extension = true;
            text_copy(attached->extension_key, sizeof(attached->extension_key), key);
        }
    }
    if (!timer_running(&cdp->extensions->orphan_check))
        timer_start(&cdp->extensions->orphan_check, ORPHAN_CHECK_MS);
    return true;
}

bool cdp_extensions_have_socket(const struct cdp *cdp)
{
    const struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        if (client->stream && client->is_extension)
            return true;
    return false;
}

/* It may still list the targets, which is how it learns that its client has gone. */
bool cdp_extensions_admit(const struct cdp_client *client, const struct cdp_message *command,
                          struct error *err)
{
    return !is_orphan(client) || text_equal(command->method, "Target.getTargets") ||
           error_set(err, ERROR_FORBIDDEN, "the client that this extension acts for has left");
}

/* Commands about extensions */

bool cdp_extensions_has_page(const struct cdp *cdp, const struct cdp_message *command)
{
    if (json_array_size(items_of(cdp)) == 0 ||
        !(text_equal(command->method, "Target.createTarget") ||
          text_equal(command->method, "Page.navigate")))
        return false;
    struct error ignored;
    json_auto_t *params = cdp_message_body(command, &ignored);
    return extension_at(cdp, json_get_string(params, "url", ""));
}

static json_t *describe(const json_t *item)
{
    const char *id = json_get_string(item, "id", "");
    return json_pack("{ss ss ss so sb}", "id", id, "name", json_get_string(item, "title", ""),
                     "version", json_get_string(item, "version", ""), "path",
                     json_sprintf(EXTENSIONS_FOLDER "/%s.crx", id), "enabled", true);
}

/* Nothing is ever loaded from a client's path. It can only name an extension that is there. */
static json_t *load(const json_t *items, const char *path, struct error *err)
{
    size_t index;
    const json_t *item;
    json_array_foreach(items, index, item) {
        json_auto_t *listed = describe(item);
        if (text_equal(path, json_get_string(item, "name", NULL)) ||
            text_equal(path, json_get_string(listed, "path", NULL)))
            return json_pack("{sO}", "id", json_object_get(listed, "id"));
    }
    error_set(
        err, ERROR_POLICY_DENIED,
        "this session's policy does not have that extension. An admin must approve it with "
        "\"deskbox extension approve NAME %.*s\", and list NAME in the policy's \"extensions\"",
        (int)text_fitting(path, 256), path);
    return NULL;
}

json_t *cdp_extensions_answer(const struct cdp *cdp, const char *method, const json_t *params,
                              struct error *err)
{
    if (text_equal(method, "Extensions.loadUnpacked"))
        return load(items_of(cdp), json_get_string(params, "path", ""), err);
    json_t *listed = json_array();
    size_t index;
    const json_t *item;
    json_array_foreach(items_of(cdp), index, item)
        json_array_append_new(listed, describe(item));
    return json_pack("{so}", "extensions", listed);
}
