/* Every tool, in the words that a model reads. */
#include "server/daemon/mcp/render.h"
#include "server/daemon/mcp/tools.h"

static const struct tool_action TAB_ACTIONS[] = {
    {"list", "tabs"}, {"open", "tab_open"}, {"switch", "tab_switch"}, {"close", "tab_close"}, {0},
};

const struct tool TOOLS[] = {
    {"open_desktop", "Open a desktop",
     "Opens a new desktop, and gives the handle that every other tool needs. Call it once, and "
     "keep "
     "to that desktop for the whole conversation.",
     .kind = TOOL_OPEN},
    {"close_desktop", "Close the desktop",
     "Ends the desktop and discards its files. Call it once the user has all that they need of it.",
     .kind = TOOL_CLOSE},

    {"screenshot", "Look at the screen",
     "Takes a screenshot. The other tools' coordinates are pixels of the whole screen, also after "
     "a look at a region. To read small text, give a region and zoom.",
     "region zoom cursor"},
    {"click", "Click", "Clicks an element by its ref, or at a point, or where the pointer is.",
     "ref x y button count modifiers observe"},
    {"move", "Move the pointer", "Moves the pointer, to hover over an element or a point.",
     "ref x y observe"},
    {"drag", "Drag", "Presses a button at the first point, and releases it at the last.",
     "path button modifiers observe"},
    {"scroll", "Scroll",
     "Turns the wheel over an element or a point, or where the pointer is. Negative notches go up "
     "or left.",
     "ref x y dx dy modifiers observe"},
    {"type", "Type text",
     "Types text exactly, into whatever has the focus. A newline presses Enter.",
     "text secret observe"},
    {"key", "Press keys",
     "Presses and releases keys, such as Enter, Escape, Tab, Page_Down, ctrl+l or alt+Left.",
     "keys repeat hold_ms observe"},
    {"wait", "Wait",
     "Waits for some time, or until the screen settles or changes, a download ends, or a person "
     "has "
     "decided on a held download or a request (50 s by default). The other tools already wait for "
     "the screen to settle.",
     "ms until timeout_ms observe"},

    {"navigate", "Open a page",
     "Loads a URL in the browser's current tab, or goes back, goes forward or reloads.",
     "url history observe"},
    {"accessibility", "Outline the page",
     "Outlines the text and controls in view, or with scope \"page\" all of them. Each control has "
     "a "
     "ref for click, fill and other tools. Outside the browser, use the format \"items\", which "
     "gives "
     "each one's rect: [x, y, width, height] on the screen.",
     "source scope format filter depth ref offset", .defaults = "{\"format\": \"outline\"}",
     .render = render_text},
    {"find", "Find on the page",
     "Finds elements by words of their name or role, such as \"search box\", and gives their refs. "
     "It costs less than an outline.",
     "query", .render = render_text},
    {"read", "Read the page",
     "Gives the page's content as Markdown. For one section of a long page, find its heading and "
     "give that ref.",
     "scope ref offset", .render = render_page},
    {"fill", "Fill a field",
     "Replaces what a field holds. For a checkbox or a radio button, give true or false.",
     "ref text secret observe"},
    {"select", "Choose options", "Chooses among a list's options, by label or value.",
     "ref values observe"},
    {"upload", "Upload files", "Gives files of the desktop's to a page's file input.",
     "ref paths observe"},
    {"tabs", "Use tabs",
     "Lists the browser's tabs, or opens, switches to or closes one. The other tools act on the "
     "tab "
     "that is showing.",
     "url tab observe", .actions = TAB_ACTIONS, .render = render_tabs},
    {"dialog", "Answer a dialog", "Accepts or dismisses a page's alert, confirm or prompt.",
     "accept text observe"},
    {"console", "Read the page's console", "Lists a tab's console messages and uncaught errors.",
     "tab cursor level", .render = render_console},
    {"network", "List the page's requests", "Lists a tab's requests and how each ended.",
     "tab cursor failed", .render = render_network},
    {"clipboard_get", "Read the clipboard", "Gives the text on the desktop's clipboard.", ""},

    {"downloads", "List downloads",
     "Lists what the browser has downloaded. A released file has a path. A held one cannot be read "
     "until a person releases it.",
     .method = "download_list", .render = render_downloads, .kind = TOOL_DOWNLOADS},
    {"read_file", "Read a file",
     "Reads a text file, shows a picture or lists a folder, on the desktop.", "path lines",
     .method = "view", .render = render_file},
    {"write_file", "Write a file",
     "Writes a text file on the desktop. With old_text, it replaces only that, which must occur "
     "once.",
     "path text old_text", .needs = "text", .method = "edit", .render = render_edit},
    {"share_file", "Give the user a file",
     "Hands a file from the desktop to the user: it is attached if it is small, and comes with a "
     "link to save it.",
     "path", .method = "file_share", .render = render_shared_file},
    {"shell", "Use the shell",
     "Runs a command in a bash that keeps its folder and variables between calls.",
     "command restart timeout_ms", .render = render_command},
    {"exec", "Run a command",
     "Runs a command in a bash of its own. Start a graphical or long-running program with "
     "background.",
     "command cwd stdin timeout_ms background open_stdin"},
    {"process", "Follow a command",
     "Reads, writes to, waits for or kills a command in the background.",
     "process action text close timeout_ms"},

    {"request_help", "Ask a person",
     "Asks a person to take over the desktop, for a sign-in, a CAPTCHA or a decision. It returns "
     "their note when they hand it back.",
     "message timeout_s"},
    {"session", "Describe the session",
     "Gives the desktop's rules, the link at which a person can watch it, its screen size and "
     "current page, who has control, and what waits for a person.",
     .method = "prompt", .kind = TOOL_SESSION},
    {0},
};

const struct tool_wording TOOL_WORDINGS[] = {
    {NULL, "observe", "False leaves out the screenshot that follows"},
    {NULL, "offset", "Where to read on, as the end of the last result says"},
    {"accessibility", "format", "An outline by default"},
    {"process", "action",
     "`output` and `wait` add what is new of stdout and stderr; status by default"},
    {"process", "timeout_ms", "For `wait` and `input`; 30,000 by default"},
    {"read", "ref", "Read only this element, or this heading's section"},
    {"wait", "timeout_ms", "How long to wait for `until`"},
    {"read_file", "path", "On the desktop"},
    {"share_file", "path", "On the desktop"},
    {"write_file", "path", "On the desktop; missing folders are made"},
    {"write_file", "text", "The whole file, or what replaces `old_text`"},
    {0},
};
