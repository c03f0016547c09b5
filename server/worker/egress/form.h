/* Walks through the fields of a form, URL-encoded or multipart (RFC 7578). The body is hostile, so
 * a part that servers could read in more than one way is passed over. No I/O happens here. */
#pragma once

#include "common/buffer.h"

#define FORM_BOUNDARY_MAX 70

struct form {
    const struct buffer *body;
    size_t at;
    char delimiter[sizeof("\r\n--") + FORM_BOUNDARY_MAX]; /* empty if it is URL-encoded */

    /* The field that form_next() found. */
    struct buffer name, value;     /* decoded */
    size_t value_start, value_end; /* in the body */
};

/* False if the Content-Type is not that of a form. `body` is borrowed. Free the form either way. */
bool form_open(struct form *form, const char *content_type, const struct buffer *body);
void form_free(struct form *form);
#define AUTO_FORM CLEANUP(form_free)

bool form_next(struct form *form);
/* Appends `value` in this form's encoding. False if it contains the multipart boundary. */
bool form_write_value(const struct form *form, const char *value, struct buffer *out);
