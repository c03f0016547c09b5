#include "policy/path.h"

#include "common/percent.h"
#include "common/text.h"

#define PATTERN_MAX 512   /* counted after decoding, because the stored form has more escapes */
#define EXTRA_DECODINGS 2 /* each gateway in a chain may decode the path once more */

static char *resolve(const char *text, bool loosely, bool *had_dot_segments)
{
    AUTO_BUFFER struct buffer out = {0};
    bool is_folder = true;
    for (const char *segment = text; segment;) {
        size_t size = strcspn(segment, loosely ? "/\\;" : "/");
        bool dots = (size == 1 || size == 2) && strspn(segment, ".") >= size;
        is_folder = dots || size == 0;
        *had_dot_segments |= dots;
        if (dots && size == 2) {
            while (out.length > 0 && out.data[--out.length] != '/')
                continue;
        } else if (!is_folder) {
            buffer_put_u8(&out, '/');
            buffer_append(&out, segment, size);
        }
        segment = strpbrk(segment, loosely ? "/\\" : "/");
        if (segment)
            segment++;
    }
    if (out.length == 0 || (is_folder && !loosely))
        buffer_put_u8(&out, '/');
    return xstrdup(buffer_text(&out));
}

bool path_parse(const char *target, struct path *path, struct error *err)
{
    *path = (struct path){0};
    AUTO_BUFFER struct buffer decoded = {0};
    percent_decode(&decoded, target, strcspn(target, "?#"));
    if (strlen(buffer_text(&decoded)) != decoded.length) {
        error_set(err, ERROR_BAD_REQUEST, "the path must not hold %%00");
        return false;
    }
    path->plain = resolve(buffer_text(&decoded), false, &path->had_dot_segments);

    for (int i = 0; i < EXTRA_DECODINGS; i++) {
        AUTO_FREE char *before = xstrdup(buffer_text(&decoded));
        buffer_clear(&decoded);
        percent_decode(&decoded, before, strlen(before));
    }
    path->loose = resolve(buffer_text(&decoded), true, &(bool){false});
    return true;
}

void path_free(struct path *path)
{
    free(path->plain);
    free(path->loose);
    *path = (struct path){0};
}

char *path_pattern_parse(const char *text, struct error *err)
{
    AUTO_PATH struct path path = {0};
    if (text[0] != '/')
        error_set(err, ERROR_BAD_REQUEST, "must start with a slash, as in \"/payments/*\"");
    else if (strpbrk(text, "?#"))
        error_set(err, ERROR_BAD_REQUEST, "paths match without the query; remove it");
    else if (!path_parse(text, &path, err))
        return NULL;
    else if (strlen(path.plain) > PATTERN_MAX)
        error_set(err, ERROR_BAD_REQUEST, "is longer than %d bytes", PATTERN_MAX);
    else
        return STEAL(path.plain);
    return NULL;
}

static bool glob(const char *pattern, size_t length, const char *text, bool any_case)
{
    const char *end = pattern + length, *after_star = NULL, *retry = NULL;
    while (*text) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (pattern < end &&
                   (any_case ? !strncasecmp(pattern, text, 1) : *pattern == *text)) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    while (pattern < end && *pattern == '*')
        pattern++;
    return pattern == end;
}

static bool matches(const char *pattern, const char *text, bool any_case)
{
    size_t length = strlen(pattern);
    return glob(pattern, length, text, any_case) ||
           (text_ends_with(pattern, "/*") && glob(pattern, length - 2, text, any_case));
}

static bool matches_loosely(const struct path *path, const char *pattern)
{
    AUTO_FREE char *loose = resolve(pattern, true, &(bool){false});
    return matches(loose, path->loose, true);
}

bool path_may_match(const struct path *path, const char *pattern)
{
    return matches(pattern, path->plain, true) || matches_loosely(path, pattern);
}

bool path_surely_matches(const struct path *path, const char *pattern)
{
    return matches(pattern, path->plain, false) && matches_loosely(path, pattern);
}

bool path_pattern_covers(const char *pattern, const char *other)
{
    return matches(pattern, other, false);
}
