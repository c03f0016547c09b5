/* Copies a folder and notes each file's hash on the way. It follows no link, because root copies
 * what the service user wrote. Holes and hard links are kept: snapshots are mostly made of them. */
#pragma once

#include "common/json.h"

#include <sys/types.h>

struct tree {
    /* By path: a file's SHA-256, or "-> " and a link's target. */
    json_t *entries;
    json_t *stamps; /* by path: each file's inode, size and time when it was read */
    json_t *inodes; /* by stamp: the first path of a file with several hard links */
    uint64_t bytes;

    uid_t uid; /* the owner of the copies, or -1 to leave it unchanged */
    gid_t gid;
    bool keep_existing;               /* in the subfolders of the copy, replace nothing */
    bool (*wanted)(const char *path); /* may be NULL */
    void (*on_progress)(void *owner, uint64_t bytes);
    void *owner;
};

#define AUTO_TREE CLEANUP(tree_free)

struct tree tree_new(void (*on_progress)(void *owner, uint64_t bytes), void *owner);
void tree_free(struct tree *tree);

/* Copies what is in one folder into another, under paths that start with `prefix`. If `to` is -1 it
 * only reads. A second call copies what has changed since the first. */
bool tree_copy(struct tree *tree, const char *prefix, int from, int to, struct error *err);
