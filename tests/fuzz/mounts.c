#include "server/daemon/volumes/mounts.h"
#include "common/limits.h"
#include "common/text.h"
#include "tests/fuzz/targets.h"

static void check_path(const char *path, const json_t *mounts)
{
    AUTO_FREE char *folder = xasprintf("%s/", path);
    REQUIRE(*path == '/' && !strstr(folder, "//") && !strstr(folder, "/./") &&
            !strstr(folder, "/../") && !strchr(path, '\n'));
    REQUIRE(!text_after(folder, "/etc/") && !text_after(folder, "/usr/"));
    REQUIRE(!text_after(folder, "/home/") || text_after(folder, "/home/user/"));
    size_t within = 0;
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        AUTO_FREE char *other =
            xasprintf("%s/", json_get_string(json_array_get(mounts, i), "path", ""));
        within += text_after(other, folder) != NULL;
    }
    REQUIRE(within == 1);
}

/* What is accepted has plain names, and plain paths that are apart and not the system's. */
static void run_mounts(struct reader input)
{
    struct error err;
    AUTO_FREE char *text = text_of(input);
    json_auto_t *given = json_parse(text, strlen(text), &err) ?: json_lossy_text(text);
    json_auto_t *mounts = mounts_parse(given, &err);
    REQUIRE(json_array_size(mounts) <= LIMIT_VOLUMES);
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *name = json_get_string(json_array_get(mounts, i), "name", "");
        REQUIRE(*name && !strpbrk(name, "/."));
        check_path(json_get_string(json_array_get(mounts, i), "path", ""), mounts);
    }
}

const struct target mounts_target = {
    "mounts",
    run_mounts,
    SEEDS(SEED("work:/home/user"), SEED("a:~/x/./y//:ro,b:/data:rw,c:/data2/../etc"),
          SEED("[\"a:/mnt/a\", {\"name\": \"b\", \"path\": \"/mnt/a b:c\", \"read_only\": true}]"),
          SEED("a:/home/users,b://usr/./local")),
};
