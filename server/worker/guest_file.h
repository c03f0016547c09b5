/* A guest's file, held whole in memory so that a call can show it or change it. */
#pragma once

#include "server/worker/call.h"

#define GUEST_FILE_MAX (32 * MIB)

/* It belongs to the call's state, which frees `contents`. */
struct guest_file {
    struct buffer contents;
    struct call *call;
    void (*on_read)(struct call *call, const struct error *err);
};

/* Reads it as `user`, to whom a held download is out of reach. */
void guest_file_read(struct guest_file *file, struct call *call, const char *path,
                     void (*on_read)(struct call *call, const struct error *err));
/* Like view_lines(). Secrets are masked first, since a range could otherwise cut one in two. */
json_t *guest_file_view(struct call *call, const struct buffer *contents, size_t first, size_t last,
                        size_t max_characters, struct error *err);
