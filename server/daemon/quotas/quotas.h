/* What each project may have at once. Use is counted from the database each time, so it is right
 * after a restart. A refusal is an ERROR_RATE_LIMITED that names the quota. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/daemon/store/database.h"
#include "server/protocol/fields.h"

extern const struct route quota_routes[]; /* their owner is a `struct records` */
extern const struct field QUOTA_FIELDS[];

/* May the project start `count` more sessions of this size? */
bool quotas_admit_sessions(struct database *database, const char *project, const char *size,
                           size_t count, struct error *err);
/* May it wake a sleeping session of this size? */
bool quotas_admit_wake(struct database *database, const char *project, const char *size,
                       struct error *err);
/* May it keep one more snapshot? `bytes` is 0 while that is not known. */
bool quotas_admit_snapshot(struct database *database, const char *project, uint64_t bytes,
                           struct error *err);
bool quotas_admit_profile(struct database *database, const char *project, struct error *err);
/* May a volume, which may be a new one, have `bytes` more of quota? */
bool quotas_admit_volume(struct database *database, const char *project, bool is_new, int64_t bytes,
                         struct error *err);
