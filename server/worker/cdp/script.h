/* The programs of server/worker/cdp/scripts/, which are built into this one, as declarations for
 * Runtime.callFunctionOn. Each passes `this` and its arguments to the main() of its last module. */
#pragma once

#include <jansson.h>

/* Lists what is in view in a frame. */
json_t *script_outline(void);
/* Lists the text in view in Chromium's PDF viewer. */
json_t *script_pdf(void);
/* Waits for the page to handle its input. */
json_t *script_flush(void);
