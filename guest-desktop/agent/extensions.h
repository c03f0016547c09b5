/* The browser's extensions. The host sends their signed packages, and a policy of Chromium's names
 * those that it is to have. Chromium installs and removes them while it runs. */
#pragma once

#include "common/link.h"

struct extensions {
    json_t *settings; /* the policy ExtensionSettings, as it was last written, or NULL */
};

/* The ops `extension_put` and `extensions`. */
void extensions_put(struct stream *stream, const json_t *head);
void extensions_set(struct extensions *extensions, struct stream *stream, const json_t *head);
