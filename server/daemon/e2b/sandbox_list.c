/* Describing and listing sandboxes. Only live sessions are sandboxes, and those are in memory. */
#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/e2b/control.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/routes.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/e2b/sandbox_options.h"
#include "server/daemon/http/request.h"
#include "server/daemon/ports/sandbox_host.h"
#include "server/daemon/ports/sandbox_id.h"
#include "server/machine/driver/size.h"

static const char *template_of(const struct session_record *record)
{
    return json_get_string(record->e2b, "template",
                           json_get_string(record->parent, "snapshot", record->image));
}

json_t *e2b_identify(const struct session *session)
{
    AUTO_FREE char *id = sandbox_id_make(session->sessions->vault, session->record.id);
    const char *template = template_of(&session->record);
    return json_pack("{ss ss ss ss ss}", "sandboxID", id, "templateID", template, "alias", template,
                     "clientID", "deskbox", "envdVersion", E2B_ENVD_VERSION);
}

bool e2b_is_paused(const struct session *session)
{
    return session->record.state == STATE_PAUSED || session->record.state == STATE_SLEEPING;
}

static const char *state_of(const struct session *session)
{
    return e2b_is_paused(session) ? "paused" : "running";
}

static json_t *describe(const struct session *session, const struct request *request)
{
    const struct session_record *record = &session->record;
    const struct machine_size *size = machine_size_find(record->size, &(struct error){0});
    AUTO_FREE char *domain = sandbox_host_domain(session->sessions, request_base_url(request));
    json_t *described = e2b_identify(session);
    json_object_update_new(described, sandbox_options_describe(record));
    json_object_update_new(
        described, json_pack("{ss ss ss si si sI ss}", "state", state_of(session), "startedAt",
                             record->created_at, "endAt", record->expires_at ?: record->created_at,
                             "cpuCount", size->processors, "memoryMB", size->memory_mib,
                             "diskSizeMB", (json_int_t)record->disk_mib, "domain", domain));
    return described;
}

void e2b_get_sandbox(void *owner, struct request *request)
{
    struct session *session = e2b_find(owner, request);
    if (session)
        e2b_respond(request, 200, describe(session, request));
}

/* Pages. A token is the last item's key, so a page holds its place while others come and go. */

void e2b_page_add(json_t *items, const char *created_at, const char *id, json_t *item)
{
    AUTO_FREE char *key = xasprintf("%s_%s", created_at, id);
    json_object_set_new(items, key, item);
}

static int compare_keys(const void *a, const void *b, void *direction)
{
    int order = strcmp(*(const char *const *)a, *(const char *const *)b);
    return *(int *)direction * order;
}

static bool check_paging(const char *order, const char *after, uint64_t limit, struct error *err)
{
    AUTO_FREE char *time = after ? xstrndup(after, strcspn(after, "_")) : NULL;
    if (!text_equal(order, "asc") && !text_equal(order, "desc"))
        return error_set(err, ERROR_BAD_REQUEST, "order must be asc or desc");
    if (time && !clock_parse(time, &(int64_t){0}))
        return error_set(err, ERROR_BAD_REQUEST, "nextToken is not one that a page has given");
    return limit > 0 || error_set(err, ERROR_BAD_REQUEST, "limit must be at least 1");
}

void e2b_respond_page(struct request *request, json_t *items, uint64_t limit)
{
    const char *order = request_query(request, "order") ?: "desc";
    const char *after = request_query(request, "nextToken"), *key;
    after = after && *after ? after : NULL;
    struct error err;
    if (!request_query_number(request, "limit", INT32_MAX, &limit, &err) ||
        !check_paging(order, after, limit, &err)) {
        respond_error(request, &err);
        return;
    }
    int direction = text_equal(order, "asc") ? 1 : -1;
    AUTO_FREE const char **keys = xcalloc(json_object_size(items) + 1, sizeof(*keys));
    size_t count = 0;
    json_t *item;
    json_object_foreach(items, key, item)
        if (!after || compare_keys(&key, &after, &direction) > 0)
            keys[count++] = key;
    qsort_r(keys, count, sizeof(*keys), compare_keys, &direction);
    if (request->hops) {
        json_t *part = json_object();
        for (size_t i = 0; i < MIN(count, limit + 1); i++)
            json_object_set(part, keys[i], json_object_get(items, keys[i]));
        e2b_respond(request, 200, json_pack("{so sI}", "items", part, "limit", (json_int_t)limit));
        return;
    }
    json_t *page = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append(page, json_object_get(items, keys[i]));
    if (count > limit)
        respond_header(request, "X-Next-Token", keys[limit - 1]);
    e2b_respond(request, 200, page);
}

/* Lists */

struct filter {
    json_t *metadata, *source; /* the second is what ?template= stands for, if it exists */
    const char *template;
    bool running, paused;
    int64_t since_ms;
};

static void filter_clear(struct filter *filter)
{
    json_decref(filter->metadata);
    json_decref(filter->source);
}

/* They come with commas between, or as a parameter each. */
static bool read_states(struct filter *filter, const json_t *given, struct error *err)
{
    if (given)
        filter->running = filter->paused = false;
    for (size_t i = 0; i < json_array_size(given); i++) {
        AUTO_FREE char *list = xstrdup(json_string_value(json_array_get(given, i)));
        for (char *rest = list, *state; (state = strsep(&rest, ","));) {
            if (!text_equal(state, "running") && !text_equal(state, "paused") && *state)
                return error_set(err, ERROR_BAD_REQUEST, "a state is running or paused");
            filter->running |= !text_equal(state, "paused");
            filter->paused |= !text_equal(state, "running");
        }
    }
    return true;
}

static bool filter_read(struct filter *filter, struct sessions *sessions,
                        const struct request *request, struct error *err)
{
    const char *since = request_query(request, "startedAfter");
    if (since && !clock_parse(since, &filter->since_ms))
        return error_set(err, ERROR_BAD_REQUEST, "startedAfter must be a time, as in RFC 3339");
    filter->template = request_query(request, "template");
    if (filter->template)
        filter->source = e2b_find_template(sessions, request_token(request), filter->template, err);
    filter->metadata = sandbox_options_parse_filter(request_query(request, "metadata") ?: "", err);
    return filter->metadata &&
           read_states(filter, json_object_get(request_queries(request), "state"), err);
}

static bool has_template(const struct filter *filter, const struct session_record *record)
{
    const char *snapshot = json_get_string(record->parent, "snapshot", NULL);
    return !filter->template || text_equal(filter->template, template_of(record)) ||
           text_equal(json_get_string(filter->source, "snapshot", NULL), snapshot) ||
           (!record->e2b && !snapshot &&
            text_equal(json_get_string(filter->source, "image", NULL), record->image));
}

static bool filter_takes(const struct filter *filter, const struct session *session)
{
    const struct session_record *record = &session->record;
    int64_t created_ms = 0;
    clock_parse(record->created_at, &created_ms);
    /* Such a session only serves a call on a volume's files. */
    bool transient = json_get_boolean(json_array_get(record->volumes, 0), "transient", false);
    return !transient && (e2b_is_paused(session) ? filter->paused : filter->running) &&
           created_ms >= filter->since_ms && has_template(filter, record) &&
           sandbox_options_match(sandbox_options_metadata(record), filter->metadata);
}

static void list(struct e2b *e2b, struct request *request, bool paused_too, uint64_t default_limit)
{
    CLEANUP(filter_clear) struct filter filter = {.running = true, .paused = paused_too};
    struct error err;
    if (!filter_read(&filter, e2b->sessions, request, &err)) {
        respond_error(request, &err);
        return;
    }
    json_auto_t *items = json_object();
    const struct session *session;
    TAILQ_FOREACH(session, &e2b->sessions->all, in_sessions)
        if (session->phase & (SESSION_RUNNING | SESSION_RESTORING) &&
            token_sees(request_token(request), session_record_ownership(&session->record)) &&
            filter_takes(&filter, session))
            e2b_page_add(items, session->record.created_at, session->record.id,
                         describe(session, request));
    e2b_respond_page(request, items, default_limit);
}

void e2b_list_sandboxes(void *owner, struct request *request)
{
    list(owner, request, true, E2B_PAGE_DEFAULT);
}

/* The older route, whose clients know no pages. */
void e2b_list_running_sandboxes(void *owner, struct request *request)
{
    list(owner, request, false, INT32_MAX);
}
