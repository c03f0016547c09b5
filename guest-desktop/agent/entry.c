#include "guest-desktop/agent/entry.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "guest-desktop/agent/path.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LISTED_MAX 10000
#define LISTED_BYTES_MAX (3 * MIB)
#define ACCOUNT_LINE_MAX (16 * KIB)

struct listing {
    json_t *items, *owners; /* the second holds the names that have been looked up */
    size_t bytes;
    bool truncated;
};

static const char *type_of(mode_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
}

static json_t *mode_of(mode_t mode)
{
    return json_sprintf("%04o", mode & 07777);
}

static json_t *time_of(struct timespec time)
{
    return json_string(clock_format(time.tv_sec * 1000 + time.tv_nsec / 1000000).text);
}

/* Adds {owner, group}. An id that has no name is given as a number. */
static void add_owner(json_t *entry, const struct stat *status, json_t *known)
{
    AUTO_FREE char *key = xasprintf("%u:%u", status->st_uid, status->st_gid);
    if (!json_object_get(known, key)) {
        char user_line[ACCOUNT_LINE_MAX], group_line[ACCOUNT_LINE_MAX];
        struct passwd user_fields, *user;
        struct group group_fields, *group;
        getpwuid_r(status->st_uid, &user_fields, user_line, sizeof(user_line), &user);
        getgrgid_r(status->st_gid, &group_fields, group_line, sizeof(group_line), &group);
        json_object_set_new(
            known, key,
            json_pack(
                "{so so}", "owner",
                user ? json_lossy_text(user->pw_name) : json_sprintf("%u", status->st_uid), "group",
                group ? json_lossy_text(group->gr_name) : json_sprintf("%u", status->st_gid)));
    }
    json_object_update(entry, json_object_get(known, key));
}

static void add_target(json_t *entry, const char *path)
{
    char target[PATH_MAX + 1] = "";
    if (readlink(path, target, PATH_MAX) >= 0)
        json_object_set_new(entry, "target", json_escaped_text(target));
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;
    if (real && stat(real, &status) == 0)
        json_object_set_new(entry, "resolved",
                            json_pack("{so ss so}", "path", json_escaped_text(real), "type",
                                      type_of(status.st_mode), "mode", mode_of(status.st_mode)));
}

static json_t *describe(const char *path, const char *name, const struct stat *status,
                        json_t *owners)
{
    json_t *entry =
        json_pack("{so ss sI so so so so sI sI}", "name", json_escaped_text(name), "type",
                  type_of(status->st_mode), "size", (json_int_t)status->st_size, "mode",
                  mode_of(status->st_mode), "modified", time_of(status->st_mtim), "accessed",
                  time_of(status->st_atim), "changed", time_of(status->st_ctim), "uid",
                  (json_int_t)status->st_uid, "gid", (json_int_t)status->st_gid);
    add_owner(entry, status, owners);
    if (S_ISLNK(status->st_mode))
        add_target(entry, path);
    return entry;
}

json_t *entry_read(const char *path, bool follow, struct error *err)
{
    struct stat status;
    if (fstatat(AT_FDCWD, path, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0) {
        bool below_a_file = errno == ENOTDIR;
        path_error(err, "find", path);
        if (below_a_file && !follow)
            err->code = ERROR_NOT_FOUND;
        return NULL;
    }
    AUTO_FREE char *tidy = path_tidy(path);
    json_auto_t *owners = json_object();
    json_t *entry = describe(path, tidy[1] ? strrchr(tidy, '/') + 1 : tidy, &status, owners);
    json_object_set_new(entry, "path", json_escaped_text(tidy));
    return entry;
}

/* The names of its items start with `prefix`. Fails with errno set. */
static bool add_folder(struct listing *listing, const char *folder, const char *prefix,
                       int64_t depth)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, path_is_listed, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        listing->truncated |=
            json_array_size(listing->items) == LISTED_MAX || listing->bytes > LISTED_BYTES_MAX;
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);
        struct stat status;
        if (listing->truncated || lstat(path, &status) < 0)
            continue;
        AUTO_FREE char *name = xasprintf("%s%s", prefix, entry->d_name);
        json_t *item = describe(path, name, &status, listing->owners);
        AUTO_FREE char *inside = xasprintf("%s/", name);
        json_array_append_new(listing->items, item);
        listing->bytes += json_written_size(item);
        if (S_ISDIR(status.st_mode) && depth > 1 && !add_folder(listing, path, inside, depth - 1))
            json_object_set_new(item, "unreadable", json_true());
    }
    return count >= 0;
}

json_t *entry_list(const char *path, int64_t depth, struct error *err)
{
    json_auto_t *entry = entry_read(path, true, err);
    if (!text_equal(json_get_string(entry, "type", NULL), "folder"))
        return STEAL(entry);
    json_auto_t *items = json_array(), *owners = json_object();
    struct listing listing = {items, owners};
    if (!add_folder(&listing, path, "", depth)) {
        path_error(err, "list", path);
        return NULL;
    }
    json_object_update_new(entry,
                           json_pack("{sO sb}", "items", items, "truncated", listing.truncated));
    return STEAL(entry);
}
