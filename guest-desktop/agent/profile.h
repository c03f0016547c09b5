/* The browser's cookies and storage, as an archive that the host keeps between sessions. The
 * archive is made and opened only here, by the user `browser`. It lasts as long as the agent. */
#pragma once

#include "guest-desktop/agent/browser.h"

struct profile *profile_new(struct reaper *reaper, struct browser *browser);
/* The `profile` op. It stops the browser, which must not start while this is busy. */
void profile_accept(struct profile *profile, struct stream *stream, const json_t *head);
bool profile_busy(const struct profile *profile);
/* No profile is to come, or it is in place, so Chromium may read its cookies. */
void profile_release_cookies(struct profile *profile);
