/* The command lines that E2B's desktop SDKs send, and the call of ours that each one means. Only
 * their exact forms are recognised; any other line is an ordinary command. This does no I/O. */
#pragma once

#include "common/json.h"

/* What is left to do once the call has succeeded. */
enum desktop_action {
    DESKTOP_NOTHING,
    DESKTOP_TYPE,       /* before the call: join the text to the chunk before it */
    DESKTOP_SCROLL,     /* make as many calls as the distance needs */
    DESKTOP_SCREENSHOT, /* write the image to the path `subject` */
    DESKTOP_NEW_TAB,    /* give the address bar the keyboard */
    DESKTOP_LAUNCH,     /* see that the program starts; or else open `subject`, if any, in a tab */
    DESKTOP_READY,      /* say whether XFCE is up */
    DESKTOP_FOCUS,      /* print the focused window's id */
    DESKTOP_SEARCH,     /* print the ids of the windows of the class `subject` */
    DESKTOP_TITLE,      /* print the title of the window `subject` */
    DESKTOP_STREAM,     /* before the call: check that the stream's address could work */
    DESKTOP_STREAMING,  /* say whether the stream runs */
    DESKTOP_LISTENING,  /* say whether something listens on the port `subject` */
};

/* The process ids that the SDK is given. Linux has none so high. */
#define DESKTOP_PID 2000000001
#define DESKTOP_STREAM_PID 2000000002

struct desktop_line {
    enum desktop_action action;
    const char *method; /* NULL if it asks for what cannot be had, which `refusal` explains */
    json_t *params;
    char *subject;
    struct error refusal;
    bool in_background; /* the SDK does not look at how it ends */
    int pid;
};

/* False for an ordinary command. Clear `line` in either case. */
bool desktop_line_parse(struct desktop_line *line, const char *text);
void desktop_line_clear(struct desktop_line *line);

/* Whether programs for E2B's desktop use this name for a browser. */
bool desktop_is_browser(const char *name);
