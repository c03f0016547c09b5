/* The fast baseline for input: a resident HTTP server in the guest that sends XTest events with no
 * delay, and answers once the X server has them.
 *
 *     POST /click/X/Y
 *     POST /type/HEX     ASCII text, as two digits for each character
 *
 * The header Cpu-Ns is the processor time that it has used so far. It prints its port, and leaves
 * when it is killed. */
#include <X11/Xlib.h>
#include <X11/extensions/XTest.h>
#include <X11/keysym.h>
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void click(Display *display, char *place)
{
    int x = (int)strtol(place, &place, 10), y = (int)strtol(place + 1, NULL, 10);
    XTestFakeMotionEvent(display, 0, x, y, CurrentTime);
    XTestFakeButtonEvent(display, Button1, True, CurrentTime);
    XTestFakeButtonEvent(display, Button1, False, CurrentTime);
}

static void type(Display *display, const char *digits)
{
    KeyCode shift = XKeysymToKeycode(display, XK_Shift_L);
    for (; *digits != ' '; digits += 2) {
        KeySym keysym = strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
        KeyCode key = XKeysymToKeycode(display, keysym);
        bool shifted = XLookupKeysym(&(XKeyEvent){.display = display, .keycode = key}, 0) != keysym;
        if (shifted)
            XTestFakeKeyEvent(display, shift, True, CurrentTime);
        XTestFakeKeyEvent(display, key, True, CurrentTime);
        XTestFakeKeyEvent(display, key, False, CurrentTime);
        if (shifted)
            XTestFakeKeyEvent(display, shift, False, CurrentTime);
    }
}

static void serve(Display *display, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    char request[8192];
    for (ssize_t size; (size = read(fd, request, sizeof(request) - 1)) > 0;) {
        request[size] = '\0';
        if (strncmp(request, "POST /click/", 12) == 0)
            click(display, request + 12);
        else if (strncmp(request, "POST /type/", 11) == 0)
            type(display, request + 11);
        XSync(display, False);

        struct timespec cpu;
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
        dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nCpu-Ns: %lld\r\n\r\n",
                cpu.tv_sec * 1000000000LL + cpu.tv_nsec);
    }
}

int main(void)
{
    Display *display = XOpenDisplay(NULL);
    if (!display)
        errx(1, "cannot open the display");

    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, 1) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        err(1, "cannot listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd))
        serve(display, fd);
    err(1, "accept");
}
