/* The tools that a model is offered: a choice from the method table, with words meant for a model.
 * `options` are those of options.h. */
#pragma once

#include "server/daemon/mcp/content.h"
#include "server/protocol/token.h"

/* The argument that says which desktop a call is for, in a revision without sessions. */
#define TOOL_HANDLE "desktop"

struct method;

enum tool_kind {
    TOOL_METHOD,
    TOOL_SESSION,   /* describes the session */
    TOOL_DOWNLOADS, /* gathers every page of them */
    TOOL_OPEN,      /* gives a handle */
    TOOL_CLOSE,
};

/* A tool that stands for several methods chooses among them by its argument `action`. */
struct tool_action {
    const char *name, *method;
};

/* Describes a field, where its method's words do not fit the tool. */
struct tool_wording {
    const char *tool; /* or NULL for every one */
    const char *field, *description;
};

struct tool {
    const char *name, *title, *description;
    const char *fields; /* those of the method that a model is shown, with spaces between */
    const char *needs; /* one of those that the tool requires though its method does not, or NULL */
    const char *method;                /* if it has another name than the tool */
    const struct tool_action *actions; /* or these, which end with a zeroed entry */
    const char *defaults;              /* a JSON object of parameters */
    render_fn *render;                 /* NULL gives the result as JSON */
    enum tool_kind kind;
};

/* Both end with a zeroed entry. */
extern const struct tool TOOLS[];
extern const struct tool_wording TOOL_WORDINGS[];

/* Who is offered tools. */
struct offer {
    const struct token *token;
    const json_t *options;
    bool by_handle;
};

/* Whether every name in the option `tools` is a tool's. */
bool tools_check_choice(const json_t *options, struct error *err);
/* Narrows that option to the tools that a policy with `shell: false` leaves. */
void tools_drop_shell(json_t *options);
/* The array that `tools/list` gives. */
json_t *tools_list(struct offer offer);
/* The tool that the `params` of a `tools/call` name, among those that tools_list() gives. */
const struct tool *tool_called(struct offer offer, const json_t *params, struct error *err);
/* Gives the method to call, and its parameters as a new object. */
json_t *tool_params(const struct tool *tool, json_t *arguments, const json_t *options,
                    const struct method **method, struct error *err);
/* Whether those are of a `wait` until "decided", which the method does not have. */
bool tool_awaits_decision(const struct tool *tool, const json_t *params);
