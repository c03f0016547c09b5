/* A write to the shared records. It is answered once every node has it, so that a new token works,
 * and a revoked one fails, on whichever node the client reaches next. */
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/merge.h"
#include "server/daemon/fleet/replica.h"
#include "server/daemon/fleet/shared.h"
#include "server/daemon/fleet/variables.h"
#include "server/daemon/store/records.h"
#include "server/protocol/jobs.h"

#include <string.h>

struct share {
    struct fleet *fleet;
    json_t *answer, *missing;
    size_t waiting;
    records_done *done;
    void *owner;
};

struct receipt {
    struct share *share;
    char *node;
};

static void share_end(struct share *share, const struct error *err)
{
    json_auto_t *outcome = err ? outcome_of_error(err) : json_incref(share->answer);
    if (json_array_size(share->missing))
        json_object_set(outcome, "missing_nodes", share->missing);
    share->done(share->owner, outcome);
    json_decref(share->answer);
    json_decref(share->missing);
    free(share);
}

static void on_receipt(void *owner, bool reached)
{
    AUTO_FREE struct receipt *receipt = owner;
    AUTO_FREE char *node = receipt->node;
    struct share *share = receipt->share;
    if (!reached)
        merge_name(share->missing, node);
    if (--share->waiting == 0)
        share_end(share, NULL);
}

static void on_member_receipt(void *owner, json_t *answer, const struct error *err)
{
    on_receipt(owner, json_get_boolean(answer, "reached", false));
}

static struct receipt *receipt_new(struct share *share, const char *node)
{
    struct receipt *receipt = NEW(struct receipt);
    *receipt = (struct receipt){share, xstrdup(node)};
    share->waiting++;
    return receipt;
}

static void on_written(void *owner, const struct variable_answer *answer)
{
    struct share *share = owner;
    struct fleet *fleet = share->fleet;
    if (answer->err) {
        share_end(share,
                  ERROR(ERROR_UNAVAILABLE, "the change may not have been made; repeat it. %s",
                        answer->err->message));
        return;
    }
    replica_await(fleet->replica, answer->index, on_receipt, receipt_new(share, fleet->name));
    const char *name;
    json_t *node;
    json_object_foreach(members_all(fleet->members), name, node)
        if (strcmp(name, fleet->name) != 0)
            members_call(fleet->members, name,
                         json_pack("{ss sI}", "op", "await", "index", (json_int_t)answer->index),
                         FLEET_CALL_MS, on_member_receipt, receipt_new(share, name));
}

void fleet_share(void *node, json_t *record, json_t *answer, records_done *done, void *owner)
{
    struct fleet *fleet = node;
    struct share *share = NEW(struct share);
    *share = (struct share){fleet, answer, json_array(), .done = done, .owner = owner};
    const char *kind = json_get_string(record, "kind", "");
    AUTO_FREE char *variable = record_variable(kind, json_get_string(record, "project", ""),
                                               json_get_string(record, "name", ""));
    if (!json_object_get(record, "document"))
        variable_delete(fleet, variable, VARIABLE_ANY_INDEX, on_written, share);
    else if (!variable_fits(fleet, record))
        share_end(share, ERROR(ERROR_TOO_LARGE,
                               "in a fleet a %s must fit one of Nomad's variables: %d KiB, once "
                               "compressed and sealed",
                               kind, (int)(FLEET_VARIABLE_BYTES / KIB)));
    else if (!replica_has_room(fleet->replica, variable))
        share_end(share, ERROR(ERROR_TOO_LARGE,
                               "the fleet has its %d tokens, policies and secrets; delete some",
                               FLEET_RECORDS));
    else
        variable_put(fleet, variable, record, VARIABLE_ANY_INDEX, on_written, share);
    json_decref(record);
}
