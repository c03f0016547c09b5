/* Paths and file names as the file ops take them. Nothing here changes the disk. */
#pragma once

#include "common/error.h"

/* The head's `path`, made absolute. */
char *path_from_head(const json_t *head, struct error *err);
/* An API error for what errno says about `path`, as in "cannot read PATH: ...". Returns false. */
bool path_error(struct error *err, const char *verb, const char *path);

/* One harmless, visible file name from whatever a site called its download. */
char *path_safe_name(const char *name);
/* "report (2).csv", or the name itself for 0. */
char *path_numbered_name(const char *name, unsigned number);
