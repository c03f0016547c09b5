#include "server/daemon/fleet/merge.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/fleet/bounds.h"

#define CURSOR_VERSION "f1."

/* The node whose next item is the newest, or NULL. `taken` counts the items already merged. */
static const char *newest_node(json_t *pages, const json_t *taken, const char *time_field,
                               bool stop_at_gap)
{
    const char *name, *best = NULL, *best_time = NULL;
    json_t *page;
    json_object_foreach(pages, name, page) {
        json_t *item = json_array_get(json_object_get(page, "items"),
                                      (size_t)json_get_integer(taken, name, 0));
        const char *time = json_get_string(item, time_field, "");
        if (!item && stop_at_gap && json_get_string(page, "next", NULL))
            return NULL;
        int order = best ? strcmp(time, best_time) : 1;
        if (item && (order > 0 || (order == 0 && strcmp(name, best) < 0))) {
            best = name;
            best_time = time;
        }
    }
    return best;
}

static json_t *take(json_t *pages, json_t *taken, const char *name)
{
    int64_t count = json_get_integer(taken, name, 0);
    json_object_set_new(taken, name, json_integer(count + 1));
    return json_array_get(json_object_get(json_object_get(pages, name), "items"), (size_t)count);
}

json_t *merge_shares(json_t *pages, const char *time_field, size_t limit)
{
    json_t *taken = json_object();
    for (const char *name; limit && (name = newest_node(pages, taken, time_field, true)); limit--)
        take(pages, taken, name);
    return taken;
}

json_t *merge_items(json_t *pages, const char *time_field)
{
    json_auto_t *taken = json_object(), *places = json_object();
    json_t *items = json_array();
    for (const char *name; (name = newest_node(pages, taken, time_field, false));) {
        json_t *item = take(pages, taken, name);
        const char *id = json_get_string(item, "id", NULL);
        int64_t place = id ? json_get_integer(places, id, -1) : -1;
        if (place >= 0) {
            if (json_get_boolean(item, "current", false))
                json_array_set(items, (size_t)place, item);
            continue;
        }
        if (id)
            json_object_set_new(places, id, json_integer((json_int_t)json_array_size(items)));
        json_array_append(items, item);
    }
    return items;
}

void merge_name(json_t *names, const char *name)
{
    size_t at = 0;
    while (at < json_array_size(names) &&
           strcmp(json_string_value(json_array_get(names, at)), name) < 0)
        at++;
    if (!text_equal(json_string_value(json_array_get(names, at)), name))
        json_array_insert_new(names, at, json_string(name));
}

static void translate(char *text, const char *from, const char *to)
{
    for (char *at = text; (at = strpbrk(at, from)); at++)
        *at = to[strchr(from, *at) - from];
}

json_t *merge_cursor_write(const json_t *positions)
{
    if (json_object_size(positions) == 0)
        return json_null();
    AUTO_BUFFER struct buffer text = {0}, encoded = {0};
    json_write(&text, positions);
    crypto_base64_encode(&encoded, text.data, text.length);
    AUTO_FREE char *cursor = xasprintf(CURSOR_VERSION "%s", buffer_text(&encoded));
    translate(cursor, "+/=", "-_~"); /* so that it needs no escaping in a URL */
    return json_string(cursor);
}

json_t *merge_cursor_read(const char *cursor, struct error *err)
{
    const char *rest = text_after(cursor, CURSOR_VERSION);
    AUTO_FREE char *encoded = xstrdup(rest ? rest : "");
    AUTO_BUFFER struct buffer text = {0};
    translate(encoded, "-_~", "+/=");
    json_auto_t *positions = crypto_base64_decode(&text, encoded, strlen(encoded))
                                 ? json_parse(buffer_text(&text), text.length, err)
                                 : NULL;
    bool valid = json_object_size(positions) > 0 && json_object_size(positions) <= FLEET_NODES;
    const char *name;
    json_t *position;
    json_object_foreach(positions, name, position)
        valid = valid && json_is_string(position);
    if (valid)
        return STEAL(positions);
    error_set(err, ERROR_BAD_REQUEST, "cursor must be the `next` of the page before, unchanged");
    return NULL;
}
