/* Turns inotify's events for a folder, or for a whole tree, into a list of changes. These block,
 * and run with the permissions of whoever is watching. */
#pragma once

#include "common/buffer.h"
#include "guest-desktop/agent/path.h"

#define NOTIFIER_OVERFLOW \
    "the watch overflowed, and changes were missed; list the folder and watch it again"

/* Set `fd` to an inotify instance, which stays the caller's. */
struct notifier {
    int fd;
    char *path;
    bool recursive;

    json_t *folders; /* for each watch descriptor, what the names in its folder start with */
    int top;         /* the descriptor of `path` */
    uint32_t cookie; /* of the last rename */
    enum path_draft renamed; /* what its old name was */
    bool replaced;           /* by the rename before that, a draft took a file's place */
    json_t *changes;         /* [{type, name}], for the caller to take */
};

bool notifier_start(struct notifier *notifier, struct error *err);
/* Consumes `events`. After a failure the changes so far still hold, but no more can be told. */
bool notifier_read(struct notifier *notifier, struct buffer *events, struct error *err);
void notifier_free(struct notifier *notifier);
