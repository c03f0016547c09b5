/* The desktop: Xvfb, the session bus, the parts of XFCE and the browser, brought up in order and
 * kept as the host's settings ask. It lasts as long as the agent. */
#pragma once

#include "guest-desktop/agent/browser.h"

struct desktop;

/* `on_display` is called once, when the X server is up and has a size. */
struct desktop *desktop_new(struct reaper *reaper, void (*on_display)(void *owner), void *owner,
                            struct error *err);
struct browser *desktop_browser(const struct desktop *desktop);

/* The desktop's share of the `hello` op, and the `configure` op. */
void desktop_hello(struct desktop *desktop, struct stream *stream, const json_t *head);
void desktop_configure(struct desktop *desktop, struct stream *stream, const json_t *head);
/* The `resize` op. Unlike `hello` it waits for no window, since those may be anywhere by now. */
void desktop_resize(struct desktop *desktop, struct stream *stream, const json_t *head);
/* The `profile` op, after which the browser waits for the next `hello`. */
void desktop_profile(struct desktop *desktop, struct stream *stream, const json_t *head);
