#include "guest-desktop/chromium/private.h"

#include <string.h>

#define HOME "/home/browser"

static const char *const FOLDERS[] = {HOME, "/var/spool/deskbox", "/proc", NULL};

static bool is_within(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") ? strlen(folder) : 0;
    return !strncmp(path, folder, length) && (path[length] == '/' || path[length] == '\0');
}

bool private_contains(const char *path)
{
    for (const char *const *folder = FOLDERS; *folder; folder++)
        if (is_within(path, *folder))
            return true;
    return false;
}

bool private_in_home(const char *path)
{
    return is_within(path, HOME);
}

bool private_lies_in(const char *folder)
{
    for (const char *const *each = FOLDERS; *each; each++)
        if (is_within(*each, folder))
            return true;
    return false;
}
