/* The journal is the queue of what has to reach the archive. */
#include "server/daemon/archive/internal.h"

#include "common/lock.h"
#include "common/log.h"
#include "common/text.h"

#define ENTRIES_PER_PAGE 100

static json_t *action_of(const json_t *entry)
{
    return json_pack("{sO sO sO?}", "time", json_object_get(entry, "time"), "actor",
                     json_object_get(entry, "actor"), "reason",
                     json_object_get(json_object_get(entry, "data"), "reason"));
}

/* The metadata stays in the bucket, marked as deleted. Otherwise a server that still has the file
 * would upload it again. */
static bool send_deletion(struct archive_client *client, struct metadata *metadata,
                          const json_t *entry, struct error *err)
{
    if (metadata_is_held(metadata)) {
        log_warning("replay %s stays in the archive, where it is under a legal hold", metadata->id);
        return true;
    }
    if (metadata->json && !metadata_deletion(metadata)) {
        metadata_set_deleted(metadata, action_of(entry));
        if (!metadata_write(client->bucket, metadata, err))
            return false;
    }
    return metadata_purge(client->bucket, metadata, err) &&
           (!metadata->json || metadata_announce(client->bucket, metadata->id, err));
}

/* A replay that is not archived yet needs nothing here: its holds are uploaded with it. */
static bool send_hold(struct archive_client *client, struct metadata *metadata, const json_t *entry,
                      bool held, struct error *err)
{
    if (!metadata->json || metadata_deletion(metadata))
        return true;
    json_auto_t *action = action_of(entry);
    if (held)
        metadata_place_hold(metadata, action);
    else
        metadata_lift_hold(metadata,
                           json_get_string(json_object_get(entry, "data"), JOURNAL_HOLDER, NULL),
                           action);
    return metadata_write(client->bucket, metadata, err) &&
           metadata_announce(client->bucket, metadata->id, err);
}

static bool send_entry(struct archive_client *client, const json_t *entry, struct error *err)
{
    const json_t *data = json_object_get(entry, "data");
    const char *type = json_get_string(entry, "type", "");
    const char *id = json_get_string(data, "replay", "");
    bool held = text_equal(type, JOURNAL_HELD), deleted = text_equal(type, JOURNAL_DELETED);
    if (deleted)
        archive_set_unsent(client->archive, id, false);
    if (json_object_get(data, JOURNAL_ELSEWHERE) || json_object_get(data, JOURNAL_HERE_ONLY) ||
        !(held || deleted || text_equal(type, JOURNAL_RELEASED)))
        return true;

    CLAIM(client->archive, id);
    AUTO_METADATA struct metadata metadata = {0};
    if (metadata_read(client->bucket, id, &metadata, err))
        return deleted ? send_deletion(client, &metadata, entry, err)
                       : send_hold(client, &metadata, entry, held, err);
    /* A newer Deskbox's metadata waits for this server's upgrade. */
    if (err->code == ERROR_UNAVAILABLE || err->code == ERROR_UNSUPPORTED)
        return false;
    /* A retry would fail too, and would block every later entry, so this one is skipped. */
    log_error("%s does not reach the archive: %s", type, err->message);
    return true;
}

bool outbox_send(struct archive_client *client, struct error *err)
{
    struct archive *archive = client->archive;
    HOLD(&archive->progress_lock);
    for (;;) {
        struct journal_query query = {.cursor = archive->journal_sent, .limit = ENTRIES_PER_PAGE};
        json_auto_t *page = journal_list(client->store->journal, &query, err);
        if (!page && err->code == ERROR_BAD_REQUEST && archive->journal_sent) {
            archive->journal_sent = 0; /* the journal is an older one, from a backup */
            continue;
        }
        if (!page)
            return false;
        const json_t *entries = json_object_get(page, "items");
        if (!json_array_size(entries))
            return true;
        for (size_t i = 0; i < json_array_size(entries); i++)
            if (!send_entry(client, json_array_get(entries, i), err))
                return false;
        /* If the disk is full this is not stored, and sending an entry twice does no harm. */
        archive->journal_sent = query.cursor;
        archive_save_progress(archive, err);
    }
}
