/* What dialect.c needs from each vendor's translator. */
#pragma once

#include "server/worker/dialect/script.h"

/* How one call went. */
struct outcome {
    const struct scale *scale;
    bool failed, skipped; /* `skipped` follows an earlier call's failure */
    struct error err;
    bool approved;                      /* a person allowed what the vendor flagged */
    json_t *screenshot, *cursor, *page; /* those methods' results, or NULL */
    json_t *notices;                    /* a list of sentences */
};

struct vendor {
    const char *name;
    /* Whether the call has what a result block must echo. */
    bool (*check)(const json_t *call, struct error *err);
    /* The longest side of a screenshot that the vendor takes as it is. NULL for any. */
    int (*image_edge)(const json_t *call, int width, int height);
    int image_bytes; /* so that the screenshots of a long conversation fit in one request */
    const char *(*intent)(const json_t *call); /* may be NULL */
    /* Whether the call has a safety check that its result must acknowledge. May be NULL. */
    bool (*is_flagged)(const json_t *call);
    void (*translate)(struct script *script, json_t *call);
    /* Whether every block holds a screenshot, even a failed call's, and the page's URL. */
    bool shows_screen, shows_page;
    /* NULL if no valid block can be made. */
    json_t *(*block)(const json_t *call, const struct outcome *outcome);
};

extern const struct vendor vendor_anthropic, vendor_openai, vendor_gemini;

/* The media type of the outcome's screenshot. */
const char *outcome_media_type(const struct outcome *outcome);
