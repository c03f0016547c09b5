/* Counters, gauges and histograms, and Prometheus's text format for them. */
#pragma once

#include "common/buffer.h"

enum metric_kind {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM, /* of seconds */
};

struct metric {
    const char *name;
    enum metric_kind kind;
    const char *help;
    const char *labels[2]; /* NULL where there are fewer */
};

/* A series lives as long as the registry, so label values must come from a small, fixed set. */
struct registry *registry_new(const struct metric *metrics, size_t count);
void registry_free(struct registry *registry);

/* Adds to a counter or a gauge, or observes for a histogram. `metric` is an index into the table,
 * and `first` and `second` are its labels' values. */
void registry_add(struct registry *registry, size_t metric, const char *first, const char *second,
                  double value);
/* Makes a series that has seen nothing, so that its first event shows as a rise. */
void registry_declare(struct registry *registry, size_t metric, const char *first,
                      const char *second);
void registry_forget_gauges(struct registry *registry);
void registry_write(const struct registry *registry, struct buffer *out);
