/* A file for a page's upload. It goes into a folder that holds only uploads and is not executable,
 * so unlike `file_put` it can replace nothing that the guest runs, and `shell: false` leaves it. */
#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/runs.h"

#include <limits.h>

#define UPLOADS "/home/user/Uploads"
/* Where clients of Browserbase expect their uploads. It holds nothing else. */
#define FIXED_FOLDER "/tmp/.uploads"
#define FOLDER_NAME_SIZE 17

void run_file_upload(struct call *call)
{
    const char *name = json_get_string(call->params, "name", "");
    if (strchr(name, '/') || text_equal(name, ".") || text_equal(name, "..") ||
        strlen(name) > NAME_MAX) {
        call_fail(call, ERROR(ERROR_BAD_REQUEST,
                              "name must be a file's name, of %d bytes at most and with no folder",
                              NAME_MAX));
        return;
    }
    char folder[FOLDER_NAME_SIZE];
    crypto_random_name(folder, sizeof(folder));
    json_t *path = json_get_boolean(call->params, "fixed_folder", false)
                       ? json_sprintf(FIXED_FOLDER "/%s", name)
                       : json_sprintf(UPLOADS "/%s/%s", folder, name);
    json_replace(&call->params, json_pack("{so sO*}", "path", path, "size",
                                          json_object_get(call->params, "size")));
    run_file_put(call);
}
