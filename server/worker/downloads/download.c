/* One download: its bytes in the folder, and its form in the API. */
#include "server/worker/downloads/internal.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const STATES[] = {"held", "released", "rejected"};
static const char *const SCANS[] = {NULL, "pending", "clean", "infected", "failed"};

void download_free(struct download *download)
{
    json_decref(download->actor);
    free(download->name);
    free(download->url);
    free(download->type);
    free(download->declared_type);
    free(download->path);
    free(download->reason);
    free(download->guid);
    free(download->decided_by);
    free(download);
}

void download_discard(struct download *download)
{
    if (!download->stored)
        return;
    unlinkat(download->downloads->folder, download->id, 0);
    download->downloads->used -= download->size;
    download->stored = false;
}

json_t *download_describe(const struct download *download)
{
    const char *reason = download->reason;

    return json_pack(
        "{ss ss ss? sI ss ss ss? ss ss ss? so? ss? so ss*}", "id", download->id, "name",
        download->name, "url", download->url, "size", (json_int_t)download->size, "sha256",
        download->sha256.text, "type", download->type, "declared_type", download->declared_type,
        "source", download->source, "state", STATES[download->state], "path", download->path,
        "reason", reason ? json_lossy_text(reason) : NULL, "scan", SCANS[download->scan], "created",
        json_time(download->created_ms), "decided_by", download->decided_by);
}

/* Returns the index of a member's value in `names`, or 0. */
static size_t read_choice(const json_t *object, const char *member, const char *const *names,
                          size_t count)
{
    while (--count > 0 && !text_equal(names[count], json_get_string(object, member, NULL)))
        continue;
    return count;
}

struct download *download_from_description(struct downloads *downloads, const json_t *description)
{
    struct download *download = NEW(struct download);
    *download = (struct download){
        .downloads = downloads,
        .name = json_copy_string(description, "name"),
        .url = json_copy_string(description, "url"),
        .type = json_copy_string(description, "type"),
        .declared_type = json_copy_string(description, "declared_type"),
        .path = json_copy_string(description, "path"),
        .reason = json_copy_string(description, "reason"),
        .decided_by = json_copy_string(description, "decided_by"),
        .source = text_equal(json_get_string(description, "source", NULL), "browser") ? "browser"
                                                                                      : "shell",
        .size = (uint64_t)json_get_integer(description, "size", 0),
        .state = read_choice(description, "state", STATES, ARRAY_SIZE(STATES)),
        .scan = read_choice(description, "scan", SCANS, ARRAY_SIZE(SCANS)),
    };
    text_copy(download->id, sizeof(download->id), json_get_string(description, "id", ""));
    text_copy(download->sha256.text, sizeof(download->sha256.text),
              json_get_string(description, "sha256", ""));
    clock_parse(json_get_string(description, "created", ""), &download->created_ms);
    download->stored = faccessat(downloads->folder, download->id, F_OK, 0) == 0;
    /* A held download has a reason only if it was already decided. */
    download->decided = download->state != DOWNLOAD_HELD || download->reason;
    return download;
}

void download_save(const struct download *download)
{
    json_auto_t *description = download_describe(download);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, description);
    AUTO_FREE char *name = xasprintf("%s" DOWNLOAD_DESCRIPTION_SUFFIX, download->id);
    AUTO_FREE char *draft = xasprintf("%s.new", name);
    int folder = download->downloads->folder;
    AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_all(fd, text.data, text.length) ||
        renameat(folder, draft, folder, name) < 0)
        log_warning("cannot describe a download for after the session: %s", strerror(errno));
}
