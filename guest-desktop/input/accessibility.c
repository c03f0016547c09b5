#include "guest-desktop/input/accessibility.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/timer.h"
#include "guest-desktop/input/input.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#define OUTPUT_MAX (2 * MIB)
#define READ_SIZE (64 * KIB)

struct query {
    struct stream *stream;
    uv_pipe_t *pipe;
    struct timer deadline;
    struct buffer output;
};

/* A helper that is still running ends when it writes, or by its alarm. */
static void query_free(struct query *query)
{
    handle_free(query->pipe);
    timer_free(&query->deadline);
    buffer_free(&query->output);
    free(query);
}

static void answer(void *owner)
{
    struct query *query = owner;
    struct error err;
    json_t *result = json_parse(query->output.data, query->output.length, &err);
    if (json_is_object(result))
        stream_close(query->stream, STEAL(result));
    else
        stream_fail(query->stream,
                    ERROR(ERROR_GUEST_FAILED, "the focused program's accessibility tree cannot be "
                                              "read; take a screenshot instead"));
    json_decref(result);
    query_free(query);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    struct query *query = handle->data;
    *room = uv_buf_init((char *)buffer_reserve(&query->output, READ_SIZE), READ_SIZE);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    struct query *query = pipe->data;
    if (size > 0)
        query->output.length += (size_t)size;
    if (size < 0 || query->output.length > OUTPUT_MAX)
        answer(query);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    query_free(owner);
}

/* Returns the helper's output. */
static int spawn_helper(char *const *environment, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_errno(err, "cannot make a pipe");
        return -1;
    }
    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];

    char *argv[] = {"deskbox-guest", INPUT_ACCESSIBILITY_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, writing, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int failure = posix_spawn(NULL, "/proc/self/exe", &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (!failure)
        return fd_steal(&reading);
    errno = failure;
    error_errno(err, "cannot start the accessibility helper");
    return -1;
}

void accessibility_start(uv_loop_t *loop, struct stream *stream, char *const *environment)
{
    static const struct stream_ops OPS = {.on_close = on_close};
    struct error err;
    int output = spawn_helper(environment, &err);
    if (output < 0) {
        stream_fail(stream, &err);
        return;
    }

    struct query *query = NEW(struct query);
    query->stream = stream;
    query->pipe = NEW(uv_pipe_t);
    uv_pipe_init(loop, query->pipe, 0);
    query->pipe->data = query;
    uv_pipe_open(query->pipe, output);
    uv_read_start((uv_stream_t *)query->pipe, on_allocate, on_read);
    timer_init(&query->deadline, loop, answer, query);
    timer_start(&query->deadline, ACCESSIBILITY_TIMEOUT_S * (uint64_t)1000);
    stream_accept(stream, &OPS, query);
}
