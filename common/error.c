#include "common/error.h"

#include "common/json.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int status;
} CODES[] = {
    [ERROR_INTERNAL] = {"internal", 500},
    [ERROR_BAD_REQUEST] = {"bad_request", 400},
    [ERROR_UNAUTHORIZED] = {"unauthorized", 401},
    [ERROR_FORBIDDEN] = {"forbidden", 403},
    [ERROR_POLICY_DENIED] = {"policy_denied", 403},
    [ERROR_NOT_FOUND] = {"not_found", 404},
    [ERROR_HUMAN_IN_CONTROL] = {"human_in_control", 409},
    [ERROR_WRONG_STATE] = {"wrong_state", 409},
    [ERROR_CONFLICT] = {"conflict", 409},
    [ERROR_LENGTH_REQUIRED] = {"length_required", 411},
    [ERROR_TOO_LARGE] = {"too_large", 413},
    [ERROR_UNSUPPORTED] = {"unsupported", 422},
    [ERROR_RATE_LIMITED] = {"rate_limited", 429},
    [ERROR_CANCELLED] = {"cancelled", 409},
    [ERROR_GUEST_FAILED] = {"guest_failed", 502},
    [ERROR_AT_CAPACITY] = {"at_capacity", 503},
    [ERROR_TIMEOUT] = {"timeout", 504},
    [ERROR_RECORDING_FAILED] = {"recording_failed", 507},
    [ERROR_UNAVAILABLE] = {"unavailable", 503},
};

/* Formats into a copy, because an argument may be the old message. */
PRINTF_LIKE(4, 0)
static void compose(struct error *err, enum error_code code, const char *cause, const char *format,
                    va_list arguments)
{
    struct error made = {.code = code};
    vsnprintf(made.message, sizeof(made.message), format, arguments);
    if (cause) {
        size_t used = strlen(made.message);
        size_t room = sizeof(made.message) - used;
        if (room > sizeof(": "))
            snprintf(made.message + used, room, ": %.*s", (int)(room - sizeof(": ")), cause);
    }
    *err = made;
}

bool error_set(struct error *err, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, code, NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool error_errno(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, ERROR_INTERNAL, strerror(errno), format, arguments);
    va_end(arguments);
    return false;
}

bool error_prefix(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, err->code, err->message, format, arguments);
    va_end(arguments);
    return false;
}

struct error *error_made(struct error *err, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, code, NULL, format, arguments);
    va_end(arguments);
    return err;
}

const char *error_name(enum error_code code)
{
    return CODES[code].name;
}

int error_http_status(enum error_code code)
{
    return CODES[code].status;
}

json_t *error_to_json(const struct error *err)
{
    return json_pack("{s:s, s:o}", "code", error_name(err->code), "message",
                     json_lossy_text(err->message));
}

void error_from_json(struct error *err, const json_t *object)
{
    const char *name = json_get_string(object, "code", "");
    enum error_code code = ERROR_INTERNAL;
    for (size_t i = 0; i < ARRAY_SIZE(CODES); i++)
        if (strcmp(CODES[i].name, name) == 0)
            code = (enum error_code)i;
    error_set(err, code, "%s", json_get_string(object, "message", "no reason was given"));
}
