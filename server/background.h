/* Work that may block for long, on a thread of its own. libuv's pool has four threads, so four slow
 * jobs there would hold up every other. Each caller bounds how much it starts. */
#pragma once

#include <uv.h>

/* `done`, which may be NULL, comes from the loop, which stays alive until then. */
void background_run(uv_loop_t *loop, void (*work)(void *owner), void (*done)(void *owner),
                    void *owner);
