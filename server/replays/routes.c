#include "server/replays/routes.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/verify.h"
#include "server/replays/inquiry.h"
#include "server/replays/still.h"
#include "server/server.h"

#include <strings.h>
#include <sys/stat.h>

static bool read_time(const struct inquiry *inquiry, const char *name, int64_t *wall_ms,
                      struct error *err)
{
    const char *text = inquiry_query(inquiry, name);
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

static bool list_replays(struct inquiry *inquiry, struct error *err)
{
    struct search search = {
        .project = inquiry->project,
        .text = inquiry_query(inquiry, "q"),
        .actor = inquiry_query(inquiry, "actor"),
        .type = inquiry_query(inquiry, "type"),
    };
    if (search.type && !is_one_type(search.type))
        return error_set(err, ERROR_BAD_REQUEST,
                         "type must be one event type, or a family such as egress.*");
    if (inquiry_query(inquiry, "label"))
        search.labels = json_object_get(request_queries(inquiry->request), "label");
    return read_time(inquiry, "from", &search.from_ms, err) &&
           read_time(inquiry, "to", &search.to_ms, err) &&
           inquiry_number(inquiry, "cursor", INT64_MAX, &search.cursor, err) &&
           request_list_limit(inquiry->request, &search.limit, err) &&
           inquiry_answer(inquiry, cabinet_search(inquiry->cabinet, inquiry->index, &search, err));
}

static bool list_archive(struct inquiry *inquiry, struct error *err)
{
    struct archive_query query = {inquiry->project, .cursor = inquiry_query(inquiry, "cursor")};
    if (inquiry_query(inquiry, "q") || inquiry_query(inquiry, "actor") ||
        inquiry_query(inquiry, "type") || inquiry_query(inquiry, "label"))
        return error_set(err, ERROR_BAD_REQUEST, "the archive is listed by from and to alone");
    AUTO_VISIT struct visit visit =
        visit_begin(inquiry->replays->archive, inquiry->index, inquiry->deleted);
    return read_time(inquiry, "from", &query.from_ms, err) &&
           read_time(inquiry, "to", &query.to_ms, err) &&
           request_list_limit(inquiry->request, &query.limit, err) &&
           inquiry_answer(inquiry, archive_list(&visit, &query, err));
}

static void on_list_archive(struct server *server, struct request *request)
{
    if (server->replays->archive)
        inquiry_start(server, request, LANE_ARCHIVE, NEEDS_FILE, list_archive);
    else
        respond_error(request,
                      ERROR(ERROR_UNSUPPORTED, "this server has no archive; see "
                                               "--archive-endpoint in deskbox serve --help"));
}

static bool open_playback(struct inquiry *inquiry, struct playback *playback, struct error *err)
{
    return cabinet_read(inquiry->cabinet, inquiry->index, inquiry->project, inquiry->id, playback,
                        err);
}

static bool get_replay(struct inquiry *inquiry, struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {0};
    return open_playback(inquiry, &playback, err) &&
           inquiry_answer(inquiry,
                          cabinet_describe(inquiry->cabinet, inquiry->index, &playback.replay));
}

static bool list_events(struct inquiry *inquiry, struct error *err)
{
    struct event_query query = {
        .types = inquiry_query(inquiry, "type"),
        .actor = inquiry_query(inquiry, "actor"),
    };
    AUTO_PLAYBACK struct playback playback = {0};
    return inquiry_number(inquiry, "cursor", INT64_MAX, &query.after, err) &&
           request_list_limit(inquiry->request, &query.limit, err) &&
           open_playback(inquiry, &playback, err) &&
           inquiry_answer(inquiry, playback_events(&playback, &query, err));
}

static bool list_frames(struct inquiry *inquiry, struct error *err)
{
    int64_t after_ms = -1;
    size_t limit;
    AUTO_PLAYBACK struct playback playback = {0};
    return inquiry_number(inquiry, "cursor", AT_MS_MAX, &after_ms, err) &&
           request_list_limit(inquiry->request, &limit, err) &&
           open_playback(inquiry, &playback, err) &&
           inquiry_answer(inquiry, playback_frames(&playback, after_ms, limit, err));
}

/* Finds the moment that the request names. For a screenshot, `still` gets its options. */
static bool find_moment(struct inquiry *inquiry, struct playback *playback, struct moment *moment,
                        struct still *still, struct error *err)
{
    int64_t seq = -1;
    int64_t at_ms = -1;
    if (!inquiry_number(inquiry, "seq", INT64_MAX, &seq, err) ||
        !inquiry_number(inquiry, "at_ms", AT_MS_MAX, &at_ms, err))
        return false;
    if ((seq < 0) == (at_ms < 0))
        return error_set(err, ERROR_BAD_REQUEST, "give either seq or at_ms");
    if (seq < 0) {
        *moment = playback_moment_at(playback, at_ms);
        return true;
    }

    const char *full = inquiry_query(inquiry, "full");
    if (full && strcasecmp(full, "true") != 0 && strcasecmp(full, "false") != 0)
        return error_set(err, ERROR_BAD_REQUEST, "full must be true or false");
    json_auto_t *event = playback_event(playback, seq, moment, err);
    return event && (!still_is_screenshot(event) || (full && strcasecmp(full, "true") == 0) ||
                     still_from_event(still, event, err));
}

/* The request's format, quality and size take the place of those in `options`. */
static bool choose_image(struct inquiry *inquiry, struct screenshot_options *options,
                         struct error *err)
{
    json_auto_t *wanted = screenshot_options_to_json(options);
    const char *format = inquiry_query(inquiry, "format");
    json_object_set_new(wanted, "format", json_string(format ? format : "png"));
    if (!format || strcasecmp(format, "png") == 0)
        json_object_del(wanted, "quality");

    static const char *const NUMBERS[] = {"quality", "max_edge"};
    for (size_t i = 0; i < ARRAY_SIZE(NUMBERS); i++) {
        int64_t value = -1;
        if (!inquiry_number(inquiry, NUMBERS[i], INT32_MAX, &value, err))
            return false;
        if (value >= 0)
            json_object_set_new(wanted, NUMBERS[i], json_integer(value));
    }
    bool first_encoding = options->first_encoding;
    bool parsed = screenshot_options_parse(options, wanted, err);
    options->first_encoding = first_encoding;
    return parsed;
}

static bool get_frame(struct inquiry *inquiry, struct error *err)
{
    AUTO_PLAYBACK struct playback playback = {0};
    AUTO_FREE struct still *still = NEW(struct still);
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    struct moment moment = {0};
    if (!open_playback(inquiry, &playback, err) ||
        !find_moment(inquiry, &playback, &moment, still, err) ||
        !choose_image(inquiry, &still->options, err) ||
        !playback_seek(&playback, moment, decoder, err))
        return false;

    CLEANUP(screenshot_encoder_free_cleanup)
    struct screenshot_encoder *encoder = screenshot_encoder_new(frame_decoder_picture(decoder));
    struct screenshot shot = {0};
    bool rendered = screenshot_render(encoder, &still->options, &still->cursor, &shot, err);
    inquiry->bytes = shot.bytes;
    inquiry->content_type = screenshot_media_type(still->options.format);
    return rendered;
}

static bool open_file(struct inquiry *inquiry, struct replay *replay, struct error *err)
{
    inquiry->fd = cabinet_find(inquiry->cabinet, inquiry->index, inquiry->project, inquiry->id,
                               true, replay, err);
    return inquiry->fd >= 0;
}

static bool get_file(struct inquiry *inquiry, struct error *err)
{
    struct replay replay;
    struct stat file;
    if (!open_file(inquiry, &replay, err))
        return false;
    if (fstat(inquiry->fd, &file) < 0)
        return error_errno(err, "cannot examine the file");
    inquiry->size = (uint64_t)file.st_size;
    inquiry->content_type = "application/octet-stream";
    inquiry->extension = "replay";
    return true;
}

static bool verify_replay(struct inquiry *inquiry, struct error *err)
{
    struct replay replay;
    enum verdict verdict;
    AUTO_KEY_SET struct key_set keys = keyring_trusted(inquiry->cabinet->keyring);
    return open_file(inquiry, &replay, err) &&
           inquiry_answer(inquiry, replay_verify(inquiry->fd, &keys, inquiry->id, &verdict, err));
}

INQUIRY_HANDLER(list_replays, LANE_QUICK)
INQUIRY_HANDLER(get_replay, LANE_QUICK)
INQUIRY_HANDLER(list_events, LANE_QUICK)
INQUIRY_HANDLER(list_frames, LANE_QUICK)
INQUIRY_HANDLER(get_frame, LANE_QUICK)
INQUIRY_HANDLER(get_file, LANE_QUICK)
INQUIRY_HANDLER(verify_replay, LANE_SLOW)

const struct route replay_routes[] = {
    {"GET", "/v1/replays", ROLES_AUDIT, on_list_replays,
     .summary = "Lists replays, or searches them by q, actor, type, from, to and label"},
    {"GET", "/v1/replays/{id}", ROLES_AUDIT, on_get_replay, .summary = "Describes a replay"},
    {"GET", "/v1/replays/{id}/events", ROLES_AUDIT, on_list_events,
     .summary = "Lists a replay's events, by type and actor"},
    {"GET", "/v1/replays/{id}/frames", ROLES_AUDIT, on_list_frames,
     .summary = "Lists the times at which the screen changed"},
    {"GET", "/v1/replays/{id}/frame", ROLES_AUDIT, on_get_frame,
     .summary = "Gets the screen at a seq or at_ms"},
    {"GET", "/v1/replays/{id}/file", ROLES_AUDIT, on_get_file,
     .summary = "Downloads the replay file"},
    {"GET", "/v1/replays/{id}/verify", ROLES_AUDIT, on_verify_replay,
     .summary = "Checks a replay's hash chain and signatures"},
    {"GET", "/v1/replays/{id}/export", ROLES_AUDIT, export_route,
     .summary = "Exports a replay in the format html, mp4 or jsonl"},
    {"GET", "/v1/replay-archive", ROLES_AUDIT, on_list_archive,
     .summary = "Lists the archived replays of every server, by from and to"},
    {0},
};
