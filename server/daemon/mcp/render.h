/* Results as compact text for a model, where JSON would cost it more to read. */
#pragma once

#include "server/daemon/mcp/content.h"

/* A result's `text`, which its method has kept within bounds; else the result as JSON. */
render_fn render_text;
render_fn render_page, render_tabs, render_console, render_network, render_command;
render_fn render_file, render_edit, render_shared_file, render_downloads;
