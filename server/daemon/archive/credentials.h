/* The keys to the archive's store. Temporary ones expire, so a file is read again for each request,
 * and a role's are fetched again before their end. Any thread may call. */
#pragma once

#include "common/json.h"

/* `path` names a file. With NULL, the keys are those of the container's or the instance's role. */
struct credentials *credentials_new(const char *path);
/* Accepts NULL. */
void credentials_free(struct credentials *credentials);

/* {AccessKeyId, SecretAccessKey, Token?}, as AWS names them. If they cannot be renewed, the last
 * ones serve for as long as the store takes them. */
json_t *credentials_get(struct credentials *credentials, struct error *err);
/* Call this when the store refuses the keys, so that the next request fetches new ones. */
void credentials_invalidate(struct credentials *credentials);
