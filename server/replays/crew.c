#include "server/replays/crew.h"

#include "common/timer.h"
#include "recorder/lock.h"

#include <errno.h>

struct hand {
    struct crew *crew;
    struct index *index;
    pthread_t thread;
};

struct crew {
    uv_async_t *bell;
    struct hand *hands;
    int hand_count;
    int waiting_max;

    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t wake;
    TAILQ_HEAD(, task) waiting, done;
    int waiting_count;
    bool stopping;
};

static struct task *await_task(struct crew *crew)
{
    HOLD(&crew->lock);
    while (!crew->stopping && TAILQ_EMPTY(&crew->waiting))
        pthread_cond_wait(&crew->wake, &crew->lock);
    if (crew->stopping)
        return NULL;
    struct task *task = TAILQ_FIRST(&crew->waiting);
    TAILQ_REMOVE(&crew->waiting, task, in_crew);
    crew->waiting_count--;
    return task;
}

static void *work(void *argument)
{
    struct hand *hand = argument;
    struct crew *crew = hand->crew;
    for (struct task *task; (task = await_task(crew));) {
        task->run(task, hand->index);
        index_roll_back(hand->index);
        HOLD(&crew->lock);
        TAILQ_INSERT_TAIL(&crew->done, task, in_crew);
        uv_async_send(crew->bell);
    }
    return NULL;
}

static struct task *take_done(struct crew *crew)
{
    HOLD(&crew->lock);
    struct task *task = TAILQ_FIRST(&crew->done);
    if (task)
        TAILQ_REMOVE(&crew->done, task, in_crew);
    return task;
}

static void on_bell(uv_async_t *bell)
{
    for (struct task *task; (task = take_done(bell->data));)
        task->finish(task, *task->refusal.message ? &task->refusal : NULL);
}

static bool hire(struct crew *crew, const char *index_path, struct error *err)
{
    struct hand *hand = &crew->hands[crew->hand_count];
    *hand = (struct hand){.crew = crew, .index = index_open(index_path, err)};
    if (!hand->index)
        return false;
    errno = pthread_create(&hand->thread, NULL, work, hand);
    if (errno) {
        error_errno(err, "cannot start a thread");
        index_close(hand->index);
        return false;
    }
    crew->hand_count++;
    return true;
}

struct crew *crew_new(uv_loop_t *loop, const char *index_path, int threads, int waiting_max,
                      struct error *err)
{
    struct crew *crew = NEW(struct crew);
    *crew = (struct crew){
        .bell = NEW(uv_async_t),
        .hands = xcalloc((size_t)threads, sizeof(*crew->hands)),
        .waiting_max = waiting_max,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INIT(&crew->waiting);
    TAILQ_INIT(&crew->done);
    uv_async_init(loop, crew->bell, on_bell);
    crew->bell->data = crew;

    while (crew->hand_count < threads)
        if (!hire(crew, index_path, err)) {
            crew_free(crew);
            return NULL;
        }
    return crew;
}

static void refuse_as_stopping(struct task *task)
{
    error_set(&task->refusal, ERROR_CANCELLED, "the server is stopping");
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->wake);
    pthread_mutex_unlock(&crew->lock);
    for (int i = 0; i < crew->hand_count; i++) {
        pthread_join(crew->hands[i].thread, NULL);
        index_close(crew->hands[i].index);
    }

    struct task *task;
    TAILQ_FOREACH(task, &crew->waiting, in_crew)
        refuse_as_stopping(task);
    TAILQ_CONCAT(&crew->done, &crew->waiting, in_crew);
    on_bell(crew->bell);
    handle_free(crew->bell);
    free(crew->hands);
    free(crew);
}

void crew_submit(struct crew *crew, struct task *task)
{
    HOLD(&crew->lock);
    task->refusal = (struct error){0};
    if (crew->stopping) {
        refuse_as_stopping(task);
    } else if (crew->waiting_count >= crew->waiting_max) {
        error_set(&task->refusal, ERROR_RATE_LIMITED,
                  "%d requests for replays are waiting already; try again shortly",
                  crew->waiting_max);
    } else {
        TAILQ_INSERT_TAIL(&crew->waiting, task, in_crew);
        crew->waiting_count++;
        pthread_cond_signal(&crew->wake);
        return;
    }
    TAILQ_INSERT_TAIL(&crew->done, task, in_crew);
    uv_async_send(crew->bell);
}
