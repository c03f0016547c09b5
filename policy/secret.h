/* A secret: its value, and the one place where that may be sent. */
#pragma once

#include "common/buffer.h"
#include "policy/host.h"

/* Every placeholder starts with this. */
#define SECRET_PLACEHOLDER_PREFIX "DESKBOX_"

struct secret {
    char *name;
    char *placeholder;      /* DESKBOX_SECRET_NAME */
    char *value;            /* for a one-time code, the key as it was written */
    struct buffer totp_key; /* empty for a fixed value */
    struct endpoint endpoint;
    char *header;       /* set if the value goes in a header */
    char *path, *field; /* set if it goes in a form or JSON field */
    bool typeable;
    char *typed_placeholder; /* `type` replaces it with the value; NULL unless typeable */
    bool is_login_name;      /* judging by the name of its field */
    bool is_word;            /* its value could occur by chance, as a word or a number can */
};

/* Free the secret whether this succeeds or not. */
bool secret_parse(struct secret *secret, const char *name, const json_t *document,
                  struct error *err);
void secret_free(struct secret *secret);
/* The value, or the one-time code at that time (RFC 6238: SHA-1, six digits, 30 s), to be freed. */
char *secret_value(const struct secret *secret, int64_t wall_ms);

/* Whether it is the password of an upstream proxy. The agent is not told of such a secret. */
bool secret_is_for_proxy(const json_t *document);

/* Says where the value may be sent, as a clause for the agent to read. The caller frees it. */
char *secret_explain(const struct secret *secret);

/* Whether `PUT /v1/secrets/NAME` may store this document. No message quotes the value. */
bool secret_check(const char *name, const json_t *document, struct error *err);
/* What may be shown of a valid document: all but `value` and `totp`, plus `name`, `kind` ("value"
 * or "totp"), `placeholder`, which is empty for a proxy's password, and `typed_placeholder`. */
json_t *secret_describe(const char *name, const json_t *document);
