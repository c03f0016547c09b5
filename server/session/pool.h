/* The warm pool: spare sessions of the default level, image and size, whose desktops are painted
 * and which belong to nobody yet. It refills one at a time, and only while no session is starting.
 */
#pragma once

#include "server/session/session.h"

struct pool *pool_new(struct server *server);
/* It stops refilling. */
void pool_close(struct pool *pool);
void pool_free(struct pool *pool);

/* Something has changed that may let the pool grow, or require it to empty. */
void pool_review(struct pool *pool);
/* Ends a spare, to make room for a session that cannot use it. False if there is none. */
bool pool_give_way(struct pool *pool);
/* A ready spare that can become the session of this record, or NULL. */
struct session *pool_find(struct pool *pool, const json_t *record);
size_t pool_ready(const struct pool *pool);

/* For the session that it started: it is ready, or it is gone without having been so. */
void pool_note_warm(struct pool *pool, bool warm);
