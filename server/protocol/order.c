#include "server/protocol/order.h"

#include "server/protocol/mapping.h"

static const struct member POLICY[] = {
    MEMBER(struct session_policy, name, 0),
    MEMBER_NAMED("policy", struct session_policy, document, 0),
    MEMBER(struct session_policy, secrets, 0),
    MEMBER(struct session_policy, extensions, 0),
    MEMBER_NAMED("warrant", struct session_policy, id, 0),
    {0},
};

static const struct member PROFILE[] = {
    MEMBER(struct profile_order, name, 0),
    MEMBER(struct profile_order, stored, 0),
    MEMBER(struct profile_order, key, 0),
    {0},
};

static const struct member ORDER[] = {
    MEMBER(struct order, limits, ORDER_KEPT),
    MEMBER(struct order, url, ORDER_KEPT),
    MEMBER(struct order, env, ORDER_KEPT | MEMBER_OPTIONAL),
    MEMBER(struct order, ca_pem, 0),
    MEMBER(struct order, actor, 0),
    MEMBER(struct order, stand_by, 0),
    MEMBER(struct order, credentials, 0),
    MEMBER(struct order, authority, 0),
    MEMBER(struct order, state_key, 0),
    MEMBER(struct order, upstream_ca, 0),
    MEMBER(struct order, upstream_proxy, 0),
    MEMBER(struct order, own_port, 0),
    MEMBER(struct order, volumes, MEMBER_OPTIONAL),
    {0},
};

void order_read(struct order *order, unsigned group, const json_t *json)
{
    mapping_read(ORDER, group, order, json);
    session_policy_read(&order->policy, json);
    session_record_read(&order->session, MEMBERS_ALL, json_object_get(json, "session"));
    mapping_read(PROFILE, MEMBERS_ALL, &order->profile, json_object_get(json, "profile"));
}

json_t *order_write(const struct order *order, unsigned group)
{
    json_t *json = mapping_write(ORDER, group, order);
    json_object_update_new(json, session_policy_write(&order->policy));
    json_object_set_new(json, "session", session_record_write(&order->session, MEMBERS_ALL));
    json_object_set_new(json, "profile", mapping_write(PROFILE, MEMBERS_ALL, &order->profile));
    return json;
}

void session_policy_read(struct session_policy *policy, const json_t *json)
{
    mapping_read(POLICY, MEMBERS_ALL, policy, json);
}

json_t *session_policy_write(const struct session_policy *policy)
{
    return mapping_write(POLICY, MEMBERS_ALL, policy);
}

void session_policy_clear(struct session_policy *policy)
{
    mapping_clear(POLICY, policy);
}
