/* A session's log, which is the CDP commands in its replay. */
#include "common/clock.h"
#include "recorder/store/playback.h"
#include "recorder/store/store.h"
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/replays/task.h"

#define LOG_ENTRIES 10000

static json_t *entry_of(const char *session, const json_t *event)
{
    const json_t *command = json_object_get(event, "data");
    json_t *params = json_object_get(command, "params");
    AUTO_BUFFER struct buffer body = {0};
    json_write(&body, command);
    int64_t time_ms = 0;
    clock_parse(json_get_string(event, "time", ""), &time_ms);
    return json_pack("{ss si ss sI sO s{so ss sI}}", "sessionId", session, "pageId", 0, "method",
                     json_get_string(command, "method", ""), "timestamp", (json_int_t)time_ms,
                     "seq", json_object_get(event, "seq"), "request", "params",
                     json_is_object(params) ? json_incref(params) : json_object(), "rawBody",
                     buffer_text(&body), "timestamp", (json_int_t)time_ms);
}

static bool list_commands(struct replay_task *task, struct error *err)
{
    struct event_query query = {.limit = LOG_ENTRIES, .types = "cdp.command"};
    struct replay replay;
    AUTO_CLOSE int visible = replay_task_find(task, &replay, err);
    AUTO_PLAYBACK struct playback playback = {0};
    if (visible < 0 || !replay_task_number(task, "after", INT64_MAX, &query.after, err) ||
        !replay_store_read(task->store, task->index, task->project, task->id, &playback, err))
        return false;
    json_auto_t *page = playback_events(&playback, &query, err);
    json_auto_t *entries = json_array();
    size_t index;
    json_t *event;
    json_array_foreach(json_object_get(page, "items"), index, event)
        if (!json_get_boolean(event, "erased", false))
            json_array_append_new(entries, entry_of(task->id, event));
    return page && replay_task_answer(task, STEAL(entries));
}

void browserbase_list_logs(void *owner, struct request *request)
{
    const struct browserbase *browserbase = owner;
    replay_task_start(browserbase->sessions->replays, request, LANE_SLOW, NEEDS_FILE,
                      list_commands);
}
