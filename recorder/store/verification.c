#include "recorder/store/verification.h"

#include "common/lock.h"
#include "common/log.h"
#include "common/text.h"

static json_t *verify(struct replay_store *store, int fd, const char *id, enum verdict *verdict,
                      struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_trusted(store->keyring);
    return replay_verify(fd, &keys, id, verdict, err);
}

/* The verdict stands even if it cannot be stored, as on a full disk. */
static void remember(struct replay_store *store, struct index *index, const struct replay *replay)
{
    REPLAY_STORE_WRITING(store);
    struct error err;
    catalog_save_alteration(index, replay);
    if (!index_check(index, &err))
        log_warning("the verdict on replay %s is not stored: %s", replay->id, err.message);
}

json_t *verification_run(struct replay_store *store, struct index *index, int fd,
                         struct replay *replay, enum verdict *verdict, struct error *err)
{
    json_t *report = verify(store, fd, replay->id, verdict, err);
    /* An erasure that overtakes the reading looks like an alteration, but not a second time. */
    if (report && *verdict == VERDICT_ALTERED && !*replay->alteration && !*replay->problem)
        json_replace(&report, verify(store, fd, replay->id, verdict, err));
    bool is_altered = report && *verdict == VERDICT_ALTERED;
    if (!report || is_altered == (*replay->alteration != '\0'))
        return report;
    text_copy(replay->alteration, sizeof(replay->alteration),
              is_altered ? json_get_string(report, "message", "") : "");
    remember(store, index, replay);
    return report;
}
