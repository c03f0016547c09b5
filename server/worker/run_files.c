/* The guest's files. Contents go between an HTTP client and the guest at the slower one's pace, and
 * the call's result, and so the replay, has the hash of what crossed. */
#include "common/crypto.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/worker/call.h"
#include "server/worker/gate.h"
#include "server/worker/runs.h"

#include <inttypes.h>

#define WATCH_ID_SIZE 17
#define OLD_GUEST "this session comes from a snapshot whose guest is too old for that; use `exec`"

/* Reading as root would get around a policy that closes the shell or confirms its commands. */
static bool check_root(const struct call *call, struct error *err)
{
    const struct policy *policy = call->worker->policy;
    if (!call_may_be_root(call, err))
        return false;
    if (!(call->method->flags & METHOD_AS_EXEC) && policy_confirms(policy, "exec"))
        return error_set(err, ERROR_POLICY_DENIED,
                         "the policy confirms \"exec\", so read as root with a command");
    return gate_policy_allows(policy, METHOD_SHELL, err);
}

static void on_answer(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    bool lists = text_equal(call->method->name, "file_list");
    bool old = err ? err->code == ERROR_UNSUPPORTED : lists && !json_object_get(result, "owner");
    call_on_result(call, result, old ? ERROR(ERROR_UNSUPPORTED, OLD_GUEST) : err);
}

static void on_probed(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    AUTO_FREE run_fn **run = STEAL(call->state);
    if (err)
        on_answer(call, NULL, err);
    else
        (*run)(call);
}

/* A guest that lacks `file_stat` would ignore `user` and `within`. */
static void run_as_user(struct call *call, run_fn *run)
{
    static const struct stream_ops OPS = {.on_close = on_probed};
    struct error err;
    bool as_root = text_equal(json_get_string(call->params, "user", NULL), "root");
    if (!as_root && !json_object_get(call->params, "within")) {
        run(call);
    } else if (as_root && !check_root(call, &err)) {
        call_fail(call, &err);
    } else {
        json_auto_t *top = json_pack("{ss}", "path", "/");
        call->state = NEW(run_fn *);
        call->free_state = free;
        *(run_fn **)call->state = run;
        call_guest(call, "file_stat", top, &OPS);
    }
}

static void start_op(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_answer};
    json_auto_t *params = json_copy(call->params);
    if (text_equal(call->method->name, "watch_read"))
        json_object_set_new(params, "may_be_root",
                            json_boolean(check_root(call, &(struct error){0})));
    call_guest(call, call->method->name, params, &OPS);
}

void run_file_op(struct call *call)
{
    run_as_user(call, start_op);
}

void run_watch_open(struct call *call)
{
    char id[WATCH_ID_SIZE];
    crypto_random_name(id, sizeof(id));
    json_replace(&call->params, json_copy(call->params));
    json_object_set_new(call->params, "watch", json_string(id));
    run_file_op(call);
}

struct transfer {
    EVP_MD_CTX *hash;
    uint64_t size;
    bool ended;
};

static void transfer_free(void *state)
{
    struct transfer *transfer = state;
    EVP_MD_CTX_free(transfer->hash);
    free(transfer);
}

static void transfer_start(struct call *call, const char *op, const struct stream_ops *ops,
                           void (*on_flow)(struct call *call))
{
    struct transfer *transfer = NEW(struct transfer);
    transfer->hash = crypto_sha256_start();
    call->state = transfer;
    call->free_state = transfer_free;
    call->on_flow = on_flow;
    call_guest(call, op, call->params, ops);
}

static void transfer_count(struct transfer *transfer, const void *data, size_t size)
{
    EVP_DigestUpdate(transfer->hash, data, size);
    transfer->size += size;
}

static void on_transferred(void *owner, json_t *answer, const struct error *err)
{
    struct call *call = owner;
    struct transfer *transfer = call->state;
    const char *path = json_get_string(answer, "path", json_get_string(call->params, "path", ""));
    json_auto_t *result = json_pack("{ss sI ss}", "path", path, "size", (json_int_t)transfer->size,
                                    "sha256", crypto_sha256_finish(transfer->hash).text);
    call_on_result(call, result, err);
}

static void answer_with_file(struct call *call)
{
    const char *path = json_get_string(call->params, "path", "");
    const char *slash = strrchr(path, '/');
    if (!call->raw_io->answered)
        raw_io_answer(call->raw_io, json_pack("{ss}", "attachment", slash ? slash + 1 : path));
}

static void pace_guest(struct call *call)
{
    if (stream_congested(call->raw_io->stream))
        stream_pause(call->guest);
    else
        stream_resume(call->guest);
}

static bool check_size(const struct call *call, uint64_t size, struct error *err)
{
    uint64_t most = (uint64_t)call->worker->limits.file_bytes;
    return size <= most || error_set(err, ERROR_TOO_LARGE,
                                     "the file is over %" PRIu64 " bytes (limit file_bytes)", most);
}

static void on_contents(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct call *call = owner;
    struct transfer *transfer = call->state;
    transfer_count(transfer, data, size);
    struct error err;
    if (!check_size(call, transfer->size, &err)) {
        call_fail(call, &err);
        return;
    }
    answer_with_file(call);
    stream_write(call->raw_io->stream, data, size);
    pace_guest(call);
}

static void on_contents_end(void *owner, json_t *answer, const struct error *err)
{
    if (!err)
        answer_with_file(owner);
    on_transferred(owner, answer, err);
}

static void on_listing(void *owner, json_t *entry, const struct error *err)
{
    static const struct stream_ops OPS = {
        .on_data = on_contents, .on_close = on_contents_end, .bulk = true};
    struct error refusal;
    if (err || text_equal(json_get_string(entry, "type", NULL), "folder"))
        call_on_result(owner, entry, err);
    else if (!check_size(owner, (uint64_t)json_get_integer(entry, "size", 0), &refusal))
        call_on_result(owner, NULL, &refusal);
    else
        transfer_start(owner, "file_get", &OPS, pace_guest);
}

static void start_get(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_listing};
    call_guest(call, "file_list", call->params, &OPS);
}

void run_file_get(struct call *call)
{
    run_as_user(call, start_get);
}

static void feed_guest(struct call *call)
{
    struct transfer *transfer = call->state;
    struct raw_io *raw_io = call->raw_io;
    struct error err;
    if (!check_size(call, transfer->size + raw_io->input.length, &err)) {
        call_fail(call, &err);
        return;
    }
    if (raw_io->input.length) {
        transfer_count(transfer, raw_io->input.data, raw_io->input.length);
        stream_write(call->guest, raw_io->input.data, raw_io->input.length);
        buffer_clear(&raw_io->input);
    }
    if (raw_io->input_ended && !transfer->ended)
        stream_end(call->guest);
    transfer->ended = raw_io->input_ended;
    if (stream_congested(call->guest))
        stream_pause(raw_io->stream);
    else
        stream_resume(raw_io->stream);
}

static void on_guest_drain(void *owner)
{
    feed_guest(owner);
}

static void start_put(struct call *call)
{
    static const struct stream_ops OPS = {
        .on_drain = on_guest_drain, .on_close = on_transferred, .bulk = true};
    transfer_start(call, "file_put", &OPS, feed_guest);
    feed_guest(call);
}

void run_file_put(struct call *call)
{
    run_as_user(call, start_put);
}
