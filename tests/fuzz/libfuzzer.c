/* libFuzzer's way in. $FUZZ_TARGET names the target, whose seeds are added to $FUZZ_CORPUS. It runs
 * for $FUZZ_SECONDS of processor time. */
#include "common/file.h"
#include "common/text.h"
#include "tests/fuzz/targets.h"

#include <signal.h>
#include <time.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct target *chosen;

/* libFuzzer's own limit is by the wall clock, and so worth less on a busy machine. */
static void stop_after(time_t seconds)
{
    struct sigevent stop = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    timer_t timer;
    REQUIRE(timer_create(CLOCK_PROCESS_CPUTIME_ID, &stop, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL) == 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer declares it so */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    for (const struct target *const *target = TARGETS; *target; target++)
        if (text_equal((*target)->name, getenv("FUZZ_TARGET")))
            chosen = *target;
    if (!chosen) {
        for (const struct target *const *target = TARGETS; *target; target++)
            puts((*target)->name);
        exit(getenv("FUZZ_TARGET") ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    const char *corpus = getenv("FUZZ_CORPUS");
    for (const struct seed *seed = chosen->seeds; corpus && seed->bytes; seed++) {
        AUTO_FREE char *path = xasprintf("%s/seed-%td", corpus, seed - chosen->seeds);
        struct error err;
        REQUIRE(file_replace(AT_FDCWD, path, 0644, seed->bytes, seed->size, &err));
    }
    const char *seconds = getenv("FUZZ_SECONDS");
    if (seconds)
        stop_after(strtol(seconds, NULL, 10));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen->run(reader_of(data, size));
    return 0;
}
