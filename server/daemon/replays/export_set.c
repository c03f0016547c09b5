#include "server/daemon/replays/export_set.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/format/manifest.h"
#include "recorder/store/annotations.h"
#include "recorder/store/verification.h"
#include "server/daemon/replays/tar.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#define FOLDER "replays/"
#define REPLAYS_PER_PAGE 200
#define COPY_PIECE (64 * MIB)

static const char README[] =
    "Replays exported from Deskbox. To check them, with no server:\n"
    "\n"
    "    deskbox replay verify replays --key replays/keys.pem\n"
    "\n"
    "That proves where they came from only if you trust those keys. Compare them with what\n"
    "`deskbox replay keys` prints, or give a copy that you have kept elsewhere.\n"
    "\n"
    "manifest.json and manifest.sig come last. Without them, the export was cut short.\n";

struct packing {
    const struct export_set *set;
    json_t *replays, *lacks, *files; /* the manifest's */
};

static void packing_free(struct packing *packing)
{
    json_decref(packing->replays);
    json_decref(packing->lacks);
    json_decref(packing->files);
}

#define AUTO_PACKING CLEANUP(packing_free)

static void note_lack(struct packing *packing, const char *id, const char *reason)
{
    json_array_append_new(packing->lacks,
                          json_pack("{ss* so}", "id", id, "reason", json_lossy_text(reason)));
}

static bool add_text(struct packing *packing, const char *name, const char *text, struct error *err)
{
    AUTO_FREE char *path = xasprintf(FOLDER "%s", name);
    json_object_set_new(packing->files, name, json_string(crypto_sha256(text, strlen(text)).text));
    return tar_add_bytes(packing->set->job.fd, path, text, strlen(text), err);
}

static bool add_file(struct packing *packing, const char *id, const char *extension, int fd,
                     struct error *err)
{
    AUTO_FREE char *path = xasprintf(FOLDER "%s.%s", id, extension);
    struct sha256_hex hash;
    if (!manifest_hash(fd, &hash, err))
        return false;
    json_object_set_new(packing->files, path + strlen(FOLDER), json_string(hash.text));
    return export_has_room(&packing->set->job, err) &&
           tar_add_file(packing->set->job.fd, path, fd, err);
}

/* A replay may grow or be erased from meanwhile, and all of its files must show one state of it. */
static int copy_file(const struct replay_store *store, int source, struct error *err)
{
    AUTO_CLOSE int copy = export_create_file(store, err);
    ssize_t size = copy < 0 ? 0 : 1;
    for (off_t at = 0; size > 0;)
        size = sendfile(copy, source, &at, COPY_PIECE);
    return size == 0 || error_errno(err, "cannot copy the replay") ? fd_steal(&copy) : -1;
}

static json_t *verify_copy(const struct export_set *set, int copy, int source,
                           struct replay *replay, enum verdict *verdict, struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_trusted(set->job.store->keyring);
    json_t *report = replay_verify(copy, &keys, replay->id, verdict, err);
    if (!report || *verdict != VERDICT_ALTERED)
        return report;
    json_replace(&report,
                 verification_run(set->job.store, set->index, source, replay, verdict, err));
    if (report && *verdict != VERDICT_ALTERED) {
        json_decref(STEAL(report));
        error_set(err, ERROR_WRONG_STATE, "it changed meanwhile; try again");
    }
    return report;
}

/* One replay that cannot be had in the format does not cost the others theirs. */
static bool add_export(struct packing *packing, int copy, const json_t *description,
                       const json_t *verification, struct error *err)
{
    struct export_job job = packing->set->job;
    const char *id = json_get_string(description, "id", "");
    AUTO_CLOSE int fd = job.fd = export_create_file(job.store, err);
    if (fd >= 0 && export_run(&job, copy, description, verification, err))
        return add_file(packing, id, job.format->name, fd, err);
    if (err->code != ERROR_WRONG_STATE && err->code != ERROR_TOO_LARGE)
        return false;
    AUTO_FREE char *reason = xasprintf("it has no %s file: %s", job.format->name, err->message);
    note_lack(packing, id, reason);
    return true;
}

static bool add_replay(struct packing *packing, const char *id, struct error *err)
{
    const struct export_set *set = packing->set;
    struct replay_store *store = set->job.store;
    struct replay replay;
    AUTO_CLOSE int source = replay_store_find(store, set->index, NULL, id, true, &replay, err);
    if (source < 0 && err->code == ERROR_NOT_FOUND) {
        note_lack(packing, id, "it was deleted during the export");
        return true;
    }
    enum verdict verdict;
    AUTO_CLOSE int copy = source < 0 ? -1 : copy_file(store, source, err);
    json_auto_t *verification =
        copy < 0 ? NULL : verify_copy(set, copy, source, &replay, &verdict, err);
    if (!verification)
        return false;

    json_auto_t *description = replay_store_describe(store, set->index, &replay);
    json_auto_t *about =
        json_pack("{sO sO so}", "replay", description, "verification", verification, "annotations",
                  annotations_list(set->index, &replay));
    AUTO_FREE char *name = xasprintf("%s.json", id);
    AUTO_FREE char *text = json_dumps(about, JSON_INDENT(2));
    json_array_append_new(packing->replays,
                          json_pack("{ss ss}", "id", id, "verdict", verdict_name(verdict)));
    if (verdict == VERDICT_ALTERED && !set->job.format)
        note_lack(packing, id, "it is altered, and its file is here as it was found");
    return index_check(set->index, err) && add_file(packing, id, "replay", copy, err) &&
           add_text(packing, name, text, err) &&
           (!set->job.format || add_export(packing, copy, description, verification, err));
}

static bool add_warning(struct packing *packing, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t i;
    json_t *lack;
    json_array_foreach(packing->lacks, i, lack)
        buffer_printf(&text, "%s: %s\n", json_get_string(lack, "id", "the export"),
                      json_get_string(lack, "reason", ""));
    return !text.length || add_text(packing, "INCOMPLETE.txt", buffer_text(&text), err);
}

static bool add_manifest(struct packing *packing, struct error *err)
{
    const struct export_set *set = packing->set;
    /* The signer is taken first, so that the keys have it even if it is being replaced. */
    AUTO_KEY EVP_PKEY *key = keyring_signer(set->job.store->keyring);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(set->job.store->keyring);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < keys.count; i++)
        public_key_write_pem(&keys.keys[i], &text);
    if (!add_text(packing, "keys.pem", buffer_text(&text), err))
        return false;

    json_auto_t *manifest =
        json_pack("{si so ss? sO sb sO sO sO}", "version", MANIFEST_VERSION, "created_at",
                  json_time(clock_wall_ms()), "node", set->node, "request", set->request,
                  "complete", !json_array_size(packing->lacks), "lacks", packing->lacks, "replays",
                  packing->replays, "files", packing->files);
    AUTO_FREE char *indented = json_dumps(manifest, JSON_INDENT(2));
    buffer_clear(&text);
    buffer_printf(&text, "%s\n", indented);
    uint8_t signature[SIGNATURE_SIZE];
    signing_sign(key, &text, signature);
    return tar_add_bytes(set->job.fd, FOLDER MANIFEST_FILE, text.data, text.length, err) &&
           tar_add_bytes(set->job.fd, FOLDER MANIFEST_SIGNATURE_FILE, signature, sizeof(signature),
                         err);
}

static bool pack(struct packing *packing, const json_t *ids, struct error *err)
{
    const struct export_set *set = packing->set;
    if (!add_text(packing, "README.txt", README, err))
        return false;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!export_goes_on(&set->job, err) || !export_has_room(&set->job, err))
            return false;
        if (!add_replay(packing, id, err))
            return error_prefix(err, "replay %s", id);
        /* What the client has already gives its disk space back, where the file system can. */
        fallocate(set->job.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)*set->sent);
    }
    return add_warning(packing, err) && add_manifest(packing, err) && tar_end(set->job.fd, err);
}

/* All ids come first, so that a search that finds too many is refused before anything is sent. */
static json_t *find_ids(struct packing *packing, struct search search, struct error *err)
{
    const struct export_set *set = packing->set;
    json_auto_t *ids = json_array();
    search.limit = REPLAYS_PER_PAGE;
    do {
        json_auto_t *page = export_goes_on(&set->job, err)
                                ? replay_store_search(set->job.store, set->index, &search, err)
                                : NULL;
        if (!page)
            return NULL;
        const json_t *items = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(items); i++)
            json_array_append(ids, json_object_get(json_array_get(items, i), "id"));
        if (json_object_get(page, "warning") && !json_array_size(packing->lacks))
            note_lack(packing, NULL, json_get_string(page, "warning", ""));
        search.cursor = strtoll(json_get_string(page, "next", "0"), NULL, 10);
    } while (search.cursor && json_array_size(ids) <= EXPORT_SET_MAX);
    if (json_array_size(ids) <= EXPORT_SET_MAX)
        return STEAL(ids);
    error_set(err, ERROR_TOO_LARGE,
              "the search finds over %d replays; export them in parts, by from and to",
              EXPORT_SET_MAX);
    return NULL;
}

bool export_set_of_search(const struct export_set *set, struct search search, struct error *err)
{
    AUTO_PACKING struct packing packing = {set, json_array(), json_array(), json_object()};
    json_auto_t *ids = find_ids(&packing, search, err);
    if (set->node) {
        AUTO_FREE char *reason = xasprintf(
            "it has only the replays of node %s; export those of the fleet's other nodes from each",
            set->node);
        note_lack(&packing, NULL, reason);
    }
    return ids && pack(&packing, ids, err);
}

bool export_set_of_one(const struct export_set *set, const char *project, const char *id,
                       struct error *err)
{
    AUTO_PACKING struct packing packing = {set, json_array(), json_array(), json_object()};
    AUTO_CLOSE int fd =
        replay_store_find(set->job.store, set->index, project, id, true, &(struct replay){0}, err);
    json_auto_t *ids = fd < 0 ? NULL : json_pack("[s]", id);
    return ids && pack(&packing, ids, err);
}
