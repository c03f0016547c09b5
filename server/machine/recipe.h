/* A recipe says what a custom image adds to the default one. It is a folder that may hold
 * `packages` (Debian package names), `rootfs/` (files to lay over the image) and `setup` (a script
 * to run in it). The cache keeps a copy of each under its image's name. */
#pragma once

#include "common/error.h"

#define RECIPE_DEFAULT "default"

/* Gives the folder of a named image, to be freed, or NULL for the default image. */
bool recipe_find(const char *name, char **folder, struct error *err);
