/* What becomes of each command that a CDP client sends, and where a tab may be sent. Pure. */
#pragma once

#include "server/worker/cdp/message.h"

enum cdp_action {
    CDP_REFUSE,
    CDP_READ,   /* forward it */
    CDP_CHANGE, /* record it, then forward it */

    /* Forwarded, and noted on the way. */
    CDP_CREATE_CONTEXT,
    CDP_CLOSE_TAB,
    CDP_CANCEL_DOWNLOAD,
    CDP_EMULATE_FOCUS,
    CDP_RESUME,
    CDP_SET_WINDOW,

    /* Answered without Chromium. */
    CDP_SET_DOWNLOADS,
    CDP_CARRY_DOWNLOADS,
    CDP_FINISH_DOWNLOAD,
    CDP_EXTENSIONS,
    CDP_DISCONNECT,
};

/* `err` says why a command is refused. */
enum cdp_action cdp_rules_decide(const struct cdp_message *command, struct error *err);
/* Whether a page may be given the guest's files whose paths are in `params`, which is {files}. */
bool cdp_rules_check_files(const json_t *params, struct error *err);

/* The URL that `navigate` opens for what an agent typed. */
char *cdp_rules_complete_url(const char *typed, bool *guessed_https, struct error *err);
/* Whether the sentence on the proxy's page says that the port does not serve the scheme that was
 * tried. A refusal by the policy and a bad certificate do not. */
bool cdp_rules_nothing_listens(const char *refusal);
