#include "server/daemon/fleet/replica.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/shared.h"
#include "server/daemon/fleet/sweep.h"
#include "server/daemon/fleet/variables.h"
#include "server/daemon/http/http.h"

#define FETCHES_AT_ONCE 8
#define RETRY_MS 500
#define WAIT_MAX_MS 30000
#define AWAIT_MS (FLEET_CALL_MS - 1000) /* so that a node that asked still gets the answer */

struct awaiter {
    struct replica *replica;
    uint64_t index;
    struct timer timer;
    void (*done)(void *owner, bool reached);
    void *owner;
    TAILQ_ENTRY(awaiter) in_replica;
};

struct replica {
    struct fleet *fleet;
    json_t *entries; /* as shared_store() takes them */
    bool changed;    /* since they were last stored */
    uint64_t index;  /* what has been stored */
    int64_t heard_ms, cutoff_ms;
    struct error failure; /* of the last round; no message if there was none */
    struct timer retry;
    TAILQ_HEAD(, awaiter) awaiters;

    struct round {
        uint64_t index;
        int64_t heard_ms;
        json_t *wanted; /* names that have yet to be fetched */
        size_t fetching;
        struct error failure;
    } round;
};

struct fetch {
    struct replica *replica;
    char *variable;
};

static void round_begin(void *owner);

static void round_fail(struct replica *replica, const struct error *err)
{
    if (replica->fleet->closed)
        return;
    if (!text_equal(replica->failure.message, err->message))
        log_warning("fleet: %s", err->message);
    replica->failure = *err;
    timer_start(&replica->retry, RETRY_MS);
}

/* With the wrong key, going on would wipe the node and start a second fleet among the first. */
static bool check_key(const struct replica *replica, struct error *err)
{
    const char *variable;
    json_t *entry;
    json_object_foreach(replica->entries, variable, entry)
        if (json_object_get(entry, "record"))
            return true;
    return error_set(err, ERROR_UNAVAILABLE,
                     "none of the fleet's variables opens with this node's key");
}

static bool replica_store(struct replica *replica, struct error *err)
{
    struct fleet *fleet = replica->fleet;
    json_auto_t *obsolete = json_array(), *nodes = json_object();
    /* Nomad also returns an empty list to a token that lacks access, so an empty list deletes
     * nothing. The node stays out of the fleet until it has written its own record and read it
     * back. */
    bool empty = json_object_size(replica->entries) == 0;
    int64_t now_ms = members_agreed_ms(fleet->members);
    if (!empty && (!check_key(replica, err) ||
                   !shared_store(fleet->parts.records, replica->entries, now_ms, obsolete, err)))
        return false;
    const char *variable;
    json_t *entry;
    json_object_foreach(replica->entries, variable, entry) {
        json_t *record = json_object_get(entry, "record");
        json_object_del(entry, "fresh");
        if (text_equal(json_get_string(record, "kind", NULL), "node"))
            json_object_set(nodes, json_get_string(record, "name", ""),
                            json_object_get(record, "document"));
    }
    replica->changed = false;
    members_update(fleet->members, nodes);
    sweep_records(fleet, obsolete);
    return true;
}

static void round_end(struct replica *replica)
{
    struct round *round = &replica->round;
    bool changed = replica->changed;
    if (*round->failure.message || (changed && !replica_store(replica, &round->failure))) {
        round_fail(replica, &round->failure);
        return;
    }
    if (*replica->failure.message || !replica->heard_ms)
        log_info("fleet: in step with Nomad");
    *replica->failure.message = '\0';
    replica->index = round->index;
    replica->heard_ms = round->heard_ms;
    if (changed)
        http_check_tokens(replica->fleet->parts.http);
    members_announce(replica->fleet->members);
    struct awaiter *awaiter;
    TAILQ_FOREACH(awaiter, &replica->awaiters, in_replica)
        if (awaiter->index <= replica->index)
            timer_start(&awaiter->timer, 0);
    round_begin(replica);
}

static void round_fetch(struct replica *replica);

static void on_fetched(void *owner, const struct variable_answer *answer)
{
    AUTO_FREE struct fetch *fetch = owner;
    AUTO_FREE char *variable = fetch->variable;
    struct replica *replica = fetch->replica;
    replica->round.fetching--;
    replica->changed = true;
    if (answer->err) {
        replica->round.failure = *answer->err;
        json_array_clear(replica->round.wanted);
    } else if (answer->index == 0) {
        json_object_del(replica->entries, variable);
    } else {
        if (!answer->value)
            log_warning("fleet: the variable %s does not open, and is left out", variable);
        json_object_set_new(replica->entries, variable,
                            json_pack("{sI sO* sb}", "index", (json_int_t)answer->index, "record",
                                      answer->value, "fresh", true));
    }
    round_fetch(replica);
}

static void round_fetch(struct replica *replica)
{
    struct round *round = &replica->round;
    for (size_t left; (left = json_array_size(round->wanted)) && round->fetching < FETCHES_AT_ONCE;
         round->fetching++) {
        struct fetch *fetch = NEW(struct fetch);
        *fetch = (struct fetch){
            replica, xstrdup(json_string_value(json_array_get(round->wanted, left - 1)))};
        json_array_remove(round->wanted, left - 1);
        variable_get(replica->fleet, fetch->variable, on_fetched, fetch);
    }
    if (round->fetching == 0)
        round_end(replica);
}

static void on_listed(void *owner, const struct variable_answer *answer)
{
    struct replica *replica = owner;
    if (answer->err) {
        round_fail(replica, answer->err);
        return;
    }
    replica->round = (struct round){answer->index, clock_monotonic_ms(), replica->round.wanted};
    const char *variable;
    json_t *each;
    void *next;
    json_object_foreach_safe(replica->entries, next, variable, each)
        if (!json_object_get(answer->value, variable)) {
            json_object_del(replica->entries, variable);
            replica->changed = true;
        }
    json_object_foreach(answer->value, variable, each)
        if (!json_equal(json_array_get(each, 0),
                        json_object_get(json_object_get(replica->entries, variable), "index")))
            json_array_append_new(replica->round.wanted, json_string(variable));
    round_fetch(replica);
}

static void round_begin(void *owner)
{
    struct replica *replica = owner;
    /* After a failure, ask for the list at once rather than wait for the next change. */
    variables_list(replica->fleet, RECORDS_PREFIX, *replica->failure.message ? 0 : replica->index,
                   MIN(replica->cutoff_ms / 4, WAIT_MAX_MS), on_listed, replica);
}

struct replica *replica_new(struct fleet *fleet)
{
    struct replica *replica = NEW(struct replica);
    *replica = (struct replica){
        .fleet = fleet,
        .entries = json_object(),
        .changed = true,
        .cutoff_ms = json_get_integer(fleet->settings, "cutoff_s", 0) * 1000,
        .round.wanted = json_array(),
    };
    TAILQ_INIT(&replica->awaiters);
    timer_init(&replica->retry, fleet->parts.loop, round_begin, replica);
    timer_start(&replica->retry, 0);
    return replica;
}

void replica_close(struct replica *replica)
{
    timer_free(&replica->retry);
    struct awaiter *awaiter;
    TAILQ_FOREACH(awaiter, &replica->awaiters, in_replica)
        timer_start(&awaiter->timer, 0);
}

void replica_free(struct replica *replica)
{
    json_decref(replica->entries);
    json_decref(replica->round.wanted);
    free(replica);
}

bool replica_is_current(const struct replica *replica, struct error *err)
{
    if (replica->heard_ms && clock_monotonic_ms() - replica->heard_ms <= replica->cutoff_ms)
        return true;
    return error_set(err, ERROR_UNAVAILABLE,
                     "node %s is cut off from Nomad and cannot tell which tokens are good%s%s",
                     replica->fleet->name, *replica->failure.message ? ": " : "",
                     replica->failure.message);
}

bool replica_has_room(const struct replica *replica, const char *variable)
{
    return json_object_size(replica->entries) < FLEET_RECORDS ||
           json_object_get(replica->entries, variable);
}

static void on_await_over(void *owner)
{
    AUTO_FREE struct awaiter *awaiter = owner;
    TAILQ_REMOVE(&awaiter->replica->awaiters, awaiter, in_replica);
    timer_free(&awaiter->timer);
    awaiter->done(awaiter->owner, awaiter->index <= awaiter->replica->index);
}

void replica_await(struct replica *replica, uint64_t index, void (*done)(void *owner, bool reached),
                   void *owner)
{
    struct awaiter *awaiter = NEW(struct awaiter);
    *awaiter = (struct awaiter){replica, index, .done = done, .owner = owner};
    TAILQ_INSERT_TAIL(&replica->awaiters, awaiter, in_replica);
    timer_init(&awaiter->timer, replica->fleet->parts.loop, on_await_over, awaiter);
    timer_start(&awaiter->timer, index <= replica->index || replica->fleet->closed ? 0 : AWAIT_MS);
}
