/* Nomad's variables, below the fleet's own path. Each holds one JSON object, sealed under its name,
 * so Nomad's readers learn nothing and one variable cannot stand in for another. */
#pragma once

#include "server/daemon/fleet/internal.h"

#define VARIABLE_ANY_INDEX (-1)

struct variable_answer {
    const struct error *err; /* NULL if Nomad answered */
    bool conflict;           /* a write did not happen; the rest describes what is there */
    uint64_t index;          /* of the variable, 0 if there is none; or of the list or deletion */
    /* The variable's object, or NULL if it does not open. For a list, {NAME: [index, time in ms]}.
     */
    json_t *value;
};

typedef void variable_done(void *owner, const struct variable_answer *answer);

/* Lists what starts with `prefix`, up to twice FLEET_RECORDS. With an `index`, Nomad answers once
 * something has changed since then, or after about `wait_ms`. */
void variables_list(struct fleet *fleet, const char *prefix, uint64_t index, long wait_ms,
                    variable_done *done, void *owner);
void variable_get(struct fleet *fleet, const char *name, variable_done *done, void *owner);
/* These two happen only if the variable has the `expected` index, which is 0 for none. */
void variable_put(struct fleet *fleet, const char *name, const json_t *value, int64_t expected,
                  variable_done *done, void *owner);
void variable_delete(struct fleet *fleet, const char *name, int64_t expected, variable_done *done,
                     void *owner);
bool variable_fits(const struct fleet *fleet, const json_t *value);

/* "FOLDER/" and a hash of the parts, which may be any text. The caller frees it. */
char *variable_name(const char *folder, const char *first, const char *second);
