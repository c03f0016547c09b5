/* A replay store in a temporary folder, for the tests of the index and of administration. */
#pragma once

#include "common/text.h"
#include "recorder/store/erasure.h"
#include "tests/unit/recording.h"

struct fixture {
    char path[64];
    struct replay_store *store;
    struct index *index;
    struct error err;
};

static inline void fixture_open(struct fixture *fixture)
{
    fixture->store = replay_store_open(fixture->path, &fixture->err);
    if (!fixture->store)
        fail_msg("%s", fixture->err.message);
    fixture->index = index_open(fixture->store->index_path, &fixture->err);
    assert_non_null(fixture->index);
}

static inline void fixture_close(struct fixture *fixture)
{
    index_close(STEAL(fixture->index));
    replay_store_close(STEAL(fixture->store));
}

static inline int fixture_set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    text_copy(fixture->path, sizeof(fixture->path), "/dev/shm/deskbox-test-XXXXXX");
    assert_non_null(mkdtemp(fixture->path));
    fixture_open(fixture);
    return 0;
}

static inline int fixture_tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    fixture_close(fixture);
    return file_remove_tree(fixture->path, &fixture->err) ? 0 : -1;
}

#define with_fixture(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

static inline int fixture_file(const struct fixture *fixture, const char *name, int flags)
{
    AUTO_FREE char *path = xasprintf("%s/%s", fixture->path, name);
    return open(path, flags, 0600);
}

static inline struct replay_writer *fixture_begin(struct fixture *fixture, const char *id,
                                                  const char *project)
{
    json_auto_t *session =
        json_pack("{ss ss s{ss}}", "id", id, "project", project, "labels", "job", id);
    json_auto_t *credentials = replay_store_begin(fixture->store, session, &fixture->err);
    assert_non_null(credentials);
    int fd = open(json_get_string(credentials, "path", ""), O_WRONLY);
    return open_writer(fd, credentials);
}

static inline void fixture_end(struct fixture *fixture, const char *id,
                               struct replay_writer *writer)
{
    assert_true(replay_writer_seal(writer, &fixture->err));
    replay_writer_free(writer);
    replay_store_set_running(fixture->store, id, false);
}

/* A sealed replay with one event. */
static inline void fixture_add(struct fixture *fixture, const char *id, const char *project,
                               const char *text)
{
    struct replay_writer *writer = fixture_begin(fixture, id, project);
    assert_int_equal(write_text(writer, "call", text, &fixture->err), 1);
    fixture_end(fixture, id, writer);
    assert_true(replay_store_catch_up(fixture->store, fixture->index, &fixture->err));
}

static inline json_t *fixture_search(struct fixture *fixture, struct search search)
{
    search.limit = search.limit ? search.limit : 100;
    json_t *page = replay_store_search(fixture->store, fixture->index, &search, &fixture->err);
    if (!page)
        fail_msg("%s", fixture->err.message);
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

#define assert_found(fixture, ids, ...) \
    assert_listed(fixture_search(fixture, (struct search){__VA_ARGS__}), "id", ids)

static inline json_t *fixture_events(struct fixture *fixture, const char *id,
                                     struct event_query query)
{
    query.limit = query.limit ? query.limit : 100;
    AUTO_PLAYBACK struct playback playback = {0};
    if (!replay_store_read(fixture->store, fixture->index, NULL, id, &playback, &fixture->err))
        return NULL;
    return playback_events(&playback, &query, &fixture->err);
}

#define assert_events(fixture, id, types, ...) \
    assert_listed(fixture_events(fixture, id, (struct event_query){__VA_ARGS__}), "type", types)

static inline enum verdict fixture_verdict(struct fixture *fixture, const char *name)
{
    AUTO_CLOSE int fd = fixture_file(fixture, name, O_RDONLY);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(fixture->store->keyring);
    enum verdict verdict;
    json_auto_t *report = replay_verify(fd, &keys, NULL, &verdict, &fixture->err);
    assert_non_null(report);
    return verdict;
}
