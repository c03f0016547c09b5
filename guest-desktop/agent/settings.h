/* What the host decides about the desktop, and the files that make it so. */
#pragma once

#include "common/error.h"
#include "guest-desktop/agent/account.h"

/* It exists while `sudo` is allowed. */
#define SUDOERS "/etc/sudoers.d/deskbox-user"

struct settings {
    int width, height;
    char *ca_pem; /* may be empty */
    bool shell, sudo;
    char timezone[64];
    char locale[LOCALE_NAME_SIZE]; /* glibc's name */
};

/* The settings of a fresh image. */
struct settings settings_default(void);
struct settings settings_copy(const struct settings *settings);
void settings_free(struct settings *settings);
bool settings_equal(const struct settings *a, const struct settings *b);

/* On failure `settings` is as it was. So are its time zone and locale, if the head has none. */
bool settings_read_hello(struct settings *settings, const json_t *head, struct error *err);
bool settings_read_size(struct settings *settings, const json_t *head, struct error *err);
/* Changes `shell` and `sudo`, where the head has them. */
void settings_read_grants(struct settings *settings, const json_t *head);

/* Changes the files for whatever differs, the screen's size aside. Blocks. */
bool settings_apply(const struct settings *from, const struct settings *to, struct error *err);

/* The base64 of each certificate in a PEM text, as Chromium's policy wants them. */
json_t *settings_certificates(const char *pem);
