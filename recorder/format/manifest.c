#include "recorder/format/manifest.h"

#include "common/file.h"
#include "common/text.h"

#include <errno.h>
#include <unistd.h>

#define MANIFEST_SIZE_MAX (64 * MIB)
#define PIECE (256 * KIB)

DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)
DEFINE_CLEANUP(DIR, closedir)

struct check {
    int folder;
    const struct key_set *keys;
    json_t *manifest;
    enum verdict verdict; /* the worst so far */
    json_t *message;      /* and its first cause */
};

bool manifest_hash(int fd, struct sha256_hex *hash, struct error *err)
{
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *digest = crypto_sha256_start();
    AUTO_FREE uint8_t *piece = xmalloc(PIECE);
    ssize_t size;
    for (off_t at = 0; (size = TEMP_FAILURE_RETRY(pread(fd, piece, PIECE, at))) > 0; at += size)
        EVP_DigestUpdate(digest, piece, (size_t)size);
    *hash = crypto_sha256_finish(digest);
    return size == 0 || error_errno(err, "cannot read a file of the export");
}

static void check_free(struct check *check)
{
    json_decref(check->manifest);
    json_decref(check->message);
}

static void find_fault(struct check *check, enum verdict verdict, const char *name,
                       const char *fault)
{
    static const int GRAVITY[] = {[VERDICT_INTACT] = 0,
                                  [VERDICT_RECOVERED] = 1,
                                  [VERDICT_UNSEALED] = 2,
                                  [VERDICT_ALTERED] = 3};
    if (GRAVITY[verdict] <= GRAVITY[check->verdict])
        return;
    AUTO_FREE char *message = xasprintf("%s: %s", name, fault);
    check->verdict = verdict;
    json_replace(&check->message, json_lossy_text(message));
}

static bool is_signed(const struct key_set *keys, const struct buffer *text,
                      const struct buffer *signature)
{
    for (size_t i = 0; signature->length == SIGNATURE_SIZE && i < keys->count; i++)
        if (signing_check(&keys->keys[i], text, signature->data))
            return true;
    return false;
}

/* Leaves the manifest NULL if it is not there, or not to be believed. */
static bool read_manifest(struct check *check, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer signature = {0};
    if (!file_read(check->folder, MANIFEST_FILE, MANIFEST_SIZE_MAX, &text, err) ||
        !file_read(check->folder, MANIFEST_SIGNATURE_FILE, KIB, &signature, err)) {
        find_fault(check, VERDICT_UNSEALED, MANIFEST_FILE,
                   "it or its signature is missing, so the export was cut short");
        return err->code == ERROR_NOT_FOUND;
    }
    if (!is_signed(check->keys, &text, &signature)) {
        find_fault(check, VERDICT_ALTERED, MANIFEST_FILE, "it is not signed by a trusted key");
        return true;
    }
    check->manifest = json_parse(text.data, text.length, err);
    return check->manifest &&
           (json_get_integer(check->manifest, "version", 0) == MANIFEST_VERSION ||
            error_set(err, ERROR_UNSUPPORTED,
                      "the export is from a newer Deskbox; upgrade this one"));
}

static bool check_file(struct check *check, const char *name, const char *expected,
                       struct error *err)
{
    AUTO_CLOSE int fd = strchr(name, '/') ? -1 : openat(check->folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && !strchr(name, '/') && errno != ENOENT)
        return error_errno(err, "cannot open %s", name);
    if (fd < 0) {
        find_fault(check, VERDICT_ALTERED, name, "it is missing");
        return true;
    }
    struct sha256_hex hash;
    if (!manifest_hash(fd, &hash, err))
        return false;
    if (!text_equal(hash.text, expected))
        find_fault(check, VERDICT_ALTERED, name, "it does not match its hash in the manifest");
    if (!text_ends_with(name, ".replay"))
        return true;

    enum verdict verdict;
    AUTO_FREE char *id = xstrndup(name, strcspn(name, "."));
    json_auto_t *report = replay_verify(fd, check->keys, id, &verdict, err);
    if (report)
        find_fault(check, verdict, name, json_get_string(report, "message", ""));
    return report;
}

static bool check_files(struct check *check, struct error *err)
{
    json_t *files = json_object_get(check->manifest, "files"), *hash;
    const char *name;
    json_object_foreach(files, name, hash)
        if (!check_file(check, name, json_string_value(hash), err))
            return false;

    CLEANUP(closedir_cleanup) DIR *listing = fdopendir(dup(check->folder));
    if (!listing)
        return error_errno(err, "cannot list the folder");
    for (struct dirent *entry; (entry = readdir(listing));)
        if (*entry->d_name != '.' && !json_object_get(files, entry->d_name) &&
            !text_equal(entry->d_name, MANIFEST_FILE) &&
            !text_equal(entry->d_name, MANIFEST_SIGNATURE_FILE))
            find_fault(check, VERDICT_ALTERED, entry->d_name,
                       "it is not in the manifest; unpack each export into an empty folder");
    return true;
}

json_t *manifest_verify(int folder, const struct key_set *keys, enum verdict *verdict,
                        struct error *err)
{
    CLEANUP(check_free) struct check check = {folder, keys};
    if (!read_manifest(&check, err) || (check.manifest && !check_files(&check, err)))
        return NULL;
    json_t *lacks = json_object_get(check.manifest, "lacks"), *first = json_array_get(lacks, 0);
    if (first)
        find_fault(&check, VERDICT_UNSEALED, json_get_string(first, "id", "the export"),
                   json_get_string(first, "reason", ""));
    *verdict = check.verdict;
    return json_pack(
        "{ss ss sI so}", "verdict",
        *verdict == VERDICT_UNSEALED ? "incomplete" : verdict_name(*verdict), "message",
        check.message ? json_string_value(check.message)
                      : "every file is as the server exported it, and every replay is sealed",
        "replays", (json_int_t)json_array_size(json_object_get(check.manifest, "replays")), "lacks",
        lacks ? json_incref(lacks) : json_array());
}
