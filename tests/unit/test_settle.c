/* Deciding when the screen has settled. */
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/worker/screen/settle.h"
#include "tests/unit/screen_rig.h"

#define FOREVER_MS 60000

struct scene {
    struct rig *rig;
    struct settle *settle;
    const char *pending; /* the type of what the action has started */
    bool for_person;
    bool blocked; /* the program reads no input */
    struct timer flush;
    bool given_up;

    bool done;
    struct settle_result result;
    char waiting_for[32];
    struct error err;
};

static void watch(void *owner, bool new_action)
{
    ((struct scene *)owner)->given_up = false;
}

static void unwatch(void *owner, bool given_up)
{
    ((struct scene *)owner)->given_up = given_up;
}

static bool list_pending(void *owner, json_t *list)
{
    const struct scene *scene = owner;
    if (scene->pending)
        json_array_append_new(list, json_pack("{ss}", "type", scene->pending));
    return scene->for_person;
}

static void flush(void *owner, int64_t action_age_ms)
{
    struct scene *scene = owner;
    if (!scene->blocked)
        timer_start(&scene->flush, 0);
}

static void cancel_flush(void *owner)
{
    timer_stop(&((struct scene *)owner)->flush);
}

static void on_flushed(void *owner)
{
    settle_flushed(((struct scene *)owner)->settle, 0, 0);
}

static int scene_new(void **state)
{
    static const struct settle_ops OPS = {watch, unwatch, list_pending, flush, cancel_flush};
    struct scene *scene = *state = NEW(struct scene);
    scene->rig = rig_new(rig_on_open);
    scene->settle = settle_new(&scene->rig->loop, scene->rig->mirror, false, &OPS, scene);
    timer_init(&scene->flush, &scene->rig->loop, on_flushed, scene);
    return 0;
}

static int scene_free(void **state)
{
    struct scene *scene = *state;
    settle_free(scene->settle);
    timer_free(&scene->flush);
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
    const json_t *first = err ? NULL : json_array_get(result->waiting_for, 0);
    text_copy(scene->waiting_for, sizeof(scene->waiting_for), json_get_string(first, "type", ""));
}

static struct settle_wait *begin(struct scene *scene, enum settle_until until, int64_t timeout_ms)
{
    scene->done = false;
    return settle_wait(scene->settle, until, settle_mark(scene->settle), timeout_ms, on_done,
                       scene);
}

static void act(struct scene *scene)
{
    settle_begin(scene->settle);
    settle_acted(scene->settle, SETTLE_ACTION_PLAIN);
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

static void a_pending_request_is_not_settled(void **state)
{
    struct scene *scene = *state;
    act(scene);
    scene->pending = "request";
    begin(scene, SETTLE_UNTIL_SETTLED, 200);
    draw(scene, (struct rect){0, 0, 50, 50});
    assert_outcome(scene, false, true);
    assert_string_equal(scene->waiting_for, "request");
    assert_true(settle_outstanding(scene->settle));

    begin(scene, SETTLE_UNTIL_SETTLED, FOREVER_MS);
    scene->pending = NULL;
    settle_note(scene->settle, SETTLE_ANSWERED);
    draw(scene, (struct rect){0, 0, 50, 50});
    assert_outcome(scene, true, true);
    assert_false(settle_outstanding(scene->settle));
}

static void an_action_settles_with_nobody_waiting(void **state)
{
    struct scene *scene = *state;
    act(scene);
    assert_true(settle_outstanding(scene->settle));
    RUN_UNTIL(&scene->rig->loop, !settle_outstanding(scene->settle));
    assert_false(scene->given_up);
}

static void unread_input_runs_out_the_limit(void **state)
{
    struct scene *scene = *state;
    scene->blocked = true;
    settle_set_limit(scene->settle, 500);
    act(scene);
    begin(scene, SETTLE_UNTIL_SETTLED, SETTLE_DEFAULT_TIMEOUT);
    assert_outcome(scene, false, false);
    assert_string_equal(scene->waiting_for, "input");
    RUN_UNTIL(&scene->rig->loop, scene->given_up);
}

static void giving_up_during_a_last_look_is_not_settling(void **state)
{
    struct scene *scene = *state;
    scene->blocked = true;
    act(scene);
    begin(scene, SETTLE_UNTIL_SETTLED, 0);
    settle_give_up(scene->settle);
    assert_outcome(scene, false, false);
}

static void only_a_timeout_of_its_own_waits_for_a_person(void **state)
{
    struct scene *scene = *state;
    scene->pending = "approval";
    scene->for_person = true;
    settle_set_limit(scene->settle, 100L * FOREVER_MS);
    act(scene);
    begin(scene, SETTLE_UNTIL_SETTLED, SETTLE_DEFAULT_TIMEOUT);
    assert_outcome(scene, false, false);
    assert_true(scene->given_up);

    begin(scene, SETTLE_UNTIL_SETTLED, FOREVER_MS);
    int64_t later_ms = clock_monotonic_ms() + 600;
    RUN_UNTIL(&scene->rig->loop, clock_monotonic_ms() > later_ms);
    assert_false(scene->done);
    settle_give_up(scene->settle);
    assert_outcome(scene, false, false);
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
        TEST(a_pending_request_is_not_settled),
        TEST(an_action_settles_with_nobody_waiting),
        TEST(unread_input_runs_out_the_limit),
        TEST(giving_up_during_a_last_look_is_not_settling),
        TEST(only_a_timeout_of_its_own_waits_for_a_person),
        TEST(waiting_for_a_change_ends_at_the_first),
        TEST(a_guest_at_work_is_not_settled),
        TEST(a_wait_can_be_cancelled_or_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
