#include "guest-desktop/agent/freezer.h"

#include "guest-desktop/agent/docker.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PASS_INTERVAL_MS = 2,
    /* A process in the middle of a disk write or a vfork() stops only afterwards. */
    PASSES_IN_ORDER = 50,
    PASSES_MAX = 100,
};

static bool at_rest(const struct process_entry *process)
{
    return strchr("TtZX", process->state) != NULL;
}

static bool is_spared(const struct freezer *freezer, pid_t pid)
{
    const struct child *child;
    TAILQ_FOREACH(child, &freezer->reaper->children, in_reaper)
        if (child->pid == pid)
            return true;
    AUTO_FREE char *path = xasprintf("/proc/%d", pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == account_browser.uid;
}

/* The processes that are to stand still now, each after its parent. */
static struct process_table wanted_processes(const struct freezer *freezer)
{
    if (TAILQ_EMPTY(&freezer->halts))
        return jobs_held_processes(freezer->jobs);
    AUTO_PROCESS_TABLE struct process_table all = process_table_read();
    AUTO_PROCESS_TABLE struct process_table below = process_table_below(&all, getpid());
    struct process_table wanted = {0};
    for (size_t i = 0; i < below.count; i++)
        if (!is_spared(freezer, below.entries[i].pid))
            process_table_add(&wanted, &below.entries[i]);
    return wanted;
}

static void report_rest(struct freezer *freezer)
{
    timer_stop(&freezer->timer);
    waiters_close(&freezer->waiters, NULL);
    struct freezer_halt *halt;
    TAILQ_FOREACH_SAFE(halt, &freezer->halts, in_freezer)
        if (!halt->reported) {
            halt->reported = true;
            halt->on_halted(halt->owner);
        }
}

/* Stops each process whose parent has stopped, and repeats until none is running. */
static void freezer_pass(void *owner)
{
    struct freezer *freezer = owner;
    AUTO_PROCESS_TABLE struct process_table held = wanted_processes(freezer);
    bool running = freezer->frozen && docker_is_running();
    for (size_t i = 0; i < held.count; i++) {
        const struct process_entry *process = &held.entries[i];
        const struct process_entry *parent = process_table_find(&held, process->parent);
        if (at_rest(process))
            continue;
        running = true;
        if (parent && !at_rest(parent) && freezer->passes < PASSES_IN_ORDER)
            continue;
        kill(process->pid, SIGSTOP);
        if (!process_table_find(&freezer->stopped, process->pid))
            process_table_add(&freezer->stopped, process);
    }
    if (running && ++freezer->passes < PASSES_MAX)
        timer_start(&freezer->timer, PASS_INTERVAL_MS);
    else
        report_rest(freezer);
}

static void stop_wanted(struct freezer *freezer)
{
    jobs_hold(freezer->jobs, true);
    freezer->passes = 0;
    freezer_pass(freezer);
}

/* Continues, children first, those that nothing holds any longer. */
static void continue_others(struct freezer *freezer)
{
    if (!TAILQ_EMPTY(&freezer->halts))
        return;
    jobs_hold(freezer->jobs, freezer->frozen);
    if (!freezer->frozen)
        timer_stop(&freezer->timer);
    AUTO_PROCESS_TABLE struct process_table held = wanted_processes(freezer);
    AUTO_PROCESS_TABLE struct process_table stopped = freezer->stopped;
    freezer->stopped = (struct process_table){0};
    for (size_t i = stopped.count; i-- > 0;)
        if (!process_table_find(&held, stopped.entries[i].pid))
            kill(stopped.entries[i].pid, SIGCONT);
    for (size_t i = 0; i < stopped.count; i++)
        if (process_table_find(&held, stopped.entries[i].pid))
            process_table_add(&freezer->stopped, &stopped.entries[i]);
}

void freezer_init(struct freezer *freezer, struct jobs *jobs, struct reaper *reaper)
{
    *freezer = (struct freezer){.jobs = jobs, .reaper = reaper};
    TAILQ_INIT(&freezer->halts);
    TAILQ_INIT(&freezer->waiters);
    timer_init(&freezer->timer, jobs->loop, freezer_pass, freezer);
}

void freezer_freeze(struct freezer *freezer, struct stream *stream)
{
    freezer->frozen = true;
    docker_hold(true);
    /* A halt has stopped the jobs already, and another pass would stop its owner's helpers. */
    if (!TAILQ_EMPTY(&freezer->halts) && !timer_running(&freezer->timer)) {
        stream_close(stream, NULL);
        return;
    }
    waiters_add(&freezer->waiters, stream);
    stop_wanted(freezer);
}

void freezer_thaw(struct freezer *freezer, struct stream *stream)
{
    freezer->frozen = false;
    waiters_close(&freezer->waiters, NULL);
    docker_hold(false);
    continue_others(freezer);
    stream_close(stream, NULL);
}

void freezer_halt(struct freezer *freezer, struct freezer_halt *halt)
{
    halt->freezer = freezer;
    halt->reported = false;
    TAILQ_INSERT_TAIL(&freezer->halts, halt, in_freezer);
    stop_wanted(freezer);
}

void freezer_release(struct freezer_halt *halt)
{
    struct freezer *freezer = STEAL(halt->freezer);
    if (!freezer)
        return;
    TAILQ_REMOVE(&freezer->halts, halt, in_freezer);
    continue_others(freezer);
}
