/* The worker process: waits for a server, runs one session, and exits when that ends. */
#pragma once

struct worker_files {
    int listener; /* servers connect here, one at a time */
    int guest;    /* the link */
    int keeper;   /* for errands */
    int outcome;
    int replay;  /* comes from the keeper as the session starts */
    int scanner; /* or -1 */
};

struct worker;

/* Takes over `link`, and drops the one that it had. */
void worker_connect_guest(struct worker *worker, int link);

/* Takes a `struct worker_files`. Returns 0 unless the session failed. */
int worker_main(void *files);
