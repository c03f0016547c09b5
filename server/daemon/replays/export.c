#include "server/daemon/replays/export.h"

#include "common/file.h"
#include "common/reader.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/format/frame_encoder.h"
#include "recorder/format/verify.h"
#include "recorder/store/annotations.h"
#include "server/imaging/screenshot.h"
#include "server/protocol/visibility.h"

#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WRITE_FROM (256 * KIB)
#define CHECK_EVERY_RECORDS 64

struct pass {
    struct exporter exporter;
    const struct export_job *job;
    const struct export_format *format;
    struct scanner scanner;
    int64_t started_ms, at_ms;
};

const struct export_format *export_format_named(const char *name)
{
    static const struct export_format *const FORMATS[] = {&export_html, &export_mp4, &export_jsonl};
    for (size_t i = 0; name && i < ARRAY_SIZE(FORMATS); i++)
        if (strcasecmp(name, FORMATS[i]->name) == 0)
            return FORMATS[i];
    return NULL;
}

/* The result shares a disk with the replays of running sessions, which come first. */
bool export_has_room(const struct export_job *job, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(job->fd, &disk) < 0)
        return error_errno(err, "cannot examine the disk");
    return disk.f_bavail >= disk.f_blocks / 100 * job->free_disk_percent ||
           error_set(err, ERROR_AT_CAPACITY,
                     "the server's disk is too full for an export (limit free_disk_percent)");
}

bool export_goes_on(const struct export_job *job, struct error *err)
{
    return (!*job->cancelled && !job->store->stopping) ||
           error_set(err, ERROR_CANCELLED, "the export was cancelled");
}

static bool flush(struct pass *pass, struct error *err)
{
    struct exporter *exporter = &pass->exporter;
    struct stat file;
    if (!file_write_all(exporter->fd, exporter->output.data, exporter->output.length) ||
        fstat(exporter->fd, &file) < 0)
        return error_errno(err, "cannot write the export");
    buffer_clear(&exporter->output);
    if ((uint64_t)file.st_size > LIMIT_FILE)
        return error_set(err, ERROR_TOO_LARGE,
                         "the export passes 2 GiB; download the replay file instead");
    return export_has_room(pass->job, err);
}

static bool pass_time(struct pass *pass, struct error *err)
{
    return !pass->format->on_time || !frame_decoder_picture(pass->exporter.frames)->pixels ||
           pass->format->on_time(&pass->exporter, pass->at_ms, err);
}

/* Shows a black screen in place of an erased frame and the deltas that follow it. */
static bool apply_black_frame(struct frame_decoder *frames, const json_t *replay, struct error *err)
{
    const struct picture *last = frame_decoder_picture(frames);
    int64_t width = last->pixels ? last->width : json_get_integer(replay, "width", 1);
    int64_t height = last->pixels ? last->height : json_get_integer(replay, "height", 1);
    CLEANUP(picture_free) struct picture black = {0};
    picture_resize(&black, (int)MAX(1, MIN(width, LIMIT_SCREEN_WIDTH)),
                   (int)MAX(1, MIN(height, LIMIT_SCREEN_HEIGHT)));
    struct frame_encoder *encoder = frame_encoder_new();
    AUTO_BUFFER struct buffer content = {0};
    enum record_kind kind;
    frame_encoder_encode(encoder, &black, &content, &kind);
    frame_encoder_free(encoder);
    return frame_decoder_apply(frames, kind, span_of(&content), err);
}

static bool apply_frame(struct pass *pass, struct error *err)
{
    const struct scanner *scanner = &pass->scanner;
    struct exporter *exporter = &pass->exporter;
    exporter->screen_is_erased = scanner->is_erased;
    if (scanner->is_erased)
        return apply_black_frame(exporter->frames, exporter->replay, err);
    return frame_decoder_apply(exporter->frames, scanner->record.kind,
                               record_content(&scanner->record, scanner->body), err);
}

static bool pass_frame(struct pass *pass, struct error *err)
{
    const struct record *record = &pass->scanner.record;
    bool is_erased = pass->scanner.is_erased;
    if (is_erased && pass->exporter.screen_is_erased && record->kind == RECORD_DELTA)
        return true;
    return pass_time(pass, err) && apply_frame(pass, err) &&
           (!pass->format->on_frame ||
            pass->format->on_frame(&pass->exporter, pass->at_ms,
                                   is_erased || record->kind == RECORD_KEYFRAME, err));
}

/* An agent gets what its sockets would have sent it. Of the notes it gets only agents' annotations,
 * since the others have its reviewers' words. */
static json_t *as_shown_to_agent(json_t *event)
{
    const char *type = json_get_string(event, "type", "");
    bool is_hidden = text_after(type, EVENT_NOTE_PREFIX) &&
                     !(text_equal(type, EVENT_ANNOTATED) && annotation_is_an_agents(event));
    return is_hidden ? NULL : visibility_of_event(ROLE_AGENT, event);
}

static bool pass_event(struct pass *pass, struct error *err)
{
    const struct scanner *scanner = &pass->scanner;
    json_auto_t *event =
        playback_present(pass->started_ms, scanner->record.seq, scanner->record.time_ms,
                         scanner->json ? scanner->json : scanner_erasure(scanner));
    if (pass->job->is_for_agent)
        json_replace(&event, as_shown_to_agent(event));
    return !event || !pass->format->on_event || pass->format->on_event(&pass->exporter, event, err);
}

static bool pass_record(struct pass *pass, struct error *err)
{
    const struct record *record = &pass->scanner.record;
    if (record->kind == RECORD_HEADER)
        pass->started_ms = record->time_ms;
    if (record->kind != RECORD_NOTE)
        pass->at_ms = record->time_ms - pass->started_ms;
    if ((record_is_frame(record->kind) && !pass_frame(pass, err)) ||
        (record_is_event(record->kind) && !pass_event(pass, err)))
        return false;
    bool is_due = pass->exporter.output.length >= WRITE_FROM ||
                  record->before.records % CHECK_EVERY_RECORDS == 0;
    return !is_due || flush(pass, err);
}

static bool measure_frames(struct exporter *exporter, const struct export_job *job, int source,
                           struct error *err)
{
    AUTO_SCANNER struct scanner scanner = scanner_of(source, NULL);
    int64_t width = json_get_integer(exporter->replay, "width", 1);
    int64_t height = json_get_integer(exporter->replay, "height", 1);
    for (int64_t left = json_get_integer(exporter->verification, "records", 0);
         left && scanner_next(&scanner, err) == SCAN_RECORD; left--) {
        if (!export_goes_on(job, err))
            return false;
        if (scanner.record.kind != RECORD_KEYFRAME || scanner.is_erased)
            continue;
        struct span content = record_content(&scanner.record, scanner.body);
        struct reader reader = reader_of(content.data, content.size);
        uint16_t frame_width = reader_u16(&reader);
        uint16_t frame_height = reader_u16(&reader);
        width = MAX(width, frame_width);
        height = MAX(height, frame_height);
    }
    exporter->most_width = (int)MIN(width, LIMIT_SCREEN_WIDTH);
    exporter->most_height = (int)MIN(height, LIMIT_SCREEN_HEIGHT);
    return true;
}

static bool pass_all(struct pass *pass, struct error *err)
{
    const struct export_format *format = pass->format;
    if (format->begin && !format->begin(&pass->exporter, err))
        return false;
    /* A running session's replay goes on; the export stops where the verification did. */
    for (int64_t left = json_get_integer(pass->exporter.verification, "records", 0); left; left--) {
        if (!export_goes_on(pass->job, err))
            return false;
        if (scanner_next(&pass->scanner, err) != SCAN_RECORD)
            return error_set(err, ERROR_WRONG_STATE, "the replay changed meanwhile; try again");
        if (!pass_record(pass, err))
            return false;
    }
    return pass_time(pass, err) && (!format->end || format->end(&pass->exporter, err)) &&
           flush(pass, err);
}

int export_create_file(const struct replay_store *store, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/export-XXXXXX", store->path);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        error_errno(err, "cannot create the export");
    else
        unlink(path);
    return fd;
}

/* Leaves out what reviewers and legal holds have added. */
static json_t *description_for_agent(const json_t *replay)
{
    json_auto_t *hidden = catalog_unannotated();
    json_t *shown = json_deep_copy(replay), *value;
    const char *name;
    json_object_foreach(hidden, name, value)
        json_object_del(shown, name);
    json_object_del(shown, "holds");
    json_object_del(shown, "hold");
    return shown;
}

bool export_run(const struct export_job *job, int source, const json_t *replay,
                const json_t *verification, struct error *err)
{
    if (text_equal(json_get_string(verification, "verdict", NULL), verdict_name(VERDICT_ALTERED)))
        return error_set(err, ERROR_WRONG_STATE, "the replay is altered: %s",
                         json_get_string(verification, "message", ""));

    const struct export_format *format = job->format;
    json_auto_t *reduced = job->is_for_agent ? description_for_agent(replay) : NULL;
    struct pass pass = {
        .exporter = {reduced ? reduced : replay, verification, frame_decoder_new(),
                     .is_for_agent = job->is_for_agent, .fd = job->fd},
        .job = job,
        .format = format,
        .scanner = scanner_of(source, NULL),
    };
    pass.exporter.encoder = screenshot_encoder_new(frame_decoder_picture(pass.exporter.frames));
    bool done = (!format->of_one_size || measure_frames(&pass.exporter, job, source, err)) &&
                pass_all(&pass, err);
    if (format->release)
        format->release(&pass.exporter);
    screenshot_encoder_free(pass.exporter.encoder);
    frame_decoder_free(pass.exporter.frames);
    buffer_free(&pass.exporter.output);
    scanner_free(&pass.scanner);
    return done;
}
