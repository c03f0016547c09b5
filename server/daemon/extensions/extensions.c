#include "server/daemon/extensions/extensions.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/daemon/config/config.h"
#include "server/daemon/extensions/crx.h"
#include "server/daemon/extensions/manifest.h"
#include "server/daemon/store/tables.h"

#include <unistd.h>

#define WAITING_MAX 32

/* One zip file on its way through a thread, which touches nothing else. */
struct unpacking {
    struct extensions *extensions;
    char *project;
    char *name, *subject; /* NULL if it is only to be matched */
    struct buffer zip;
    extensions_done *done;
    void *owner;

    json_t *document; /* NULL if it failed */
    struct error err;
};

struct extensions *extensions_new(uv_loop_t *loop, const struct config *config,
                                  struct database *database)
{
    struct extensions *extensions = NEW(struct extensions);
    *extensions = (struct extensions){loop, config, database, thread_pool_new(1)};
    return extensions;
}

void extensions_free(struct extensions *extensions)
{
    if (extensions)
        thread_pool_free(extensions->pool);
    free(extensions);
}

char *extensions_path(const struct config *config, const char *id)
{
    return xasprintf("%s/extensions/%s.crx", config->data_dir, id);
}

static void remove_package(const struct extensions *extensions, const json_t *document)
{
    AUTO_FREE char *path = extensions_path(extensions->config, json_get_string(document, "id", ""));
    unlink(path);
}

json_t *extensions_delete(struct extensions *extensions, const char *project, const char *name,
                          struct error *err)
{
    json_t *document = store_delete_extension(extensions->database, project, name, err);
    if (document)
        remove_package(extensions, document);
    return document;
}

/* On the thread */

/* The zip file is made anew, so Chromium gets only the files that were hashed and checked. */
static json_t *write_package(const struct unpacking *unpacking, const struct package *package,
                             struct error *err)
{
    const struct config *config = unpacking->extensions->config;
    json_auto_t *document = manifest_check(package, err);
    AUTO_BUFFER struct buffer zip = {0}, crx = {0};
    char id[EXTENSION_ID_LENGTH + 1];
    if (!document || !package_write(package, &zip, err) || !crx_write(&crx, &zip, id, err))
        return NULL;
    AUTO_FREE char *folder = xasprintf("%s/extensions", config->data_dir);
    AUTO_FREE char *path = extensions_path(config, id);
    if (!file_make_folder(folder, 0700, err) ||
        !(file_sync_parent(AT_FDCWD, folder) || error_errno(err, "cannot write %s", folder)) ||
        !file_commit(AT_FDCWD, path, 0600, crx.data, crx.length, err))
        return NULL;
    json_t *whole =
        json_pack("{ss ss ss ss sI sI ss so}", "name", unpacking->name, "project",
                  unpacking->project, "id", id, "hash", package_hash(package).text, "files",
                  (json_int_t)package->count, "bytes", (json_int_t)package->bytes, "approved_by",
                  unpacking->subject, "approved_at", json_time(clock_wall_ms()));
    json_object_update(whole, document);
    return whole;
}

static void unpack(void *owner)
{
    struct unpacking *unpacking = owner;
    AUTO_PACKAGE struct package package = {0};
    if (!package_read(&package, unpacking->zip.data, unpacking->zip.length, &unpacking->err))
        return;
    unpacking->document = unpacking->name ? write_package(unpacking, &package, &unpacking->err)
                                          : json_pack("{ss}", "hash", package_hash(&package).text);
}

/* Back on the loop */

/* The same files under the same name keep their id, so that no session need load them again. */
static json_t *keep(struct unpacking *unpacking, struct error *err)
{
    struct extensions *extensions = unpacking->extensions;
    json_t *fresh = unpacking->document;
    json_auto_t *old =
        store_find_extension(extensions->database, unpacking->project, unpacking->name, err);
    if (json_equal(json_object_get(old, "hash"), json_object_get(fresh, "hash"))) {
        AUTO_FREE char *path = extensions_path(extensions->config, json_get_string(old, "id", ""));
        if (access(path, F_OK) == 0) {
            remove_package(extensions, fresh);
            return STEAL(old);
        }
    }
    if (!store_extension(extensions->database, fresh, err)) {
        remove_package(extensions, fresh);
        return NULL;
    }
    if (old)
        remove_package(extensions, old);
    return json_incref(fresh);
}

static json_t *match(struct unpacking *unpacking, struct error *err)
{
    const char *hash = json_get_string(unpacking->document, "hash", "");
    json_auto_t *found = store_find_extensions_by_hash(unpacking->extensions->database,
                                                       unpacking->project, hash, err);
    if (json_array_size(found) > 0)
        return STEAL(found);
    if (found)
        error_set(err, ERROR_FORBIDDEN,
                  "no admin has approved this extension, whose hash is %s. An admin must run "
                  "\"deskbox extension approve NAME FILE\", and list NAME in the policy's "
                  "\"extensions\"",
                  hash);
    return NULL;
}

static void on_unpacked(void *owner)
{
    AUTO_FREE struct unpacking *unpacking = owner;
    json_auto_t *extension =
        unpacking->document ? (unpacking->name ? keep : match)(unpacking, &unpacking->err) : NULL;
    unpacking->done(unpacking->owner, extension, extension ? NULL : &unpacking->err);
    json_decref(unpacking->document);
    buffer_free(&unpacking->zip);
    free(unpacking->project);
    free(unpacking->name);
    free(unpacking->subject);
}

static bool admit(struct extensions *extensions, struct error *err)
{
    if (extensions->config->fleet)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the nodes of a fleet cannot share extensions; use a single server");
    return thread_pool_waiting(extensions->pool) < WAITING_MAX ||
           error_set(err, ERROR_RATE_LIMITED, "%d extensions are waiting to be unpacked; try again",
                     WAITING_MAX);
}

void extensions_approve(struct extensions *extensions, const char *project, const char *name,
                        const char *subject, struct buffer *zip, extensions_done *done, void *owner)
{
    struct unpacking *unpacking = NEW(struct unpacking);
    *unpacking = (struct unpacking){extensions, xstrdup(project), .zip = *zip, done, owner};
    *zip = (struct buffer){0};
    text_replace(&unpacking->name, name);
    text_replace(&unpacking->subject, subject);
    if (admit(extensions, &unpacking->err))
        thread_pool_run(extensions->pool, extensions->loop, unpack, on_unpacked, unpacking);
    else
        background_run(extensions->loop, NULL, on_unpacked, unpacking);
}

void extensions_match(struct extensions *extensions, const char *project, struct buffer *zip,
                      extensions_done *done, void *owner)
{
    extensions_approve(extensions, project, NULL, NULL, zip, done, owner);
}
