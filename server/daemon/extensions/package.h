/* An extension's files, read from a zip file in memory. No I/O happens here, but the work takes too
 * long for the server's loop. */
#pragma once

#include "common/crypto.h"
#include "common/limits.h"

#define EXTENSION_ZIP_MAX (32 * MIB)
#define EXTENSION_BYTES_MAX (128 * MIB) /* unpacked */
#define EXTENSION_FILES_MAX 10000
#define EXTENSION_PATH_MAX 255

struct package_file {
    char *path;
    struct buffer content;
};

/* Zeroed at first. */
struct package {
    struct package_file *files; /* in the order of their paths' bytes */
    size_t count, bytes;
};

#define AUTO_PACKAGE CLEANUP(package_clear)

/* Refuses links, and paths that lead out of the extension's folder. If all of the files are in one
 * folder, that is the extension. */
bool package_read(struct package *package, const void *zip, size_t size, struct error *err);
/* For a package that is made from a folder. Takes over `content`. */
bool package_add(struct package *package, const char *path, struct buffer *content,
                 struct error *err);
void package_clear(struct package *package);

/* Whether a path is left out: it is what a tool has added, and no part of the extension. */
bool package_ignores(const char *path);
/* The file's content, or NULL. */
const struct buffer *package_find(const struct package *package, const char *path);
/* The SHA-256 of the lines that sha256sum prints for the files. */
struct sha256_hex package_hash(const struct package *package);
/* Appends a zip file that holds the files and nothing else. */
bool package_write(const struct package *package, struct buffer *zip, struct error *err);
