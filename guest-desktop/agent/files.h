/* The ops that read, describe, list, move and delete the guest's files and make its folders, with
 * the permissions of the head's `user`. */
#pragma once

#include "common/link.h"
#include "guest-desktop/agent/child.h"

/* Runs the one that the head's `op` names. */
void files_run(uv_loop_t *loop, struct reaper *reaper, struct stream *stream, const json_t *head);
