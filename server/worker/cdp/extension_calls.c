/* What Deskbox asks of Chromium while it installs an extension. */
#include "common/guest_extensions.h"
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/call.h"
#include "server/worker/cdp/extensions.h"

#define WORKER_POLL_MS 20
#define INJECT_TIMEOUT_MS 10000

/* Probing. CDP lists and removes only unpacked extensions, which the guest never has. But its
 * refusal to remove another says whether that one is there. */

static void on_not_removed(struct cdp_call *call, const struct error *err)
{
    bool installed = strstr(err->message, "not an unpacked extension");
    if (installed || strstr(err->message, "could not find extension"))
        cdp_call_finish(call, json_pack("{sb}", "installed", installed));
    else
        cdp_call_fail(call, err);
}

static void on_removed(struct cdp_call *call, json_t *result)
{
    cdp_call_finish(call, json_pack("{sb}", "installed", false));
}

static void probe(struct cdp_call *call, json_t *result)
{
    cdp_call_ask(call, "", "Extensions.uninstall", json_pack("{ss}", "id", (char *)call->state),
                 on_removed);
}

struct cdp_call *cdp_extension_probe(struct cdp *cdp, const char *id, cdp_done_fn *done,
                                     void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = probe, .on_error = on_not_removed};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    call->state = xstrdup(id);
    return call;
}

/* Injecting. Chromium runs content scripts only in pages that load later. This runs in the
 * extension's service worker, and is false until that has its APIs. It takes the scripts that are
 * for every page, and leaves out a frame that is newer than the worker and so has them already. */
static const char INJECT[] =
    "(async () => {\n"
    "  if (!globalThis.chrome?.scripting) return false;\n"
    "  const scripts = chrome.runtime.getManifest().content_scripts.filter(script =>\n"
    "    script.js && script.matches.some(match => ['<all_urls>', '*://*/*'].includes(match)) &&\n"
    "    !script.exclude_matches && !script.include_globs && !script.exclude_globs);\n"
    "  const run = (target, what) =>\n"
    "    chrome.scripting.executeScript({target, injectImmediately: true, ...what});\n"
    "  const inject = async tabId => {\n"
    "    const frames = await run({tabId, allFrames: true}, {func: () => "
    "performance.timeOrigin});\n"
    "    for (const {js, world, all_frames} of scripts) {\n"
    "      const documentIds = frames\n"
    "        .filter(frame => frame.result < performance.timeOrigin && (all_frames || "
    "!frame.frameId))\n"
    "        .map(frame => frame.documentId);\n"
    "      if (documentIds.length) await run({tabId, documentIds}, {files: js, world});\n"
    "    }\n"
    "  };\n"
    "  await Promise.allSettled((await chrome.tabs.query({})).map(tab => inject(tab.id)));\n"
    "  return true;\n"
    "})()";

static void on_injected(struct cdp_call *call, json_t *result)
{
    if (json_get_boolean(json_object_get(result, "result"), "value", false))
        cdp_call_finish(call, json_object());
    else
        cdp_call_start(call, WORKER_POLL_MS);
}

static void on_attached(void *owner, json_t *result, const struct error *err)
{
    struct cdp_call *call = owner;
    if (err || !cdp_id_copy(call->frame.session, json_get_string(result, "sessionId", NULL)))
        cdp_call_start(call, WORKER_POLL_MS);
    else
        cdp_call_try(call, call->frame.session, "Runtime.evaluate",
                     json_pack("{ss sb}", "expression", INJECT, "awaitPromise", true), on_injected);
}

static void on_targets(struct cdp_call *call, json_t *result)
{
    static const struct cdp_listener NO_EVENTS = {0};
    size_t index;
    const json_t *target;
    json_array_foreach(json_object_get(result, "targetInfos"), index, target) {
        if (text_equal(json_get_string(target, "type", NULL), "service_worker") &&
            text_after(json_get_string(target, "url", ""), call->state)) {
            cdp_pipe_attach(call->cdp->pipe, json_get_string(target, "targetId", ""), &NO_EVENTS,
                            on_attached, call);
            return;
        }
    }
    cdp_call_start(call, WORKER_POLL_MS);
}

static void find_worker(struct cdp_call *call, json_t *result)
{
    cdp_pipe_forget(call->cdp->pipe, call); /* the session of an earlier try */
    cdp_call_ask(call, "", "Target.getTargets", NULL, on_targets);
}

struct cdp_call *cdp_extension_inject(struct cdp *cdp, const char *id, cdp_done_fn *done,
                                      void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = find_worker};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, INJECT_TIMEOUT_MS, done, owner);
    call->state = xasprintf(EXTENSION_SCHEME "%s/", id);
    return call;
}
