/* The descriptors between the agent and a command: a file and two pipes, or a terminal. */
#pragma once

#include "common/error.h"
#include "guest-desktop/agent/account.h"

struct plumbing {
    int child[3]; /* the command's stdin, stdout and stderr */
    int out, err; /* the agent's ends; a terminal has only `out`, which is written to as well */
};

#define PLUMBING_NONE        \
    {                        \
        {-1, -1, -1}, -1, -1 \
    }
#define AUTO_PLUMBING CLEANUP(plumbing_close)

/* `head` gives `stdin`, or `cols` and `rows`. */
bool plumbing_pipes(struct plumbing *plumbing, const struct account *account, const json_t *head,
                    struct error *err);
bool plumbing_terminal(struct plumbing *plumbing, const struct account *account, const json_t *head,
                       struct error *err);
void plumbing_close(struct plumbing *plumbing);

void plumbing_resize(int terminal, const json_t *size);
