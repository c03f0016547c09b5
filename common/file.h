/* Whole files and folders. `dir` is a folder's descriptor or AT_FDCWD. These block. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/types.h>

/* Appends the file to `out`. A missing file is ERROR_NOT_FOUND, a longer one ERROR_TOO_LARGE. */
bool file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err);
/* The same for a file that a person saved: less a byte order mark and the last line's end. */
bool file_read_text(int dir, const char *path, size_t limit, struct buffer *out, struct error *err);
/* The same for a password or a key, which must be the very bytes that its other holder has. What an
 * editor may have added or changed is refused. */
bool file_read_secret(const char *path, struct buffer *out, struct error *err);
/* Replaces the file so that a crash leaves either the old contents or the new. */
bool file_replace(int dir, const char *path, mode_t mode, const void *data, size_t size,
                  struct error *err);
/* The same, but once it has returned even a power cut leaves the new: for a key that is about to be
 * used. */
bool file_commit(int dir, const char *path, mode_t mode, const void *data, size_t size,
                 struct error *err);
/* Writes everything to a blocking descriptor, or fails with errno set. */
bool file_write_all(int fd, const void *data, size_t size);

/* Writes to a file that the kernel provides, such as a process's uid_map. */
bool file_write_setting(const char *path, const char *text, struct error *err);
/* Waits for the disk to have the folder that holds `path`, or fails with errno set. */
bool file_sync_parent(int dir, const char *path);
/* Waits for the disk to have a folder, its name, and the files that are directly in it. */
bool file_sync_folder(const char *folder, struct error *err);
/* A filter for scandir() that passes over what even an empty folder may hold. */
int file_is_content(const struct dirent *entry);
/* Like mkdir -p. Only the last folder gets `mode`; missing parents get 0755. */
bool file_make_folder(const char *path, mode_t mode, struct error *err);
/* Like rm -rf: follows no link, and a missing path is no error. */
bool file_remove_tree(const char *path, struct error *err);
