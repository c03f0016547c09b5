#include "guest-desktop/agent/freezer.h"

#include "guest-desktop/agent/docker.h"

#include <signal.h>
#include <string.h>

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

/* Stops each process whose parent has stopped, and repeats until none is running. */
static void freezer_pass(void *owner)
{
    struct freezer *freezer = owner;
    AUTO_PROCESS_TABLE struct process_table held = jobs_held_processes(freezer->jobs);
    bool running = docker_is_running();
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
        waiters_close(&freezer->waiters, NULL);
}

void freezer_init(struct freezer *freezer, struct jobs *jobs)
{
    *freezer = (struct freezer){.jobs = jobs};
    TAILQ_INIT(&freezer->waiters);
    timer_init(&freezer->timer, jobs->loop, freezer_pass, freezer);
}

void freezer_freeze(struct freezer *freezer, struct stream *stream)
{
    waiters_add(&freezer->waiters, stream);
    jobs_hold(freezer->jobs, true);
    docker_hold(true);
    freezer->passes = 0;
    freezer_pass(freezer);
}

void freezer_thaw(struct freezer *freezer, struct stream *stream)
{
    timer_stop(&freezer->timer);
    waiters_close(&freezer->waiters, NULL);
    for (size_t i = freezer->stopped.count; i-- > 0;)
        kill(freezer->stopped.entries[i].pid, SIGCONT);
    process_table_free(&freezer->stopped);
    jobs_hold(freezer->jobs, false);
    docker_hold(false);
    stream_close(stream, NULL);
}
