/* What the routes for a sandbox's files share. */
#pragma once

#include "server/daemon/e2b/sandbox.h"

/* {path, user?} for a file method, with the user that the request names. */
json_t *e2b_file_params(const struct request *request, const char *path, struct error *err);
/* The same from a Connect message's `path`, where none means the working folder. */
json_t *e2b_file_message(const struct request *request, const json_t *message, struct error *err);
/* Whether a call's answer is an error, as the SDKs should hear it. */
bool e2b_file_failed(const json_t *answer, struct error *err);
/* Like e2b_call() on the request's sandbox, but answers with `err` if `params` is NULL. */
void e2b_file_call(struct e2b *e2b, struct request *request, const char *method, json_t *params,
                   const struct error *err, e2b_result *on_result);
e2b_result e2b_respond_empty;

/* clang-format off */
void e2b_download(void *owner, struct request *request);           /* file_download.c */
void e2b_upload(void *owner, struct request *request);             /* file_upload.c */
void e2b_watch_dir(void *owner, struct request *request);          /* file_watch.c */
void e2b_create_watcher(void *owner, struct request *request);
void e2b_get_watcher_events(void *owner, struct request *request);
void e2b_remove_watcher(void *owner, struct request *request);
/* clang-format on */
