/* Telling an action's drawing from ambient motion. The times are made up, so nothing here waits. */
#include "server/worker/screen/motion.h"
#include "tests/unit/unit.h"

#define FRAME_MS 16

static const struct rect SPINNER = {10, 10, 20, 20}, PANEL = {400, 300, 200, 100};

struct scene {
    struct picture picture;
    struct motion motion;
    int64_t now_ms;
};

/* Whether the frame counts as the action's. */
static bool draw(struct scene *scene, struct rect area, int64_t after_ms)
{
    scene->now_ms += after_ms;
    picture_touch(&scene->picture, area);
    return motion_note(&scene->motion, &scene->picture, scene->now_ms);
}

static void animate(struct scene *scene, struct rect area, int frames, int64_t gap_ms)
{
    while (frames-- > 0)
        draw(scene, area, gap_ms);
}

static int scene_new(void **state)
{
    struct scene *scene = *state = NEW(struct scene);
    picture_resize(&scene->picture, 1280, 800);
    draw(scene, PANEL, 1000);
    scene->now_ms += 60000;
    return 0;
}

static int scene_free(void **state)
{
    struct scene *scene = *state;
    motion_free(&scene->motion);
    picture_free(&scene->picture);
    free(scene);
    return 0;
}

static void only_what_moved_before_the_action_is_ambient(void **state)
{
    struct scene *scene = *state;
    animate(scene, SPINNER, 5, FRAME_MS);
    motion_begin(&scene->motion, scene->now_ms);
    assert_false(draw(scene, SPINNER, FRAME_MS));
    assert_true(motion_is_busy(&scene->motion, scene->now_ms));
    for (int i = 0; i < 100; i++)
        assert_true(draw(scene, PANEL, FRAME_MS));
}

static void a_clock_is_ambient_and_keeps_nobody_busy(void **state)
{
    struct scene *scene = *state;
    animate(scene, SPINNER, 2, 1000);
    motion_begin(&scene->motion, scene->now_ms + 900);
    assert_false(draw(scene, SPINNER, 1000));
    assert_false(motion_is_busy(&scene->motion, scene->now_ms));
}

static void what_has_stopped_is_not_ambient(void **state)
{
    struct scene *scene = *state;
    animate(scene, SPINNER, 50, FRAME_MS);
    motion_begin(&scene->motion, scene->now_ms + 300);
    assert_true(draw(scene, SPINNER, 310));
}

static void the_last_actions_effect_is_not_ambient(void **state)
{
    struct scene *scene = *state;
    motion_begin(&scene->motion, scene->now_ms);
    animate(scene, PANEL, 20, FRAME_MS);
    motion_end(&scene->motion);
    motion_begin(&scene->motion, scene->now_ms + 40);
    assert_true(draw(scene, PANEL, 50));
}

static void ambient_motion_may_travel(void **state)
{
    struct scene *scene = *state;
    animate(scene, SPINNER, 5, FRAME_MS);
    motion_begin(&scene->motion, scene->now_ms);
    for (struct rect at = SPINNER; at.x < 1200; at.x += 8)
        assert_false(draw(scene, at, FRAME_MS));
}

static void motion_is_followed_only_if_it_left_its_place(void **state)
{
    struct scene *scene = *state;
    struct rect elsewhere = {500, 500, 20, 20};
    animate(scene, SPINNER, 5, FRAME_MS);
    motion_begin(&scene->motion, scene->now_ms);
    for (int i = 0; i < 20; i++) {
        draw(scene, SPINNER, FRAME_MS);
        draw(scene, elsewhere, 0);
    }
    assert_false(motion_follow(&scene->motion, scene->now_ms));

    animate(scene, elsewhere, 20, FRAME_MS);
    assert_true(motion_follow(&scene->motion, scene->now_ms));
    assert_false(draw(scene, elsewhere, FRAME_MS));
}

static void a_new_size_forgets_everything(void **state)
{
    struct scene *scene = *state;
    animate(scene, SPINNER, 5, FRAME_MS);
    motion_begin(&scene->motion, scene->now_ms);
    picture_resize(&scene->picture, 1920, 1080);
    assert_true(draw(scene, SPINNER, FRAME_MS));
    assert_true(draw(scene, SPINNER, FRAME_MS));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, scene_new, scene_free)
    const struct CMUnitTest tests[] = {
        TEST(only_what_moved_before_the_action_is_ambient),
        TEST(a_clock_is_ambient_and_keeps_nobody_busy),
        TEST(what_has_stopped_is_not_ambient),
        TEST(the_last_actions_effect_is_not_ambient),
        TEST(ambient_motion_may_travel),
        TEST(motion_is_followed_only_if_it_left_its_place),
        TEST(a_new_size_forgets_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
