#include "server/session/pool.h"

#include "server/session/create.h"
#include "server/session/images.h"
#include "server/session/launch.h"
#include "server/session/sessions.h"

/* A session's first calls come right behind its start, and get the processors first. */
#define REFILL_DELAY_MS 500
#define RETRY_MAX_MS 60000

struct pool {
    struct server *server;
    struct timer refill;
    uint64_t delay_ms; /* doubles while spares fail */
};

static struct session *pool_first(const struct pool *pool, enum session_phase phase)
{
    return sessions_next(pool->server->sessions, NULL, phase);
}

size_t pool_ready(const struct pool *pool)
{
    return sessions_count(pool->server->sessions, SESSION_SPARE);
}

static void on_refill(void *owner)
{
    struct pool *pool = owner;
    struct server *server = pool->server;
    if (pool_first(pool, SESSION_WARMING) || pool_first(pool, SESSION_STARTING) ||
        pool_ready(pool) >= server->config->pool)
        return;
    if (sessions_room_for_spare(server->sessions))
        launch_spare(session_new(server, session_default_record(server)));
    else
        timer_start(&pool->refill, RETRY_MAX_MS);
}

struct pool *pool_new(struct server *server)
{
    struct pool *pool = NEW(struct pool);
    *pool = (struct pool){server, .delay_ms = REFILL_DELAY_MS};
    timer_init(&pool->refill, server->loop, on_refill, pool);
    return pool;
}

void pool_close(struct pool *pool)
{
    timer_free(&pool->refill);
}

static void pool_refill_in(struct pool *pool, uint64_t ms)
{
    if (pool->refill.handle)
        timer_start(&pool->refill, ms);
}

void pool_free(struct pool *pool)
{
    free(pool);
}

bool pool_give_way(struct pool *pool)
{
    struct session *spare = pool_first(pool, SESSION_WARMING);
    spare = spare ? spare : pool_first(pool, SESSION_SPARE);
    if (spare)
        session_end(spare, "the pool no longer needed it", NULL, NULL);
    return spare;
}

void pool_review(struct pool *pool)
{
    if (sessions_closed(pool->server->sessions))
        while (pool_give_way(pool)) {
        }
    else if (pool_ready(pool) < pool->server->config->pool)
        pool_refill_in(pool, pool->delay_ms);
}

void pool_note_warm(struct pool *pool, bool warm)
{
    pool->delay_ms = warm ? REFILL_DELAY_MS : MIN(2 * pool->delay_ms, RETRY_MAX_MS);
    pool_refill_in(pool, warm ? 0 : pool->delay_ms);
}

struct session *pool_find(struct pool *pool, const json_t *record)
{
    /* What a greeting cannot change. */
    static const char *const FIXED[] = {"isolation", "image", "size", "disk_mib"};
    struct session *spare = pool_first(pool, SESSION_SPARE);
    if (!spare || json_object_get(record, "parent"))
        return NULL;
    if (!image_is_current(spare->image)) {
        while (pool_give_way(pool)) {
        }
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_SIZE(FIXED); i++)
        if (!json_equal(json_object_get(record, FIXED[i]),
                        json_object_get(spare->record, FIXED[i])))
            return NULL;
    return spare;
}
