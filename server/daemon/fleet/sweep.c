#include "server/daemon/fleet/sweep.h"

#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/variables.h"

struct sweep {
    struct fleet *fleet;
    bool *running;
    int64_t before_ms;
    json_t *left; /* [[name, expected index], ...] */
};

static struct sweep *sweep_new(struct fleet *fleet, bool *running)
{
    if (*running || !members_lead(fleet->members))
        return NULL;
    struct sweep *sweep = NEW(struct sweep);
    *sweep = (struct sweep){fleet, running, .left = json_array()};
    *running = true;
    return sweep;
}

static void sweep_next(void *owner, const struct variable_answer *last)
{
    struct sweep *sweep = owner;
    size_t count = json_array_size(sweep->left);
    if (count == 0 || (last && last->err)) {
        *sweep->running = false;
        json_decref(sweep->left);
        free(sweep);
        return;
    }
    json_t *next = json_array_get(sweep->left, count - 1);
    variable_delete(sweep->fleet, json_string_value(json_array_get(next, 0)),
                    json_integer_value(json_array_get(next, 1)), sweep_next, sweep);
    json_array_remove(sweep->left, count - 1);
}

void sweep_records(struct fleet *fleet, const json_t *names)
{
    struct sweep *sweep = sweep_new(fleet, &fleet->sweeping_records);
    if (!sweep)
        return;
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append_new(sweep->left,
                              json_pack("[O i]", json_array_get(names, i), VARIABLE_ANY_INDEX));
    sweep_next(sweep, NULL);
}

static void on_listed(void *owner, const struct variable_answer *answer)
{
    struct sweep *sweep = owner;
    const char *name;
    json_t *each;
    json_object_foreach(answer->value, name, each)
        if (json_integer_value(json_array_get(each, 1)) < sweep->before_ms)
            json_array_append_new(sweep->left, json_pack("[s O]", name, json_array_get(each, 0)));
    sweep_next(sweep, answer);
}

void sweep_older(struct fleet *fleet, const char *prefix, int64_t age_s)
{
    struct sweep *sweep = sweep_new(fleet, &fleet->sweeping_older);
    if (!sweep)
        return;
    sweep->before_ms = members_agreed_ms(fleet->members) - age_s * 1000;
    variables_list(fleet, prefix, 0, 0, on_listed, sweep);
}
