/* What an image that has a base says about its commands: the ENV and WORKDIR of its Dockerfile.
 * guest-desktop/image/steps/adapt-base.py writes them down. Other images have neither. */
#pragma once

#include "guest-desktop/agent/account.h"

#include <jansson.h>

#define IMAGE_SETTINGS "/etc/deskbox/image.json"

/* Call it before there are threads. A file that is missing leaves no settings. */
void image_load(const char *path);

/* Adds to `variables`, which maps each name to its whole NAME=VALUE. Of those that it has, only
 * PATH is replaced, since the others are how a program reaches the display and the network. */
void image_add_variables(json_t *variables, const struct account *account);
/* Where the account's commands start: WORKDIR while that exists, and otherwise its home. */
const char *image_workdir(const struct account *account);
/* The absolute form, to be freed, of a path that may start at image_workdir() or with "~". */
char *image_resolve(const struct account *account, const char *path);
