#include "server/daemon/console/assets.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/machine/image/layers.h"
#include "server/protocol/token.h"

#include <fts.h>
#include <unistd.h>

#define NOVNC_DIR "/usr/share/novnc"

static const struct {
    const char *prefix, *in_build, *installed;
} FOLDERS[] = {
    {"", SOURCE_DIR "/web/novnc", PKGDATADIR "/console"},
    {"xterm/", BUILD_DIR "/web/xterm", PKGDATADIR "/xterm"},
    {"novnc/core/", NOVNC_DIR "/core", NOVNC_DIR "/core"},
    {"novnc/vendor/", NOVNC_DIR "/vendor", NOVNC_DIR "/vendor"},
};

static const struct {
    const char *ending, *type;
} TYPES[] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

struct assets {
    json_t *files; /* contents by name */
    const json_t *embed_origins;
};

static const char *type_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++)
        if (text_ends_with(name, TYPES[i].ending))
            return TYPES[i].type;
    return NULL;
}

static void assets_load_folder(struct assets *assets, const char *prefix, const char *folder)
{
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_F || !type_of(entry->fts_name))
            continue;
        AUTO_FREE char *name = xasprintf("%s%s", prefix, entry->fts_path + strlen(folder) + 1);
        AUTO_BUFFER struct buffer contents = {0};
        struct error err;
        if (file_read(AT_FDCWD, entry->fts_path, 8 * MIB, &contents, &err))
            json_object_set_new(assets->files, name,
                                json_stringn_nocheck(buffer_text(&contents), contents.length));
        else
            log_warning("the console lacks a file: %s", err.message);
    }
    if (walk)
        fts_close(walk);
}

struct assets *assets_load(const json_t *embed_origins)
{
    struct assets *assets = NEW(struct assets);
    *assets = (struct assets){json_object(), embed_origins};
    /* An installed program must not read its build folder, which anyone may have made anew since.
     */
    bool installed = text_equal(layers_source_folder(), PKGDATADIR);
    for (size_t i = 0; i < ARRAY_SIZE(FOLDERS); i++) {
        const char *folder = installed ? FOLDERS[i].installed : FOLDERS[i].in_build;
        if (access(folder, F_OK) != 0)
            log_warning("the console lacks %s; run scripts/setup and build again", folder);
        assets_load_folder(assets, FOLDERS[i].prefix, folder);
    }
    return assets;
}

void assets_free(struct assets *assets)
{
    if (assets)
        json_decref(assets->files);
    free(assets);
}

const char *assets_find(const struct assets *assets, const char *name, const char **type)
{
    *type = type_of(name);
    return json_get_string(assets->files, name, NULL);
}

static void get_asset(void *owner, struct request *request)
{
    const struct assets *assets = owner;
    const json_t *embed_origins = assets->embed_origins;
    const char *name =
        *request_part(request, "file") ? request_part(request, "file") : "index.html";
    const json_t *contents = json_object_get(assets->files, name);
    if (!contents) {
        respond_error(request, ERROR(ERROR_NOT_FOUND, "the console has no file \"%.100s\"", name));
        return;
    }
    AUTO_BUFFER struct buffer policy = {0};
    buffer_append_text(&policy, ASSETS_POLICY "; frame-ancestors");
    size_t framers = text_equal(name, "embed.html") ? json_array_size(embed_origins) : 0;
    for (size_t i = 0; i < framers; i++)
        buffer_printf(&policy, " %s", json_string_value(json_array_get(embed_origins, i)));
    if (framers == 0)
        buffer_append_text(&policy, " 'none'");
    respond_header(request, "Content-Security-Policy", buffer_text(&policy));
    respond_header(request, "Cache-Control", "no-cache");
    respond_bytes(request, type_of(name), json_string_value(contents),
                  json_string_length(contents));
}

/* Relative, so that it works under a reverse proxy's path prefix. */
static void go_to_console(void *owner, struct request *request)
{
    respond_header(request, "Location", "console/");
    respond_json(request, 302, json_object());
}

const struct route console_routes[] = {
    {"GET", "/console/{file...}", ROLES_PUBLIC, get_asset, BODY_NONE, "The console"},
    {"GET", "/console", ROLES_PUBLIC, go_to_console, BODY_NONE},
    {"GET", "/", ROLES_PUBLIC, go_to_console, BODY_NONE},
    {0},
};
