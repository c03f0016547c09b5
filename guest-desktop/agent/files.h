/* The ops that read, list and delete the guest's files, with the permissions of `user`. */
#pragma once

#include "common/link.h"

void files_get(uv_loop_t *loop, struct stream *stream, const json_t *head);
void files_list(uv_loop_t *loop, struct stream *stream, const json_t *head);
void files_tree(uv_loop_t *loop, struct stream *stream, const json_t *head);
void files_delete(uv_loop_t *loop, struct stream *stream, const json_t *head);
