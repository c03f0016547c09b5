/* Works out which events of one replay hold a text, whole or in pieces. No I/O happens here. */
#pragma once

#include "common/json.h"
#include "recorder/store/text_pattern.h"

enum holding {
    HOLDS_NOTHING,
    HOLDS_PART,
    HOLDS_ALL,
};

struct text_finder;

/* Borrows `pattern`. */
struct text_finder *text_finder_new(const struct text_pattern *pattern);
void text_finder_free(struct text_finder *finder);
DEFINE_CLEANUP(struct text_finder, text_finder_free)

/* Takes each event in turn, as the API gives it. */
void text_finder_add(struct text_finder *finder, const json_t *event);
/* A later event may complete what an earlier one began, so ask once all are added. */
enum holding text_finder_holding(const struct text_finder *finder, int64_t seq);

/* Whether any one string or name in `value` holds the whole text. */
bool text_finder_is_in(const struct text_pattern *pattern, const json_t *value);
