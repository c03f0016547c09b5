/* The file of `deskbox serve --oidc`: the provider, and whom it lets in. docs/sign-in.md has its
 * fields. */
#pragma once

#include "common/json.h"

/* Gives the file's object with its defaults, the contents of the files that it names as
 * `client_secret` and `ca`, and this server's `redirect_uri` and `resource`. */
json_t *oidc_settings_read(const char *path, const char *public_url, struct error *err);
/* Fails unless what is sent to `url` is safe on its way: it is HTTPS, or stays on this host. */
bool oidc_check_url(const char *name, const char *url, struct error *err);
