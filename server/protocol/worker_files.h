/* A supervisor runs `deskbox-worker SESSION FOLDER`, with these descriptors open. The worker exits
 * with 0 unless its session has failed. */
#pragma once

#define WORKER_PROGRAM "deskbox-worker"

enum worker_file {
    WORKER_LISTENER = 3, /* daemons connect here, one at a time */
    WORKER_GUEST,        /* the link */
    WORKER_SUPERVISOR,   /* for the requests of supervisor_request.h */
    WORKER_OUTCOME,      /* FOLDER_OUTCOME */
    WORKER_SCANNER,      /* closed unless the server has --scanner */
    WORKER_FILES_END,
};
