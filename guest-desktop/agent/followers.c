#include "guest-desktop/agent/followers.h"

#include "common/json.h"
#include "common/limits.h"

struct follower {
    struct followers *followers;
    struct stream *stream;
    bool types, announced;
    TAILQ_ENTRY(follower) in_followers;
};

static void followers_set_pace(struct followers *followers)
{
    bool paused = false;
    const struct follower *follower;
    TAILQ_FOREACH(follower, &followers->all, in_followers)
        paused |= !follower->announced || stream_congested(follower->stream);
    job_pause_output(followers->job, paused);
}

static struct stream *follower_leave(struct follower *follower)
{
    struct followers *followers = follower->followers;
    struct stream *stream = follower->stream;
    TAILQ_REMOVE(&followers->all, follower, in_followers);
    free(follower);
    followers_set_pace(followers);
    return stream;
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct follower *follower = owner;
    if (follower->types && !job_take_message(follower->followers->job, data, size))
        stream_pause(follower->stream);
}

static void on_end(void *owner)
{
    struct follower *follower = owner;
    json_t *status = follower->followers->describe(follower->followers->owner);
    stream_close(follower_leave(follower), status);
}

static void on_drain(void *owner)
{
    struct follower *follower = owner;
    followers_set_pace(follower->followers);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    follower_leave(owner);
}

void followers_add(struct followers *followers, struct stream *stream, bool types)
{
    static const struct stream_ops OPS = {
        .on_message = on_message,
        .message_limit = LIMIT_CALL_JSON + 1,
        .on_end = on_end,
        .on_drain = on_drain,
        .on_close = on_close,
    };
    struct follower *follower = NEW(struct follower);
    *follower = (struct follower){.followers = followers, .stream = stream, .types = types};
    TAILQ_INSERT_TAIL(&followers->all, follower, in_followers);
    stream_accept(stream, &OPS, follower);
    followers_set_pace(followers);
}

void followers_announce(struct followers *followers)
{
    AUTO_BUFFER struct buffer text = {0};
    json_auto_t *status = followers->describe(followers->owner);
    json_write(&text, status);
    struct follower *follower;
    TAILQ_FOREACH(follower, &followers->all, in_followers) {
        if (!follower->announced)
            channel_send(follower->stream, CHANNEL_STATUS, text.data, text.length);
        follower->announced = true;
    }
    followers_set_pace(followers);
}

bool followers_send(struct followers *followers, enum channel channel, const uint8_t *data,
                    size_t size)
{
    struct follower *follower;
    TAILQ_FOREACH(follower, &followers->all, in_followers)
        channel_send(follower->stream, channel, data, size);
    followers_set_pace(followers);
    return !TAILQ_EMPTY(&followers->all);
}

void followers_resume(struct followers *followers)
{
    struct follower *follower;
    TAILQ_FOREACH(follower, &followers->all, in_followers)
        stream_resume(follower->stream);
}

void followers_close(struct followers *followers, const struct error *err)
{
    struct follower *follower;
    TAILQ_FOREACH_SAFE(follower, &followers->all, in_followers) {
        if (err)
            stream_fail(follower_leave(follower), err);
        else
            on_end(follower);
    }
}
