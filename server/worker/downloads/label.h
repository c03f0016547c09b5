/* The names and types that sites give their files, made fit to show and to store. Pure. Each
 * function accepts NULL and any bytes, and returns a new string of valid UTF-8. */
#pragma once

#define LABEL_NAME_MAX 200
#define LABEL_URL_MAX 2048

/* A file name with no folder and nothing that hides or disguises it: `name`, or else the end of
 * `url`, or else "download". */
char *label_name(const char *name, const char *url);
/* NULL for no URL. */
char *label_url(const char *url);
/* The media type of `content_type`, or else of a data: URL, or else the one that the extension of
 * `name` claims. NULL if there is none. */
char *label_declared_type(const char *content_type, const char *url, const char *name);
