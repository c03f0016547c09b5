/* The tools that a model is offered: a choice from the method table, with words meant for a model.
 * `options` are those of options.h. */
#pragma once

#include "server/protocol/token.h"

struct tool {
    const char *name; /* its method's, apart from TOOL_SESSION */
    const char *title, *description;
    const char *fields; /* those of the method that a model is shown, with spaces between */
};

/* The one tool that is not a method: it describes the session. */
#define TOOL_SESSION "session"

/* Whether every name in the option `tools` is a tool's. */
bool tools_check_choice(const json_t *options, struct error *err);
/* Narrows that option to the tools that a policy with `shell: false` leaves. */
void tools_drop_shell(json_t *options);
/* The array that `tools/list` gives. */
json_t *tools_list(const struct token *token, const json_t *options);
/* Finds a tool among those that tools_list() gives, or returns NULL. */
const struct tool *tool_find(const char *name, const struct token *token, const json_t *options);
/* The parameters of the tool's method, as a new object. */
json_t *tool_params(const struct tool *tool, json_t *arguments, const json_t *options);
