/* The handlers for a volume's files. Each makes ordinary calls to a session that has the volume,
 * and a change is answered only once it is saved. Their owner is the `struct e2b`. */
#pragma once

#include "server/daemon/e2b/e2b.h"

void volume_files_describe(void *owner, struct request *request);
void volume_files_list(void *owner, struct request *request);
void volume_files_read(void *owner, struct request *request);
void volume_files_write(void *owner, struct request *request);
void volume_files_make_folder(void *owner, struct request *request);
void volume_files_update(void *owner, struct request *request);
void volume_files_remove(void *owner, struct request *request);
