/* The head of an HTTP/1 message: a client's request to a port, or the reply as a worker passes it
 * on. It takes only the strict form, and is always written anew. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/reader.h"

#define HEAD_BYTES_MAX ((size_t)64 * 1024)
#define HEAD_HEADERS_MAX 256

struct header {
    char *name, *value;
};

/* Zeroed, it is ready to read. */
struct head {
    char *line; /* the first */
    struct header *headers;
    size_t count;
    size_t scanned;
};

#define AUTO_HEAD CLEANUP(head_free)

void head_free(struct head *head);
/* Consumes the head from `input` once all of it is there. */
enum parse_status head_read(struct head *head, struct buffer *input, struct error *err);
/* Appends the headers and the empty line. */
void head_write(const struct head *head, struct buffer *out);

/* The first value, or NULL. Names match in any case. */
const char *head_get(const struct head *head, const char *name);
size_t head_count(const struct head *head, const char *name);
/* Whether a header's comma-separated list has `word`, in any case. */
bool head_lists(const struct head *head, const char *name, const char *word);
void head_add(struct head *head, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* Whether a header concerns one connection alone. */
bool head_is_hop(const char *name);
