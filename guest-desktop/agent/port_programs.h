/* The servers that an image has the agent start when their port is first reached. The program for
 * port N is /etc/deskbox/ports/N. They live inside the agent, for as long as it does. */
#pragma once

#include "guest-desktop/agent/child.h"

#define PORT_PROGRAMS_FOLDER "/etc/deskbox/ports"

struct port_programs {
    struct reaper *reaper;
    TAILQ_HEAD(, port_program) running;
};

void port_programs_init(struct port_programs *programs, struct reaper *reaper);

/* Whether the image has a program for it. */
bool port_programs_has(uint16_t port);
bool port_programs_running(const struct port_programs *programs, uint16_t port);
/* Runs a port's program, as the user. False if the image has none, or it cannot be run. */
bool port_programs_start(struct port_programs *programs, uint16_t port);
