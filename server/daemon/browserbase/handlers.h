/* The handlers of browserbase_routes, whose owner is a `struct browserbase`. */
#pragma once

#include "server/daemon/browserbase/browserbase.h"

typedef void browserbase_handler(void *owner, struct request *request);

/* sessions.c */
browserbase_handler browserbase_create_session, browserbase_get_session,
    browserbase_release_session, browserbase_debug_session;
/* A session's record in Browserbase's shape. */
json_t *browserbase_describe_session(const json_t *record);

/* list.c */
browserbase_handler browserbase_list_sessions;

/* contexts.c */
browserbase_handler browserbase_create_context, browserbase_get_context, browserbase_delete_context;

/* downloads.c */
browserbase_handler browserbase_zip_downloads, browserbase_list_downloads, browserbase_get_download;

/* uploads.c */
browserbase_handler browserbase_upload;

/* logs.c */
browserbase_handler browserbase_list_logs;

/* extensions.c */
browserbase_handler browserbase_upload_extension, browserbase_get_extension,
    browserbase_delete_extension;
