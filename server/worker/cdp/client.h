/* CDP clients. Each gets its own session with the browser, which looks to it like the root of the
 * connection. It sees only that session and those that it attached. */
#pragma once

#include "server/worker/cdp/download.h"
#include "server/worker/cdp/extensions.h"
#include "server/worker/cdp/internal.h"
#include "server/worker/cdp/window.h"

struct cdp_client {
    struct cdp *cdp;
    TAILQ_ENTRY(cdp_client) in_cdp;
    struct stream *stream; /* NULL once the client has gone */
    void *owner;
    char target[CDP_ID_SIZE];  /* empty for the browser */
    char session[CDP_ID_SIZE]; /* empty until Chromium has given it */
    bool attaching, held_back;
    /* The key that stands for this client, or for the one that this extension's socket acts for. */
    char extension_key[CDP_EXTENSION_KEY_SIZE];
    bool is_extension, orphaned;

    struct buffer input, early;
    size_t in_flight;
    struct cdp_downloads downloads;
    struct cdp_window_changes window_changes;

    struct timer watch;
    int64_t pausing_since_ms; /* since when a request or script has been paused for it */
    int64_t unread_since_ms;
    size_t backlog; /* what would be queued if the client had read nothing since the last look */
};

void cdp_client_command(struct cdp_client *client, const uint8_t *text, size_t length);
void cdp_client_refuse(struct cdp_client *client, const uint8_t *text, size_t length,
                       const struct error *why);
/* May find that the client has stalled, and drop it. */
void cdp_client_send(struct cdp_client *client, struct cdp_message message);
/* Call it after the client's stream has closed. The client is freed at the next turn of the loop,
 * so callers can still check `stream`. */
void cdp_client_leave(struct cdp_client *client);

/* Resumes the clients that waited for the browser to be ready, or for room in the pipe. */
void cdp_clients_wake(struct cdp *cdp);
/* Passes a download event of the pipe's own session to each client. */
void cdp_clients_report_download(struct cdp *cdp, const struct cdp_message *event);
/* A client can make every page believe that it has the focus. Turn that off to find the real focus,
 * and then turn it on again. */
void cdp_clients_emulate_focus(struct cdp *cdp, bool enabled);
void cdp_clients_free(struct cdp *cdp);
