/* The messages of process.Process, to and from the parameters and results of `exec` and `process`.
 * This does no I/O. What it returns is new, and is NULL if it fails. */
#pragma once

#include "common/json.h"

/* The parameters of `exec` for a StartRequest. `timeout_ms` is 0 for none. */
json_t *process_start_params(const json_t *message, const char *user, uint64_t timeout_ms,
                             struct error *err);
/* Adds the variables by which a command knows its sandbox. `params` may be NULL. */
void process_add_identity(json_t *params, const char *sandbox, const char *template,
                          const char *team);
/* These give parameters of `process`. This one, for `action` on the message's `process`. */
json_t *process_params(const json_t *message, const char *action, struct error *err);
json_t *process_update_params(const json_t *message, struct error *err);
json_t *process_signal_params(const json_t *message, struct error *err);
/* `selection` has the `process`, and `message` the `input`. */
json_t *process_input_params(const json_t *selection, const json_t *message, struct error *err);

/* The ListResponse for the result of the action `list`. */
json_t *process_list_response(const json_t *result);

/* The messages of a Start or a Connect. `output` is "stdout", "stderr" or "pty", and `signal` is 0
 * unless one ended the command. */
json_t *process_start_event(int64_t pid);
json_t *process_data_event(const char *output, const void *data, size_t size);
json_t *process_end_event(int64_t exit_code, int64_t signal);
json_t *process_keepalive_event(void);
