/* The commands' way to the API: blocking requests to DESKBOX_URL with DESKBOX_TOKEN. */
#pragma once

#include "common/json.h"
#include "server/daemon/curl/curl.h"

#include <openssl/evp.h>
#include <stdatomic.h>
#include <stdio.h>

struct client_request {
    const char *verb, *path;
    const json_t *body;
    FILE *upload; /* sent in place of `body`, if given */
    uint64_t upload_size;
    FILE *download;               /* takes the body of a success, if given */
    EVP_MD_CTX *hash;             /* is fed what goes to `download`, if given */
    const char *token;            /* in place of the user's, if given */
    bool in_background;           /* it may be on a thread, and shows no progress */
    const atomic_bool *cancelled; /* ends it within a second of becoming true, if given */
    void (*on_tick)(void *owner); /* is called about once a second while it lasts, if given */
    void *owner;
};

/* Without a final slash. The caller frees it. */
char *client_url(void);
/* The whole URL of `path` on the server. The caller frees it. */
char *client_address(const char *path);
/* NULL for the system's authorities. */
const char *client_ca_file(void);
/* The caller frees it. */
char *client_token(struct error *err);
/* A new handle for `path` on the server. It adds the URL, the timeout and the CA to `options`. */
CURL *client_curl(const char *path, struct curl_options options);

/* Returns the answer, which is {} if its body went to `download`. */
json_t *client_send(const struct client_request *request, struct error *err);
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
