/* Chromium reads its cookies once, at the latest a minute after it starts. A desktop that waits for
 * its session may yet be given a profile, so the agent holds a lock until it knows, and the library
 * of preload.c makes Chromium wait for that lock before it opens the file. */
#pragma once

#define COOKIES_FILE "/home/browser/profile/Default/Cookies"
#define COOKIES_LOCK "/run/deskbox-cookies.lock"
