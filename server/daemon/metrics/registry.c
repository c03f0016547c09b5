#include "server/daemon/metrics/registry.h"

#include "common/text.h"

/* From a screenshot to a cold start. */
static const double BOUNDS_S[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                  0.5,   1,      2.5,   5,    10,    30,   120};

struct series {
    char *values[2];
    double sum;
    uint64_t count, buckets[ARRAY_SIZE(BOUNDS_S)];
};

struct registry {
    const struct metric *metrics;
    size_t count;
    struct family {
        struct series *series;
        size_t count;
    } families[];
};

struct registry *registry_new(const struct metric *metrics, size_t count)
{
    struct registry *registry = xcalloc(1, sizeof(*registry) + count * sizeof(struct family));
    registry->metrics = metrics;
    registry->count = count;
    return registry;
}

static void family_clear(struct family *family)
{
    for (size_t i = 0; i < family->count; i++) {
        free(family->series[i].values[0]);
        free(family->series[i].values[1]);
    }
    free(family->series);
    *family = (struct family){0};
}

void registry_free(struct registry *registry)
{
    for (size_t i = 0; registry && i < registry->count; i++)
        family_clear(&registry->families[i]);
    free(registry);
}

void registry_forget_gauges(struct registry *registry)
{
    for (size_t i = 0; i < registry->count; i++)
        if (registry->metrics[i].kind == METRIC_GAUGE)
            family_clear(&registry->families[i]);
}

static struct series *series_of(struct family *family, const char *first, const char *second)
{
    first = first ? first : "";
    second = second ? second : "";
    for (size_t i = 0; i < family->count; i++)
        if (text_equal(family->series[i].values[0], first) &&
            text_equal(family->series[i].values[1], second))
            return &family->series[i];
    family->series = xreallocarray(family->series, family->count + 1, sizeof(struct series));
    family->series[family->count] = (struct series){{xstrdup(first), xstrdup(second)}};
    return &family->series[family->count++];
}

void registry_declare(struct registry *registry, size_t metric, const char *first,
                      const char *second)
{
    series_of(&registry->families[metric], first, second);
}

void registry_add(struct registry *registry, size_t metric, const char *first, const char *second,
                  double value)
{
    struct series *series = series_of(&registry->families[metric], first, second);
    series->sum += value;
    series->count++;
    for (size_t i = 0; i < ARRAY_SIZE(BOUNDS_S); i++)
        series->buckets[i] += value <= BOUNDS_S[i];
}

static void write_label(struct buffer *labels, const char *name, const char *value)
{
    buffer_printf(labels, "%c%s=\"", labels->length ? ',' : '{', name);
    for (; *value; value++) {
        if (strchr("\"\\\n", *value))
            buffer_put_u8(labels, '\\');
        buffer_put_u8(labels, *value == '\n' ? 'n' : (uint8_t)*value);
    }
    buffer_put_u8(labels, '"');
}

static void write_sample(struct buffer *out, const struct metric *metric,
                         const struct series *series, const char *suffix, const char *bound,
                         double value)
{
    AUTO_BUFFER struct buffer labels = {0};
    for (size_t i = 0; i < ARRAY_SIZE(metric->labels) && metric->labels[i]; i++)
        write_label(&labels, metric->labels[i], series->values[i]);
    if (bound)
        write_label(&labels, "le", bound);
    buffer_printf(out, "%s%s%s%s %.15g\n", metric->name, suffix, buffer_text(&labels),
                  labels.length ? "}" : "", value);
}

static void write_series(struct buffer *out, const struct metric *metric,
                         const struct series *series)
{
    if (metric->kind != METRIC_HISTOGRAM) {
        write_sample(out, metric, series, "", NULL, series->sum);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(BOUNDS_S); i++) {
        AUTO_FREE char *bound = xasprintf("%g", BOUNDS_S[i]);
        write_sample(out, metric, series, "_bucket", bound, (double)series->buckets[i]);
    }
    write_sample(out, metric, series, "_bucket", "+Inf", (double)series->count);
    write_sample(out, metric, series, "_sum", NULL, series->sum);
    write_sample(out, metric, series, "_count", NULL, (double)series->count);
}

void registry_write(const struct registry *registry, struct buffer *out)
{
    static const char *const KINDS[] = {"counter", "gauge", "histogram"};
    for (size_t i = 0; i < registry->count; i++) {
        const struct metric *metric = &registry->metrics[i];
        buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      KINDS[metric->kind]);
        for (size_t j = 0; j < registry->families[i].count; j++)
            write_series(out, metric, &registry->families[i].series[j]);
    }
}
