/* Idempotency keys: a repeated request joins the first or conflicts with it. */
#include "server/protocol/jobs.h"

#include "common/limits.h"
#include "tests/unit/unit.h"

struct asker {
    struct waiter waiter;
    int heard;
    bool conflict;
};

static void on_outcome(void *owner, json_t *outcome)
{
    struct asker *asker = owner;
    struct error err;
    asker->heard++;
    asker->conflict = outcome_failed(outcome, &err) && err.code == ERROR_CONFLICT;
}

static struct job *ask(struct jobs *jobs, struct asker *asker, const char *scope, const char *key,
                       const char *request)
{
    json_auto_t *parsed = json_loads(request, 0, NULL);
    *asker = (struct asker){{on_outcome, asker}};
    return jobs_join(jobs, scope, key, parsed, &asker->waiter);
}

static void repeats_join_or_conflict(void **state)
{
    struct jobs *jobs = jobs_new(2);
    struct asker first, second, third;
    struct job *job = ask(jobs, &first, "a", "key", "{\"x\": 1, \"y\": 2}");
    assert_null(ask(jobs, &second, "a", "key", "{\"y\": 2, \"x\": 1}"));
    assert_null(ask(jobs, &third, "a", "key", "{\"x\": 2}"));
    assert_true(third.conflict);
    assert_null(ask(jobs, &third, "a", "key", "{\"x\": 1, \"y\": 2}"));
    assert_int_equal(third.heard, 1); /* refused, because two are waiting */
    assert_false(waiter_leave(&first.waiter));

    job_finish(job, json_object(), true);
    assert_int_equal(first.heard, 0);
    assert_int_equal(second.heard, 1);
    assert_false(second.conflict);

    job = ask(jobs, &third, "another scope", "key", "{}");
    assert_non_null(job);
    job_finish(job, json_object(), false);
    job = ask(jobs, &third, "another scope", "key", "{}");
    assert_non_null(job);
    job_finish(job, json_object(), false);
    jobs_free(jobs);
}

static void the_oldest_outcome_is_forgotten(void **state)
{
    struct jobs *jobs = jobs_new(2);
    struct asker asker;
    for (int i = 0; i <= LIMIT_IDEMPOTENT_RESULTS; i++) {
        AUTO_FREE char *key = xasprintf("%d", i);
        job_finish(ask(jobs, &asker, "a", key, "{}"), json_object(), true);
    }
    assert_null(ask(jobs, &asker, "a", "1", "{}"));
    assert_int_equal(asker.heard, 1);
    struct job *job = ask(jobs, &asker, "a", "0", "{}");
    assert_non_null(job);
    job_finish(job, json_object(), false);
    jobs_free(jobs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_join_or_conflict),
        cmocka_unit_test(the_oldest_outcome_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
