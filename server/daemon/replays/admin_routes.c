/* The routes that hold, annotate, erase and delete replays, and those of their log, keys and index.
 */
#include "recorder/format/signing.h"
#include "recorder/store/admin.h"
#include "recorder/store/annotations.h"
#include "recorder/store/erasure.h"
#include "recorder/store/index.h"
#include "recorder/store/journal.h"
#include "recorder/store/keyring.h"
#include "recorder/store/retention_clock.h"
#include "recorder/store/store.h"
#include "recorder/store/text_pattern.h"
#include "server/daemon/archive/archive.h"
#include "server/daemon/http/route.h"
#include "server/daemon/replays/routes.h"
#include "server/daemon/replays/task.h"
#include "server/protocol/fields.h"
#include "server/protocol/token.h"

#define REASON_LENGTH_MAX 1000
#define AGE_MAX_S (INT64_C(100) * 366 * 24 * 60 * 60)

#define REASON_FIELD                                                          \
    {                                                                         \
        "reason", FIELD_TEXT, "Why, for the record", .max = REASON_LENGTH_MAX \
    }

static const struct field HOLD_FIELDS[] = {REASON_FIELD, {0}};

static const struct field ANNOTATION_FIELDS[] = {
    {"labels", FIELD_TEXT_OBJECT, "Labels to add, or to give new values", .max = LIMIT_LABELS},
    {"score", FIELD_NUMBER, "Any number, on a scale of your own"},
    {"comment", FIELD_TEXT, "Why", .max = ANNOTATION_COMMENT_MAX},
    {0},
};

static const struct field FIND_FIELDS[] = {
    {"text", FIELD_TEXT, "What to look for. It is not logged or stored", true, 1,
     TEXT_PATTERN_LENGTH_MAX},
    {0},
};

static const struct field ERASE_FIELDS[] = {
    {"seq", FIELD_INTEGER, "The event whose content goes", .min = 1, .max = INDEX_SEQ_MAX},
    {"text", FIELD_TEXT, "Or every event that holds this, and the screen that may show it",
     .min = 1, .max = TEXT_PATTERN_LENGTH_MAX},
    {"from_ms", FIELD_INTEGER,
     "Or the screen, from this `at_ms`; with `text`, in place of what is found", .max = AT_MS_MAX},
    {"to_ms", FIELD_INTEGER, "Up to and including this one", .max = AT_MS_MAX},
    REASON_FIELD,
    {0},
};

static const struct field RETENTION_FIELDS[] = {
    {"max_age_s", FIELD_INTEGER, "Delete replays this long after they end", .min = 1,
     .max = AGE_MAX_S},
    {"max_bytes", FIELD_INTEGER, "Delete the oldest replays while the project's take more",
     .min = 1, .max = INT64_MAX},
    {"archive_max_age_s", FIELD_INTEGER, "Delete replays from the archive this long after they end",
     .min = 1, .max = AGE_MAX_S},
    {0},
};

static void act_free(struct act *act)
{
    json_decref((json_t *)act->actor);
}

#define AUTO_ACT CLEANUP(act_free)

static struct act act_of(const struct replay_task *task)
{
    const char *reason = json_get_string(request_body(task->request), "reason", NULL);
    return (struct act){
        .store = task->store,
        .index = task->index,
        .actor = token_actor(request_token(task->request)),
        .project = task->project,
        .reason = reason ? reason : replay_task_query(task, "reason"),
    };
}

static bool place_hold(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    return replay_task_answer(task, replay_admin_hold(&act, task->id, err));
}

static bool lift_hold(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    return replay_task_answer(
        task, replay_admin_release(&act, task->id, replay_task_query(task, "holder"), err));
}

static bool annotate(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    act.reason = NULL;
    AUTO_CLOSE int fd = replay_task_find(task, &(struct replay){0}, err);
    if (fd < 0)
        return false;
    json_t *annotation = replay_admin_annotate(&act, task->id, request_body(task->request), err);
    /* Who holds a replay, and why, is not for its agent to know. */
    if (!annotation && err->code == ERROR_CONFLICT && replay_task_is_an_agents(task))
        error_set(err, ERROR_CONFLICT, "replay %s cannot be changed at present", task->id);
    return replay_task_answer(task, annotation);
}

static bool list_annotations(struct replay_task *task, struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd = replay_task_find(task, &replay, err);
    if (fd < 0)
        return false;
    json_auto_t *items = annotations_list(task->index, &replay);
    for (size_t i = json_array_size(items); replay_task_is_an_agents(task) && i-- > 0;)
        if (!annotation_is_an_agents(json_array_get(items, i)))
            json_array_remove(items, i);
    return index_check(task->index, err) &&
           replay_task_answer(task, json_pack("{sO sn}", "items", items, "next"));
}

static bool erase(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    const json_t *body = request_body(task->request);
    int64_t seq = json_get_integer(body, "seq", 0);
    int64_t from_ms = json_get_integer(body, "from_ms", -1);
    int64_t to_ms = json_get_integer(body, "to_ms", -1);
    const char *text = json_get_string(body, "text", NULL);
    bool has_no_times = from_ms < 0 && to_ms < 0, has_times = from_ms >= 0 && to_ms >= from_ms;
    if (seq && !text && has_no_times)
        return replay_task_answer(task, erasure_of_event(&act, task->id, seq, err));
    if (!seq && text && (has_no_times || has_times))
        return replay_task_answer(task, erasure_of_text(&act, task->id, text, from_ms, to_ms, err));
    if (seq || !has_times)
        return error_set(err, ERROR_BAD_REQUEST,
                         "give either seq, or text, or from_ms and a to_ms that is no earlier");
    return replay_task_answer(task, erasure_of_frames(&act, task->id, from_ms, to_ms, err));
}

static bool find_text(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    const char *text = json_get_string(request_body(task->request), "text", "");
    return replay_task_answer(task, erasure_preview(&act, task->id, text, err));
}

static bool delete_replay(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    return replay_admin_delete(&act, task->id, task->deleted, err) &&
           replay_task_answer(task, json_pack("{ss sb}", "id", task->id, "deleted", true));
}

static bool get_retention(struct replay_task *task, struct error *err)
{
    return replay_task_answer(task,
                              replay_admin_retention(task->store, request_project(task->request)));
}

static bool set_retention(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    act.project = request_project(task->request);
    if (!replay_admin_set_retention(&act, request_body(task->request), err))
        return false;
    if (task->replays->archive)
        archive_expire_soon(task->replays->archive);
    replay_store_catch_up(act.store, act.index, err); /* may fail on a full disk; go on anyway */
    return replay_admin_apply_retention(act.store, act.index,
                                        retention_clock_now_ms(&act.store->clock), task->deleted,
                                        err) &&
           replay_admin_scrub(act.store, act.index, err) && get_retention(task, err);
}

static bool list_log(struct replay_task *task, struct error *err)
{
    struct journal_query query = {
        .project = task->project,
        .replay = replay_task_query(task, "replay"),
    };
    int64_t cursor = 0;
    if (!replay_task_number(task, "cursor", INT64_MAX, &cursor, err) ||
        !request_list_limit(task->request, &query.limit, err))
        return false;
    query.cursor = (uint64_t)cursor;
    return replay_task_answer(task, journal_list(task->store->journal, &query, err));
}

static json_t *describe_key(const struct key_set *keys, size_t i)
{
    AUTO_BUFFER struct buffer pem = {0};
    public_key_write_pem(&keys->keys[i], &pem);
    return json_pack("{ss ss sb}", "id", public_key_id(&keys->keys[i]).text, "pem",
                     buffer_text(&pem), "current", i == keys->count - 1);
}

static bool get_key(struct replay_task *task, struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_trusted(task->store->keyring);
    public_key_write_pem(&keys.keys[keys.count - 1], &task->bytes);
    task->content_type = "application/x-pem-file";
    return true;
}

static bool list_keys(struct replay_task *task, struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_trusted(task->store->keyring);
    json_t *items = json_array();
    for (size_t i = 0; i < keys.count; i++)
        json_array_append_new(items, describe_key(&keys, i));
    return replay_task_answer(task, json_pack("{so sn}", "items", items, "next"));
}

static bool may_act_for_all(const struct replay_task *task, struct error *err)
{
    return request_token(task->request)->crosses_projects ||
           error_set(err, ERROR_FORBIDDEN,
                     "this affects every project, so it needs the first admin token");
}

static bool rotate_key(struct replay_task *task, struct error *err)
{
    AUTO_ACT struct act act = act_of(task);
    if (!may_act_for_all(task, err) || !replay_admin_rotate_key(&act, err))
        return false;
    AUTO_KEY_SET struct key_set keys = keyring_trusted(task->store->keyring);
    return replay_task_answer(task, describe_key(&keys, keys.count - 1));
}

static bool reindex(struct replay_task *task, struct error *err)
{
    return may_act_for_all(task, err) &&
           replay_task_answer(task, replay_store_reindex(task->store, task->index, err));
}

TASK_HANDLER_NEEDING(place_hold, LANE_QUICK, NEEDS_LATEST)
TASK_HANDLER_NEEDING(lift_hold, LANE_QUICK, NEEDS_LATEST)
TASK_HANDLER_NEEDING(annotate, LANE_QUICK, NEEDS_LATEST)
TASK_HANDLER(list_annotations, LANE_QUICK)
TASK_HANDLER(find_text, LANE_SLOW)
TASK_HANDLER_NEEDING(erase, LANE_SLOW, NEEDS_CERTAIN)
TASK_HANDLER_NEEDING(delete_replay, LANE_SLOW, NEEDS_CERTAIN)
TASK_HANDLER(get_retention, LANE_QUICK)
TASK_HANDLER_NEEDING(set_retention, LANE_SLOW, NEEDS_LATEST)
TASK_HANDLER(list_log, LANE_QUICK)
TASK_HANDLER(get_key, LANE_QUICK)
TASK_HANDLER(list_keys, LANE_QUICK)
TASK_HANDLER(rotate_key, LANE_SLOW)
TASK_HANDLER(reindex, LANE_SLOW)

const struct route replay_admin_routes[] = {
    {"PUT", "/v1/replays/{id}/hold", ROLE_ADMIN, on_place_hold, BODY_JSON,
     "Places the caller's legal hold on a replay", HOLD_FIELDS},
    {"DELETE", "/v1/replays/{id}/hold", ROLE_ADMIN, on_lift_hold,
     .summary = "Lifts the caller's legal hold, or with `?holder=` another subject's"},
    {"POST", "/v1/replays/{id}/annotations", ROLES_AUDIT | ROLE_AGENT, on_annotate, BODY_JSON,
     "Adds labels, a score or a comment to a finished replay, as a signed note", ANNOTATION_FIELDS},
    {"GET", "/v1/replays/{id}/annotations", ROLES_AUDIT | ROLE_AGENT, on_list_annotations,
     .summary = "Lists a replay's annotations, oldest first"},
    {"POST", "/v1/replays/{id}/find", ROLE_ADMIN, on_find_text, BODY_JSON,
     "Finds the events that hold a text, and the screen that may show it", FIND_FIELDS},
    {"POST", "/v1/replays/{id}/erase", ROLE_ADMIN, on_erase, BODY_JSON,
     "Erases a text, one event's content, or the screen between two times", ERASE_FIELDS},
    {"DELETE", "/v1/replays/{id}", ROLE_ADMIN, on_delete_replay, .summary = "Deletes a replay"},
    {"GET", "/v1/replay-retention", ROLES_AUDIT, on_get_retention,
     .summary = "Gets the project's limits on stored replays"},
    {"PUT", "/v1/replay-retention", ROLE_ADMIN, on_set_retention, BODY_JSON,
     "Sets the project's limits on stored replays, and applies them", RETENTION_FIELDS},
    {"GET", "/v1/replay-log", ROLES_AUDIT, on_list_log,
     .summary = "Lists who held, annotated, erased or deleted what"},
    {"GET", "/v1/replay-key", ROLES_ANY, on_get_key,
     .summary = "Gets the public key that signs replays, as PEM"},
    {"GET", "/v1/replay-keys", ROLES_ANY, on_list_keys,
     .summary = "Lists every key that has signed replays"},
    {"POST", "/v1/replay-keys", ROLE_ADMIN, on_rotate_key,
     .summary = "Replaces the key that signs replays"},
    {"POST", "/v1/replay-index", ROLE_ADMIN, on_reindex,
     .summary = "Rebuilds the replay index from the files"},
    {0},
};
