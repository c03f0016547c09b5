/* The CDP socket that an extension opens from inside the browser. It is one more client, and passes
 * the gate as the caller who gave the extension its address. */
#include "server/worker/cdp/extensions.h"
#include "server/worker/extensions.h"
#include "server/worker/gate.h"

static bool attach(struct worker *worker, struct stream *stream, const json_t *head,
                   struct error *err)
{
    if (!worker->cdp)
        return error_set(err, ERROR_WRONG_STATE, "the browser has no clients yet");
    const char *key = json_get_string(head, "key", ""), *name;
    json_t *actor = cdp_extensions_find_opener(worker->cdp, key,
                                               json_get_string(head, "origin", ""), &name, err);
    if (!actor ||
        !gate_pass(worker, &CDP_SOCKET, actor, "cdp.attached", json_pack("{ss}", "extension", name),
                   err) ||
        !cdp_extensions_attach(worker->cdp, key, stream, actor, err))
        return false;
    json_incref(actor);
    return true;
}

void extensions_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    struct error err;
    if (!attach(worker, stream, head, &err))
        stream_fail(stream, &err);
}
