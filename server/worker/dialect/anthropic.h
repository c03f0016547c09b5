/* What Anthropic's tools share: the tool_result block, and the size of a screenshot. */
#pragma once

#include "server/worker/dialect/vendor.h"

extern const struct tool tool_anthropic_browser, tool_anthropic_bash, tool_anthropic_editor;

int anthropic_image_edge(const json_t *call, int width, int height);
/* Adds the steps of a zoom into the input's `region`. */
void anthropic_zoom(struct script *script, const json_t *input);

/* Steals `text`. */
void anthropic_add_text(json_t *content, json_t *text);
/* `picture` is a result with `image` and `format`. */
void anthropic_add_image(json_t *content, const json_t *picture);
/* Steals `content`, a list of blocks. The error takes its place if the call failed, and `skipped`
 * if it was not run. The notices follow. */
json_t *anthropic_block(const json_t *call, const struct outcome *outcome, const char *skipped,
                        json_t *content);
