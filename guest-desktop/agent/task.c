#include "guest-desktop/agent/task.h"

#include "common/memory.h"

struct task {
    uv_work_t request;
    const struct account *account;
    void (*work)(void *owner);
    void (*done)(void *owner);
    void *owner;
};

static void on_thread(uv_work_t *request)
{
    struct task *task = request->data;
    bool other = task->account != &account_root;
    if (other)
        account_assume(task->account);
    task->work(task->owner);
    if (other)
        account_assume(&account_root);
}

static void on_done(uv_work_t *request, int status)
{
    AUTO_FREE struct task *task = request->data;
    task->done(task->owner);
}

void task_run(uv_loop_t *loop, const struct account *account, void (*work)(void *owner),
              void (*done)(void *owner), void *owner)
{
    struct task *task = NEW(struct task);
    *task = (struct task){.account = account, .work = work, .done = done, .owner = owner};
    task->request.data = task;
    uv_queue_work(loop, &task->request, on_thread, on_done);
}
