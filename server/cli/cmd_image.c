/* deskbox image: builds, lists and removes guest images. It works on the cache, with no server. */
#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/cli/commands.h"
#include "server/egress/authority.h"
#include "server/machine/cache.h"
#include "server/machine/layers.h"
#include "server/machine/machine.h"
#include "server/machine/recipe.h"
#include "server/machine/service_user.h"
#include "server/machine/size.h"
#include "server/session/images.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

static const char usage[] =
    "usage: deskbox image build [OPTION...]\n"
    "       deskbox image list\n"
    "       deskbox image remove NAME\n"
    "       deskbox image clean          empty the cache of all that is not in use\n"
    "\n"
    "Options of build:\n"
    "  --name NAME        a custom image, for a session's \"image\"; \"office\" needs no more\n"
    "  --package PACKAGE  add a Debian package; may be repeated\n"
    "  --script FILE      run this script in the image, as root\n"
    "  --recipe FOLDER    take packages, rootfs/ and setup from this folder\n"
    "  --isolation LIST   also make the templates that these levels need\n"
    "  --size SIZE        small, medium (the default) or large, for those templates\n"
    "  --upstream-ca FILE the one that serve will be given, which those templates must trust\n"
    "  --refresh          install Debian afresh, with the latest security updates\n";

struct build {
    const char *name;
    const char *size;
    char *recipe, *script;
    char *upstream_ca; /* PEM */
    json_t *packages;
    bool levels[ISOLATION_COUNT];
    bool refresh, help;
};

static void build_free(struct build *build)
{
    free(build->recipe);
    free(build->script);
    free(build->upstream_ca);
    json_decref(build->packages);
}

static bool take_path(char **path, const char *given, struct error *err)
{
    free(*path);
    *path = realpath(given, NULL);
    if (!*path)
        return error_set(err, ERROR_BAD_REQUEST, "cannot use %s: %s", given, strerror(errno));
    return true;
}

static bool take_upstream_ca(struct build *build, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer pem = {0};
    if (!file_read_text(AT_FDCWD, path, MIB, &pem, err))
        return false;
    if (!strstr(buffer_text(&pem), "-----BEGIN CERTIFICATE-----"))
        return error_set(err, ERROR_BAD_REQUEST, "%s holds no PEM certificate", path);
    free(build->upstream_ca);
    build->upstream_ca = xstrdup(buffer_text(&pem));
    return true;
}

static bool take_package(struct build *build, const char *name, struct error *err)
{
    if (!*name || json_array_append_new(build->packages, json_string(name)) < 0)
        return error_set(err, ERROR_BAD_REQUEST, "--package needs the name of a Debian package");
    return true;
}

static bool take_levels(struct build *build, const char *list, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        enum isolation level;
        if (!isolation_parse(name, &level, err))
            return false;
        build->levels[level] = true;
    }
    return true;
}

static bool take_option(struct build *build, int option, const char *word, struct error *err)
{
    switch (option) {
    case 'n':
        build->name = optarg;
        return true;
    case 'p':
        return take_package(build, optarg, err);
    case 's':
        return take_path(&build->script, optarg, err);
    case 'r':
        return take_path(&build->recipe, optarg, err);
    case 'i':
        return take_levels(build, optarg, err);
    case 'z':
        build->size = optarg;
        return machine_size_find(optarg, err) != NULL;
    case 'u':
        return take_upstream_ca(build, optarg, err);
    case 'f':
        return build->refresh = true;
    case 'h':
        return build->help = true;
    case ':':
        return error_set(err, ERROR_BAD_REQUEST, "%s needs a value", word);
    default:
        return error_set(err, ERROR_BAD_REQUEST, "unknown option %s", word);
    }
}

static bool parse_build(struct build *build, int argc, char **argv, struct error *err)
{
    static const struct option options[] = {
        {"name", required_argument, NULL, 'n'},
        {"package", required_argument, NULL, 'p'},
        {"script", required_argument, NULL, 's'},
        {"recipe", required_argument, NULL, 'r'},
        {"isolation", required_argument, NULL, 'i'},
        {"size", required_argument, NULL, 'z'},
        {"upstream-ca", required_argument, NULL, 'u'},
        {"refresh", no_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) >= 0;)
        if (!take_option(build, option, argv[optind - 1], err))
            return false;
    if (optind < argc)
        return error_set(err, ERROR_BAD_REQUEST, "unexpected argument \"%s\"", argv[optind]);
    return true;
}

/* With nothing but a name, a stored recipe is built again, or else a shipped one is stored. */
static bool store_recipe(const struct build *build, struct error *err)
{
    struct recipe_parts parts = {build->recipe, build->packages, build->script};
    AUTO_FREE char *shipped = parts.folder ? NULL : recipe_find_shipped(build->name);
    bool given = parts.folder || parts.script || json_array_size(parts.packages) > 0;

    AUTO_FREE char *stored = NULL;
    if (!given && recipe_find(build->name, &stored, err))
        return true;
    if (!given && !shipped) {
        if (err->code == ERROR_NOT_FOUND)
            error_set(err, ERROR_BAD_REQUEST,
                      "say what goes into \"%s\" with --package, --script or --recipe",
                      build->name);
        return false;
    }
    if (shipped)
        parts.folder = shipped;
    return recipe_store(build->name, &parts, err);
}

static bool prepare_level(const struct build *build, enum isolation level, struct error *err)
{
    AUTO_FREE char *folder = cache_authority_folder(err);
    struct authority *authority = folder ? authority_open(folder, err) : NULL;
    if (!authority)
        return false;

    AUTO_FREE char *trusted = images_guest_ca(authority_certificate(authority), build->upstream_ca);
    struct machine_order order = {level, build->name, build->size, trusted};
    struct machine_image *image = machine_image_prepare(&order, err);
    bool prepared = image != NULL;
    machine_image_free(image);
    authority_free(authority);
    return prepared;
}

static bool run_build(int argc, char **argv, struct error *err)
{
    CLEANUP(build_free) struct build build = {.name = RECIPE_DEFAULT, .packages = json_array()};
    if (!parse_build(&build, argc, argv, err))
        return false;
    if (build.help)
        return fputs(usage, stdout) >= 0;

    const char *readable[] = {build.recipe ? build.recipe : build.script, build.script, NULL};
    if (!service_user_enter(NULL, readable, err))
        return false;
    for (enum isolation level = 0; level < ISOLATION_COUNT; level++)
        if (build.levels[level] && !isolation_check(level, err))
            return error_prefix(err, "this host cannot run %s", isolation_name(level));
    if ((build.refresh && !layers_refresh(err)) || !store_recipe(&build, err))
        return false;

    /* What a container needs, the layers alone, every level needs. */
    build.levels[ISOLATION_CONTAINER] = true;
    for (enum isolation level = 0; level < ISOLATION_COUNT; level++)
        if (build.levels[level] && !prepare_level(&build, level, err))
            return false;
    printf("the image \"%s\" is ready\n", build.name);
    return true;
}

static bool run_list(char **argv, struct error *err)
{
    json_auto_t *names = recipe_list();
    for (size_t i = 0; i < json_array_size(names); i++)
        puts(json_string_value(json_array_get(names, i)));
    return true;
}

static bool run_remove(char **argv, struct error *err)
{
    return recipe_remove(argv[1], err);
}

static bool run_clean(char **argv, struct error *err)
{
    return layers_remove_unused(err);
}

static int exit_status(bool succeeded, struct error *err)
{
    if (succeeded)
        return EXIT_SUCCESS;
    text_make_printable(err->message);
    fprintf(stderr, "deskbox image: %s\n", err->message);
    return err->code == ERROR_BAD_REQUEST ? EXIT_USAGE : EXIT_FAILURE;
}

int cmd_image(int argc, char **argv)
{
    static const struct {
        const char *name;
        int arguments;
        bool (*run)(char **argv, struct error *err);
    } verbs[] = {{"list", 0, run_list}, {"remove", 1, run_remove}, {"clean", 0, run_clean}};

    struct error err;
    const char *verb = argc > 1 ? argv[1] : "";
    if (text_equal(verb, "build"))
        return exit_status(run_build(argc - 1, argv + 1, &err), &err);
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (text_equal(verb, verbs[i].name) && argc == 2 + verbs[i].arguments)
            return exit_status(service_user_enter(NULL, NULL, &err) && verbs[i].run(argv + 1, &err),
                               &err);

    bool asked = text_equal(verb, "--help") || text_equal(verb, "-h");
    fputs(usage, asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}
