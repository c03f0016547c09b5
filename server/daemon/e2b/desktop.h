/* E2B's desktop SDKs only run commands. Theirs become our own calls, so that a click is a `click`
 * to the policy and in the replay, and no second X server or VNC server runs in the guest. */
#pragma once

#include "server/daemon/e2b/rpc.h"

/* For Start and SendSignal, with the parameters of `exec` and `process` that they would become, or
 * NULL. These return false, having done nothing, if the request is not for the desktop; otherwise
 * they see to its answer. */
bool e2b_desktop_start(struct rpc *rpc, struct session *session, const json_t *exec);
bool e2b_desktop_signal(struct e2b *e2b, struct request *request, const json_t *process);
