#include "server/daemon/sessions/pool.h"

#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/images/images.h"
#include "server/daemon/quotas/free_memory.h"
#include "server/daemon/sessions/create.h"
#include "server/daemon/sessions/life.h"

/* A new session's first calls follow its start at once, and should have the processors to
 * themselves. */
#define REFILL_DELAY_MS 500
#define RETRY_MAX_MS 60000

static bool is_full(const struct sessions *sessions)
{
    return sessions_count(sessions, SESSION_SPARE) >= sessions->config->pool;
}

static void on_refill(void *owner)
{
    struct sessions *sessions = owner;
    struct error err;
    if (sessions_first(sessions, SESSION_WARMING | SESSION_STARTING) || is_full(sessions))
        return;
    /* There must be memory for two, so that a spare is never what keeps a session out. */
    if (sessions_closed(sessions) || !config_check_disk(sessions->config, &err) ||
        !free_memory_admit(sessions->database, sessions->config->levels[0], NULL, 2, &err)) {
        timer_start(&sessions->refill, RETRY_MAX_MS);
        return;
    }
    struct session_record record = session_default_record(sessions->config);
    session_advance(session_new(sessions, &record), ON_POOL);
}

void pool_open(struct sessions *sessions)
{
    sessions->refill_ms = REFILL_DELAY_MS;
    timer_init(&sessions->refill, sessions->loop, on_refill, sessions);
    pool_review(sessions);
}

bool pool_give_way(struct sessions *sessions)
{
    struct session *spare =
        sessions_first(sessions, SESSION_WARMING) ?: sessions_first(sessions, SESSION_SPARE);
    if (spare)
        session_end(spare, "the pool no longer needed it", NULL, NULL);
    return spare;
}

static void pool_empty(struct sessions *sessions)
{
    while (pool_give_way(sessions)) {
    }
}

void pool_review(struct sessions *sessions)
{
    if (sessions_closed(sessions))
        pool_empty(sessions);
    else if (!is_full(sessions))
        timer_start(&sessions->refill, sessions->refill_ms);
}

void pool_note_warm(struct session *spare)
{
    spare->sessions->refill_ms = REFILL_DELAY_MS;
    timer_start(&spare->sessions->refill, 0);
}

void pool_note_failure(struct sessions *sessions)
{
    sessions->refill_ms = MIN(2 * sessions->refill_ms, RETRY_MAX_MS);
    timer_start(&sessions->refill, sessions->refill_ms);
}

struct session *pool_find(struct sessions *sessions, const struct session_record *record)
{
    struct session *spare = sessions_first(sessions, SESSION_SPARE);
    if (!spare || record->parent)
        return NULL;
    if (!image_is_current(spare->image)) {
        pool_empty(sessions);
        return NULL;
    }
    /* A spare fits only if these match, as the handshake with its guest cannot change them. */
    const struct session_record *has = &spare->record;
    bool fits = has->isolation == record->isolation && text_equal(has->image, record->image) &&
                text_equal(has->size, record->size) && has->disk_mib == record->disk_mib;
    return fits ? spare : NULL;
}
