/* Turns a replay into a file for use elsewhere. One pass checks each record, decodes the frames and
 * feeds both to the format, in constant memory. This blocks. */
#pragma once

#include "recorder/store/store.h"

struct exporter {
    const json_t *replay;         /* as the API describes it */
    const json_t *verification;   /* as the verify route gives it */
    struct frame_decoder *frames; /* holds the screen as of the last frame */
    bool screen_is_erased;        /* and so black */
    struct screenshot_encoder *encoder;
    int most_width, most_height; /* of its frames, for a format that is `of_one_size` */
    bool is_for_agent;
    int fd;               /* the result */
    struct buffer output; /* what is appended here is written to `fd` */
    void *state;          /* the format's own */
};

/* Any of the steps may be NULL. */
struct export_format {
    const char *name; /* and the file name's extension */
    const char *content_type;
    bool of_one_size; /* which it must know as it begins, so the file is read once more */
    bool (*begin)(struct exporter *exporter, struct error *err);
    bool (*on_event)(struct exporter *exporter, json_t *event, struct error *err);
    /* The screen in `frames` is shown until `at_ms`: a new frame follows, or the end. */
    bool (*on_time)(struct exporter *exporter, int64_t at_ms, struct error *err);
    bool (*on_frame)(struct exporter *exporter, int64_t at_ms, bool is_key, struct error *err);
    bool (*end)(struct exporter *exporter, struct error *err);
    /* Comes last, however the export went. */
    void (*release)(struct exporter *exporter);
};

extern const struct export_format export_html, export_jsonl, export_mp4;

/* One export that is to be made. */
struct export_job {
    const struct export_format *format;
    struct replay_store *store;
    int fd;                     /* the result is appended to it */
    unsigned free_disk_percent; /* which the result leaves free */
    const atomic_bool *cancelled;
    bool is_for_agent; /* it has only what an agent is shown */
};

/* NULL if there is none of that name. */
const struct export_format *export_format_named(const char *name);
/* Returns a nameless file for a result, or -1. */
int export_create_file(const struct replay_store *store, struct error *err);
bool export_has_room(const struct export_job *job, struct error *err);
bool export_goes_on(const struct export_job *job, struct error *err);
/* `verification` is that of the file `source`. An altered replay is refused before anything is
 * written. */
bool export_run(const struct export_job *job, int source, const json_t *replay,
                const json_t *verification, struct error *err);
