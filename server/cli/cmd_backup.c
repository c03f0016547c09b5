/* deskbox backup: works on the server's folders, whether or not it runs. */
#include "server/cli/commands.h"

#include "server/cli/config.h"
#include "server/cli/output.h"
#include "server/cli/progress.h"
#include "server/daemon/backup/backup.h"
#include "server/machine/image/cache.h"

static void on_progress(void *owner, uint64_t bytes)
{
    progress_show(owner, bytes, 0);
}

static int run(json_t *(*work)(const struct backup_job *job, struct error *err), const char *label,
               json_t *options, const char *backup, bool as_json)
{
    struct error err;
    const char *config = json_get_string(options, "config", NULL);
    json_auto_t *served = config ? config_read(config, SERVE_COMMAND.verbs->options, &err) : NULL;
    if (config && !served)
        return output_local_error(&err);

    AUTO_FREE char *usual = config_default_data_folder();
    AUTO_FREE char *cache = cache_folder();
    const char *data =
        json_get_string(options, "data_dir", json_get_string(served, "data_dir", usual));
    struct progress progress = progress_start(label);
    json_t *summary = work(&(struct backup_job){backup, data, cache, on_progress, &progress}, &err);
    progress_end(&progress);
    return summary ? output_answer(summary, NULL, as_json, "created_at files bytes")
                   : output_local_error(&err);
}

static int create(json_t *options, char **arguments, bool as_json)
{
    return run(backup_create, "Saving", options, arguments[0], as_json);
}

static int verify(json_t *options, char **arguments, bool as_json)
{
    return run(backup_verify, "Checking", options, arguments[0], as_json);
}

static int restore(json_t *options, char **arguments, bool as_json)
{
    return run(backup_restore, "Restoring", options, arguments[0], as_json);
}

static const struct field OPTIONS[] = {
    {"data_dir", FIELD_TEXT, "The server's data folder, if it is not the default", .min = 1, 2000},
    {"config", FIELD_TEXT, "Or the server's file, which names it"},
    {0},
};

static const struct verb VERBS[] = {
    {"create", "FOLDER", "Saves the server's data in a new folder, also while it runs",
     .options = OPTIONS, .run = create, .example = "deskbox backup create /srv/backups/monday",
     .details =
         "It holds the database, keys, replays, profiles, volumes, extensions, snapshots, image "
         "recipes and the "
         "root CA, but no running session. Whoever can read it can open the secrets."},
    {"verify", "FOLDER", "Checks every file of a backup against its manifest", .run = verify,
     .example = "deskbox backup verify /srv/backups/monday"},
    {"restore", "FOLDER", "Checks a backup, and fills an empty data folder from it",
     .options = OPTIONS, .run = restore, .example = "deskbox backup restore /srv/backups/monday"},
    {0},
};

const struct command BACKUP_COMMAND = {"backup", "Saves and restores the server's data", VERBS};
