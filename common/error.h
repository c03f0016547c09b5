/* Errors as values. A function that can fail takes a `struct error *` last and returns false, NULL
 * or -1. The codes are the public API's, so an error travels from any layer to a client as it is.
 */
#pragma once

#include "common/memory.h"

#include <jansson.h>

enum error_code {
    ERROR_INTERNAL, /* a fault, as opposed to the expected refusals below */
    ERROR_BAD_REQUEST,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_POLICY_DENIED,
    ERROR_NOT_FOUND,
    ERROR_HUMAN_IN_CONTROL,
    ERROR_WRONG_STATE,
    ERROR_CONFLICT,
    ERROR_LENGTH_REQUIRED,
    ERROR_TOO_LARGE,
    ERROR_UNSUPPORTED,
    ERROR_RATE_LIMITED,
    ERROR_CANCELLED,
    ERROR_GUEST_FAILED,
    ERROR_AT_CAPACITY,
    ERROR_TIMEOUT,
    ERROR_RECORDING_FAILED,
    ERROR_UNAVAILABLE, /* a node of the fleet, or Nomad, does not answer */
};

struct error {
    enum error_code code;
    char message[512]; /* names the cause and, where there is one, the way out */
};

/* These fill `err` and return false, so that `return error_set(...)` reads well. */
bool error_set(struct error *err, enum error_code code, const char *format, ...) PRINTF_LIKE(3, 4);
/* An ERROR_INTERNAL whose message ends with strerror(errno). */
bool error_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts context before the message: "context: message". */
bool error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* A temporary error that lives until the end of the enclosing block, to pass to a callback. */
#define ERROR(code, ...) error_made(&(struct error){0}, code, __VA_ARGS__)
struct error *error_made(struct error *err, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);

const char *error_name(enum error_code code);
int error_http_status(enum error_code code);

/* {"code", "message"} */
json_t *error_to_json(const struct error *err);
/* Accepts anything; an unknown code becomes ERROR_INTERNAL. */
void error_from_json(struct error *err, const json_t *object);
