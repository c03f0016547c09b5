/* A command that runs in a jail under bubblewrap, with no network and no files but /usr and those
 * that are mounted for it. QEMU runs this way, and so does whatever reads what a guest has
 * written. */
#pragma once

#include "server/machine/jail/jail.h"

#define BUBBLEWRAP_FILES_MAX 3

struct bubblewrap {
    json_t *options; /* bubblewrap's arguments, as strings */
    json_t *command;
    int files[BUBBLEWRAP_FILES_MAX]; /* whose contents bubblewrap copies in */
    size_t file_count;
};

#define AUTO_BUBBLEWRAP CLEANUP(bubblewrap_free)

struct bubblewrap bubblewrap_new(void);
void bubblewrap_free(struct bubblewrap *bubblewrap);

/* Adds arguments that are separated by spaces to either list. */
void bubblewrap_add(json_t *list, const char *format, ...) PRINTF_LIKE(2, 3);
void bubblewrap_add_verbatim(json_t *list, const char *argument);
/* Mounts `folder`/`file` at /vm/`file`, so that no path of the host needs quoting in an option. */
void bubblewrap_mount(struct bubblewrap *bubblewrap, const char *folder, const char *file,
                      bool writable);
/* Creates /vm/`file` with these contents. */
void bubblewrap_add_file(struct bubblewrap *bubblewrap, const char *file, const void *data,
                         size_t size);
/* Adds to the command of QEMU or qemu-img a secret object, whose value stays out of the arguments.
 */
void bubblewrap_add_secret(struct bubblewrap *bubblewrap, const char *id, const char *value);

/* Fills in the `argv` of `spec`. */
pid_t bubblewrap_start(struct bubblewrap *bubblewrap, struct jail_spec spec, struct error *err);
/* Starts and waits. `output` and `file` become descriptors 1 and 3. A failure quotes stderr. */
bool bubblewrap_run(struct bubblewrap *bubblewrap, int output, int file, struct error *err);
