/* The quickest program that view.py can watch: a window that turns red at the key r and green at
 * any other, with no toolkit and no frame clock in between. */
#include <X11/Xlib.h>
#include <X11/keysym.h>
#include <err.h>

int main(void)
{
    Display *display = XOpenDisplay(NULL);
    if (!display)
        errx(1, "cannot open the display");
    Window window = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, 64, 64, 0, 0, 0);
    XStoreName(display, window, "Lamp");
    XSelectInput(display, window, KeyPressMask);
    XMapWindow(display, window);
    for (XEvent event; XNextEvent(display, &event) == 0;) {
        if (event.type != KeyPress)
            continue;
        XSetWindowBackground(display, window,
                             XLookupKeysym(&event.xkey, 0) == XK_r ? 0xff0000 : 0x00ff00);
        XClearWindow(display, window);
    }
}
