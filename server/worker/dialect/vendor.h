/* What dialect.c needs from each vendor's translator, and from each of that vendor's tools. */
#pragma once

#include "server/worker/dialect/script.h"

/* How one call went. */
struct outcome {
    const struct scale *scale;
    const struct options *options;
    bool failed, skipped; /* `skipped` follows an earlier call's failure */
    struct error err;
    bool approved;                      /* a person allowed what the vendor flagged */
    json_t *results;                    /* [{method, result}] of the steps that succeeded */
    json_t *screenshot, *cursor, *page; /* those methods' results, or NULL */
    json_t *notices;                    /* a list of sentences */
};

struct tool {
    /* Whether a failure skips this tool's later calls in the turn. Other tools' calls still run. */
    bool stops_at_failure;
    /* The longest side of a screenshot that the tool takes as it is. NULL for any. */
    int (*image_edge)(const json_t *call, int width, int height);
    void (*translate)(struct script *script, json_t *call);
    /* Adds the steps that the block needs even after a failure. May be NULL. */
    void (*report)(struct script *script, const json_t *call, const struct outcome *outcome);
    /* Whether `observe` adds a screenshot to the last of its calls. */
    bool observes;
    bool hides_errors; /* its block has no place for one */
    /* NULL if no valid block can be made. */
    json_t *(*block)(const json_t *call, const struct outcome *outcome);
};

struct vendor {
    const char *name;
    const char
        *list; /* the field of the model's message that holds its calls, among other things */
    /* False for text, thinking and whatever else needs no answer. */
    bool (*is_call)(const json_t *item);
    /* Whether the call has what a result block must echo. */
    bool (*check)(const json_t *call, struct error *err);
    /* NULL for a tool that is not ours. */
    const struct tool *(*find_tool)(const json_t *call);
    const struct tool *unknown_tool; /* refuses such a call in `calls`; may be NULL */
    int image_bytes; /* so that the screenshots of a long conversation fit in one request */
    const char *(*intent)(const json_t *call); /* may be NULL */
    /* Whether the call has a safety check that its result must acknowledge. May be NULL. */
    bool (*is_flagged)(const json_t *call);
};

extern const struct vendor vendor_anthropic, vendor_openai, vendor_gemini;

/* The call's last result of that method, or NULL. */
json_t *outcome_result(const struct outcome *outcome, const char *method);
/* The media type of the outcome's screenshot. */
const char *outcome_media_type(const struct outcome *outcome);
