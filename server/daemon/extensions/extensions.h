/* The browser extensions that admins have approved. Each has a row, and a signed package at
 * extensions/ID.crx in the data folder. docs/extensions.md describes them. */
#pragma once

#include "server/daemon/extensions/package.h"
#include "server/daemon/http/route.h"

#include <uv.h>

struct config;
struct database;

struct extensions {
    uv_loop_t *loop;
    const struct config *config;
    struct database *database;
    struct thread_pool *pool;
    size_t uploads; /* that are being received or unpacked */
};

struct extensions *extensions_new(uv_loop_t *loop, const struct config *config,
                                  struct database *database);
/* Once the loop is idle. Accepts NULL. */
void extensions_free(struct extensions *extensions);

/* `extension` is the row's document, borrowed. */
typedef void extensions_done(void *owner, json_t *extension, const struct error *err);

/* These two take over the contents of `zip`, and unpack it on a thread. `done` comes once, later.
 */

/* Approves the zip file's content under `name`, in place of whatever had that name. */
void extensions_approve(struct extensions *extensions, const char *project, const char *name,
                        const char *subject, struct buffer *zip, extensions_done *done,
                        void *owner);
/* Gives an array of the project's extensions that have the same content. Without one it fails with
 * ERROR_FORBIDDEN, and says what an admin must do. */
void extensions_match(struct extensions *extensions, const char *project, struct buffer *zip,
                      extensions_done *done, void *owner);

/* Returns the document that it had. Sessions that have the extension keep it. */
json_t *extensions_delete(struct extensions *extensions, const char *project, const char *name,
                          struct error *err);

/* The path of a package. The caller frees it. */
char *extensions_path(const struct config *config, const char *id);

/* Their owner is a `struct extensions`. */
extern const struct route extension_routes[];
