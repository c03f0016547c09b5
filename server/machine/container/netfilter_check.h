/* Whether this host's kernel, which containers share, has what a guest needs in order to carry the
 * connections of programs that know of no proxy. */
#pragma once

#include "common/error.h"

/* Asks from a child process, in namespaces of its own. */
bool netfilter_check(struct error *err);
