/* The commands' way to the API: blocking requests to DESKBOX_URL with DESKBOX_TOKEN. */
#pragma once

#include "common/json.h"
#include "server/daemon/curl/curl.h"

#include <stdio.h>

/* Without a final slash. The caller frees it. */
char *client_url(void);
/* The caller frees it. */
char *client_token(struct error *err);
/* A new handle for `path` on the server. It adds the URL, the timeout and the CA to `options`. */
CURL *client_curl(const char *path, struct curl_options options);

/* `path` starts with a slash. `body` is stolen and may be NULL. An API error arrives in `err`. */
json_t *client_call(const char *verb, const char *path, json_t *body, struct error *err);
/* A GET. If the answer is a list, it has the items of every page. */
json_t *client_list(const char *path, struct error *err);
/* Streams the body of a GET to `out`. */
bool client_download(const char *path, FILE *out, struct error *err);
/* Streams `size` bytes as the body of a PUT. */
json_t *client_upload(const char *path, FILE *in, uint64_t size, struct error *err);
/* Whether an error from here says that the server gave no answer. */
bool client_unreachable(const struct error *err);

/* Percent-encodes a path segment or a query value. The caller frees it. */
char *client_escape(const char *text);
