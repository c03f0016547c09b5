#include "common/thread_pool.h"

#include "common/list.h"
#include "common/lock.h"
#include "common/memory.h"
#include "common/timer.h"

struct task {
    uv_async_t finished; /* first, so that freeing the handle frees the task */
    thread_work *work, *done;
    void *owner;
    TAILQ_ENTRY(task) in_pool;
};

struct thread_pool {
    pthread_mutex_t lock; /* guards all the members below */
    pthread_cond_t task_ended;
    TAILQ_HEAD(, task) queue;
    size_t waiting, running;
    int threads, most_threads;
    bool has_owner; /* the owner or the last thread frees the pool, whichever ends later */
};

struct thread_pool *thread_pool_new(int most_threads)
{
    struct thread_pool *pool = NEW(struct thread_pool);
    *pool = (struct thread_pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                 TAILQ_HEAD_INITIALIZER(pool->queue), .most_threads = most_threads,
                                 .has_owner = true};
    return pool;
}

static void unlock_and_leave(struct thread_pool *pool)
{
    bool unused = !pool->has_owner && pool->threads == 0;
    pthread_mutex_unlock(&pool->lock);
    if (unused)
        free(pool);
}

void thread_pool_free(struct thread_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->has_owner = false;
    unlock_and_leave(pool);
}

static void on_finished(uv_async_t *handle)
{
    struct task *task = (struct task *)handle;
    if (task->done)
        task->done(task->owner);
    handle_free(handle);
}

static void task_end(struct task *task)
{
    if (task->finished.loop)
        uv_async_send(&task->finished);
    else
        free(task);
}

static struct task *take_task(struct thread_pool *pool)
{
    struct task *task = TAILQ_FIRST(&pool->queue);
    if (task) {
        TAILQ_REMOVE(&pool->queue, task, in_pool);
        pool->waiting--;
    }
    return task;
}

static void *serve(void *argument)
{
    struct thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    for (struct task *task; (task = take_task(pool));) {
        pool->running++;
        pthread_mutex_unlock(&pool->lock);
        if (task->work)
            task->work(task->owner);
        task_end(task);
        pthread_mutex_lock(&pool->lock);
        pool->running--;
        pthread_cond_broadcast(&pool->task_ended);
    }
    pool->threads--;
    unlock_and_leave(pool);
    return NULL;
}

/* Returns true if the caller must start another thread, which is already counted. */
static bool queue_task(struct thread_pool *pool, struct task *task)
{
    HOLD(&pool->lock);
    TAILQ_INSERT_TAIL(&pool->queue, task, in_pool);
    pool->waiting++;
    return pool->threads < pool->most_threads && ++pool->threads;
}

void thread_pool_run(struct thread_pool *pool, uv_loop_t *loop, thread_work *work,
                     thread_work *done, void *owner)
{
    struct task *task = NEW(struct task);
    *task = (struct task){.work = work, .done = done, .owner = owner};
    if (loop)
        uv_async_init(loop, &task->finished, on_finished);
    if (!queue_task(pool, task))
        return;
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, pool) == 0)
        pthread_detach(thread);
    else
        serve(pool); /* no thread could be started, so block and run the work here */
}

size_t thread_pool_waiting(struct thread_pool *pool)
{
    HOLD(&pool->lock);
    return pool->waiting;
}

static void finish(struct thread_pool *pool, bool drop_waiting)
{
    HOLD(&pool->lock);
    for (struct task *task; drop_waiting && (task = take_task(pool));)
        task_end(task);
    while (pool->waiting || pool->running)
        pthread_cond_wait(&pool->task_ended, &pool->lock);
}

void thread_pool_wait(struct thread_pool *pool)
{
    finish(pool, false);
}

void thread_pool_cancel(struct thread_pool *pool)
{
    finish(pool, true);
}

void background_run(uv_loop_t *loop, thread_work *work, thread_work *done, void *owner)
{
    struct thread_pool *pool = thread_pool_new(1);
    thread_pool_run(pool, loop, work, done, owner);
    thread_pool_free(pool);
}
