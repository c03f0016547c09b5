/* Lists a session's downloads and reads the released ones, from its worker or, after its end, from
 * what the quarantine has kept. Clients fetch them just as their session ends, so a reader waits
 * for an end that is under way, and goes on where it was.
 *
 * Callbacks come only from the loop. All but on_data may free the reader. */
#pragma once

#include "server/daemon/sessions/sessions.h"

struct download_reader;

struct download_reader_ops {
    /* All of them, in any state, oldest first. Borrowed. */
    void (*on_list)(void *owner, json_t *downloads);
    void (*on_data)(void *owner, const void *data, size_t size);
    /* The file had the size that its description gives. */
    void (*on_end)(void *owner);
    void (*on_failure)(void *owner, const struct error *err);
};

/* Starts by listing. It acts as the request's token, and borrows the request. */
struct download_reader *download_reader_new(struct sessions *sessions,
                                            const struct request *request, const char *session,
                                            const struct download_reader_ops *ops, void *owner);
void download_reader_free(struct download_reader *reader);

/* For one that is released, after the list or the end of another. */
void download_reader_read(struct download_reader *reader, json_t *download);
void download_reader_pause(struct download_reader *reader, bool paused);
