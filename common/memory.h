/* Allocation that cannot fail, and cleanup at the end of a scope.
 *
 * Every size that comes from outside is checked against a limit before it gets here, so running
 * out of memory is a fault of the host and ends the process. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))
/* The build zeroes local variables. Mark a large one on a hot path with this to skip that. */
#define SCRATCH __attribute__((uninitialized))

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(memory_cleanup)
#define AUTO_CLOSE CLEANUP(fd_close)

/* Defines `release_cleanup`, so that a `type *` can be declared CLEANUP(release_cleanup). */
#define DEFINE_CLEANUP(type, release)                         \
    static inline void release##_cleanup(typeof(type) **slot) \
    {                                                         \
        if (*slot)                                            \
            release(*slot);                                   \
    }

/* Moves ownership out of a variable. */
#define STEAL(pointer)                       \
    ({                                       \
        typeof(pointer) stolen_ = (pointer); \
        (pointer) = NULL;                    \
        stolen_;                             \
    })

static inline int fd_steal(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

static inline void memory_cleanup(void *slot)
{
    free(*(void **)slot);
}

/* Closes `*fd` if it is open and leaves -1. Keeps errno. */
void fd_close(int *fd);

void *xmalloc(size_t size) __attribute__((malloc, returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *xreallocarray(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((malloc, returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((malloc, returns_nonnull));
char *xvasprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0)
    __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* One zeroed object. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
