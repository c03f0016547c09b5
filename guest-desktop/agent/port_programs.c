#include "guest-desktop/agent/port_programs.h"

#include "common/log.h"
#include "common/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct port_program {
    struct port_programs *programs;
    uint16_t port;
    struct child child;
    TAILQ_ENTRY(port_program) in_running;
};

void port_programs_init(struct port_programs *programs, struct reaper *reaper)
{
    programs->reaper = reaper;
    TAILQ_INIT(&programs->running);
}

static char *path_of(uint16_t port)
{
    return xasprintf(PORT_PROGRAMS_FOLDER "/%u", port);
}

bool port_programs_has(uint16_t port)
{
    AUTO_FREE char *path = path_of(port);
    return access(path, F_OK) == 0;
}

bool port_programs_running(const struct port_programs *programs, uint16_t port)
{
    const struct port_program *program;
    TAILQ_FOREACH(program, &programs->running, in_running)
        if (program->port == port)
            return true;
    return false;
}

static void on_exit_of_child(void *owner, int exit_code)
{
    struct port_program *program = owner;
    log_warning("the program for port %u exited with %d", program->port, exit_code);
    TAILQ_REMOVE(&program->programs->running, program, in_running);
    free(program);
}

bool port_programs_start(struct port_programs *programs, uint16_t port)
{
    if (!port_programs_has(port))
        return false;
    AUTO_FREE char *path = path_of(port);
    struct port_program *program = NEW(struct port_program);
    *program = (struct port_program){programs, port, {.on_exit = on_exit_of_child, program}};
    /* The shell stays as its parent, since the agent's own children run on while a volume is saved.
     */
    char *const argv[] = {"sh", "-c", "\"$0\"; exit", path, NULL};
    if (!child_start(&program->child, programs->reaper, &account_user, argv, -1)) {
        log_error("cannot start %s: %s", path, strerror(errno));
        free(program);
        return false;
    }
    TAILQ_INSERT_TAIL(&programs->running, program, in_running);
    return true;
}
