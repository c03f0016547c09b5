#include "server/worker/saved_state.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/file.h"
#include "common/log.h"
#include "server/protocol/folder.h"
#include "server/protocol/saved_file.h"
#include "server/worker/browser.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/confine.h"
#include "server/worker/control.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/expiry.h"
#include "server/worker/lifecycle.h"
#include "server/worker/ports.h"
#include "server/worker/screen/mirror.h"

#include <unistd.h>
#include <zstd.h>

#define STATE_VERSION 3
#define STATE_MAX (256 * MIB)
#define STATE_PATH CONFINED_FOLDER "/" FOLDER_WORKER_STATE

static json_t *describe_screen(const struct picture *picture)
{
    size_t size = (size_t)picture->width * (size_t)picture->height * sizeof(uint32_t);
    AUTO_FREE void *packed = xmalloc(ZSTD_compressBound(size));
    size_t packed_size = ZSTD_compress(packed, ZSTD_compressBound(size), picture->pixels, size, 1);
    AUTO_BUFFER struct buffer pixels = {0};
    crypto_base64_encode(&pixels, packed, ZSTD_isError(packed_size) ? 0 : packed_size);
    return json_pack("{si si ss}", "width", picture->width, "height", picture->height, "pixels",
                     buffer_text(&pixels));
}

static json_t *describe(struct worker *worker)
{
    return json_pack("{si so sO sI so so sO? sO so so sI}", "version", STATE_VERSION, "order",
                     order_write(&worker->order, ORDER_KEPT), "replay_key",
                     json_object_get(worker->order.credentials, "key"), "started_ms",
                     (json_int_t)worker->started_ms, "expiry", expiry_save(worker->expiry),
                     "control", control_save(worker->control), "page", worker->page, "notices",
                     worker->notices, "downloads", downloads_list(worker->downloads), "screen",
                     describe_screen(mirror_picture(worker->mirror)), "ref_blocks",
                     (json_int_t)refs_used(cdp_refs(worker->cdp)));
}

bool saved_state_write(struct worker *worker, struct error *err)
{
    /* Its state has been removed for good, and must not bring it back. */
    if (worker->phase == WORKER_ENDED)
        return error_set(err, ERROR_WRONG_STATE, "the session has ended");
    json_auto_t *state = describe(worker);
    ports_save(worker->ports, state);
    json_object_set(state, "resized", worker->resized);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, state);
    return saved_file_replace(CONFINED_FOLDER, FOLDER_WORKER_STATE, worker->order.state_key, &text,
                              err) &&
           file_sync_folder(CONFINED_FOLDER, err);
}

void saved_state_update(struct worker *worker)
{
    struct error err;
    if (worker->phase == WORKER_RUNNING && lifecycle_on_disk(worker->lifecycle) &&
        !lifecycle_busy(worker->lifecycle) && !saved_state_write(worker, &err))
        log_error("a reboot would undo the latest change: %s", err.message);
}

void saved_state_remove(void)
{
    if (unlinkat(AT_FDCWD, STATE_PATH, 0) == 0)
        file_sync_parent(AT_FDCWD, STATE_PATH);
}

json_t *saved_state_read(struct order *order, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    json_auto_t *state = saved_file_load(CONFINED_FOLDER, FOLDER_WORKER_STATE, order->state_key,
                                         STATE_MAX, &text, err)
                             ? json_parse(text.data, text.length, err)
                             : NULL;
    if (!state)
        return NULL;
    if (json_get_integer(state, "version", 0) > STATE_VERSION) {
        error_set(err, ERROR_UNSUPPORTED, "it was paused by a newer Deskbox");
        return NULL;
    }
    order_read(order, ORDER_KEPT, json_object_get(state, "order"));
    json_object_set(order->credentials, "key", json_object_get(state, "replay_key"));
    return STEAL(state);
}

static void apply_screen(struct mirror *mirror, const json_t *screen)
{
    const json_t *encoded = json_object_get(screen, "pixels");
    int64_t width = json_get_integer(screen, "width", 0);
    int64_t height = json_get_integer(screen, "height", 0);
    AUTO_BUFFER struct buffer packed = {0};
    if (width <= 0 || width > LIMIT_SCREEN_WIDTH || height <= 0 || height > LIMIT_SCREEN_HEIGHT ||
        !crypto_base64_decode(&packed, json_string_value(encoded), json_string_length(encoded)))
        return;
    size_t size = (size_t)(width * height) * sizeof(uint32_t);
    AUTO_FREE void *pixels = xmalloc(size);
    if (ZSTD_decompress(pixels, size, packed.data, packed.length) == size)
        mirror_set_picture(mirror, (int)width, (int)height, pixels);
}

void saved_state_apply(struct worker *worker, const json_t *state)
{
    worker->started_ms = json_get_integer(state, "started_ms", clock_wall_ms());
    expiry_restore(worker->expiry, json_object_get(state, "expiry"));

    json_t *page = json_object_get(state, "page");
    worker->page = json_is_object(page) ? json_incref(page) : NULL;
    worker->resized = json_incref(json_object_get(state, "resized"));
    /* The agent has been told of its secrets already. */
    json_array_clear(worker->notices);
    json_array_extend(worker->notices, json_object_get(state, "notices"));
    browser_prepare(worker);
    refs_skip(cdp_refs(worker->cdp), json_get_integer(state, "ref_blocks", 0));
    control_restore(worker->control, json_object_get(state, "control"));
    ports_restore(worker->ports, state);
    downloads_restore(worker->downloads, json_object_get(state, "downloads"));
    apply_screen(worker->mirror, json_object_get(state, "screen"));
    lifecycle_restore(worker->lifecycle);
}
