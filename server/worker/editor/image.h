/* A picture file, made fit to show to a model. The vendors refuse a whole conversation over one
 * picture that is broken or too large. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define IMAGE_EDGE_MAX 2000
#define IMAGE_BYTES_MAX 750000

/* "png", "jpeg", "gif" or "webp", judging by its first bytes, or NULL. */
const char *image_format(const struct buffer *file);
/* Gives {image, format, width, height}. A PNG or JPEG that is too large is scaled down. */
json_t *image_view(const struct buffer *file, struct error *err);
