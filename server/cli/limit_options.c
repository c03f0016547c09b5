#include "server/cli/limit_options.h"

#include "common/limits.h"
#include "server/cli/suggest.h"

#include <string.h>

static const struct shorthand {
    const char *option, *limit;
    int64_t unit;
} SHORTHANDS[] = {
    {"max_sessions", "sessions", 1},
    {"max_starting", "sessions_starting", 1},
    {"max_queued", "sessions_queued", 1},
    {"disk_mib", "session_disk_bytes", MIB},
    {0},
};

/* As with an option's name, case does not matter, and "-" is "_". */
static const struct limit *find(const char *typed, struct error *err)
{
    AUTO_FREE char *name = xstrdup(typed);
    for (char *at = name; (at = strchr(at, '-'));)
        *at = '_';
    struct suggestion best = {name};
    for (const struct limit *limit = LIMITS; limit->name; limit++) {
        if (strcasecmp(limit->name, name) == 0)
            return limit;
        suggestion_offer(&best, limit->name);
    }
    if (best.word)
        error_set(err, ERROR_BAD_REQUEST, "there is no limit \"%.60s\"; did you mean %s?", typed,
                  best.word);
    else
        error_set(err, ERROR_BAD_REQUEST,
                  "there is no limit \"%.60s\"; \"deskbox help limits\" lists them", typed);
    return NULL;
}

static bool set_once(json_t *settings, const char *name, int64_t value, struct error *err)
{
    if (json_object_get(settings, name))
        return error_set(err, ERROR_BAD_REQUEST, "the limit %s is set twice", name);
    return json_object_set_new(settings, name, json_integer(value)) == 0;
}

bool limit_options_take(json_t *settings, const json_t *options, struct error *err)
{
    json_auto_t *taken = json_object();
    const char *name;
    json_t *text;
    json_object_foreach(json_object_get(options, "limit"), name, text) {
        const struct limit *limit = find(name, err);
        int64_t value;
        if (!limit || !limit_parse(limit, json_string_value(text), &value, err) ||
            !set_once(taken, limit->name, value, err))
            return false;
    }
    for (const struct shorthand *each = SHORTHANDS; each->option; each++) {
        int64_t count = json_get_integer(options, each->option, 0);
        if (count && !set_once(taken, each->limit, count * each->unit, err))
            return false;
    }
    return json_object_update(settings, taken) == 0;
}

char *limit_options_explain(const struct limit *limit)
{
    AUTO_FREE char *preset = limit_format(limit, limit->preset);
    AUTO_FREE char *least = limit_format(limit, limit->least);
    AUTO_FREE char *most = limit_format(limit, limit->most);
    return xasprintf("%s. %s by default, from %s to %s", limit->summary, preset, least,
                     limit->within ? limit->within : most);
}
