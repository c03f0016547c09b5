/* A recipe says what a custom image adds to the default one. It is a folder, whose parts
 * docs/images.md lists. The cache keeps a copy of each under its image's name. */
#pragma once

#include "common/error.h"
#include "server/machine/image/base.h"

#define RECIPE_DEFAULT "default"

/* Gives the folder of a named image, to be freed, or NULL for the default image. */
bool recipe_find(const char *name, char **folder, struct error *err);

/* A number that changes whenever a named image is stored or removed. */
int64_t recipe_stamp(const char *name);

/* What a recipe is put together from. Any part may be missing. */
struct recipe_parts {
    const char *folder; /* another recipe, to start from */
    const json_t *packages;
    const char *script; /* a file, which takes the place of the folder's `setup` */
    const struct base *base;
    bool shipped; /* it is a recipe that comes with Deskbox, and nothing else */
};

/* The folder of the recipe of that name that comes with Deskbox, to be freed, or NULL. */
char *recipe_find_shipped(const char *name);
/* Whether a stored recipe is an unchanged copy of one that came with Deskbox. */
bool recipe_was_shipped(const char *folder);
/* Builds the layers of a new recipe, and only then stores it in place of any that has its name. */
bool recipe_store(const char *name, const struct recipe_parts *parts, struct error *err);
bool recipe_remove(const char *name, struct error *err);
/* The names of all images, the default first. */
json_t *recipe_list(void);
