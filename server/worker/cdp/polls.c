#include "server/worker/cdp/polls.h"

#include <ctype.h>
#include <string.h>

/* The gaps that count as polling. Shorter ones are a burst, such as a page's thumbnails, and slower
 * polls seldom overlap an action. */
#define GAP_MIN_MS 30
#define GAP_MAX_MS 2500
#define GAP_SLACK_MS 200
#define REPEATS 2
#define FOLLOW_MS 100
#define HELD_OPEN_MS 3000

/* FNV-1a */
#define HASH_START 0xcbf29ce484222325
#define HASH_PRIME 0x100000001b3

static uint64_t hash_without_digits(uint64_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isdigit((unsigned char)text[i]))
            hash = (hash ^ (uint8_t)text[i]) * HASH_PRIME;
    return hash;
}

struct endpoint endpoint_of(const char *url, const char *body)
{
    size_t length = strcspn(url, "?");
    uint64_t path = hash_without_digits(HASH_START, url, length);
    uint64_t query = hash_without_digits(path, url + length, strlen(url + length));
    return (struct endpoint){path, hash_without_digits(query, body, strlen(body))};
}

static int64_t poll_used_ms(const struct poll *poll)
{
    return MAX(poll->started_ms, poll->ended_ms);
}

static struct poll *poll_find(struct polls *polls, struct endpoint endpoint)
{
    struct poll *oldest = polls->known;
    for (struct poll *poll = polls->known; poll < polls->known + POLLS_MAX; poll++) {
        if (poll->endpoint.whole == endpoint.whole)
            return poll;
        if (poll_used_ms(poll) < poll_used_ms(oldest))
            oldest = poll;
    }
    *oldest = (struct poll){.endpoint = endpoint};
    return oldest;
}

/* Whether a request to the same path, with any query, has just ended. Each end matches only
 * once. */
static bool polls_take_predecessor(struct polls *polls, struct endpoint endpoint, int64_t now_ms)
{
    for (struct poll *poll = polls->known; poll < polls->known + POLLS_MAX; poll++) {
        if (poll->endpoint.path == endpoint.path && poll->ended_ms &&
            now_ms - poll->ended_ms <= FOLLOW_MS) {
            poll->ended_ms = 0;
            return true;
        }
    }
    return false;
}

enum poll_verdict polls_note_start(struct polls *polls, struct endpoint endpoint, bool prompted,
                                   int64_t now_ms)
{
    bool follows = polls_take_predecessor(polls, endpoint, now_ms);
    struct poll *poll = poll_find(polls, endpoint);
    int64_t gap_ms = now_ms - poll->started_ms;
    bool stopped = poll->repeats >= REPEATS && gap_ms > 3 * poll->gap_ms + GAP_SLACK_MS;
    if (!poll->started_ms || gap_ms > GAP_MAX_MS || stopped) {
        poll->repeats = 0;
        poll->unprompted = false;
    } else if (gap_ms >= GAP_MIN_MS) {
        poll->repeats = MIN(poll->repeats + 1, REPEATS);
        poll->gap_ms = gap_ms;
    }
    poll->started_ms = now_ms;
    poll->unprompted |= !prompted;

    if (follows || poll->held_open)
        return POLL_LONG;
    return poll->repeats < REPEATS ? POLL_NONE : poll->unprompted ? POLL_FREQUENT : POLL_REPEATED;
}

void polls_note_end(struct polls *polls, struct endpoint endpoint, int64_t lasted_ms,
                    int64_t now_ms)
{
    struct poll *poll = poll_find(polls, endpoint);
    poll->ended_ms = now_ms;
    poll->held_open = lasted_ms >= HELD_OPEN_MS;
}

void polls_mark_unprompted(struct polls *polls)
{
    for (struct poll *poll = polls->known; poll < polls->known + POLLS_MAX; poll++)
        poll->unprompted |= poll->repeats >= REPEATS;
}
