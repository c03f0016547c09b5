/* Links to the console. They hold no token, so they give a model no power: whoever opens one must
 * be signed in. */
#pragma once

#include "common/json.h"

/* Whose console the links lead to. */
struct console {
    const char *base_url, *session;
};

/* To the page of that name about `item`, such as "download" and its id. With NULL for both, to the
 * session's page. */
json_t *console_link(struct console console, const char *page, const char *item);
/* Names a file of the session's, where a URI is wanted. It leads nowhere. */
json_t *console_file_uri(struct console console, const char *path);
