#include "server/machine/image/base.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "server/machine/image/cache.h"
#include "server/machine/image/layers.h"
#include "server/machine/jail/jail.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

struct base {
    json_t *arguments; /* of the script, from the kind of source on */
    json_t *paths;
    const char *authfile; /* one of the paths, or NULL */
    int archive; /* `docker save` lets only its own user read the file, so it is opened early */
};

void base_free(struct base *base)
{
    if (!base)
        return;
    json_decref(base->arguments);
    json_decref(base->paths);
    fd_close(&base->archive);
    free(base);
}

const json_t *base_paths(const struct base *base)
{
    return base ? base->paths : NULL;
}

static void add_argument(struct base *base, const char *text)
{
    json_array_append_new(base->arguments, json_string_nocheck(text));
}

static void add_option(struct base *base, const char *option, const char *name, const char *value)
{
    AUTO_FREE char *text = xasprintf("--%s=%s%s%s", option, name, value ? "=" : "", value ?: "");
    add_argument(base, text);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Returns the absolute path, which `base` owns. */
static const char *add_path(struct base *base, const char *given, bool folder, struct error *err)
{
    AUTO_FREE char *path = realpath(given, NULL);
    if (!path || is_folder(path) != folder) {
        int why = !path ? errno : folder ? ENOTDIR : EISDIR;
        error_set(err, ERROR_BAD_REQUEST, "cannot use %s: %s", given, strerror(why));
        return NULL;
    }
    json_t *kept = json_string_nocheck(path);
    json_array_append_new(base->paths, kept);
    return json_string_value(kept);
}

/* Where podman and Docker keep what `login` was told. */
static bool find_authfile(struct base *base, const char *given, struct error *err)
{
    static const char *const PLACES[][2] = {
        {"REGISTRY_AUTH_FILE", ""},
        {"XDG_RUNTIME_DIR", "/containers/auth.json"},
        {"DOCKER_CONFIG", "/config.json"},
        {"HOME", "/.docker/config.json"},
    };
    AUTO_FREE char *path = given ? xstrdup(given) : NULL;
    for (size_t i = 0; !path && i < ARRAY_SIZE(PLACES); i++) {
        const char *start = getenv(PLACES[i][0]);
        AUTO_FREE char *place = start && *start ? xasprintf("%s%s", start, PLACES[i][1]) : NULL;
        if (place && access(place, R_OK) == 0)
            path = STEAL(place);
    }
    return !path || (base->authfile = add_path(base, path, false, err));
}

static bool add_build_args(struct base *base, const json_t *list, struct error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        const char *value = strchr(text, '=') ? NULL : getenv(text);
        if (*text == '=' || (!value && !strchr(text, '=')))
            return error_set(err, ERROR_BAD_REQUEST,
                             "--build-arg needs NAME=VALUE, or the name of a variable that is set");
        add_option(base, "build-arg", text, value);
    }
    return true;
}

static bool add_secrets(struct base *base, const json_t *list, struct error *err)
{
    if (json_array_size(list) > BASE_SECRETS_MAX)
        return error_set(err, ERROR_BAD_REQUEST, "a build takes up to %d secrets",
                         BASE_SECRETS_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        size_t length = strspn(text, ID_CHARACTERS);
        if (length == 0 || text[length] != '=' || strstr(text, ",src="))
            return error_set(err, ERROR_BAD_REQUEST, "--secret needs ID=PATH, as in npm=.npmrc");
        const char *path = add_path(base, text + length + 1, false, err);
        if (!path)
            return false;
        AUTO_FREE char *id = xstrndup(text, length);
        add_option(base, "secret", id, path);
    }
    return true;
}

static bool open_dockerfile(struct base *base, const struct base_options *options,
                            struct error *err)
{
    const char *given = options->dockerfile;
    AUTO_FREE char *name = is_folder(given) ? xasprintf("%s/Dockerfile", given) : xstrdup(given);
    const char *slash = strrchr(name, '/');
    AUTO_FREE char *beside = slash ? xstrndup(name, (size_t)(slash - name) + 1) : xstrdup(".");
    const char *file = add_path(base, name, false, err);
    const char *context = file ? add_path(base, options->context ?: beside, true, err) : NULL;
    if (!context)
        return false;
    AUTO_FREE char *ignore = xasprintf("%s.dockerignore", file);
    if (access(ignore, F_OK) == 0 && !add_path(base, ignore, false, err))
        return false;

    add_argument(base, "dockerfile");
    add_argument(base, file);
    add_argument(base, context);
    if (options->target)
        add_option(base, "target", options->target, NULL);
    return add_build_args(base, options->build_args, err) &&
           add_secrets(base, options->secrets, err);
}

static bool is_layout(const char *path)
{
    AUTO_FREE char *mark = xasprintf("%s/oci-layout", path);
    return access(mark, F_OK) == 0;
}

static bool open_local(struct base *base, const char *path, const char *tag, struct error *err)
{
    add_argument(base, is_folder(path) ? "folder" : "archive");
    add_argument(base, tag);
    if (!is_folder(path)) {
        base->archive = open(path, O_RDONLY | O_CLOEXEC);
        return base->archive >= 0 ||
               error_set(err, ERROR_BAD_REQUEST, "cannot use %s: %s", path, strerror(errno));
    }
    if (!is_layout(path))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s is not an OCI folder: it has no file oci-layout. For a Dockerfile, "
                         "use --dockerfile",
                         path);
    const char *folder = add_path(base, path, true, err);
    if (folder)
        add_argument(base, folder);
    return folder;
}

/* A folder named `node` must not hide the image node:22, so it counts only if it holds an image. */
static bool open_from(struct base *base, const char *from, struct error *err)
{
    static const char *const TRANSPORTS[] = {"oci:", "oci-archive:", "docker-archive:"};

    if (text_after(from, "docker-daemon:"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "Deskbox does not talk to Docker; give it a file from \"docker save\"");
    const char *reference = text_after(from, "docker://"), *local = NULL;
    for (size_t i = 0; !local && i < ARRAY_SIZE(TRANSPORTS); i++)
        local = text_after(from, TRANSPORTS[i]);

    if (!reference) {
        const char *name = local ?: from;
        size_t length = access(name, F_OK) == 0 ? strlen(name) : strcspn(name, ":");
        AUTO_FREE char *path = xstrndup(name, length);
        if (local || *path == '/' || *path == '.' || text_ends_with(path, ".tar") ||
            is_layout(path) ||
            (access(path, F_OK) == 0 && !is_folder(path) && (!name[length] || strchr(path, '.'))))
            return open_local(base, path, name + length + (name[length] == ':'), err);
        reference = from;
    }
    if (!isalnum((unsigned char)*reference) || reference[strspn(reference, ID_CHARACTERS "/:@")])
        return error_set(err, ERROR_BAD_REQUEST,
                         "--from needs an image's name, such as python:3.12-slim, or a path");
    add_argument(base, "registry");
    add_argument(base, reference);
    return true;
}

bool base_open(struct base **opened, const struct base_options *options, struct error *err)
{
    *opened = NULL;
    if (options->from && options->dockerfile)
        return error_set(err, ERROR_BAD_REQUEST, "give either --from or --dockerfile");
    if (!options->dockerfile &&
        (options->context || options->target || options->build_args || options->secrets))
        return error_set(err, ERROR_BAD_REQUEST,
                         "--context, --target, --build-arg and --secret go with --dockerfile");
    if (!options->from && !options->dockerfile)
        return !options->authfile ||
               error_set(err, ERROR_BAD_REQUEST, "--authfile goes with --from or --dockerfile");

    struct base *base = NEW(struct base);
    *base = (struct base){json_array(), json_array(), .archive = -1};
    if ((options->from ? open_from(base, options->from, err)
                       : open_dockerfile(base, options, err)) &&
        find_authfile(base, options->authfile, err))
        *opened = base;
    else
        base_free(base);
    return *opened;
}

bool base_check_host(struct error *err)
{
    static const char *const PROGRAMS[] = {"buildah", "runc", "jq", "zstd"};
    for (size_t i = 0; i < ARRAY_SIZE(PROGRAMS); i++) {
        AUTO_FREE char *program = jail_find_program(PROGRAMS[i], err);
        if (!program)
            return false;
    }
    return true;
}

bool base_import(const struct base *base, const char *folder, struct error *err)
{
    if (!base_check_host(err) || !file_make_folder(folder, 0700, err))
        return false;
    size_t count = json_array_size(base->arguments);
    AUTO_FREE const char **arguments = xcalloc(count + 2, sizeof(char *));
    arguments[0] = folder;
    for (size_t i = 0; i < count; i++)
        arguments[i + 1] = json_string_value(json_array_get(base->arguments, i));
    AUTO_FREE char *variable =
        base->authfile ? xasprintf("REGISTRY_AUTH_FILE=%s", base->authfile) : NULL;
    AUTO_FREE char *report = layers_run("import", arguments, variable, base->archive, err);
    return report;
}
