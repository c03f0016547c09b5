/* Browserbase's API, as a translator in front of Deskbox's own. It stores nothing: a session is a
 * session, a context a profile, and an extension one that an admin has approved.
 * docs/coming-from.md says what each call becomes. */
#pragma once

#include "server/daemon/sessions/sessions.h"

#define BROWSERBASE "/browserbase/v1"

struct browserbase {
    /* These two are borrowed. */
    struct sessions *sessions;
    struct extensions *extensions;

    size_t extension_uploads; /* that are under way */
};

extern const struct route browserbase_routes[];

/* A fleet chooses a node by these. */

/* The profile that a create of a session names, or NULL. */
const char *browserbase_session_profile(const struct request *request);
/* The profile that a create of a context makes, which the token may use. The name goes into the
 * request's body, so asking again gives the same one. */
const char *browserbase_context_profile(struct profiles *profiles, struct request *request,
                                        struct error *err);
/* Gives a request for the list of sessions its default `limit`, since the SDK reads one page. */
void browserbase_widen_list(struct request *request);
