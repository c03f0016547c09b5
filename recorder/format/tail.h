/* The end of a replay file, where the next record goes. The server begins a file, hands its tail to
 * a worker, and takes it back to add notes. */
#pragma once

#include "common/json.h"
#include "recorder/format/record.h"

/* Writes all of `bytes` at `offset`, or fails with errno set. */
bool tail_write(int fd, uint64_t offset, struct span bytes);
/* True if the file is exactly `offset` bytes long. */
bool tail_is_at(int fd, uint64_t offset);

json_t *tail_to_json(const struct chain *chain);
bool tail_from_json(struct chain *chain, const json_t *object);
