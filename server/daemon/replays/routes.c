#include "server/daemon/replays/routes.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/format/frame_decoder.h"
#include "recorder/store/catalog.h"
#include "recorder/store/playback.h"
#include "recorder/store/search.h"
#include "recorder/store/store.h"
#include "recorder/store/verification.h"
#include "server/daemon/archive/archive.h"
#include "server/daemon/replays/recorded_screenshot.h"
#include "server/daemon/replays/task.h"
#include "server/imaging/screenshot.h"
#include "server/protocol/token.h"

#include <strings.h>
#include <sys/stat.h>

static bool read_time(const struct replay_task *task, const char *name, int64_t *wall_ms,
                      struct error *err)
{
    const char *text = replay_task_query(task, name);
    if (!text)
        return true;
    if (!clock_parse(text, wall_ms))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s must be a date or an RFC 3339 time, as in 2026-01-31T12:00:00Z", name);
    /* A bare date in `to` takes in the whole of that day. */
    if (text_equal(name, "to") && !strchr(text, ':'))
        *wall_ms += 24 * 60 * 60 * 1000 - 1;
    *wall_ms = MAX(*wall_ms, 1);
    return true;
}

static bool is_one_type(const char *type)
{
    size_t length = strspn(type, "abcdefghijklmnopqrstuvwxyz0123456789_.");
    return !type[length] ||
           (text_equal(type + length, "*") && strchr(type, '.') == type + length - 1);
}

bool replay_routes_read_search(const struct replay_task *task, struct search *search,
                               struct error *err)
{
    *search = (struct search){
        .project = task->project,
        .text = replay_task_query(task, "q"),
        .actor = replay_task_query(task, "actor"),
        .actor_part = replay_task_query(task, "actor_contains"),
        .type = replay_task_query(task, "type"),
    };
    if (search->type && !is_one_type(search->type))
        return error_set(err, ERROR_BAD_REQUEST,
                         "type must be one event type, or a family such as egress.*");
    if (replay_task_query(task, "label"))
        search->labels = json_object_get(request_queries(task->request), "label");
    return read_time(task, "from", &search->from_ms, err) &&
           read_time(task, "to", &search->to_ms, err);
}

static bool read_paged_search(const struct replay_task *task, struct search *search,
                              struct error *err)
{
    return replay_routes_read_search(task, search, err) &&
           replay_task_number(task, "cursor", INT64_MAX, &search->cursor, err) &&
           request_list_limit(task->request, &search->limit, err);
}

static bool list_replays(struct replay_task *task, struct error *err)
{
    struct search search;
    return read_paged_search(task, &search, err) &&
           replay_task_answer(task, replay_store_search(task->store, task->index, &search, err));
}

static bool list_archive(struct replay_task *task, struct error *err)
{
    struct archive_query query = {task->project, .cursor = replay_task_query(task, "cursor")};
    if (replay_task_query(task, "q") || replay_task_query(task, "actor") ||
        replay_task_query(task, "type") || replay_task_query(task, "label") ||
        replay_task_query(task, "actor_contains"))
        return error_set(err, ERROR_BAD_REQUEST, "the archive is listed by from and to alone");
    AUTO_ARCHIVE_CLIENT struct archive_client client =
        archive_client_open(task->replays->archive, task->index, task->deleted);
    return read_time(task, "from", &query.from_ms, err) &&
           read_time(task, "to", &query.to_ms, err) &&
           request_list_limit(task->request, &query.limit, err) &&
           replay_task_answer(task, archive_list(&client, &query, err));
}

static void on_list_archive(void *owner, struct request *request)
{
    const struct replays *replays = owner;
    if (replays->archive)
        replay_task_start(owner, request, LANE_ARCHIVE, NEEDS_FILE, list_archive);
    else
        respond_error(request,
                      ERROR(ERROR_UNSUPPORTED, "this server has no archive; see "
                                               "--archive-endpoint in deskbox serve --help"));
}

static bool open_playback(struct replay_task *task, struct playback *playback, struct error *err)
{
    return replay_store_read(task->store, task->index, task->project, task->id, playback, err);
}

static bool get_replay(struct replay_task *task, struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {0};
    return open_playback(task, &playback, err) &&
           replay_task_answer(task,
                              replay_store_describe(task->store, task->index, &playback.replay));
}

static bool list_events(struct replay_task *task, struct error *err)
{
    struct event_query query = {
        .types = replay_task_query(task, "type"),
        .actor = replay_task_query(task, "actor"),
    };
    AUTO_PLAYBACK struct playback playback = {0};
    return replay_task_number(task, "cursor", INT64_MAX, &query.after, err) &&
           request_list_limit(task->request, &query.limit, err) &&
           open_playback(task, &playback, err) &&
           replay_task_answer(task, playback_events(&playback, &query, err));
}

static bool list_hits(struct replay_task *task, struct error *err)
{
    struct search search;
    AUTO_PLAYBACK struct playback playback = {0};
    return read_paged_search(task, &search, err) && open_playback(task, &playback, err) &&
           replay_task_answer(task, search_hits(task->index, &search, &playback.replay, err));
}

static bool list_frames(struct replay_task *task, struct error *err)
{
    int64_t after_ms = -1;
    size_t limit;
    AUTO_PLAYBACK struct playback playback = {0};
    return replay_task_number(task, "cursor", AT_MS_MAX, &after_ms, err) &&
           request_list_limit(task->request, &limit, err) && open_playback(task, &playback, err) &&
           replay_task_answer(task, playback_frames(&playback, after_ms, limit, err));
}

/* Finds the moment that the request names. For a screenshot, `recorded` gets its options. */
static bool find_moment(struct replay_task *task, struct playback *playback, struct moment *moment,
                        struct recorded_screenshot *recorded, struct error *err)
{
    int64_t seq = -1;
    int64_t at_ms = -1;
    if (!replay_task_number(task, "seq", INT64_MAX, &seq, err) ||
        !replay_task_number(task, "at_ms", AT_MS_MAX, &at_ms, err))
        return false;
    if ((seq < 0) == (at_ms < 0))
        return error_set(err, ERROR_BAD_REQUEST, "give either seq or at_ms");
    if (seq < 0) {
        *moment = playback_moment_at(playback, at_ms);
        return true;
    }

    const char *full = replay_task_query(task, "full");
    if (full && strcasecmp(full, "true") != 0 && strcasecmp(full, "false") != 0)
        return error_set(err, ERROR_BAD_REQUEST, "full must be true or false");
    json_auto_t *event = playback_event(playback, seq, moment, err);
    return event && (!recorded_screenshot_is(event) || (full && strcasecmp(full, "true") == 0) ||
                     recorded_screenshot_read(recorded, event, err));
}

/* The request's format, quality and size take the place of those in `options`. */
static bool choose_image(struct replay_task *task, struct screenshot_options *options,
                         struct error *err)
{
    json_auto_t *wanted = screenshot_options_to_json(options);
    const char *format = replay_task_query(task, "format");
    json_object_set_new(wanted, "format", json_string(format ? format : "png"));
    if (!format || strcasecmp(format, "png") == 0)
        json_object_del(wanted, "quality");

    static const char *const NUMBERS[] = {"quality", "max_edge"};
    for (size_t i = 0; i < ARRAY_SIZE(NUMBERS); i++) {
        int64_t value = -1;
        if (!replay_task_number(task, NUMBERS[i], INT32_MAX, &value, err))
            return false;
        if (value >= 0)
            json_object_set_new(wanted, NUMBERS[i], json_integer(value));
    }
    bool first_encoding = options->first_encoding;
    bool parsed = screenshot_options_parse(options, wanted, err);
    options->first_encoding = first_encoding;
    return parsed;
}

static bool get_frame(struct replay_task *task, struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {0};
    AUTO_FREE struct recorded_screenshot *recorded = NEW(struct recorded_screenshot);
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    struct moment moment = {0};
    if (!open_playback(task, &playback, err) ||
        !find_moment(task, &playback, &moment, recorded, err) ||
        !choose_image(task, &recorded->options, err) ||
        !playback_seek(&playback, moment, decoder, err))
        return false;

    CLEANUP(screenshot_encoder_free_cleanup)
    struct screenshot_encoder *encoder = screenshot_encoder_new(frame_decoder_picture(decoder));
    struct screenshot shot = {0};
    bool rendered = screenshot_render(encoder, &recorded->options, &recorded->cursor, &shot, err);
    task->bytes = shot.bytes;
    task->content_type = screenshot_media_type(recorded->options.format);
    return rendered;
}

static bool open_file(struct replay_task *task, struct replay *replay, struct error *err)
{
    task->fd = replay_task_find(task, replay, err);
    return task->fd >= 0;
}

static bool get_file(struct replay_task *task, struct error *err)
{
    struct replay replay;
    struct stat file;
    if (!open_file(task, &replay, err))
        return false;
    if (fstat(task->fd, &file) < 0)
        return error_errno(err, "cannot examine the file");
    task->size = (uint64_t)file.st_size;
    task->content_type = "application/octet-stream";
    task->extension = "replay";
    return true;
}

static bool verify_replay(struct replay_task *task, struct error *err)
{
    struct replay replay;
    enum verdict verdict;
    return open_file(task, &replay, err) &&
           replay_task_answer(
               task, verification_run(task->store, task->index, task->fd, &replay, &verdict, err));
}

TASK_HANDLER(list_replays, LANE_QUICK)
TASK_HANDLER(get_replay, LANE_QUICK)
TASK_HANDLER(list_events, LANE_QUICK)
TASK_HANDLER(list_hits, LANE_QUICK)
TASK_HANDLER(list_frames, LANE_QUICK)
TASK_HANDLER(get_frame, LANE_QUICK)
TASK_HANDLER(get_file, LANE_QUICK)
TASK_HANDLER(verify_replay, LANE_SLOW)

const struct route replay_routes[] = {
    {"GET", "/v1/replays", ROLES_AUDIT, on_list_replays,
     .summary =
         "Lists replays, or searches them by q, actor, actor_contains, type, from, to and label"},
    {"GET", "/v1/replays/{id}", ROLES_AUDIT, on_get_replay, .summary = "Describes a replay"},
    {"GET", "/v1/replays/{id}/events", ROLES_AUDIT, on_list_events,
     .summary = "Lists a replay's events, by type and actor"},
    {"GET", "/v1/replays/{id}/hits", ROLES_AUDIT, on_list_hits,
     .summary = "Lists all of a search's hits in one replay"},
    {"GET", "/v1/replays/{id}/frames", ROLES_AUDIT, on_list_frames,
     .summary = "Lists the times at which the screen changed"},
    {"GET", "/v1/replays/{id}/frame", ROLES_AUDIT, on_get_frame,
     .summary = "Gets the screen at a seq or at_ms"},
    {"GET", "/v1/replays/{id}/file", ROLES_AUDIT, on_get_file,
     .summary = "Downloads the replay file"},
    {"GET", "/v1/replays/{id}/verify", ROLES_AUDIT, on_verify_replay,
     .summary = "Checks a replay's hash chain and signatures"},
    {"GET", "/v1/replays/{id}/export", ROLES_AUDIT | ROLE_AGENT, export_route,
     .summary =
         "Exports a replay in the format html, mp4, jsonl or tar; for an agent, its own as jsonl"},
    {"GET", "/v1/replay-export", ROLES_AUDIT, export_search_route,
     .summary = "Exports the replays that a search finds, as a tar file that verifies offline"},
    {"GET", "/v1/replay-archive", ROLES_AUDIT, on_list_archive,
     .summary = "Lists the archived replays of every server, by from and to"},
    {0},
};
