#include "server/cli/progress.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/cli/terminal.h"

#include <stdio.h>
#include <unistd.h>

#define DELAY_MS 500
#define REDRAW_MS 100
#define BYTES_WORTH_SHOWING 65536
#define WIPE_LINE "\r\033[K"

struct progress progress_start(const char *label)
{
    return (struct progress){label, clock_monotonic_ms(),
                             .wanted =
                                 isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb")};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total)
{
    int64_t now = clock_monotonic_ms(), elapsed = now - progress->started_ms;
    if (!progress->wanted || elapsed < DELAY_MS || now - progress->drawn_ms < REDRAW_MS)
        return;
    progress->drawn_ms = now;
    done = done < BYTES_WORTH_SHOWING ? 0 : done;
    AUTO_FREE char *so_far = terminal_size(done);
    AUTO_FREE char *all = terminal_size(total);
    fprintf(stderr, WIPE_LINE "%s  %d s  %s%s%s", progress->label, (int)(elapsed / 1000),
            done ? so_far : "", done && total ? " of " : "", done && total ? all : "");
}

void progress_end(struct progress *progress)
{
    if (progress->drawn_ms)
        fputs(WIPE_LINE, stderr);
    progress->drawn_ms = 0;
}
