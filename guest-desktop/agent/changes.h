/* Changes to files that happen all together or not at all: `file_change` and `file_undo`. The host
 * works out the new contents, and sends the old ones too, so that nothing written since is lost. */
#pragma once

#include "common/link.h"
#include "common/list.h"

struct changes {
    uv_loop_t *loop;
    TAILQ_HEAD(, change) history; /* what can be undone, oldest first */
    size_t count, size;
};

void changes_init(struct changes *changes, uv_loop_t *loop);
void changes_apply(struct changes *changes, struct stream *stream, const json_t *head);
void changes_undo(struct changes *changes, struct stream *stream, const json_t *head);
