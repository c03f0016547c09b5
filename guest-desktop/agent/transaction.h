/* Writes and deletes files so that a failure leaves all of them as they were. This blocks. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct file_change {
    char *path;                  /* absolute */
    char *mode_of;               /* a file whose mode a new one takes, or NULL */
    bool existed, exists;        /* before and after */
    bool overwrites;             /* what is there now does not matter, nor whether anything is */
    struct buffer before, after; /* the contents, if `existed` and if `exists` */
};

/* A file that is not as `existed` and `before` say is a conflict. Where one `overwrites`, this sets
 * `existed`. */
bool transaction_run(struct file_change *changes, size_t count, struct error *err);
void file_change_clear(struct file_change *change);
