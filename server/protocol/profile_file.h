/* What the daemon and a worker agree on about saving a session's profile. */
#pragma once

/* Its sealed_tar, in the worker's folder. */
#define PROFILE_SAVED "profile"
/* How long a paused guest has to wake, before its profile is saved. */
#define PROFILE_WAKE_MS 90000
