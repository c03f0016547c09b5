/* Turns what a provider says about a person into their name, roles, project and grants, by the
 * rules of `access` in the settings. Any thread may call it. */
#pragma once

#include "common/json.h"

enum person_use {
    PERSON_IN_CONSOLE, /* all of their roles, but `agent` only if they have no other */
    PERSON_AS_AGENT,   /* for a model that acts for them, which never gets more than `agent` */
};

/* A token's document, as store/tokens.h describes it, without its id and times. With a NULL
 * `project` it is for the first that they have. Fails with ERROR_FORBIDDEN if no rule fits. */
json_t *person_admit(const json_t *settings, const json_t *claims, const char *project,
                     enum person_use use, struct error *err);
/* The claim that has their groups, or NULL. Borrowed. */
const json_t *person_groups(const json_t *settings, const json_t *claims);
