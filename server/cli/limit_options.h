/* The limits among the options of `deskbox serve`: `--limit`, and the options that each stand for
 * one limit. */
#pragma once

#include "server/protocol/limits.h"

/* Adds the limits that `options` sets to `settings`, for limits_read(), in place of any there. */
bool limit_options_take(json_t *settings, const json_t *options, struct error *err);
/* For the help: what it means, its default and its range. The caller frees it. */
char *limit_options_explain(const struct limit *limit);
