#include "server/session/images.h"

#include "common/limits.h"
#include "common/text.h"

struct image {
    struct images *images;
    enum isolation level;
    char *name, *size;
    struct machine_image *ready;
    struct error err;
    struct job *job;
    uv_work_t work;
    TAILQ_ENTRY(image) in_images;
};

struct images {
    uv_loop_t *loop;
    const char *ca_pem;
    struct jobs *jobs;
    TAILQ_HEAD(, image) ready;
};

char *images_guest_ca(const char *root, const char *upstream)
{
    return upstream ? xasprintf("%s%s\n", root, upstream) : xstrdup(root);
}

struct images *images_new(uv_loop_t *loop, const char *ca_pem)
{
    struct images *images = NEW(struct images);
    *images =
        (struct images){.loop = loop, .ca_pem = ca_pem, .jobs = jobs_new(LIMIT_SESSIONS_STARTING)};
    TAILQ_INIT(&images->ready);
    return images;
}

static struct image *image_new(struct images *images, enum isolation level, const char *name,
                               const char *size)
{
    struct image *image = NEW(struct image);
    *image = (struct image){images, level, xstrdup(name), xstrdup(size), .work.data = image};
    return image;
}

static void image_free(struct image *image)
{
    if (image->ready)
        machine_image_free(image->ready);
    free(image->name);
    free(image->size);
    free(image);
}

void images_free(struct images *images)
{
    if (!images)
        return;
    struct image *image;
    TAILQ_FOREACH_SAFE(image, &images->ready, in_images)
        image_free(image);
    jobs_free(images->jobs);
    free(images);
}

static void image_prepare(uv_work_t *work)
{
    struct image *image = work->data;
    struct machine_order order = {image->level, image->name, image->size, image->images->ca_pem};
    image->ready = machine_image_prepare(&order, &image->err);
}

static bool image_keep(struct image *image, struct error *err)
{
    if (image->ready) {
        TAILQ_INSERT_TAIL(&image->images->ready, image, in_images);
        return true;
    }
    *err = image->err;
    image_free(image);
    return false;
}

bool images_prepare_default(struct images *images, enum isolation level, struct error *err)
{
    struct image *image = image_new(images, level, "default", "medium");
    image_prepare(&image->work);
    return image_keep(image, err);
}

static void on_prepared(uv_work_t *work, int status)
{
    struct image *image = work->data;
    struct job *job = image->job;
    struct error err;
    job_finish(job,
               image_keep(image, &err) ? json_incref(machine_image_description(image->ready))
                                       : outcome_of_error(&err),
               false);
}

void images_get(struct images *images, enum isolation level, const char *name, const char *size,
                struct waiter *waiter)
{
    struct image *image;
    TAILQ_FOREACH(image, &images->ready, in_images)
        if (image->level == level && text_equal(image->name, name) &&
            text_equal(image->size, size)) {
            waiter->on_outcome(waiter->owner, machine_image_description(image->ready));
            return;
        }

    json_auto_t *order = json_pack("[s s]", name, size);
    AUTO_FREE char *key = xasprintf("%s %s", size, name);
    struct job *job = jobs_join(images->jobs, isolation_name(level), key, order, waiter);
    if (!job)
        return;
    image = image_new(images, level, name, size);
    image->job = job;
    uv_queue_work(images->loop, &image->work, image_prepare, on_prepared);
}
