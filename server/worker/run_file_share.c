/* A file for a chat's user. It is read whole, so that it can be checked for secrets before any of
 * it leaves: a chat may show it to the model. */
#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/downloads/label.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"

/* In base64 it must fit in an answer that the daemon parses. */
#define SHARED_BYTES_MAX (8 * MIB)

static size_t most_bytes(const struct call *call)
{
    return MIN((size_t)json_get_integer(call->params, "max_bytes", 0), SHARED_BYTES_MAX);
}

static json_t *describe(const struct call *call, int64_t size)
{
    const char *path = json_get_string(call->params, "path", "");
    AUTO_FREE char *type = label_declared_type(NULL, NULL, path);
    return json_pack("{ss sI ss*}", "path", path, "size", (json_int_t)size, "type", type);
}

static void withhold(struct call *call, int64_t size, const char *why)
{
    json_t *result = describe(call, size);
    json_object_set_new(result, "withheld", json_string(why));
    call_finish(call, result);
}

static bool holds_secret(struct call *call, const struct buffer *bytes)
{
    json_auto_t *text = json_pack("{so}", "text", json_lossy(bytes->data, bytes->length));
    json_auto_t *masked = secrets_mask(call->worker, json_incref(text));
    return masked != text;
}

static void on_contents(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct call *call = owner;
    if (!buffer_append_within(call->state, data, size, most_bytes(call)))
        call_fail(call, ERROR(ERROR_CONFLICT, "the file is still growing; try again"));
}

static void on_contents_end(void *owner, json_t *answer, const struct error *err)
{
    struct call *call = owner;
    const struct buffer *bytes = call->state;
    call->guest = NULL;
    if (err) {
        call_fail(call, err);
        return;
    }
    if (holds_secret(call, bytes)) {
        withhold(call, (int64_t)bytes->length, "it holds the value of a secret");
        return;
    }
    json_t *result = describe(call, (int64_t)bytes->length);
    json_object_set_new(result, "sha256",
                        json_string(crypto_sha256(bytes->data, bytes->length).text));
    call->public_outcome = json_pack("{so}", "result", json_copy(result));
    AUTO_BUFFER struct buffer encoded = {0};
    crypto_base64_encode(&encoded, bytes->data, bytes->length);
    json_object_set_new(result, "data", json_string(buffer_text(&encoded)));
    call_finish(call, result);
}

static void free_bytes(void *state)
{
    buffer_free(state);
    free(state);
}

static void on_entry(void *owner, json_t *entry, const struct error *err)
{
    static const struct stream_ops OPS = {
        .on_data = on_contents, .on_close = on_contents_end, .bulk = true};
    struct call *call = owner;
    int64_t size = json_get_integer(entry, "size", 0);
    call->guest = NULL;
    if (err) {
        call_fail(call, err);
    } else if (!text_equal(json_get_string(entry, "type", NULL), "file")) {
        call_fail(call,
                  ERROR(ERROR_BAD_REQUEST, "that is not a file; pack a folder into one first"));
    } else if (size > (int64_t)most_bytes(call)) {
        withhold(call, size, "it is too large");
    } else {
        call->state = NEW(struct buffer);
        call->free_state = free_bytes;
        call_guest(call, "file_get", call->params, &OPS);
    }
}

void run_file_share(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_entry};
    call_guest(call, "file_list", call->params, &OPS);
}
