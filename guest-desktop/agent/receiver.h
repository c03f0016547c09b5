/* The `file_put` op: writes a stream to a draft beside its target, as the head's `user`,
 * and renames it when the stream ends. The receiver frees itself. */
#pragma once

#include "common/link.h"

void receiver_start(uv_loop_t *loop, struct stream *stream, const json_t *head);
