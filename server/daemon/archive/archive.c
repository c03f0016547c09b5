#include "server/daemon/archive/internal.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/lock.h"
#include "common/text.h"

#include <errno.h>
#include <unistd.h>

#define PROGRESS_VERSION 1
#define KEYS_FOLDER "keys/"
#define KEY_SUFFIX ".pem"
#define KEYS_MAX 20000
#define LIST_MS 2000

static json_t *location_of(const struct archive_settings *settings)
{
    return json_sprintf("%s/%s", settings->bucket_url, settings->prefix);
}

bool archive_save_progress(struct archive *archive, struct error *err)
{
    json_auto_t *progress =
        json_pack("{si so sI sI}", "version", PROGRESS_VERSION, "place",
                  location_of(archive->settings), "journal_sent", (json_int_t)archive->journal_sent,
                  "changes_seen_ms", (json_int_t)archive->changes_seen_ms);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, progress);
    return file_replace(archive->store->folder, ARCHIVE_PROGRESS_FILE, 0600, text.data, text.length,
                        err);
}

/* For a new or different bucket: marks every replay as not archived, so that each is compared with
 * the bucket. */
static bool start_over(struct archive *archive, struct error *err)
{
    CLEANUP(index_close_cleanup)
    struct index *index = index_open(archive->store->index_path, err);
    if (!index)
        return false;
    catalog_forget_archived(index, false);
    archive->changes_seen_ms = clock_wall_ms();
    return index_check(index, err) && archive_save_progress(archive, err);
}

static bool load_progress(struct archive *archive, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(archive->store->folder, ARCHIVE_PROGRESS_FILE, MIB, &text, err) &&
        err->code != ERROR_NOT_FOUND)
        return false;
    json_auto_t *progress = json_parse(text.data, text.length, err);
    json_auto_t *place = location_of(archive->settings);
    if (json_get_integer(progress, "version", 0) != PROGRESS_VERSION ||
        !json_equal(json_object_get(progress, "place"), place))
        return start_over(archive, err);
    archive->journal_sent = (uint64_t)json_get_integer(progress, "journal_sent", 0);
    archive->changes_seen_ms = json_get_integer(progress, "changes_seen_ms", 0);
    return true;
}

struct archive *archive_open(const struct archive_settings *settings, struct replay_store *store,
                             struct error *err)
{
    struct archive *archive = NEW(struct archive);
    *archive = (struct archive){
        .settings = settings,
        .credentials = credentials_new(settings->credentials_path),
        .store = store,
        .progress_lock = PTHREAD_MUTEX_INITIALIZER,
        .claims_lock = PTHREAD_MUTEX_INITIALIZER,
        .claim_ended = PTHREAD_COND_INITIALIZER,
        .claims = json_object(),
        .unsent = json_object(),
        .changes_seen = json_object(),
        .postponed = json_object(),
    };
    if (!load_progress(archive, err)) {
        archive_close(archive);
        return NULL;
    }
    merge_remove_drafts(store);
    store->has_archive = true;
    return archive;
}

void archive_close(struct archive *archive)
{
    if (!archive)
        return;
    credentials_free(archive->credentials);
    json_decref(archive->claims);
    json_decref(archive->unsent);
    json_decref(archive->changes_seen);
    json_decref(archive->postponed);
    free(archive);
}

bool archive_detect_earlier(struct replay_store *store, bool *had_one, struct error *err)
{
    *had_one = faccessat(store->folder, ARCHIVE_PROGRESS_FILE, F_OK, 0) == 0 || errno != ENOENT;
    if (*had_one)
        return true;
    CLEANUP(index_close_cleanup) struct index *index = index_open(store->index_path, err);
    if (!index)
        return false;
    catalog_forget_archived(index, true);
    return index_check(index, err);
}

void archive_set_unsent(struct archive *archive, const char *id, bool unsent)
{
    HOLD(&archive->claims_lock);
    if (unsent)
        json_object_set_new(archive->unsent, id, json_true());
    else
        json_object_del(archive->unsent, id);
}

bool archive_is_unsent(struct archive *archive, const char *id)
{
    HOLD(&archive->claims_lock);
    return json_object_get(archive->unsent, id);
}

struct archive_client archive_client_open(struct archive *archive, struct index *index,
                                          json_t *deleted)
{
    struct replay_store *store = archive->store;
    return (struct archive_client){
        archive, store, index,
        bucket_new(archive->settings, archive->credentials, &store->stopping), deleted};
}

void archive_client_close(struct archive_client *client)
{
    bucket_free(client->bucket);
}

struct claim claim_take(struct archive *archive, const char *id)
{
    HOLD(&archive->claims_lock);
    while (json_object_get(archive->claims, id))
        pthread_cond_wait(&archive->claim_ended, &archive->claims_lock);
    json_object_set_new(archive->claims, id, json_true());
    return (struct claim){archive, id};
}

void claim_end(struct claim *claim)
{
    HOLD(&claim->archive->claims_lock);
    json_object_del(claim->archive->claims, claim->id);
    pthread_cond_broadcast(&claim->archive->claim_ended);
}

bool keys_send(struct archive_client *client, struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_own(client->store->keyring);
    for (size_t i = client->archive->keys_sent; i < keys.count; i++) {
        AUTO_FREE char *name =
            xasprintf(KEYS_FOLDER "%s" KEY_SUFFIX, public_key_hex(&keys.keys[i]).text);
        AUTO_BUFFER struct buffer pem = {0};
        public_key_write_pem(&keys.keys[i], &pem);
        if (!bucket_put(client->bucket, name, pem.data, pem.length, NULL, err))
            return false;
        client->archive->keys_sent = i + 1;
    }
    return true;
}

/* An object's name is its public key in hexadecimal, so it need not be downloaded. */
static bool on_key(void *owner, const char *name)
{
    struct key_set *keys = owner;
    AUTO_FREE char *hex = xstrndup(name, strcspn(name, "."));
    struct public_key key;
    if (text_to_bytes(hex, &key, sizeof(key)))
        key_set_add(keys, &key);
    return keys->count < KEYS_MAX;
}

bool keys_fetch(struct archive_client *client, struct error *err)
{
    AUTO_KEY_SET struct key_set keys = {0};
    return bucket_list(client->bucket, KEYS_FOLDER, "", on_key, &keys, err) &&
           keyring_adopt(client->store->keyring, &keys, err);
}

bool archive_refresh(struct archive_client *client, const char *project, const char *id,
                     struct error *err)
{
    return !replay_id_is_valid(id) ||
           (outbox_send(client, err) && copy_reconcile(client, id, true, project, err));
}

struct list_page {
    struct archive_client *client;
    const struct archive_query *query;
    char *end; /* the listing name at which the query's time range ends */
    int64_t deadline_ms;
    json_t *items;
    char *last;
    bool more, failed;
    struct error *err;
};

static bool add_listing(struct list_page *page, const char *name)
{
    char project[REPLAY_ID_SIZE], id[REPLAY_ID_SIZE];
    if (!listing_parse(name, project, id) ||
        (page->query->project && !text_equal(project, page->query->project)))
        return true;
    AUTO_METADATA struct metadata metadata = {0};
    /* One bad metadata must not hide the others. */
    if (!metadata_read(page->client->bucket, id, &metadata, page->err))
        return page->err->code != ERROR_UNAVAILABLE;
    json_object_update_missing_new(metadata_replay(&metadata), catalog_unannotated());
    if (text_equal(metadata_project(&metadata), project) && !metadata_deletion(&metadata))
        json_array_append(page->items, metadata_replay(&metadata));
    return true;
}

static bool on_listing(void *owner, const char *name)
{
    struct list_page *page = owner;
    if (page->query->from_ms && strcmp(name, page->end) > 0)
        return false;
    page->more = json_array_size(page->items) == page->query->limit ||
                 (page->last && clock_monotonic_ms() > page->deadline_ms);
    if (page->more)
        return false;
    text_replace(&page->last, name);
    page->failed = !add_listing(page, name);
    return !page->failed;
}

json_t *archive_list(struct archive_client *client, const struct archive_query *query,
                     struct error *err)
{
    AUTO_FREE char *start = query->to_ms ? listing_after(query->to_ms + 1) : xstrdup("");
    AUTO_FREE char *end = listing_after(query->from_ms);
    json_auto_t *items = json_array();
    struct list_page page = {client, query, end, clock_monotonic_ms() + LIST_MS, items, .err = err};
    bool listed = outbox_send(client, err) &&
                  bucket_list(client->bucket, METADATA_LISTINGS,
                              query->cursor ? query->cursor : start, on_listing, &page, err);
    AUTO_FREE char *last = page.last;
    if (!listed || page.failed)
        return NULL;
    return json_pack("{sO ss?}", "items", items, "next", page.more ? last : NULL);
}
