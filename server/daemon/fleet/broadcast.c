#include "server/daemon/fleet/broadcast.h"

#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/forward.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/merge.h"

struct broadcast {
    struct fleet *fleet;
    struct request *request;
    broadcast_done *done;
    size_t waiting;
    json_t *answers, *missing;
};

struct question {
    struct broadcast *broadcast;
    char *node;
};

static void broadcast_proceed(struct broadcast *broadcast)
{
    if (broadcast->waiting)
        return;
    broadcast->fleet->lists--;
    broadcast->done(broadcast->fleet, broadcast->request, broadcast->answers, broadcast->missing);
    json_decref(broadcast->answers);
    json_decref(broadcast->missing);
    free(broadcast);
}

static void on_answer(void *owner, json_t *answer, const struct error *err)
{
    AUTO_FREE struct question *question = owner;
    AUTO_FREE char *node = question->node;
    struct broadcast *broadcast = question->broadcast;
    if (json_get_integer(answer, "status", 500) < 500)
        json_object_set(broadcast->answers, node, answer);
    else
        merge_name(broadcast->missing, node);
    broadcast->waiting--;
    broadcast_proceed(broadcast);
}

void broadcast_start(struct fleet *fleet, struct request *request, json_t *changes, size_t most,
                     broadcast_done *done)
{
    json_auto_t *message = forward_message(request);
    json_object_update_new(message, changes);
    json_object_set_new(message, "addressed", json_true());
    if (fleet->lists >= most) {
        respond_error(request,
                      ERROR(ERROR_RATE_LIMITED, "node %s is asking the others %zu things already",
                            fleet->name, fleet->lists));
        return;
    }
    struct broadcast *broadcast = NEW(struct broadcast);
    *broadcast = (struct broadcast){fleet, request, done, 0, json_object(), json_array()};
    fleet->lists++;
    const char *node;
    json_t *member;
    json_object_foreach(members_all(fleet->members), node, member) {
        struct question *question = NEW(struct question);
        *question = (struct question){broadcast, xstrdup(node)};
        broadcast->waiting++;
        members_call(fleet->members, node, json_copy(message), FLEET_CALL_MS, on_answer, question);
    }
    broadcast_proceed(broadcast);
}
