/* One replay, as this server has it and as the archive has it. */
#include "server/archive/inside.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/custody.h"
#include "recorder/lock.h"

#include <sys/stat.h>

struct copy {
    struct visit *visit;
    struct card card;
    struct replay replay;
    int fd; /* -1 if this server has no such replay */
};

static void copy_free(struct copy *copy)
{
    card_free(&copy->card);
    fd_close(&copy->fd);
}

static bool open_ours(struct copy *copy, const char *id, struct error *err)
{
    fd_close(&copy->fd);
    copy->fd =
        cabinet_find(copy->visit->cabinet, copy->visit->index, NULL, id, false, &copy->replay, err);
    return copy->fd >= 0 || err->code == ERROR_NOT_FOUND;
}

/* `deed` is {time, actor, reason}. */
static struct act act_following(const struct visit *visit, const json_t *deed)
{
    return (struct act){
        .cabinet = visit->cabinet,
        .index = visit->index,
        .actor = json_object_get(deed, "actor"),
        .reason = json_get_string(deed, "reason", NULL),
        .done_elsewhere_at = json_get_string(deed, "time", ""),
    };
}

/* A change that is newer than the card's is on its way there. */
static bool follow_holds(struct copy *copy, struct error *err)
{
    const struct card *card = &copy->card;
    json_auto_t *ours = journal_holds(copy->visit->cabinet->journal, card->id);
    const char *holder;
    json_t *hold;
    json_object_foreach(card_holds(card), holder, hold) {
        if (json_object_get(ours, hold_holder(hold)))
            continue;
        struct act act = act_following(copy->visit, hold);
        json_auto_t *replay = custody_hold(&act, card->id, err);
        if (!replay)
            return false;
    }
    json_object_foreach(ours, holder, hold) {
        const json_t *lifting = card_lifting(card, holder);
        if (json_object_get(card_holds(card), holder) || !hold_is_before(hold, lifting))
            continue;
        struct act act = act_following(copy->visit, lifting);
        json_auto_t *replay = custody_release(&act, card->id, holder, err);
        if (!replay)
            return false;
    }
    return true;
}

/* An upload that crossed the deletion has put the file back. That goes first, since nothing here
 * would prompt another try once this server's copy is gone. */
static bool follow_deletion(struct copy *copy, struct error *err)
{
    struct act act = act_following(copy->visit, card_deletion(&copy->card));
    fd_close(&copy->fd);
    return card_purge(copy->visit->bucket, &copy->card, err) &&
           custody_delete(&act, copy->card.id, copy->visit->deleted, err);
}

/* The card comes last, so that whoever finds it finds the rest. */
static bool upload(struct copy *copy, struct error *err)
{
    struct visit *visit = copy->visit;
    const struct replay *replay = &copy->replay;
    /* A damaged file is evidence, and goes whole. */
    struct stat file = {.st_size = (off_t)replay->scanned.chain.offset};
    if (*replay->problem && fstat(copy->fd, &file) < 0)
        return error_errno(err, "cannot examine the file");
    card_describe(&copy->card, replay, cabinet_describe(visit->cabinet, visit->index, replay));
    AUTO_FREE char *name = card_file_name(replay->id);
    AUTO_FREE char *listing = card_listing_name(&copy->card);
    if (!keys_send(visit, err) ||
        !bucket_upload(visit->bucket, name, copy->fd, (uint64_t)file.st_size, err) ||
        !bucket_put(visit->bucket, listing, "", 0, NULL, err))
        return false;
    archive_set_unsent(visit->archive, replay->id, false);
    return card_write(visit->bucket, &copy->card, err);
}

static bool only_ours_has_changed(const struct copy *copy)
{
    const struct replay *replay = &copy->replay;
    int64_t size = json_get_integer(card_replay(&copy->card), "size", -1);
    return !*replay->problem && (uint64_t)size == replay->archived && !replay_is_archived(replay);
}

static bool note_agreement(struct copy *copy, struct error *err)
{
    struct visit *visit = copy->visit;
    CABINET_WRITING(visit->cabinet);
    copy->replay.archived = copy->replay.scanned.chain.offset;
    catalog_save_archived(visit->index, &copy->replay);
    return index_check(visit->index, err);
}

static bool take_theirs(struct copy *copy, struct error *err)
{
    bool is_new = copy->fd < 0;
    int64_t borrowed_ms = is_new ? clock_wall_ms() : copy->replay.borrowed_ms;
    if (!merge_download(copy->visit, &copy->card, is_new ? NULL : &copy->replay, err) ||
        !open_ours(copy, copy->card.id, err) || copy->fd < 0)
        return false;
    copy->replay.borrowed_ms = borrowed_ms;
    return is_new || custody_scrub(copy->visit->cabinet, copy->visit->index, err);
}

static bool agree_on_file(struct copy *copy, struct error *err)
{
    const struct card *card = &copy->card;
    const struct replay *replay = &copy->replay;
    bool is_first = !card->json;
    bool erased_here = replay->archived && !replay_is_archived(replay);
    /* A file that is damaged here takes nobody's place, and stays for an admin to look at. */
    bool differs = copy->fd < 0 || (!is_first && !*replay->problem && !card_matches(card, replay));
    if (differs && (copy->fd < 0 || !only_ours_has_changed(copy)) && !take_theirs(copy, err))
        return false;

    bool sends = is_first || (!*replay->problem && replay->scanned.phase != PHASE_OPEN &&
                              !card_matches(card, replay));
    if (sends && card_is_held(card))
        return error_set(err, ERROR_WRONG_STATE,
                         "its archived file is under a legal hold, and stays as it is meanwhile");
    if (sends && !upload(copy, err))
        return false;
    bool is_news = erased_here || (sends && !is_first);
    return (!is_news || card_announce(copy->visit->bucket, card->id, err)) &&
           note_agreement(copy, err);
}

static bool is_closed(const struct replay *replay)
{
    return replay->scanned.chain.records &&
           (*replay->problem || replay->scanned.phase != PHASE_OPEN);
}

bool copy_reconcile(struct visit *visit, const char *id, bool fetch, const char *project,
                    struct error *err)
{
    CLAIM(visit->archive, id);
    CLEANUP(copy_free) struct copy copy = {visit, .fd = -1};
    const struct card *card = &copy.card;
    if (!open_ours(&copy, id, err))
        return false;
    bool is_here = copy.fd >= 0;
    if (is_here ? cabinet_is_running(visit->cabinet, id) : !fetch)
        return true;
    if (!card_read(visit->bucket, id, &copy.card, err))
        return false;

    if (!is_here && (!card->json || card_deletion(card) ||
                     (project && !text_equal(card_project(card), project))))
        return true;
    if (!is_here)
        return agree_on_file(&copy, err) && follow_holds(&copy, err);
    /* The holds and the deletion bind this copy whatever state its file is in. */
    if (!follow_holds(&copy, err))
        return false;
    if (card_deletion(card))
        return follow_deletion(&copy, err);
    return !is_closed(&copy.replay) || agree_on_file(&copy, err);
}
