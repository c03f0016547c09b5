/* A command that runs in a jail under bubblewrap, with no network and no files but /usr and those
 * that it is shown. QEMU runs so, and so does whatever reads what a guest has written. */
#pragma once

#include "server/machine/jail.h"

#define SANDBOX_FILES_MAX 3

struct sandbox {
    json_t *walls; /* bubblewrap's arguments, as strings */
    json_t *command;
    int files[SANDBOX_FILES_MAX]; /* whose contents bubblewrap copies in */
    size_t file_count;
};

#define AUTO_SANDBOX CLEANUP(sandbox_free)

struct sandbox sandbox_new(void);
void sandbox_free(struct sandbox *sandbox);

/* Adds arguments that are separated by spaces to either list. */
void sandbox_add(json_t *list, const char *format, ...) PRINTF_LIKE(2, 3);
void sandbox_add_verbatim(json_t *list, const char *argument);
/* Shows `folder`/`file` as /vm/`file`, so that no path of the host needs quoting in an option. */
void sandbox_show(struct sandbox *sandbox, const char *folder, const char *file, bool writable);
/* Creates /vm/`file` with these contents. */
void sandbox_add_file(struct sandbox *sandbox, const char *file, const void *data, size_t size);
/* Adds to the command of QEMU or qemu-img a secret object, whose value stays out of the arguments.
 */
void sandbox_add_secret(struct sandbox *sandbox, const char *id, const char *value);

/* Fills in the `argv` of `spec`. */
pid_t sandbox_start(struct sandbox *sandbox, struct jail_spec spec, struct error *err);
/* Starts and waits. `output` and `file` become descriptors 1 and 3. A failure quotes stderr. */
bool sandbox_run(struct sandbox *sandbox, int output, int file, struct error *err);
