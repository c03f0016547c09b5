#include "server/worker/quarantine.h"

#include "common/text.h"
#include "policy/policy.h"
#include "policy/verdict.h"
#include "server/protocol/visibility.h"
#include "server/worker/call.h"
#include "server/worker/cdp/download.h"
#include "server/worker/confine.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/events.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"

#include <fcntl.h>

static json_t *notice_text(const char *type, const json_t *download)
{
    const char *name = json_get_string(download, "name", "");
    const char *reason = json_get_string(download, "reason", "a person decided so");
    if (text_equal(type, "download.held"))
        return json_sprintf("the download \"%s\" is held in quarantine until it is released: %s",
                            name, reason);
    if (text_equal(type, "download.released"))
        return json_sprintf("the download \"%s\" is now at %s", name,
                            json_get_string(download, "path", ""));
    if (text_equal(type, "download.rejected"))
        return json_sprintf("the download \"%s\" was rejected: %s", name, reason);
    if (text_equal(type, "download.failed"))
        return json_sprintf("the download \"%s\" failed: %s", name, reason);
    return NULL;
}

static bool on_event(void *owner, const char *type, json_t *data, json_t *actor, struct error *err)
{
    struct worker *worker = owner;
    if (!events_record(worker->events, type, actor, json_incref(data), err))
        return false;
    json_t *text = notice_text(type, data);
    if (text)
        worker_notice(worker, json_pack("{ss so sO*}", "type", type, "message", text, "download",
                                        json_object_get(data, "id")));
    worker_report(worker);
    return true;
}

static bool releases(void *owner, const json_t *download)
{
    struct worker *worker = owner;
    return policy_releases_download(worker->policy, json_get_string(download, "type", "")) ||
           (text_equal(json_get_string(download, "source", NULL), "browser") &&
            verdict_releases(worker->policy, json_get_string(download, "url", NULL)));
}

static void on_outcome(void *owner, const char *guid, json_t *download)
{
    struct worker *worker = owner;
    if (worker->cdp)
        cdp_download_changed(worker->cdp, guid, download);
}

bool quarantine_open(struct worker *worker, struct error *err)
{
    static const struct downloads_ops OPS = {on_event, releases, on_outcome};
    struct downloads_config config = {
        .folder = open(CONFINED_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .scanner = worker->scanner,
        .file_limit = (uint64_t)worker->limits.file_bytes,
        .quota = (uint64_t)worker->limits.quarantine_bytes,
    };
    worker->downloads = downloads_new(worker->guest, &config, &OPS, worker, err);
    return worker->downloads;
}

void quarantine_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    downloads_receive(worker->downloads, stream, head);
}

size_t quarantine_held(const struct worker *worker)
{
    json_auto_t *downloads = downloads_list(worker->downloads);
    size_t held = 0, index;
    json_t *download;
    json_array_foreach(downloads, index, download)
        held += text_equal(json_get_string(download, "state", NULL), "held");
    return held;
}

/* A typed secret can come back in what the site chose. A hash or an id may hold one by chance. */
static json_t *masked(struct call *call, json_t *download)
{
    json_t *shown = json_copy(download);
    json_object_update_new(
        shown, secrets_mask(call->worker,
                            json_pack("{sO* sO* sO*}", "name", json_object_get(download, "name"),
                                      "url", json_object_get(download, "url"), "path",
                                      json_object_get(download, "path"))));
    return shown;
}

void run_download_list(struct call *call)
{
    json_auto_t *all = downloads_list(call->worker->downloads);
    size_t first = (size_t)json_get_integer(call->params, "cursor", 0);
    size_t end = first + (size_t)json_get_integer(call->params, "limit",
                                                  call->worker->limits.list_default_items);
    json_t *items = json_array();
    for (size_t i = first; i < MIN(end, json_array_size(all)); i++) {
        json_auto_t *download = masked(call, json_array_get(all, i));
        json_array_append_new(items, visibility_of_data(call->caller.role, "download.", download));
    }
    call_finish(call, json_pack("{so so?}", "items", items, "next",
                                end < json_array_size(all) ? json_sprintf("%zu", end) : NULL));
}

void run_download_release(struct call *call)
{
    call->download = downloads_release(
        call->worker->downloads, json_get_string(call->params, "id", ""),
        json_get_string(call->params, "sha256", NULL), call->actor, call_on_result, call);
}

void run_download_reject(struct call *call)
{
    struct error err;
    json_auto_t *download =
        downloads_reject(call->worker->downloads, json_get_string(call->params, "id", ""),
                         call->actor, json_get_string(call->params, "note", NULL), &err);
    worker_report(call->worker);
    call_on_result(call, download, download ? NULL : &err);
}

static bool may_read(const struct call *call, const json_t *download, struct error *err)
{
    return text_equal(json_get_string(download, "state", NULL), "released") ||
           token_check_role(&call->caller, ROLES_OPERATE, "reading a file in quarantine", err);
}

void run_download_content(struct call *call)
{
    struct downloads *downloads = call->worker->downloads;
    const char *id = json_get_string(call->params, "id", "");
    struct error err;
    json_auto_t *download = downloads_get(downloads, id, &err);
    if (!download || !may_read(call, download, &err) ||
        !downloads_send(downloads, id, call->raw_io->stream, &err)) {
        call_fail(call, &err);
        return;
    }
    raw_io_answer(call->raw_io, json_pack("{sO sO}", "size", json_object_get(download, "size"),
                                          "attachment", json_object_get(download, "name")));
    call->raw_io->stream = NULL;
    call_finish(call, STEAL(download));
}
