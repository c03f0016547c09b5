/* A replay store in a temporary folder, for the tests of the index and of administration. */
#pragma once

#include "common/text.h"
#include "recorder/store/erasure.h"
#include "tests/unit/recording.h"

struct shelf {
    char path[64];
    struct replay_store *store;
    struct index *index;
    struct error err;
};

static inline void shelf_open(struct shelf *shelf)
{
    shelf->store = replay_store_open(shelf->path, &shelf->err);
    if (!shelf->store)
        fail_msg("%s", shelf->err.message);
    shelf->index = index_open(shelf->store->index_path, &shelf->err);
    assert_non_null(shelf->index);
}

static inline void shelf_close(struct shelf *shelf)
{
    index_close(STEAL(shelf->index));
    replay_store_close(STEAL(shelf->store));
}

static inline int shelf_set_up(void **state)
{
    struct shelf *shelf = *state = NEW(struct shelf);
    text_copy(shelf->path, sizeof(shelf->path), "/dev/shm/deskbox-test-XXXXXX");
    assert_non_null(mkdtemp(shelf->path));
    shelf_open(shelf);
    return 0;
}

static inline int shelf_tear_down(void **state)
{
    AUTO_FREE struct shelf *shelf = *state;
    shelf_close(shelf);
    return file_remove_tree(shelf->path, &shelf->err) ? 0 : -1;
}

#define with_shelf(test) cmocka_unit_test_setup_teardown(test, shelf_set_up, shelf_tear_down)

static inline int shelf_file(const struct shelf *shelf, const char *name, int flags)
{
    AUTO_FREE char *path = xasprintf("%s/%s", shelf->path, name);
    return open(path, flags, 0600);
}

static inline struct replay_writer *shelf_begin(struct shelf *shelf, const char *id,
                                                const char *project)
{
    json_auto_t *session =
        json_pack("{ss ss s{ss}}", "id", id, "project", project, "labels", "job", id);
    json_auto_t *credentials = replay_store_begin(shelf->store, session, &shelf->err);
    assert_non_null(credentials);
    int fd = open(json_get_string(credentials, "path", ""), O_WRONLY);
    struct replay_writer *writer = replay_writer_new(fd, credentials, &shelf->err);
    assert_non_null(writer);
    return writer;
}

static inline void shelf_end(struct shelf *shelf, const char *id, struct replay_writer *writer)
{
    assert_true(replay_writer_seal(writer, &shelf->err));
    replay_writer_free(writer);
    replay_store_set_running(shelf->store, id, false);
}

/* A sealed replay with one event. */
static inline void shelf_add(struct shelf *shelf, const char *id, const char *project,
                             const char *text)
{
    struct replay_writer *writer = shelf_begin(shelf, id, project);
    assert_int_equal(write_text(writer, "call", text, &shelf->err), 1);
    shelf_end(shelf, id, writer);
    assert_true(replay_store_catch_up(shelf->store, shelf->index, &shelf->err));
}

static inline json_t *shelf_search(struct shelf *shelf, struct search search)
{
    search.limit = search.limit ? search.limit : 100;
    json_t *page = replay_store_search(shelf->store, shelf->index, &search, &shelf->err);
    if (!page)
        fail_msg("%s", shelf->err.message);
    return page;
}

/* That field of each item, with spaces between. */
static inline void assert_listed(json_t *page, const char *field, const char *expected)
{
    AUTO_BUFFER struct buffer found = {0};
    json_t *items = json_object_get(page, "items");
    assert_non_null(items);
    for (size_t i = 0; i < json_array_size(items); i++)
        buffer_printf(&found, i ? " %s" : "%s",
                      json_get_string(json_array_get(items, i), field, "?"));
    json_decref(page);
    assert_string_equal(buffer_text(&found), expected);
}

#define assert_found(shelf, ids, ...) \
    assert_listed(shelf_search(shelf, (struct search){__VA_ARGS__}), "id", ids)

static inline json_t *shelf_events(struct shelf *shelf, const char *id, struct event_query query)
{
    query.limit = query.limit ? query.limit : 100;
    AUTO_PLAYBACK struct playback playback = {0};
    if (!replay_store_read(shelf->store, shelf->index, NULL, id, &playback, &shelf->err))
        return NULL;
    return playback_events(&playback, &query, &shelf->err);
}

#define assert_events(shelf, id, types, ...) \
    assert_listed(shelf_events(shelf, id, (struct event_query){__VA_ARGS__}), "type", types)

static inline enum verdict shelf_verdict(struct shelf *shelf, const char *name)
{
    AUTO_CLOSE int fd = shelf_file(shelf, name, O_RDONLY);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(shelf->store->keyring);
    enum verdict verdict;
    json_auto_t *report = replay_verify(fd, &keys, NULL, &verdict, &shelf->err);
    assert_non_null(report);
    return verdict;
}
