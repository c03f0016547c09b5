/* The tool_result of a call to Anthropic's browser toolset. */
#pragma once

#include "server/worker/dialect/vendor.h"

/* Whether it is one of the four members about tabs, whose result may hold only browser_state. */
bool browser_result_is_state(const json_t *call);
/* The parameters of `console` or `network` for what the model has not yet read of a tab's log. */
json_t *browser_result_unread(const struct options *options, const char *method, const char *tab);
json_t *browser_result_block(const json_t *call, const struct outcome *outcome);
/* Where a member that reads the showing page begins: 0, unless it repeats a call that was cut. */
json_int_t browser_result_offset(const json_t *call, const struct outcome *outcome);
