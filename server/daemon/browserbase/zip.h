/* Writes a zip file as a stream. Its files are not compressed, which keeps the loop quick. */
#pragma once

#include "common/buffer.h"

struct zip;

/* Whatever the functions below write is appended to `out`, which is borrowed. */
struct zip *zip_new(struct buffer *out);
/* Accepts NULL. */
void zip_free(struct zip *zip);

/* Starts a file. As at Browserbase, "a.pdf" becomes "a-TIME.pdf", so that no two have one name. */
bool zip_add(struct zip *zip, const char *name, int64_t time_ms, int64_t size);
bool zip_write(struct zip *zip, const void *data, size_t size);
bool zip_finish(struct zip *zip);
