/* An HTTP request that is worked out on one of the service's threads and answered from the loop.
 * The thread may read the request, and must not respond to it. */
#pragma once

#include "recorder/store/catalog.h"
#include "server/daemon/http/route.h"
#include "server/daemon/replays/internal.h"
#include "server/daemon/replays/replays.h"

#include <stdatomic.h>

/* What a request that names a replay needs of the archive, if there is one. */
enum need {
    NEEDS_FILE,    /* the replay, if this server lacks it */
    NEEDS_LATEST,  /* and other servers' changes to it, if they can be had */
    NEEDS_CERTAIN, /* those changes without fail, since one may be a hold */
};

struct replay_task {
    struct replays *replays;
    struct request *request;
    bool (*work)(struct replay_task *task, struct error *err);

    /* For `work` to read. */
    struct replay_store *store;
    struct index *index;
    const char *id;      /* the replay's, if the route names one */
    const char *project; /* the one that the caller may reach, or NULL for all */
    atomic_bool abandoned;

    /* For `work` to fill: JSON; or else a type with bytes, or with a file to download. */
    json_t *json;
    const char *content_type;
    struct buffer bytes;
    int fd;
    uint64_t size;
    const char *extension;
    json_t *deleted; /* an array of the ids of replays */

    /* If it is set, this answers the request in place of all that. `err` is NULL for a success. */
    void (*on_done)(void *owner, const struct error *err);
    void *owner;

    enum lane_name lane;
    enum need need;
    bool succeeded;
    struct error err;
};

void replay_task_start(struct replays *replays, struct request *request, enum lane_name lane,
                       enum need need, bool (*work)(struct replay_task *task, struct error *err));
/* The same in two steps, for a handler that watches and answers the request itself. */
struct replay_task *replay_task_new(struct replays *replays, struct request *request,
                                    enum lane_name lane, enum need need,
                                    bool (*work)(struct replay_task *task, struct error *err));
void replay_task_submit(struct replay_task *task);

/* Defines `on_WORK`, the route handler that runs `WORK` in that lane. */
#define TASK_HANDLER_NEEDING(work, lane, need)                  \
    static void on_##work(void *owner, struct request *request) \
    {                                                           \
        replay_task_start(owner, request, lane, need, work);    \
    }
#define TASK_HANDLER(work, lane) TASK_HANDLER_NEEDING(work, lane, NEEDS_FILE)

/* Whether the caller acts as an agent, and so is shown less. */
bool replay_task_is_an_agents(const struct replay_task *task);
/* Returns the file of the replay that the request names, or -1. An agent finds only its own. */
int replay_task_find(struct replay_task *task, struct replay *replay, struct error *err);

/* Sets the answer, and returns false if it is NULL. */
bool replay_task_answer(struct replay_task *task, json_t *json);
/* A query parameter, or NULL if it is absent or empty. */
const char *replay_task_query(const struct replay_task *task, const char *name);
/* The same as a number up to `maximum`. Leaves `value` alone if there is none. */
bool replay_task_number(const struct replay_task *task, const char *name, int64_t maximum,
                        int64_t *value, struct error *err);
