#include "server/daemon/profiles/transfer.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/log.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/folder.h"
#include "server/protocol/profile_file.h"

#include <unistd.h>

bool transfer_saves(const struct session_record *record)
{
    return record->profile && !record->profile_read_only;
}

struct profile_order transfer_order(struct profiles *profiles, const struct session_record *record)
{
    if (!record->profile)
        return (struct profile_order){0};
    struct sealed file = profiles_file(profiles, record->project, record->profile);
    return (struct profile_order){record->profile, sealed_may_exist(&file),
                                  transfer_saves(record) ? sealed_key(&file, record->id) : NULL};
}

void transfer_send(struct profiles *profiles, const struct session_record *record, uv_loop_t *loop,
                   struct stream *stream, bool *sending)
{
    if (!record->profile) {
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "the server has nothing for this stream"));
        return;
    }
    struct sealed file = profiles_file(profiles, record->project, record->profile);
    sealed_send(&file, loop, stream, sending);
}

json_t *transfer_collect(struct profiles *profiles, const struct session_record *record,
                         const char *folder)
{
    AUTO_FREE char *left = xasprintf("%s/" FOLDER_WORK "/" PROFILE_SAVED, folder);
    struct sealed file = profiles_file(profiles, record->project, record->profile);
    struct error why;
    sealed_read_failure(left, &why);
    if (access(left, F_OK) == 0)
        sealed_store(&file, record->id, left, LIMIT_PROFILE, &why);

    /* An earlier daemon may have stored it and removed the folder, so the stored file decides. */
    int64_t bytes = sealed_size_if_saved_by(&file, record->id);
    return bytes >= 0 ? json_pack("{sb sI}", "saved", true, "bytes", (json_int_t)bytes)
                      : json_pack("{sb so}", "saved", false, "error", json_lossy_text(why.message));
}

void transfer_finish(struct profiles *profiles, const struct session_record *record,
                     const char *folder)
{
    const json_t *save = record->profile_save;
    if (!json_get_boolean(save, "saved", false)) {
        log_session(LOG_LEVEL_WARNING, record->id, "the profile \"%s\" was not saved: %s",
                    record->profile, json_get_string(save, "error", ""));
        return;
    }
    json_auto_t *now = json_time(clock_wall_ms());
    json_auto_t *document =
        json_pack("{ss ss sO sO sO ss so?}", "name", record->profile, "project", record->project,
                  "bytes", json_object_get(save, "bytes"), "created_at", now, "saved_at", now,
                  "saved_by", record->id, "policy", sealed_policy(record, folder));
    store_profile(profiles->database, document);
}
