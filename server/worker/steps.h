/* Input to the element of a call, in steps. A page's script says where the element is and which
 * steps it needs, but the steps are only those of the table in steps.c, and the guest's desktop
 * carries them out like any other input. */
#pragma once

#include "server/worker/call.h"

/* Takes the steps, which are [{name, part?}] and are stolen, and then calls `done` or fails the
 * call. `question` is added to all that the script is asked, and is stolen too. `done` borrows the
 * script's last answer. The call's `state` is taken until the call ends. */
void steps_take(struct call *call, json_t *steps, json_t *question,
                void (*done)(struct call *call, json_t *answer));
