/* OpenAI's tools other than the computer. */
#pragma once

#include "server/worker/dialect/vendor.h"

extern const struct tool tool_openai_shell, tool_openai_local_shell, tool_openai_patch;
