/* From a request for a session to one that is queued: the defaults, and what a token may ask for.
 */
#pragma once

#include "server/session/session.h"

/* Who asks for a session, and how they reach this server. */
struct creator {
    const struct token *token;
    const char *project, *base_url;
};

/* `fields` have passed SESSION_FIELDS, and are borrowed. Set the session's `creation`, then call
 * sessions_start_queued(). */
struct session *session_create(struct server *server, const struct creator *creator, json_t *fields,
                               struct error *err);

/* With a new id, and no owner. */
json_t *session_default_record(struct server *server);
/* The last step of session_create(), for what has been checked and admitted. Steals `record`, and
 * `order`, which is as policies_resolve() gives it. */
struct session *session_enlist(struct server *server, const struct creator *creator, json_t *record,
                               json_t *order, struct error *err);

/* May the token have a session like this one? */
bool session_check_record(struct server *server, const struct token *token, json_t *record,
                          struct error *err);
/* May the token have a copy of what was in this `parent`, which may be NULL? */
bool session_check_inheritance(struct server *server, const struct token *token,
                               const json_t *parent, struct error *err);
/* Have the server and the project room for `count` sessions like this one? */
bool session_check_room(struct server *server, const char *project, const json_t *record,
                        size_t count, struct error *err);
