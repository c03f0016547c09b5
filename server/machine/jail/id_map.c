#include "server/machine/jail/id_map.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/machine/jail/jail.h"

#include <errno.h>
#include <pwd.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TABLE_MAX (16 * MIB)

struct number {
    char text[16];
};

static struct number number_of(unsigned value)
{
    struct number number;
    snprintf(number.text, sizeof(number.text), "%u", value);
    return number;
}

bool id_map_find_range(const char *table, const char *name, uid_t uid, uint32_t *first)
{
    AUTO_FREE char *copy = xstrdup(table);
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        const char *owner = strsep(&line, ":");
        const char *start_text = strsep(&line, ":");
        uint64_t start, count;
        if ((text_equal(owner, name) || text_equal(owner, number_of(uid).text)) && line &&
            text_to_unsigned(start_text, UINT32_MAX - JAIL_GUEST_IDS, &start) &&
            text_to_unsigned(line, UINT32_MAX, &count) && count >= JAIL_GUEST_IDS) {
            *first = (uint32_t)start;
            return true;
        }
    }
    return false;
}

static bool write_setting(pid_t pid, const char *name, const char *text, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    return file_write_setting(path, text, err);
}

bool id_map_self(pid_t pid, struct error *err)
{
    AUTO_FREE char *users = xasprintf("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *groups = xasprintf("%u %u 1", getegid(), getegid());
    return write_setting(pid, "uid_map", users, err) &&
           write_setting(pid, "setgroups", "deny", err) &&
           write_setting(pid, "gid_map", groups, err);
}

static bool find_our_range(const char *path, uint32_t *first, struct error *err)
{
    char strings[4096];
    struct passwd entry, *user = NULL;
    getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &user);
    struct number uid = number_of(geteuid());
    const char *name = user ? user->pw_name : uid.text;

    AUTO_BUFFER struct buffer table = {0};
    if (!file_read(AT_FDCWD, path, TABLE_MAX, &table, err) && err->code != ERROR_NOT_FOUND)
        return false;
    if (id_map_find_range(buffer_text(&table), name, geteuid(), first))
        return true;
    return error_set(err, ERROR_UNSUPPORTED,
                     "%s gives %s no range of %d ids for guests; scripts/setup adds one", path,
                     name, JAIL_GUEST_IDS);
}

/* Only the setuid helpers of the uidmap package may map more than our own id. */
static bool map_with(const char *helper, const char *table, pid_t pid, unsigned own,
                     struct error *err)
{
    uint32_t first = 0;
    AUTO_FREE char *program = jail_find_program(helper, err);
    if (!program || !find_our_range(table, &first, err))
        return false;

    struct number target = number_of((unsigned)pid), start = number_of(first),
                  count = number_of(JAIL_GUEST_IDS), self = number_of(own);
    char *argv[] = {program,    target.text, "0", start.text, count.text,
                    count.text, self.text,   "1", NULL};
    pid_t child;
    int status;
    errno = posix_spawn(&child, program, NULL, NULL, argv, (char *[]){NULL});
    if (errno != 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_errno(err, "cannot run %s", program);
    if (status != 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s refused to map the ids in %s; it must be setuid root, and this "
                         "process must be allowed to gain privileges",
                         helper, table);
    return true;
}

bool id_map_guests(pid_t pid, struct error *err)
{
    return map_with("newuidmap", "/etc/subuid", pid, geteuid(), err) &&
           map_with("newgidmap", "/etc/subgid", pid, getegid(), err);
}
