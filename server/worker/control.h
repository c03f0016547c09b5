/* Who holds a session: its agent, or one person who has taken over. Control belongs to a token, so
 * a dropped connection never hands it back. */
#pragma once

#include "server/worker/worker.h"

struct control *control_new(struct worker *worker);

/* Who holds control, for another worker of the same session to take up. */
json_t *control_save(const struct control *control);
void control_restore(struct control *control, const json_t *saved);

/* Whether a person has taken over. */
bool control_held(const struct control *control);
bool control_holds(const struct control *control, const struct token *token);
bool control_private(const struct control *control);
/* The person, or NULL. Borrowed. */
json_t *control_actor(const struct control *control);
/* For the gate: whether the token may now do something with these `enum method_flag`s. */
bool control_allows(const struct control *control, const struct token *token, unsigned flags,
                    struct error *err);

/* {kind, subject, token_id, since, private} */
json_t *control_to_json(const struct control *control);
/* {message, since} while the agent waits for help, or NULL. Borrowed. */
json_t *control_help(const struct control *control);
