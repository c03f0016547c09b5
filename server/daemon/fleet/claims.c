#include "server/daemon/fleet/claims.h"

#include "common/text.h"
#include "common/timer.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/shared.h"
#include "server/daemon/fleet/sweep.h"
#include "server/daemon/fleet/variables.h"
#include "server/daemon/http/request.h"

#define KEYS_FOLDER "keys"
#define SWEEP_MS 60000
/* One of the racing requests wins each round, so this many attempts are enough for all. */
#define ATTEMPTS LIMIT_CALLS_IN_FLIGHT

static const struct {
    const char *folder, *noun;
    bool only_looks;
} KINDS[] = {
    [CLAIM_KEY] = {KEYS_FOLDER, "Idempotency-Key"},
    [CLAIM_PROFILE] = {"profiles", "profile"},
    [CLAIM_PROFILE_AT_ONCE] = {"profiles", "profile"},
    [CLAIM_PROFILE_IF_ANY] = {"profiles", "profile", true},
    [CLAIM_VOLUME] = {"volumes", "volume"},
    [CLAIM_VOLUME_IF_ANY] = {"volumes", "volume", true},
};

struct claim {
    struct fleet *fleet;
    struct request *request;
    enum claim_kind kind;
    char *variable, *holder;
    uint64_t index;
    int attempts;
    claim_decided *decided;

    struct diversion diversion;
    int status; /* with `body`, the refusal that waits while the claim is released */
    json_t *body;
};

static void claim_free(struct claim *claim)
{
    free(claim->variable);
    free(claim->holder);
    free(claim);
}

static void claim_fail(struct claim *claim, const struct error *err)
{
    respond_error(claim->request, err);
    claim_free(claim);
}

static void claim_decide(struct claim *claim, const char *node)
{
    claim->decided(claim->fleet, claim->request, node);
    claim_free(claim);
}

static void on_released(void *owner, const struct variable_answer *answer)
{
    struct claim *claim = owner;
    respond_json(claim->request, claim->status, claim->body);
    claim_free(claim);
}

static void on_request_answered(void *owner, int status, json_t *body)
{
    struct claim *claim = owner;
    claim->status = status;
    claim->body = body;
    if (status / 100 == 4 || status == 503)
        variable_delete(claim->fleet, claim->variable, (int64_t)claim->index, on_released, claim);
    else
        on_released(claim, NULL);
}

static void on_written(void *owner, const struct variable_answer *answer);

static void claim_write(struct claim *claim)
{
    struct fleet *fleet = claim->fleet;
    json_auto_t *value = json_pack("{ss ss}", "node", fleet->name, "life", fleet->instance_id);
    if (KINDS[claim->kind].only_looks)
        claim_decide(claim, NULL);
    else if (++claim->attempts > ATTEMPTS)
        claim_fail(claim, ERROR(ERROR_RATE_LIMITED, "too many requests at once name the same %s",
                                KINDS[claim->kind].noun));
    else
        variable_put(fleet, claim->variable, value, (int64_t)claim->index, on_written, claim);
}

/* A node that the replica lacks has been retired, or else has joined this very moment. */
static void on_holder_fetched(void *owner, const struct variable_answer *answer)
{
    struct claim *claim = owner;
    if (answer->err)
        claim_fail(claim, answer->err);
    else if (answer->index)
        claim_fail(claim, ERROR(ERROR_UNAVAILABLE, "node %s is still joining", claim->holder));
    else
        claim_write(claim);
}

static void on_found(void *owner, const struct variable_answer *answer)
{
    struct claim *claim = owner;
    struct fleet *fleet = claim->fleet;
    const char *holder = json_get_string(answer->value, "node", NULL);
    bool ours = text_equal(holder, fleet->name);
    claim->index = answer->index;
    if (answer->err) {
        claim_fail(claim, answer->err);
    } else if (ours && claim->kind == CLAIM_KEY &&
               !text_equal(json_get_string(answer->value, "life", NULL), fleet->instance_id)) {
        claim_fail(claim, ERROR(ERROR_CONFLICT,
                                "node %s has restarted since this Idempotency-Key was first used, "
                                "and no longer has the answer; look in the list for what that "
                                "made, or use a new key",
                                holder));
    } else if (ours || !holder) {
        claim_write(claim);
    } else if (members_has(fleet->members, holder)) {
        claim_decide(claim, holder);
    } else {
        AUTO_FREE char *variable = record_variable("node", "", holder);
        text_replace(&claim->holder, holder);
        variable_get(fleet, variable, on_holder_fetched, claim);
    }
}

static void on_written(void *owner, const struct variable_answer *answer)
{
    struct claim *claim = owner;
    if (answer->err || answer->conflict) {
        on_found(claim, answer);
    } else if (claim->index || claim->kind == CLAIM_PROFILE_AT_ONCE) {
        claim_decide(claim, NULL);
    } else {
        claim->index = answer->index;
        claim->diversion = (struct diversion){on_request_answered, claim};
        respond_divert(claim->request, &claim->diversion);
        claim->decided(claim->fleet, claim->request, NULL);
    }
}

void claims_acquire(struct fleet *fleet, struct request *request, enum claim_kind kind,
                    const char *scope, const char *name, claim_decided *decided)
{
    struct claim *claim = NEW(struct claim);
    *claim = (struct claim){fleet, request, kind, variable_name(KINDS[kind].folder, scope, name),
                            .decided = decided};
    if (KINDS[kind].only_looks)
        variable_get(fleet, claim->variable, on_found, claim);
    else
        claim_write(claim);
}

static void on_sweep(void *owner)
{
    struct fleet *fleet = owner;
    bool knows_time = members_agreed_ms(fleet->members) > 0;
    if (knows_time)
        sweep_older(fleet, KEYS_FOLDER "/", FLEET_CLAIM_S);
    timer_start(&fleet->claim_sweep, knows_time ? SWEEP_MS : FLEET_HEARTBEAT_MS);
}

void claims_start_sweeping(struct fleet *fleet)
{
    timer_init(&fleet->claim_sweep, fleet->parts.loop, on_sweep, fleet);
    timer_start(&fleet->claim_sweep, FLEET_HEARTBEAT_MS);
}
