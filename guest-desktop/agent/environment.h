/* The session's own environment variables, which each of its commands gets and the desktop does
 * not. They live in this process alone, so a snapshot has them, sealed with the rest of memory. */
#pragma once

#include "common/json.h"

/* Adds the head's `env` to `*variables`, which may be NULL. */
void environment_add(json_t **variables, const json_t *head);
/* Puts `variables`, which may be NULL, beneath the `env` of a command's head. */
void environment_apply(json_t *variables, json_t *head);
