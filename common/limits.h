/* The limits that users can meet; docs/api.md lists them. A bound that is private to one module
 * stands at the top of that module. */
#pragma once

#include <stdint.h>

#define KIB ((uint64_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Sessions */
#define LIMIT_SESSION_TTL_DEFAULT_S 3600
#define LIMIT_SESSION_TTL_S 86400
#define LIMIT_SESSION_IDLE_DEFAULT_S 900
#define LIMIT_SESSION_SLEEP_S (30 * 86400)
#define LIMIT_SESSIONS_STARTING 4
#define LIMIT_SESSIONS_QUEUED 64
#define LIMIT_FORK 32
#define LIMIT_SNAPSHOTS 32 /* of one session */
#define LIMIT_SESSION_DISK (10 * GIB)
#define LIMIT_SCREEN_WIDTH 3840
#define LIMIT_SCREEN_HEIGHT 2160
#define LIMIT_LABELS 32
#define LIMIT_LABEL 256

/* Calls */
#define LIMIT_CALL_JSON MIB
#define LIMIT_CALL_DEPTH 32
#define LIMIT_CALLS_IN_FLIGHT 64
#define LIMIT_CALL_REPEATS 4
#define LIMIT_BATCH_CALLS 100
#define LIMIT_TYPE_CHARACTERS 10000
#define LIMIT_SCROLL_NOTCHES 100
#define LIMIT_SETTLE_MS 30000
#define LIMIT_WAIT_MS 300000
#define LIMIT_EXEC_DEFAULT_MS 30000
#define LIMIT_EXEC_OUTPUT MIB
#define LIMIT_EXECS 16
#define LIMIT_FOLLOWERS 256
#define LIMIT_CALL_RESULT (64 * MIB)
#define LIMIT_IDEMPOTENCY_KEY 200
#define LIMIT_IDEMPOTENT_RESULTS 1000
#define LIMIT_IDEMPOTENT_BYTES (64 * MIB)
#define LIMIT_NOTICES 20

/* Data */
#define LIMIT_FILE (2 * GIB)
#define LIMIT_QUARANTINE (5 * GIB)
#define LIMIT_KEPT_DOWNLOADS 10000 /* of a project's ended sessions */
#define LIMIT_REPLAY (5 * GIB)
#define LIMIT_CDP_MESSAGE (100 * MIB)
#define LIMIT_CLIPBOARD MIB
#define LIMIT_PROFILE (256 * MIB)
#define LIMIT_PROFILE_SAVE_MS 120000
#define LIMIT_VOLUME (10 * GIB)
#define LIMIT_VOLUME_MOST (60 * GIB)     /* one message of AES-GCM holds just under 64 GiB */
#define LIMIT_VOLUMES 8                  /* of one session */
#define LIMIT_VOLUME_TRANSFER_MS 3600000 /* to restore or save them all */
#define LIMIT_VOLUME_SILENCE_MS 300000
#define LIMIT_FREE_DISK_PERCENT 5

/* Each session */
#define LIMIT_VIEWERS 16
#define LIMIT_EXTENSIONS 8
#define LIMIT_WATCHES 16
#define LIMIT_WATCH_FOLDERS 8192
#define LIMIT_WATCH_CHANGES 10000 /* that have not been read */
#define LIMIT_CDP_CLIENTS 8
#define LIMIT_EGRESS_CONNECTIONS 256
#define LIMIT_PENDING_APPROVALS 32
#define LIMIT_CONTROL_SOCKETS 32
#define LIMIT_EVENT_BACKLOG (4 * MIB)
#define LIMIT_EVENT_DATA (96 * KIB)

/* Sockets and lists */
#define LIMIT_SOCKET_PING_S 20
#define LIMIT_SOCKET_DEAD_S 60
#define LIMIT_SOCKET_QUEUE (16 * MIB)
#define LIMIT_CONTROL_QUEUE (LIMIT_CALL_RESULT + LIMIT_SOCKET_QUEUE)
#define LIMIT_CONTROL_QUEUES (2 * LIMIT_CONTROL_QUEUE) /* of one role in a session, together */
#define LIMIT_WEBHOOK_OUTBOX INT64_C(10000)            /* later events wait in their replays */
#define LIMIT_TICKET_S 30
#define LIMIT_TICKETS 1024
#define LIMIT_LIST_DEFAULT 100
#define LIMIT_LIST 1000

/* The range of a disk quota. */
#define MACHINE_DISK_MIN_MIB 256
#define MACHINE_DISK_MAX_MIB (256 * 1024)
