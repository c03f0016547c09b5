#include "server/protocol/jobs.h"

#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"

struct job {
    struct jobs *jobs;
    char *key;
    struct sha256_hex fingerprint;
    json_t *outcome;
    size_t outcome_size;
    TAILQ_HEAD(, waiter) waiters;
    TAILQ_ENTRY(job) in_jobs;
};

struct jobs {
    TAILQ_HEAD(, job) keyed; /* oldest first */
    size_t kept, kept_size, max_waiters;
};

json_t *outcome_of_error(const struct error *err)
{
    return json_pack("{so}", "error", error_to_json(err));
}

bool outcome_failed(const json_t *outcome, struct error *err)
{
    const json_t *error = json_object_get(outcome, "error");
    if (error)
        error_from_json(err, error);
    return error;
}

struct jobs *jobs_new(size_t max_waiters)
{
    struct jobs *jobs = NEW(struct jobs);
    jobs->max_waiters = max_waiters;
    TAILQ_INIT(&jobs->keyed);
    return jobs;
}

static void job_free(struct job *job)
{
    if (job->key)
        TAILQ_REMOVE(&job->jobs->keyed, job, in_jobs);
    if (job->outcome) {
        job->jobs->kept--;
        job->jobs->kept_size -= job->outcome_size;
        json_decref(job->outcome);
    }
    free(job->key);
    free(job);
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    struct job *job;
    TAILQ_FOREACH_SAFE(job, &jobs->keyed, in_jobs)
        job_free(job);
    free(jobs);
}

static struct sha256_hex fingerprint_of(const json_t *request)
{
    AUTO_FREE char *text = json_dumps(request, JSON_COMPACT | JSON_SORT_KEYS);
    return crypto_sha256(text, strlen(text));
}

void job_add_waiter(struct job *job, struct waiter *waiter)
{
    waiter->job = job;
    TAILQ_INSERT_TAIL(&job->waiters, waiter, in_job);
}

struct job *job_new(struct waiter *waiter)
{
    struct job *job = NEW(struct job);
    TAILQ_INIT(&job->waiters);
    job_add_waiter(job, waiter);
    return job;
}

static bool job_crowded(const struct job *job)
{
    size_t count = 0;
    const struct waiter *waiter;
    TAILQ_FOREACH(waiter, &job->waiters, in_job)
        count++;
    return count >= job->jobs->max_waiters;
}

static void waiter_refuse(struct waiter *waiter, const struct error *err)
{
    json_auto_t *outcome = outcome_of_error(err);
    waiter->on_outcome(waiter->owner, outcome);
}

static void job_repeat(struct job *job, const json_t *request, struct waiter *waiter)
{
    if (!text_equal(job->fingerprint.text, fingerprint_of(request).text))
        waiter_refuse(waiter,
                      ERROR(ERROR_CONFLICT,
                            "this idempotency key was used with other parameters; use a new key"));
    else if (job->outcome)
        waiter->on_outcome(waiter->owner, job->outcome);
    else if (job_crowded(job))
        waiter_refuse(waiter, ERROR(ERROR_RATE_LIMITED, "%zu requests wait for this one already",
                                    job->jobs->max_waiters));
    else
        job_add_waiter(job, waiter);
}

struct job *jobs_join(struct jobs *jobs, const char *scope, const char *key, const json_t *request,
                      struct waiter *waiter)
{
    AUTO_FREE char *full_key = key ? xasprintf("%s\n%s", scope, key) : NULL;
    struct job *job;
    if (key)
        TAILQ_FOREACH(job, &jobs->keyed, in_jobs)
            if (text_equal(job->key, full_key)) {
                job_repeat(job, request, waiter);
                return NULL;
            }

    job = job_new(waiter);
    job->jobs = jobs;
    if (key) {
        job->key = STEAL(full_key);
        job->fingerprint = fingerprint_of(request);
        TAILQ_INSERT_TAIL(&jobs->keyed, job, in_jobs);
    }
    return job;
}

static void jobs_forget_oldest(struct jobs *jobs)
{
    struct job *job;
    TAILQ_FOREACH_SAFE(job, &jobs->keyed, in_jobs) {
        if (jobs->kept <= LIMIT_IDEMPOTENT_RESULTS && jobs->kept_size <= LIMIT_IDEMPOTENT_BYTES)
            return;
        if (job->outcome)
            job_free(job);
    }
}

void job_finish(struct job *job, json_t *outcome, bool keep)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&job->waiters));) {
        waiter_leave(waiter);
        waiter->on_outcome(waiter->owner, outcome);
    }
    if (!keep || !job->key) {
        json_decref(outcome);
        job_free(job);
        return;
    }
    job->outcome = outcome;
    job->outcome_size = json_written_size(outcome);
    job->jobs->kept++;
    job->jobs->kept_size += job->outcome_size;
    jobs_forget_oldest(job->jobs);
}

bool waiter_leave(struct waiter *waiter)
{
    struct job *job = STEAL(waiter->job);
    if (!job)
        return false;
    TAILQ_REMOVE(&job->waiters, waiter, in_job);
    return !job->key;
}
