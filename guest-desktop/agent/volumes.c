#include "guest-desktop/agent/volumes.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "guest-desktop/agent/pipe.h"

#include <fcntl.h>
#include <unistd.h>

/* The script that packs and unpacks a folder, on its standard output and input. */
#define PACKER "/usr/libexec/deskbox/volume"
/* Its exit code, which is tar's, when a file changed while it was read. */
#define PACKER_FILES_CHANGED 1
#define COMPLAINT_MAX 300
#define IN_FLIGHT MIB

/* It lasts until both its stream and its packer have gone. */
struct transfer {
    struct volumes *volumes;
    struct stream *stream;
    char *action, *path;
    bool as_root, read_only, saving;
    struct freezer_halt halt;

    struct child packer;
    int exit_code; /* -1 until it has exited */
    struct pipe *archive, *errors;
    struct buffer complaint;
    bool queued; /* the pipe has yet to take some of the archive */
    bool ended;  /* all of the archive has come, from the host or from the packer */
};

static void transfer_release(struct transfer *transfer)
{
    transfer->stream = NULL;
    pipe_free(STEAL(transfer->archive));
    pipe_free(STEAL(transfer->errors));
    freezer_release(&transfer->halt);
    child_kill(&transfer->packer);
    if (transfer->packer.pid != 0)
        return;
    buffer_free(&transfer->complaint);
    free(transfer->action);
    free(transfer->path);
    free(transfer);
}

static void transfer_fail(struct transfer *transfer, const struct error *err)
{
    stream_fail(transfer->stream, err);
    transfer_release(transfer);
}

static void report_exit(struct transfer *transfer)
{
    pipe_collect(transfer->errors);
    AUTO_FREE char *line = xstrdup(buffer_text(&transfer->complaint));
    line[strcspn(line, "\n")] = '\0';
    text_make_printable(line);
    if (transfer->saving && transfer->exit_code == PACKER_FILES_CHANGED &&
        text_after(line, "tar: "))
        transfer_fail(transfer, ERROR(ERROR_CONFLICT, "its files kept changing (%s)", line));
    else if (*line)
        transfer_fail(transfer, ERROR(ERROR_GUEST_FAILED, "%s", line));
    else
        transfer_fail(transfer,
                      ERROR(ERROR_GUEST_FAILED, "tar ended with exit code %d%s",
                            transfer->exit_code, transfer->saving ? "" : "; the disk may be full"));
}

/* tar may be content with part of an archive, so only the stream's end says that it was whole. */
static void transfer_advance(struct transfer *transfer)
{
    struct volumes *volumes = transfer->volumes;
    if (transfer->ended && !transfer->queued)
        pipe_free(STEAL(transfer->archive));
    if (transfer->exit_code > 0) {
        report_exit(transfer);
    } else if (transfer->exit_code == 0 && transfer->ended) {
        if (!transfer->saving)
            json_object_set_new(volumes->restored, transfer->path, json_true());
        stream_close(transfer->stream, NULL);
        transfer_release(transfer);
    }
}

static void on_exit_of_packer(void *owner, int exit_code)
{
    struct transfer *transfer = owner;
    transfer->exit_code = exit_code;
    if (!transfer->stream) {
        transfer_release(transfer);
        return;
    }
    freezer_release(&transfer->halt);
    if (!transfer->saving) {
        pipe_free(STEAL(transfer->archive));
        stream_resume(transfer->stream);
    }
    transfer_advance(transfer);
}

static void on_complaint(void *owner, const uint8_t *data, size_t size)
{
    struct buffer *complaint = &((struct transfer *)owner)->complaint;
    buffer_append(complaint, data, MIN(size, COMPLAINT_MAX - complaint->length));
}

static void on_end(void *owner)
{
    struct transfer *transfer = owner;
    transfer->ended = true;
    transfer_advance(transfer);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    transfer_release(owner);
}

static void on_packed(void *owner, const uint8_t *data, size_t size)
{
    struct transfer *transfer = owner;
    stream_write(transfer->stream, data, size);
    pipe_set_paused(transfer->archive, stream_congested(transfer->stream));
}

static void on_stream_drain(void *owner)
{
    pipe_set_paused(((struct transfer *)owner)->archive, false);
}

static void on_archive(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct transfer *transfer = owner;
    if (transfer->archive && (transfer->queued = !pipe_write(transfer->archive, data, size)))
        stream_pause(transfer->stream);
}

static void on_pipe_drain(void *owner)
{
    struct transfer *transfer = owner;
    transfer->queued = false;
    stream_resume(transfer->stream);
    transfer_advance(transfer);
}

static void start_packer(void *owner)
{
    static const struct pipe_ops PACKING = {.on_data = on_packed, .on_end = on_end};
    static const struct pipe_ops UNPACKING = {.on_drain = on_pipe_drain};
    static const struct pipe_ops ERRORS = {.on_data = on_complaint};
    struct transfer *transfer = owner;
    struct reaper *reaper = transfer->volumes->reaper;
    bool saving = transfer->saving;
    char *const argv[] = {PACKER,
                          transfer->action,
                          transfer->path,
                          transfer->as_root ? "root" : "user",
                          transfer->read_only ? "ro" : "rw",
                          NULL};
    int archive[2] = {-1, -1}, errors[2] = {-1, -1};
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool piped = pipe2(archive, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0;
    AUTO_CLOSE int ours = archive[!saving], theirs = archive[saving];
    AUTO_CLOSE int heard = errors[0], said = errors[1];
    struct launch launch = {&account_root, argv, account_root.environment,
                            .fds = {saving ? null : theirs, saving ? theirs : null, said},
                            .fd_count = 3};
    if (!piped || !child_launch(&transfer->packer, reaper, &launch)) {
        transfer_fail(transfer, ERROR(ERROR_GUEST_FAILED, "cannot start " PACKER));
        return;
    }
    fcntl(ours, F_SETPIPE_SZ, (int)IN_FLIGHT);
    transfer->errors = pipe_new(reaper->signal.loop, fd_steal(&heard), &ERRORS, transfer);
    transfer->archive =
        pipe_new(reaper->signal.loop, fd_steal(&ours), saving ? &PACKING : &UNPACKING, transfer);
    pipe_set_paused(transfer->archive, !saving);
}

void volumes_accept(struct volumes *volumes, struct stream *stream, const json_t *head)
{
    static const struct stream_ops SAVING = {
        .on_drain = on_stream_drain, .on_close = on_close, .bulk = true};
    static const struct stream_ops RESTORING = {
        .on_data = on_archive, .on_end = on_end, .on_close = on_close};
    const char *action = json_get_string(head, "action", "");
    const char *path = json_get_string(head, "path", "");
    bool saving = text_equal(action, "save");
    /* A folder that lacks the volume's files must not take their place. */
    if (saving && !json_object_get(volumes->restored, path)) {
        stream_fail(stream, ERROR(ERROR_WRONG_STATE, "the guest had not been given it"));
        return;
    }
    struct transfer *transfer = NEW(struct transfer);
    *transfer = (struct transfer){
        .volumes = volumes,
        .stream = stream,
        .action = xstrdup(action),
        .path = xstrdup(path),
        .as_root = json_get_boolean(head, "sudo", false),
        .read_only = json_get_boolean(head, "read_only", false),
        .saving = saving,
        .halt = {.on_halted = start_packer, .owner = transfer},
        .packer = {.on_exit = on_exit_of_packer, .owner = transfer},
        .exit_code = -1,
        .ended = text_equal(action, "create"),
    };
    stream_accept(stream, saving ? &SAVING : &RESTORING, transfer);
    if (saving) {
        freezer_halt(volumes->freezer, &transfer->halt);
        return;
    }
    volumes->restored = volumes->restored ?: json_object();
    json_object_del(volumes->restored, path);
    stream_widen(stream, IN_FLIGHT);
    start_packer(transfer);
}
