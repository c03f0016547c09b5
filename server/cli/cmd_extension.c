/* deskbox extension: the browser extensions that policies may name. */
#include "server/cli/commands.h"

#include "common/file.h"
#include "server/cli/client.h"
#include "server/cli/output.h"
#include "server/cli/verbs.h"
#include "server/daemon/extensions/package.h"

#include <fts.h>
#include <string.h>
#include <sys/stat.h>

DEFINE_CLEANUP(FILE, fclose)
DEFINE_CLEANUP(FTS, fts_close)

static bool add_entry(struct package *package, const FTSENT *entry, const char *path,
                      struct error *err)
{
    if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
        return true;
    if (entry->fts_errno)
        return error_set(err, ERROR_BAD_REQUEST, "cannot read %s: %s", entry->fts_path,
                         strerror(entry->fts_errno));
    if (entry->fts_info != FTS_F)
        return error_set(
            err, ERROR_BAD_REQUEST,
            "%s is a link, or otherwise no plain file; approve a copy that cp -RL has made",
            entry->fts_path);
    AUTO_BUFFER struct buffer content = {0};
    return file_read(AT_FDCWD, entry->fts_path, EXTENSION_BYTES_MAX, &content, err) &&
           package_add(package, path, &content, err);
}

static bool zip_folder(const char *folder, struct buffer *zip, struct error *err)
{
    AUTO_FREE char *root = xasprintf("%s/.", folder);
    CLEANUP(fts_close_cleanup)
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return error_errno(err, "cannot read %s", folder);
    AUTO_PACKAGE struct package package = {0};
    for (FTSENT *entry; (entry = fts_read(tree));) {
        const char *path = entry->fts_path + strlen(root) + (entry->fts_level > 0);
        if (package_ignores(path))
            fts_set(tree, entry, FTS_SKIP);
        else if (!add_entry(&package, entry, path, err))
            return false;
    }
    return package_write(&package, zip, err);
}

static json_t *upload(json_t *options, char **arguments, struct error *err)
{
    AUTO_BUFFER struct buffer zip = {0};
    struct stat status;
    bool is_folder = stat(arguments[1], &status) == 0 && S_ISDIR(status.st_mode);
    if (is_folder ? !zip_folder(arguments[1], &zip, err)
                  : !file_read(AT_FDCWD, arguments[1], EXTENSION_ZIP_MAX, &zip, err))
        return NULL;
    CLEANUP(fclose_cleanup) FILE *in = fmemopen((void *)buffer_text(&zip), zip.length, "r");
    if (!in) {
        error_errno(err, "cannot send %s", arguments[1]);
        return NULL;
    }
    AUTO_FREE char *path = verbs_path("/v1/extensions/*", arguments, options);
    return client_upload(path, in, zip.length, err);
}

static int approve(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    return output_answer(upload(options, arguments, &err), &err, as_json, OUTPUT_ALL);
}

static const struct verb VERBS[] = {
    {"approve", "NAME PATH", "Approves a zip file or a folder as an extension", .run = approve,
     .example = "deskbox extension approve stagehand "
                "node_modules/@browserbasehq/stagehand/dist/extension",
     .details = "A session loads the extensions that its policy lists in \"extensions\"."},
    {"list", "", "Lists the approved extensions", "GET", "/v1/extensions",
     "name title version permissions hash", .example = "deskbox extension list"},
    {"show", "NAME", "Describes an extension", "GET", "/v1/extensions/*", OUTPUT_ALL,
     .example = "deskbox extension show stagehand"},
    {"delete", "NAME", "Deletes an extension; running sessions keep theirs", "DELETE",
     "/v1/extensions/*", "", .example = "deskbox extension delete stagehand"},
    {0},
};

const struct command EXTENSION_COMMAND = {"extension", "Approves and lists browser extensions",
                                          VERBS, "/v1/extensions"};
