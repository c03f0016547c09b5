#include "recorder/store/admin.h"

#include "common/lock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/format/tail.h"
#include "recorder/store/annotations.h"
#include "recorder/store/indexer.h"
#include "recorder/store/shards.h"
#include "recorder/store/signer.h"

#include <errno.h>
#include <unistd.h>

bool replay_admin_record(const struct act *act, const char *type, const struct replay *replay,
                         json_t *details, struct error *err)
{
    json_t *data =
        json_pack("{ss? ss* ss* ss*}", "project", replay ? replay->project : act->project, "replay",
                  replay ? replay->id : NULL, "reason", act->reason, JOURNAL_ELSEWHERE,
                  act->done_elsewhere_at);
    if (details)
        json_object_update_new(data, details);
    return journal_append(act->store->journal, type, act->actor, data, err);
}

/* Reads the row again, since another thread may have acted before this one got its turn. */
static bool is_still_there(const struct act *act, const char *id, struct replay *replay,
                           struct error *err)
{
    return catalog_find(act->index, id, replay) ||
           (index_check(act->index, err) &&
            error_set(err, ERROR_NOT_FOUND, "there is no replay %s", id));
}

bool replay_admin_check_not_held(const struct act *act, const char *id, struct error *err)
{
    json_auto_t *holds = journal_holds(act->store->journal, id);
    const json_t *hold = json_object_iter_value(json_object_iter(holds));
    if (!hold)
        return true;
    const char *holder = hold_holder(hold), *reason = json_get_string(hold, "reason", "");
    return error_set(err, ERROR_CONFLICT,
                     "replay %s is under a legal hold of \"%.*s\"%s%.*s%s%s; lift that first", id,
                     (int)text_fitting(holder, 64), holder, *reason ? " (" : "",
                     (int)text_fitting(reason, 100), reason, *reason ? ")" : "",
                     json_object_size(holds) > 1 ? " and others" : "");
}

bool replay_admin_may_change(const struct act *act, const char *id, struct replay *replay,
                             struct error *err)
{
    if (!is_still_there(act, id, replay, err) || !replay_admin_check_not_held(act, replay->id, err))
        return false;
    if (replay_store_is_running(act->store, replay->id))
        return error_set(err, ERROR_WRONG_STATE, "session %s is still running; end it first",
                         replay->id);
    return true;
}

bool replay_admin_may_append(const struct act *act, const char *id, int fd, struct replay *replay,
                             struct error *err)
{
    if (!replay_admin_may_change(act, id, replay, err))
        return false;
    if (replay_problem(replay))
        return error_set(err, ERROR_WRONG_STATE,
                         "the replay is damaged, so it cannot be changed, but only deleted whole");
    return (replay->scanned.phase != PHASE_OPEN && tail_is_at(fd, replay->scanned.chain.offset)) ||
           error_set(err, ERROR_WRONG_STATE, "the replay is being written; try again");
}

static bool lift_hold(const struct act *act, const struct replay *replay, const char *holder,
                      struct error *err)
{
    json_auto_t *holds = journal_holds(act->store->journal, replay->id);
    if (json_object_get(holds, holder))
        return replay_admin_record(act, JOURNAL_RELEASED, replay,
                                   json_pack("{ss}", JOURNAL_HOLDER, holder), err);
    return !holds ||
           error_set(err, ERROR_CONFLICT,
                     "\"%.64s\" has no hold on replay %s, and \"%.64s\" has; to lift another's "
                     "hold, name them as the holder",
                     holder, replay->id, json_object_iter_key(json_object_iter(holds)));
}

/* Lifts the hold of `lifted`, or with NULL places the actor's hold. */
static json_t *change_hold(const struct act *act, const char *id, const char *lifted,
                           struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd =
        replay_store_find(act->store, act->index, act->project, id, true, &replay, err);
    if (fd < 0)
        return NULL;
    REPLAY_STORE_WRITING(act->store);
    bool changed = is_still_there(act, id, &replay, err) &&
                   (lifted ? lift_hold(act, &replay, lifted, err)
                           : replay_admin_record(act, JOURNAL_HELD, &replay, NULL, err));
    return changed ? replay_store_describe(act->store, act->index, &replay) : NULL;
}

json_t *replay_admin_hold(const struct act *act, const char *id, struct error *err)
{
    return change_hold(act, id, NULL, err);
}

json_t *replay_admin_release(const struct act *act, const char *id, const char *holder,
                             struct error *err)
{
    return change_hold(act, id, holder ? holder : json_get_string(act->actor, "subject", ""), err);
}

/* The note is indexed in the same turn, so that the next writer finds the row up to date. */
static bool append_annotation(const struct act *act, int fd, struct replay *replay,
                              const json_t *data, struct error *err)
{
    AUTO_KEY EVP_PKEY *key = keyring_signer(act->store->keyring);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(act->store->keyring);
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, &keys);
    struct chain chain = replay->scanned.chain;
    /* The journal cannot be erased from, so it gets none of the content. */
    return replay_admin_record(act, EVENT_ANNOTATED, replay,
                               json_pack("{sO}", "annotation", json_object_get(data, "id")), err) &&
           signer_note(fd, &chain, key, EVENT_ANNOTATED, act->actor, data, err) &&
           indexer_advance(act->index, &scanner, replay->id, &(struct replay){0}, &(bool){0}, err);
}

json_t *replay_admin_annotate(const struct act *act, const char *id, const json_t *content,
                              struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd =
        replay_store_find(act->store, act->index, act->project, id, false, &replay, err);
    if (fd < 0)
        return NULL;
    REPLAY_STORE_WRITING(act->store);
    json_auto_t *data = replay_admin_may_append(act, id, fd, &replay, err)
                            ? annotations_draft(act->index, &replay, act->actor, content, err)
                            : NULL;
    if (!data || !append_annotation(act, fd, &replay, data, err))
        return NULL;
    json_auto_t *note = json_pack("{sO sO}", "actor", act->actor, "data", data);
    return annotation_of_note(replay.scanned.chain.seq + 1, note);
}

static bool may_evict(const struct replay *replay, struct error *err)
{
    return replay_is_archived(replay) ||
           error_set(err, ERROR_WRONG_STATE, "replay %s is not archived yet", replay->id);
}

static bool remove_file(const struct act *act, const char *id, struct error *err)
{
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    return unlinkat(act->store->folder, name, 0) == 0 || errno == ENOENT ||
           error_errno(err, "cannot delete replay %s", id);
}

/* With `here_only` it makes room on this server, and leaves the archive's copy. */
static bool delete_replay(const struct act *act, const char *id, bool here_only, json_t *deleted,
                          struct error *err)
{
    REPLAY_STORE_WRITING(act->store);
    struct replay replay;
    if (!replay_admin_may_change(act, id, &replay, err))
        return false;
    bool evicts = here_only && (act->store->has_archive || replay.archived);
    if (evicts && !may_evict(&replay, err))
        return false;

    /* The journal keeps the chain's last hash, so that an earlier copy can still be verified. */
    const struct chain *chain = &replay.scanned.chain;
    struct sha256_hex hash;
    text_from_bytes(hash.text, chain->hash, sizeof(chain->hash));
    json_t *details =
        json_pack("{so sI sI ss}", "started_at", json_time(replay.started_ms), "events",
                  (json_int_t)chain->seq, "size", (json_int_t)chain->offset, "chain", hash.text);
    /* A rebuilt index does not know what is archived, so this keeps any copy in the archive. */
    if (here_only && !evicts)
        json_object_set_new(details, JOURNAL_HERE_ONLY, json_true());
    if (!replay_admin_record(act, evicts ? JOURNAL_EVICTED : JOURNAL_DELETED, &replay, details,
                             err) ||
        !remove_file(act, id, err))
        return false;
    json_array_append_new(deleted, json_string(id));
    if (catalog_forget(act->index, replay.number, err))
        return true;
    act->store->surveyed = false; /* the next survey drops the row */
    return false;
}

bool replay_admin_give_back(const struct act *act, const char *id, struct error *err)
{
    REPLAY_STORE_WRITING(act->store);
    struct replay replay;
    return is_still_there(act, id, &replay, err) && may_evict(&replay, err) &&
           remove_file(act, id, err) && catalog_forget(act->index, replay.number, err);
}

bool replay_admin_delete(const struct act *act, const char *id, json_t *deleted, struct error *err)
{
    struct replay replay;
    int fd = replay_store_find(act->store, act->index, act->project, id, true, &replay, err);
    if (fd < 0)
        return false;
    close(fd); /* an open file would keep the disk space that the index may need */
    return delete_replay(act, id, false, deleted, err) &&
           (act->done_elsewhere_at || replay_admin_scrub(act->store, act->index, err));
}

json_t *replay_admin_retention(struct replay_store *store, const char *project)
{
    json_auto_t *all = journal_retention(store->journal);
    json_t *retention = json_pack("{sn sn sn}", "max_age_s", "max_bytes", "archive_max_age_s");
    json_object_update_existing(retention, json_object_get(all, project));
    return retention;
}

bool replay_admin_set_retention(const struct act *act, const json_t *retention, struct error *err)
{
    return replay_admin_record(act, JOURNAL_RETENTION_SET, NULL,
                               json_pack("{sO}", "retention", retention), err);
}

static bool trim_project(struct act *act, const json_t *retention, int64_t now_ms, json_t *deleted,
                         struct error *err)
{
    int64_t age_s = json_get_integer(retention, "max_age_s", 0);
    int64_t cutoff_ms = age_s ? now_ms - age_s * 1000 : 0;
    int64_t excess = catalog_size_of(act->index, act->project) -
                     json_get_integer(retention, "max_bytes", INT64_MAX);

    struct replay replay = {.number = -1};
    while (!act->store->stopping &&
           catalog_find_after_in(act->index, act->project, excess > 0 ? INT64_MAX : cutoff_ms,
                                 replay.number, &replay)) {
        bool is_old = replay.ended_ms < cutoff_ms;
        if (replay.borrowed_ms || (!is_old && excess <= 0))
            continue;
        act->reason = is_old ? "older than max_age_s" : "beyond max_bytes";
        if (delete_replay(act, replay.id, true, deleted, err))
            excess -= (int64_t)replay.scanned.chain.offset;
        else if (err->code == ERROR_INTERNAL || err->code == ERROR_RECORDING_FAILED ||
                 err->code == ERROR_UNAVAILABLE)
            return false;
    }
    return index_check(act->index, err);
}

bool replay_admin_apply_retention(struct replay_store *store, struct index *index, int64_t now_ms,
                                  json_t *deleted, struct error *err)
{
    json_auto_t *actor = json_pack("{ss ss}", "kind", "server", "subject", "retention");
    json_auto_t *all = journal_retention(store->journal);
    struct act act = {.store = store, .index = index, .actor = actor};
    json_t *retention;
    json_object_foreach(all, act.project, retention)
        if (!trim_project(&act, retention, now_ms, deleted, err))
            return false;
    return true;
}

bool replay_admin_scrub(struct replay_store *store, struct index *index, struct error *err)
{
    REPLAY_STORE_WRITING(store);
    shards_scrub(index);
    return index_check(index, err);
}

bool replay_admin_rotate_key(const struct act *act, struct error *err)
{
    REPLAY_STORE_WRITING(act->store);
    AUTO_KEY EVP_PKEY *key = signing_generate();
    struct public_key public = signing_public(key);
    /* The old key signs this entry, and so vouches for the new one. */
    return replay_admin_record(act, JOURNAL_KEY_ROTATED, NULL,
                               json_pack("{ss}", "key", public_key_hex(&public).text), err) &&
           keyring_rotate(act->store->keyring, key, err);
}
