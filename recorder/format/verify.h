/* Verifies a whole replay file against the server's public keys. It needs nothing else. */
#pragma once

#include "recorder/format/scanner.h"

enum verdict {
    VERDICT_INTACT,    /* sealed by its worker, and unchanged but for signed erasures */
    VERDICT_UNSEALED,  /* valid as far as it goes, but it may have been cut short */
    VERDICT_RECOVERED, /* valid, and ended by the server after the worker died */
    VERDICT_ALTERED,
};

const char *verdict_name(enum verdict verdict);

/* Returns {verdict, message, id, records, events, signed_events, erased, erased_frames, keys,
 * bad_record}, or NULL if the file cannot be read. If `id` is given, the file must be that
 * session's. */
json_t *replay_verify(int fd, const struct key_set *keys, const char *id, enum verdict *verdict,
                      struct error *err);
