/* The daemon's SQLite database. All of its SQL is in this folder: migrations.c has the tables, and
 * the other files the queries. Each row keeps a JSON document beside the columns that find it. */
#pragma once

#include "common/error.h"

#include <uv.h>

struct database *database_open(uv_loop_t *loop, const char *data_dir, struct error *err);
/* Once the loop is idle. */
void database_close(struct database *database);

/* No write waits for the disk, and each survives a crash of the daemon. A durable one is also
 * synced at once, in the background. Others are for what a power cut would end anyway. */
void database_set_durable(struct database *database, bool durable);
/* Calls `on_synced` later, once the disk has the durable writes so far, or with an error if that
 * failed. Returns false if there is nothing to wait for. */
bool database_await(struct database *database,
                    void (*on_synced)(void *owner, const struct error *err), void *owner);

/* A write that records what has already happened cannot be refused. While the database is locked
 * or its disk is full, such writes are deferred: they wait in memory, in order. This tries them
 * again, and returns whether none is left. */
bool database_apply_deferred(struct database *database);
/* Goes on with whatever has had to wait. Call it now and then. */
void database_review(struct database *database);
/* Empties the write-ahead log, which has earlier versions of rows, now or once it can. */
void database_flush(struct database *database);
/* Fails once the file is damaged, as everything else then does. */
bool database_check(struct database *database, struct error *err);
