#include "recorder/store/annotations.h"

#include "common/clock.h"
#include "common/text.h"

#define ANNOTATION_VERSION 1
#define ID_SIZE 17

bool annotation_is_an_agents(const json_t *annotation)
{
    return text_equal(json_get_string(json_object_get(annotation, "actor"), "role", NULL), "agent");
}

json_t *annotations_list(struct index *index, const struct replay *replay)
{
    /* By time, because the archive may have merged in an older one from another server. */
    AUTO_ROWS sqlite3_stmt *rows = index_query(index,
                                               "SELECT document FROM annotations WHERE id BETWEEN "
                                               "? AND ? ORDER BY document ->> 'time', id",
                                               "ii", index_event_id(replay->number, 0),
                                               index_event_id(replay->number, INDEX_SEQ_MAX));
    json_t *list = json_array();
    while (index_step(index, rows))
        json_array_append_new(list, index_json(rows, 0));
    return list;
}

static bool check_content(const json_t *content, struct error *err)
{
    json_t *labels = json_object_get(content, "labels"), *value;
    const char *name;
    json_object_foreach(labels, name, value) {
        if (!*name)
            return error_set(err, ERROR_BAD_REQUEST, "a label needs a name");
        if (strlen(name) > LIMIT_LABEL || json_string_length(value) > LIMIT_LABEL)
            return error_set(err, ERROR_TOO_LARGE, "the label \"%.*s\" is over %d bytes",
                             (int)text_fitting(name, 60), name, LIMIT_LABEL);
    }
    return json_object_size(labels) || json_object_get(content, "score") ||
           *json_get_string(content, "comment", "") ||
           error_set(err, ERROR_BAD_REQUEST, "give labels, a score or a comment");
}

/* Agents get half of each limit, so that one cannot leave its reviewers without room. */
static bool check_room(const json_t *list, const json_t *content, bool is_agent, struct error *err)
{
    json_auto_t *names = json_object();
    json_object_update(names, json_object_get(content, "labels"));
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_update(names, json_object_get(json_array_get(list, i), "labels"));
    size_t most = ANNOTATIONS_MAX / (is_agent ? 2 : 1);
    size_t most_names = ANNOTATIONS_LABELS_MAX / (is_agent ? 2 : 1);
    const char *who = is_agent ? "an agent" : "anyone";
    if (json_array_size(list) >= most)
        return error_set(err, ERROR_TOO_LARGE,
                         "the replay has %zu annotations, the most that %s may add; an admin can "
                         "erase some",
                         most, who);
    return !json_object_size(json_object_get(content, "labels")) ||
           json_object_size(names) <= most_names ||
           error_set(err, ERROR_TOO_LARGE,
                     "the replay would have over %zu added labels, the most that %s may add",
                     most_names, who);
}

json_t *annotations_draft(struct index *index, const struct replay *replay, const json_t *actor,
                          const json_t *content, struct error *err)
{
    json_auto_t *list = annotations_list(index, replay);
    json_auto_t *author = json_pack("{sO}", "actor", actor);
    if (!index_check(index, err) || !check_content(content, err) ||
        !check_room(list, content, annotation_is_an_agents(author), err))
        return NULL;
    /* The id and the time stay the same when the archive copies the note to another file. */
    char id[ID_SIZE];
    crypto_random_name(id, sizeof(id));
    return json_pack("{si ss so sO* sO* sO*}", "version", ANNOTATION_VERSION, "id", id, "time",
                     json_time(MAX(clock_wall_ms(), replay->scanned.chain.time_ms)), "labels",
                     json_object_get(content, "labels"), "score", json_object_get(content, "score"),
                     "comment", json_object_get(content, "comment"));
}

static void add_to_sum(json_t *sum, const json_t *annotation)
{
    json_t *score = json_object_get(annotation, "score");
    json_object_update(json_object_get(sum, "added_labels"), json_object_get(annotation, "labels"));
    if (json_is_number(score))
        json_object_update_new(sum, json_pack("{sO sO}", "score", score, "scored_by",
                                              json_object_get(annotation, "actor")));
}

/* The latest label of a name counts, and the latest score, but an agent's replaces nobody else's.
 */
static void save_sum(struct index *index, const struct replay *replay)
{
    json_auto_t *list = annotations_list(index, replay);
    json_auto_t *sum =
        json_pack("{s{} sI}", "added_labels", "annotations", (json_int_t)json_array_size(list));
    for (int of_agents = true; of_agents >= false; of_agents--)
        for (size_t i = 0; i < json_array_size(list); i++)
            if (annotation_is_an_agents(json_array_get(list, i)) == of_agents)
                add_to_sum(sum, json_array_get(list, i));
    index_run(index, "UPDATE replays SET annotated = ? WHERE number = ?", "ji", sum,
              replay->number);
}

json_t *annotation_of_note(int64_t seq, const json_t *note)
{
    const json_t *data = json_object_get(note, "data");
    json_t *labels = json_object_get(data, "labels");
    return json_pack("{sO? sI sO? sO? so sO? sO?}", "id", json_object_get(data, "id"), "seq",
                     (json_int_t)seq, "time", json_object_get(data, "time"), "actor",
                     json_object_get(note, "actor"), "labels",
                     json_is_object(labels) ? json_incref(labels) : json_object(), "score",
                     json_object_get(data, "score"), "comment", json_object_get(data, "comment"));
}

void annotations_add(struct index *index, const struct replay *replay, int64_t seq,
                     const json_t *note)
{
    if (json_get_integer(json_object_get(note, "data"), "version", 0) != ANNOTATION_VERSION)
        return; /* a newer Deskbox's is only an event here */
    json_auto_t *annotation = annotation_of_note(seq, note);
    index_run(index, "INSERT INTO annotations VALUES (?, ?)", "ij",
              index_event_id(replay->number, seq), annotation);
    save_sum(index, replay);
}

void annotations_remove(struct index *index, const struct replay *replay, int64_t seq)
{
    int64_t id = index_event_id(replay->number, seq);
    if (index_number(index, index_query(index, "DELETE FROM annotations WHERE id = ? RETURNING id",
                                        "i", id)) >= 0)
        save_sum(index, replay);
}
