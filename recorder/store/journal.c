#include "recorder/store/journal.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/lock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/store/signer.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

/* This much disk space is preallocated, so that replays can be deleted from a disk that is full. */
#define SPARE_ROOM (64 * KIB)
#define BAD_CURSOR "cursor is not one that this list gave"
#define ERASED_KEPT 16
#define ENTRIES_READ_PER_PAGE 20000

struct journal {
    int fd;
    struct keyring *keyring;
    uint64_t first_entry;
    pthread_mutex_t append_lock; /* held while waiting for the disk */
    pthread_mutex_t lock;        /* guards the fields below */
    struct chain chain;
    json_t *holds;     /* by replay */
    json_t *retention; /* by project */
    json_t *erased;    /* the data of entries */
};

/* Older journals had one hold per replay and name no holder; such a release lifts all holds. */
static void apply_release(struct journal *journal, const char *replay, const char *holder)
{
    json_t *holds = json_object_get(journal->holds, replay);
    if (holder)
        json_object_del(holds, holder);
    if (!holder || json_object_size(holds) == 0)
        json_object_del(journal->holds, replay);
}

/* Steals `hold`. */
static void apply_hold(struct journal *journal, const char *replay, json_t *hold)
{
    if (!json_object_get(journal->holds, replay))
        json_object_set_new(journal->holds, replay, json_object());
    json_object_set_new(json_object_get(journal->holds, replay), hold_holder(hold), hold);
}

static void apply(struct journal *journal, const char *type, int64_t time_ms, const json_t *actor,
                  const json_t *data)
{
    const char *replay = json_get_string(data, "replay", "");
    struct timestamp time = clock_format(time_ms);
    if (text_equal(type, JOURNAL_HELD))
        apply_hold(journal, replay,
                   json_pack("{ss so? ss?}", "time",
                             json_get_string(data, JOURNAL_ELSEWHERE, time.text), "actor",
                             json_deep_copy(actor), "reason",
                             json_get_string(data, "reason", NULL)));
    else if (text_equal(type, JOURNAL_RELEASED))
        apply_release(journal, replay, json_get_string(data, JOURNAL_HOLDER, NULL));
    else if (text_equal(type, EVENT_ERASED) || text_equal(type, JOURNAL_TEXT_ERASED))
        json_array_append_new(journal->erased, json_deep_copy(data));
    else if (text_equal(type, JOURNAL_RETENTION_SET))
        json_object_set_new(journal->retention, json_get_string(data, "project", ""),
                            json_deep_copy(json_object_get(data, "retention")));
}

/* A signature covers all that comes before it, so the last is the only one that needs checking. */
static bool check_last(struct journal *journal, const struct chain *before, struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_trusted(journal->keyring);
    AUTO_SCANNER struct scanner scanner = scanner_of(journal->fd, &keys);
    if (before->records)
        scanner.state = (struct scan_state){.chain = *before, .phase = PHASE_SEALED};
    return scanner_next(&scanner, err) == SCAN_RECORD;
}

static bool load(struct journal *journal, struct error *err)
{
    AUTO_SCANNER struct scanner scanner = scanner_of(journal->fd, NULL);
    struct chain before_last = {0};
    enum scan_status status;
    while ((status = scanner_next(&scanner, err)) == SCAN_RECORD) {
        before_last = scanner.record.before;
        if (scanner.record.kind == RECORD_HEADER)
            journal->first_entry = scanner.state.chain.offset;
        else
            apply(journal, json_get_string(scanner.json, "type", ""), scanner.record.time_ms,
                  json_object_get(scanner.json, "actor"), json_object_get(scanner.json, "data"));
        if (json_array_size(journal->erased) > ERASED_KEPT)
            json_array_remove(journal->erased, 0);
    }
    journal->chain = scanner.state.chain;
    /* An act follows its entry, so an entry that a power cut left unfinished was never acted on. */
    if (status == SCAN_BAD && journal->chain.records && signer_is_unfinished(&scanner) &&
        ftruncate(journal->fd, (off_t)journal->chain.offset) == 0)
        status = SCAN_END;
    if (status != SCAN_END)
        return error_prefix(err, "at byte %" PRIu64, journal->chain.offset);
    return check_last(journal, &before_last, err);
}

static void claim_spare_room(const struct journal *journal)
{
    fallocate(journal->fd, FALLOC_FL_KEEP_SIZE, (off_t)journal->chain.offset, SPARE_ROOM);
}

static bool open_file(struct journal *journal, int folder, struct error *err)
{
    if (faccessat(folder, JOURNAL_FILE, F_OK, 0) < 0 && errno == ENOENT) {
        AUTO_KEY EVP_PKEY *key = keyring_signer(journal->keyring);
        AUTO_BUFFER struct buffer bytes = {0};
        signer_begin_log(&bytes, key, JOURNAL_FILE);
        if (!file_commit(folder, JOURNAL_FILE, 0600, bytes.data, bytes.length, err))
            return false;
    }
    journal->fd = openat(folder, JOURNAL_FILE, O_RDWR | O_CLOEXEC);
    if (journal->fd < 0)
        return error_errno(err, "cannot open the journal");
    if (load(journal, err))
        return true;
    if (err->code == ERROR_UNSUPPORTED)
        return error_prefix(err, "the journal");
    return error_prefix(err, "the journal, which keeps the legal holds, is damaged; restore it "
                             "from a backup");
}

struct journal *journal_open(int folder, struct keyring *keyring, struct error *err)
{
    struct journal *journal = NEW(struct journal);
    journal->fd = -1;
    journal->keyring = keyring;
    journal->holds = json_object();
    journal->retention = json_object();
    journal->erased = json_array();
    pthread_mutex_init(&journal->append_lock, NULL);
    pthread_mutex_init(&journal->lock, NULL);
    if (!open_file(journal, folder, err)) {
        journal_free(journal);
        return NULL;
    }
    claim_spare_room(journal);
    return journal;
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    fd_close(&journal->fd);
    json_decref(journal->holds);
    json_decref(journal->retention);
    json_decref(journal->erased);
    pthread_mutex_destroy(&journal->append_lock);
    pthread_mutex_destroy(&journal->lock);
    free(journal);
}

bool journal_append(struct journal *journal, const char *type, const json_t *actor, json_t *data,
                    struct error *err)
{
    json_auto_t *owned = data;
    HELD appending = lock_take(&journal->append_lock);
    AUTO_KEY EVP_PKEY *key = keyring_signer(journal->keyring);
    struct chain chain = journal->chain;
    if (!signer_note(journal->fd, &chain, key, type, actor, owned, err))
        return false;

    HOLD(&journal->lock);
    journal->chain = chain;
    apply(journal, type, chain.time_ms, actor, owned);
    claim_spare_room(journal);
    return true;
}

bool journal_is_held(struct journal *journal, const char *replay)
{
    HOLD(&journal->lock);
    return json_object_get(journal->holds, replay);
}

json_t *journal_holds(struct journal *journal, const char *replay)
{
    HOLD(&journal->lock);
    return json_deep_copy(json_object_get(journal->holds, replay));
}

json_t *journal_retention(struct journal *journal)
{
    HOLD(&journal->lock);
    return json_deep_copy(journal->retention);
}

json_t *journal_take_erased(struct journal *journal)
{
    HOLD(&journal->lock);
    json_t *erased = journal->erased;
    journal->erased = json_array();
    return erased;
}

static uint64_t end_of(struct journal *journal)
{
    HOLD(&journal->lock);
    return journal->chain.offset;
}

static bool field_matches(const json_t *entry, const char *name, const char *wanted)
{
    return !wanted || text_equal(json_get_string(json_object_get(entry, "data"), name, ""), wanted);
}

json_t *journal_list(struct journal *journal, struct journal_query *query, struct error *err)
{
    json_auto_t *items = json_array();
    AUTO_BUFFER struct buffer body = {0};
    uint64_t offset = MAX(query->cursor, journal->first_entry);
    uint64_t end = end_of(journal);
    if (offset > end) {
        error_set(err, ERROR_BAD_REQUEST, BAD_CURSOR);
        return NULL;
    }
    for (int read = 0;
         offset < end && read < ENTRIES_READ_PER_PAGE && json_array_size(items) < query->limit;
         read++) {
        struct record record;
        json_auto_t *entry = NULL;
        if (record_read(journal->fd, offset, &record, &body, err))
            entry = event_decode(record_content(&record, body.data), NULL, err);
        if (!entry && offset == query->cursor)
            error_set(err, ERROR_BAD_REQUEST, BAD_CURSOR);
        if (!entry)
            return NULL;
        offset = record_end(&record);
        if (!field_matches(entry, "project", query->project) ||
            !field_matches(entry, "replay", query->replay))
            continue;
        json_t *item =
            json_pack("{sI so}", "seq", (json_int_t)record.seq, "time", json_time(record.time_ms));
        json_object_update(item, entry);
        json_array_append_new(items, item);
    }
    query->cursor = offset;
    return json_pack("{sO so?}", "items", items, "next",
                     offset < end ? json_sprintf("%" PRIu64, offset) : NULL);
}
