/* What a CDP client is told of its downloads. Chromium calls one complete as soon as it is in the
 * guest's spool. A client hears nothing of that: for it the download goes on until the quarantine
 * has decided, and it completes only if the file is then where the client will look for it. */
#pragma once

#include "common/list.h"
#include "server/worker/cdp/message.h"

struct cdp;
struct cdp_client;
struct cdp_session;

/* A client's share, which starts zeroed. */
struct cdp_downloads {
    json_t *behaviors; /* {behavior, downloadPath?} for each browser context; "" is the default */
    LIST_HEAD(, cdp_download) unfinished;
    size_t count;
    bool carried; /* `deskbox connect` stands in front of the client, and saves its files */
};

/* The quarantine has held, released or rejected the download that Chromium calls `guid`, or has
 * lost it, in which case `download` is {name, state: "failed", reason}. Borrows `download`. */
void cdp_download_changed(struct cdp *cdp, const char *guid, json_t *download);

/* Takes a Page.download* event of one of the client's sessions, or a Browser.download* event of
 * the pipe's own, for which `session` is NULL. */
void cdp_downloads_on_event(struct cdp_client *client, const struct cdp_session *session,
                            const struct cdp_message *event);

/* These take the parameters of Browser.setDownloadBehavior or Page.setDownloadBehavior, of
 * Browser.cancelDownload, and of Deskbox.finishDownload. */
void cdp_downloads_set_behavior(struct cdp_client *client, struct cdp_session *session,
                                const char *method, const json_t *params);
void cdp_downloads_cancel(struct cdp_client *client, const json_t *params);
void cdp_downloads_finish(struct cdp_client *client, const json_t *params);

void cdp_downloads_free(struct cdp_downloads *downloads);
