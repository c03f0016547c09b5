/* The warm pool: spare sessions of the default level, image and size, whose desktops are painted
 * and which belong to nobody yet. It refills one at a time, and only while no session is starting.
 */
#pragma once

#include "server/daemon/sessions/sessions.h"

void pool_open(struct sessions *sessions);
/* Something has changed that may let the pool grow, or require it to empty. */
void pool_review(struct sessions *sessions);
/* Ends a spare, to make room for a session that cannot use it. False if there is none. */
bool pool_give_way(struct sessions *sessions);
/* A ready spare that can become the session of this record, or NULL. */
struct session *pool_find(struct sessions *sessions, const struct session_record *record);

/* A spare is ready, or has failed. After each failure the pool waits twice as long. */
void pool_note_warm(struct session *spare);
void pool_note_failure(struct sessions *sessions);
