/* The programs of server/worker/cdp/scripts/, which are built into this one, as declarations for
 * Runtime.callFunctionOn. Each passes `this` and its arguments to the main() of its last module. */
#pragma once

#include "common/error.h"

enum script {
    SCRIPT_VIEW,     /* lists what is in view in a frame */
    SCRIPT_PAGE,     /* lists all of a frame */
    SCRIPT_MARKDOWN, /* gives a frame's text */
    SCRIPT_FIND,     /* ranks a frame's items against a query */
    SCRIPT_ELEMENT,  /* answers a question about one element */
    SCRIPT_PDF,      /* lists the text in view in Chromium's PDF viewer */
    SCRIPT_FLUSH,    /* waits for the page to handle its input */
};

json_t *script_source(enum script script);
/* The parameters that run it in an execution context, and wait for it. Steals `arguments`. */
json_t *script_call(enum script script, json_int_t context, json_t *arguments);
/* Fills `err` and returns it, for a result that is an exception and not an answer. */
struct error *script_failure(struct error *err, const json_t *result);
