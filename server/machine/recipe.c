#include "server/machine/recipe.h"

#include "common/text.h"
#include "server/machine/cache.h"

#include <ctype.h>
#include <unistd.h>

enum {
    NAME_LENGTH_MAX = 63,
};

static char *stored_path(const char *name, struct error *err)
{
    AUTO_FREE char *lower = xstrdup(name);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    size_t length = strspn(lower, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (lower[length] || length > NAME_LENGTH_MAX || !isalpha((unsigned char)lower[0])) {
        error_set(err, ERROR_BAD_REQUEST,
                  "an image's name is a letter and then up to %d letters, digits and hyphens",
                  NAME_LENGTH_MAX - 1);
        return NULL;
    }
    AUTO_FREE char *cache = cache_folder();
    return xasprintf("%s/recipes/%s", cache, lower);
}

bool recipe_find(const char *name, char **folder, struct error *err)
{
    *folder = NULL;
    if (!name || strcasecmp(name, RECIPE_DEFAULT) == 0)
        return true;
    AUTO_FREE char *path = stored_path(name, err);
    if (!path)
        return false;
    if (access(path, F_OK) < 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no image \"%s\"; \"deskbox image build --name %s\" builds one",
                         name, name);
    *folder = STEAL(path);
    return true;
}
