/* Our errors, in the forms that E2B's SDKs turn into their own types. A handler only calls
 * respond_error(), and its route's dialect comes here.
 *
 * The SDKs read 502 and `unavailable` as a lost sandbox, `canceled` as a timeout, 507 as a full
 * disk, and 409 as "it is so already". So only the errors that mean those get them. */
#pragma once

#include "server/daemon/e2b/e2b.h"

/* Sends JSON as it is and at once; respond_json() would first wait for the database's disk. Steals
 * `body`, which is NULL for none. */
void e2b_respond(struct request *request, int status, json_t *body);
/* An error with a status that none of ours becomes, such as 507. */
void e2b_respond_failure(struct request *request, int status, const char *message);

/* The `refuse` of a dialect, for the control plane and for the guest service. */
bool e2b_refuse(void *owner, struct request *request, const struct error *err);
bool e2b_refuse_guest(void *owner, struct request *request, const struct error *err);

/* Connect's {code, message}, and the status of a unary call that fails with it. */
json_t *e2b_connect_error(const struct error *err, int *status);
/* `err`, unless it came of the end of the request's session. Then the error says that. */
struct error e2b_explain(struct e2b *e2b, const struct request *request, const struct error *err);
