/* The schema of everything that can be done to a session: who may do it, when, and with which
 * fields. HTTP, the control socket, MCP, the command line and the reference all come from it. The
 * worker's gate enforces it, and server/worker/runs.c says which function runs each method. */
#pragma once

#include "server/protocol/fields.h"

enum method_flag {
    METHOD_ACTS = 1 << 0,    /* needs control of the session */
    METHOD_SEES = 1 << 1,    /* a private takeover hides it from everyone else */
    METHOD_ORDERED = 1 << 2, /* waits for the token's earlier ordered calls */
    METHOD_SHELL = 1 << 3,   /* `shell: false` removes it */
    METHOD_AS_EXEC = 1 << 4, /* `confirm: ["exec"]` covers it */
    METHOD_FREEZES = 1 << 5, /* a takeover stops its process and leaves the call open */
    METHOD_WAITS = 1 << 6,   /* does nothing but wait, so it ends when its client leaves */
    METHOD_NESTS = 1 << 7,   /* runs other calls */
    METHOD_QUIET = 1 << 8,   /* writes its own events, if any, instead of `call` and `result` */
    METHOD_HIDDEN = 1 << 9,  /* reached through a route of its own, never by name */
    METHOD_MANAGES =
        1 << 10, /* acts on the machine: operators need no takeover, but yield to one */
    METHOD_AT_REST = 1 << 11,        /* needs no guest, and so works while the session is paused */
    METHOD_INPUT = 1 << 12,          /* has an effect on the screen, which settling follows */
    METHOD_FOLLOWS = 1 << 13,        /* waits for that effect, even outside a batch */
    METHOD_NEEDS_TAKEOVER = 1 << 14, /* only for the person who holds control */
    /* Can do what other methods do, unseen by their checks. So it is refused if the policy confirms
     * any of them, and during a takeover even to the person in control. */
    METHOD_RAW = 1 << 15,
    METHOD_WAKES = 1 << 16, /* wakes a sleeping session, although it is METHOD_AT_REST */
    METHOD_PORTS = 1 << 17, /* the policy's `ports` decides on it */
};

struct method {
    const char *name;
    unsigned roles, flags;
    const struct field *fields; /* NULL takes any object */
    const char *summary;
};

/* Ends with a zeroed entry. */
extern const struct method METHODS[];
extern const struct field DECISION_FIELDS[], REJECTION_FIELDS[], PORT_FIELDS[];

/* Opening each kind of socket, and acting through one. A terminal is a call of the method `pty`. */
extern const struct method CONTROL_SOCKET, VNC_SOCKET, VNC_INPUT, CDP_SOCKET, CDP_COMMAND;
/* A request or a TCP connection through a port. */
extern const struct method PORT_CONNECTION;

/* The first byte of each message of a terminal or a command, between the daemon and the guest. */
enum terminal_channel {
    TERMINAL_KEYS = 0,
    TERMINAL_OUTPUT = 1,
    TERMINAL_ERRORS = 2, /* stderr */
    TERMINAL_RESIZE = 3,
    TERMINAL_STATUS = 4, /* JSON, ahead of a followed command's output */
};
/* The most that follows that byte in a message of a command's output. */
#define COMMAND_PIECE_MAX ((size_t)65535)

const struct method *method_find(const char *name);
/* Not a hidden one. */
const struct method *method_find_public(const char *name, struct error *err);
/* Whether every name in a policy's `confirm` is a method that can wait for approval. */
bool methods_check_confirm(const json_t *names, struct error *err);
