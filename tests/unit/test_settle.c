/* Deciding when the screen has settled. */
#include "server/screen/settle.h"
#include "tests/unit/screen_rig.h"

#define FOREVER_MS 60000

struct scene {
    struct rig *rig;
    struct settle *settle;
    bool done;
    struct settle_result result;
    struct error err;
};

static int scene_new(void **state)
{
    struct scene *scene = *state = NEW(struct scene);
    scene->rig = rig_new(rig_on_open);
    scene->settle = settle_new(&scene->rig->loop, scene->rig->mirror, false);
    return 0;
}

static int scene_free(void **state)
{
    struct scene *scene = *state;
    settle_free(scene->settle);
    rig_free(scene->rig);
    free(scene);
    return 0;
}

static void on_done(void *owner, const struct settle_result *result, const struct error *err)
{
    struct scene *scene = owner;
    scene->done = true;
    if (err)
        scene->err = *err;
    else
        scene->result = *result;
}

static struct settle_wait *begin(struct scene *scene, enum settle_until until, uint64_t timeout_ms)
{
    scene->done = false;
    return settle_wait(scene->settle, until, settle_mark(scene->settle), timeout_ms, on_done,
                       scene);
}

static void draw(struct scene *scene, struct rect area)
{
    struct picture *screen = &scene->rig->screen;
    fill(screen, area, *picture_at(screen, area.x, area.y) + 1);
    rig_serve(scene->rig);
}

/* Redraws `area` before every frame that the host asks for, so the outcome needs no timing. */
static void animate_until_done(struct scene *scene, struct rect area)
{
    struct rig *rig = scene->rig;
    rig->hung = true;
    while (!scene->done) {
        RUN_UNTIL(&rig->loop, rig->requested || scene->done);
        rig->hung = false;
        draw(scene, area);
        rig->hung = true;
    }
}

static void assert_outcome(struct scene *scene, bool settled, bool changed)
{
    RUN_UNTIL(&scene->rig->loop, scene->done);
    assert_string_equal(scene->err.message, "");
    assert_int_equal(scene->result.settled, settled);
    assert_int_equal(scene->result.changed, changed);
}

static void a_change_from_before_the_wait_counts(void **state)
{
    struct scene *scene = *state;
    uint64_t mark = settle_mark(scene->settle);
    draw(scene, (struct rect){0, 0, 50, 50});
    rig_sync(scene->rig);
    settle_wait(scene->settle, SETTLE_UNTIL_SETTLED, mark, FOREVER_MS, on_done, scene);
    assert_outcome(scene, true, true);

    /* With no time to wait, the quiet so far is enough. */
    scene->done = false;
    settle_wait(scene->settle, SETTLE_UNTIL_SETTLED, mark, 0, on_done, scene);
    assert_outcome(scene, true, true);
}

static void a_frame_that_the_guest_has_yet_to_send_counts(void **state)
{
    struct scene *scene = *state;
    RUN_UNTIL(&scene->rig->loop, scene->rig->requested);
    begin(scene, SETTLE_UNTIL_SETTLED, 0);
    fill(&scene->rig->screen, (struct rect){0, 0, 50, 50}, 0xffffff);
    assert_outcome(scene, false, true);
    assert_true(same_pixels(mirror_picture(scene->rig->mirror), &scene->rig->screen));
}

static void a_caret_is_neither_change_nor_unrest(void **state)
{
    begin(*state, SETTLE_UNTIL_SETTLED, FOREVER_MS);
    animate_until_done(*state, (struct rect){10, 10, 1, 18});
    assert_outcome(*state, true, false);
}

static void a_video_runs_out_the_time(void **state)
{
    begin(*state, SETTLE_UNTIL_SETTLED, 150);
    animate_until_done(*state, (struct rect){10, 10, 64, 48});
    assert_outcome(*state, false, true);
}

static void a_loading_page_is_not_settled(void **state)
{
    struct scene *scene = *state;
    settle_set_busy(scene->settle, true);
    begin(scene, SETTLE_UNTIL_SETTLED, 200);
    draw(scene, (struct rect){0, 0, 50, 50});
    assert_outcome(scene, false, true);

    begin(scene, SETTLE_UNTIL_SETTLED, FOREVER_MS);
    settle_set_busy(scene->settle, false);
    draw(scene, (struct rect){0, 0, 50, 50});
    assert_outcome(scene, true, true);
}

static void waiting_for_a_change_ends_at_the_first(void **state)
{
    struct scene *scene = *state;
    begin(scene, SETTLE_UNTIL_CHANGED, 10);
    RUN_UNTIL(&scene->rig->loop, scene->done);
    assert_false(scene->result.changed);
    begin(scene, SETTLE_UNTIL_CHANGED, FOREVER_MS);
    animate_until_done(scene, (struct rect){10, 10, 64, 48});
    assert_outcome(scene, false, true);
}

static void a_guest_at_work_is_not_settled(void **state)
{
    struct scene *scene = *state;
    scene->rig->working = true;
    begin(scene, SETTLE_UNTIL_SETTLED, 150);
    draw(scene, (struct rect){0, 0, 50, 50});
    assert_outcome(scene, false, true);

    scene->rig->working = false;
    begin(scene, SETTLE_UNTIL_SETTLED, FOREVER_MS);
    draw(scene, (struct rect){0, 0, 50, 50});
    assert_outcome(scene, true, true);
}

static void a_wait_can_be_cancelled_or_fail(void **state)
{
    struct scene *scene = *state;
    settle_cancel(begin(scene, SETTLE_UNTIL_SETTLED, 0));
    rig_sync(scene->rig);
    assert_false(scene->done);

    begin(scene, SETTLE_UNTIL_SETTLED, 0);
    mirror_detach(scene->rig->mirror);
    RUN_UNTIL(&scene->rig->loop, scene->done);
    assert_int_equal(scene->err.code, ERROR_GUEST_FAILED);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, scene_new, scene_free)
    const struct CMUnitTest tests[] = {
        TEST(a_change_from_before_the_wait_counts),
        TEST(a_frame_that_the_guest_has_yet_to_send_counts),
        TEST(a_caret_is_neither_change_nor_unrest),
        TEST(a_video_runs_out_the_time),
        TEST(a_loading_page_is_not_settled),
        TEST(waiting_for_a_change_ends_at_the_first),
        TEST(a_guest_at_work_is_not_settled),
        TEST(a_wait_can_be_cancelled_or_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
