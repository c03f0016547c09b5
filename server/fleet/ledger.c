#include "server/fleet/ledger.h"

#include "common/clock.h"
#include "common/list.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/api/socket.h"
#include "server/fleet/members.h"
#include "server/fleet/records.h"
#include "server/fleet/sweep.h"
#include "server/fleet/variables.h"

#define FETCHES_AT_ONCE 8
#define RETRY_MS 500
#define WAIT_MAX_MS 30000
#define AWAIT_MS (FLEET_CALL_MS - 1000) /* so that a node that asked still gets the answer */

struct awaiter {
    struct ledger *ledger;
    uint64_t index;
    struct timer timer;
    void (*done)(void *owner, bool reached);
    void *owner;
    TAILQ_ENTRY(awaiter) in_ledger;
};

struct ledger {
    struct fleet *fleet;
    json_t *entries; /* as records_store() takes them */
    bool changed;    /* since they were last stored */
    uint64_t index;  /* what has been stored */
    int64_t heard_ms, cutoff_ms;
    struct error trouble; /* of the last round; no message if there was none */
    struct timer retry;
    TAILQ_HEAD(, awaiter) awaiters;

    struct round {
        uint64_t index;
        int64_t heard_ms;
        json_t *wanted; /* names that have yet to be fetched */
        size_t fetching;
        struct error trouble;
    } round;
};

struct fetch {
    struct ledger *ledger;
    char *variable;
};

static void round_begin(void *owner);

static void round_fail(struct ledger *ledger, const struct error *err)
{
    if (ledger->fleet->closed)
        return;
    if (!text_equal(ledger->trouble.message, err->message))
        log_warning("fleet: %s", err->message);
    ledger->trouble = *err;
    timer_start(&ledger->retry, RETRY_MS);
}

/* With the wrong key, going on would wipe the node and start a second fleet among the first. */
static bool check_key(const struct ledger *ledger, struct error *err)
{
    const char *variable;
    json_t *entry;
    json_object_foreach(ledger->entries, variable, entry)
        if (json_object_get(entry, "record"))
            return true;
    return error_set(err, ERROR_UNAVAILABLE,
                     "none of the fleet's variables opens with this node's key");
}

static bool ledger_store(struct ledger *ledger, struct error *err)
{
    struct fleet *fleet = ledger->fleet;
    json_auto_t *spent = json_array(), *nodes = json_object();
    /* Nomad lists nothing to a token that may see nothing. So nothing is deleted on that word
     * alone: the node is out of the fleet until it has written its own record and read it back. */
    bool empty = json_object_size(ledger->entries) == 0;
    int64_t now_ms = members_agreed_ms(fleet->members);
    if (!empty && (!check_key(ledger, err) ||
                   !records_store(fleet->server, ledger->entries, now_ms, spent, err)))
        return false;
    const char *variable;
    json_t *entry;
    json_object_foreach(ledger->entries, variable, entry) {
        json_t *record = json_object_get(entry, "record");
        json_object_del(entry, "fresh");
        if (text_equal(json_get_string(record, "kind", NULL), "node"))
            json_object_set(nodes, json_get_string(record, "name", ""),
                            json_object_get(record, "document"));
    }
    ledger->changed = false;
    members_update(fleet->members, nodes);
    sweep_records(fleet, spent);
    return true;
}

static void round_end(struct ledger *ledger)
{
    struct round *round = &ledger->round;
    bool changed = ledger->changed;
    if (*round->trouble.message || (changed && !ledger_store(ledger, &round->trouble))) {
        round_fail(ledger, &round->trouble);
        return;
    }
    if (*ledger->trouble.message || !ledger->heard_ms)
        log_info("fleet: in step with Nomad");
    *ledger->trouble.message = '\0';
    ledger->index = round->index;
    ledger->heard_ms = round->heard_ms;
    if (changed)
        sockets_check_tokens(ledger->fleet->server);
    members_announce(ledger->fleet->members);
    struct awaiter *awaiter;
    TAILQ_FOREACH(awaiter, &ledger->awaiters, in_ledger)
        if (awaiter->index <= ledger->index)
            timer_start(&awaiter->timer, 0);
    round_begin(ledger);
}

static void round_fetch(struct ledger *ledger);

static void on_fetched(void *owner, const struct variable_answer *answer)
{
    AUTO_FREE struct fetch *fetch = owner;
    AUTO_FREE char *variable = fetch->variable;
    struct ledger *ledger = fetch->ledger;
    ledger->round.fetching--;
    ledger->changed = true;
    if (answer->err) {
        ledger->round.trouble = *answer->err;
        json_array_clear(ledger->round.wanted);
    } else if (answer->index == 0) {
        json_object_del(ledger->entries, variable);
    } else {
        if (!answer->value)
            log_warning("fleet: the variable %s does not open, and is left out", variable);
        json_object_set_new(ledger->entries, variable,
                            json_pack("{sI sO* sb}", "index", (json_int_t)answer->index, "record",
                                      answer->value, "fresh", true));
    }
    round_fetch(ledger);
}

static void round_fetch(struct ledger *ledger)
{
    struct round *round = &ledger->round;
    for (size_t left; (left = json_array_size(round->wanted)) && round->fetching < FETCHES_AT_ONCE;
         round->fetching++) {
        struct fetch *fetch = NEW(struct fetch);
        *fetch = (struct fetch){
            ledger, xstrdup(json_string_value(json_array_get(round->wanted, left - 1)))};
        json_array_remove(round->wanted, left - 1);
        variable_get(ledger->fleet, fetch->variable, on_fetched, fetch);
    }
    if (round->fetching == 0)
        round_end(ledger);
}

static void on_listed(void *owner, const struct variable_answer *answer)
{
    struct ledger *ledger = owner;
    if (answer->err) {
        round_fail(ledger, answer->err);
        return;
    }
    ledger->round = (struct round){answer->index, clock_monotonic_ms(), ledger->round.wanted};
    const char *variable;
    json_t *each;
    void *next;
    json_object_foreach_safe(ledger->entries, next, variable, each)
        if (!json_object_get(answer->value, variable)) {
            json_object_del(ledger->entries, variable);
            ledger->changed = true;
        }
    json_object_foreach(answer->value, variable, each)
        if (!json_equal(json_array_get(each, 0),
                        json_object_get(json_object_get(ledger->entries, variable), "index")))
            json_array_append_new(ledger->round.wanted, json_string(variable));
    round_fetch(ledger);
}

static void round_begin(void *owner)
{
    struct ledger *ledger = owner;
    /* After trouble, an answer is wanted now rather than at the next change. */
    variables_list(ledger->fleet, RECORDS_PREFIX, *ledger->trouble.message ? 0 : ledger->index,
                   MIN(ledger->cutoff_ms / 4, WAIT_MAX_MS), on_listed, ledger);
}

struct ledger *ledger_new(struct fleet *fleet)
{
    struct ledger *ledger = NEW(struct ledger);
    *ledger = (struct ledger){
        .fleet = fleet,
        .entries = json_object(),
        .changed = true,
        .cutoff_ms = json_get_integer(fleet->settings, "cutoff_s", 0) * 1000,
        .round.wanted = json_array(),
    };
    TAILQ_INIT(&ledger->awaiters);
    timer_init(&ledger->retry, fleet->server->loop, round_begin, ledger);
    timer_start(&ledger->retry, 0);
    return ledger;
}

void ledger_close(struct ledger *ledger)
{
    timer_free(&ledger->retry);
    struct awaiter *awaiter;
    TAILQ_FOREACH(awaiter, &ledger->awaiters, in_ledger)
        timer_start(&awaiter->timer, 0);
}

void ledger_free(struct ledger *ledger)
{
    json_decref(ledger->entries);
    json_decref(ledger->round.wanted);
    free(ledger);
}

bool ledger_is_current(const struct ledger *ledger, struct error *err)
{
    if (ledger->heard_ms && clock_monotonic_ms() - ledger->heard_ms <= ledger->cutoff_ms)
        return true;
    return error_set(err, ERROR_UNAVAILABLE,
                     "node %s is cut off from Nomad and cannot tell which tokens are good%s%s",
                     ledger->fleet->name, *ledger->trouble.message ? ": " : "",
                     ledger->trouble.message);
}

bool ledger_has_room(const struct ledger *ledger, const char *variable)
{
    return json_object_size(ledger->entries) < FLEET_RECORDS ||
           json_object_get(ledger->entries, variable);
}

static void on_await_over(void *owner)
{
    AUTO_FREE struct awaiter *awaiter = owner;
    TAILQ_REMOVE(&awaiter->ledger->awaiters, awaiter, in_ledger);
    timer_free(&awaiter->timer);
    awaiter->done(awaiter->owner, awaiter->index <= awaiter->ledger->index);
}

void ledger_await(struct ledger *ledger, uint64_t index, void (*done)(void *owner, bool reached),
                  void *owner)
{
    struct awaiter *awaiter = NEW(struct awaiter);
    *awaiter = (struct awaiter){ledger, index, .done = done, .owner = owner};
    TAILQ_INSERT_TAIL(&ledger->awaiters, awaiter, in_ledger);
    timer_init(&awaiter->timer, ledger->fleet->server->loop, on_await_over, awaiter);
    timer_start(&awaiter->timer, index <= ledger->index || ledger->fleet->closed ? 0 : AWAIT_MS);
}
