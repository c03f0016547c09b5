/* E2B's API, as a translator in front of Deskbox's own. It stores nothing: a sandbox is a session,
 * and a template an image. docs/coming-from.md says what each call becomes. */
#pragma once

#include "server/daemon/sessions/sessions.h"

#define E2B "/e2b"

struct http;

/* The owner of every route. Its members are borrowed. */
struct e2b {
    struct sessions *sessions;
    struct ports *ports;
};

void e2b_add_routes(struct http *http, struct e2b *e2b);
