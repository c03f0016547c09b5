#include "server/protocol/session_record.h"

#include "server/protocol/mapping.h"

const char *const SESSION_STATE_NAMES[] = {"starting", "running", "paused", "sleeping",
                                           "ended",    "failed",  NULL};
static const char *const IDLE_ACTION_NAMES[] = {"end", "sleep", NULL};
static const char *const TTL_ACTION_NAMES[] = {"end", "suspend", NULL};

#define ROW(...) MEMBER(struct session_record, __VA_ARGS__)
#define OF_THE_GUEST (SESSION_ASKED | SESSION_FIXED | SESSION_INHERITED)

static const struct member MEMBERS[] = {
    ROW(id, SESSION_FIXED),
    ROW(state, 0, SESSION_STATE_NAMES),
    ROW(isolation, OF_THE_GUEST, ISOLATION_NAMES),
    ROW(width, OF_THE_GUEST | SESSION_REPORTED),
    ROW(height, OF_THE_GUEST | SESSION_REPORTED),
    ROW(project, SESSION_FIXED),
    ROW(subject, SESSION_FIXED),
    ROW(policy, SESSION_ASKED | SESSION_REPORTED),
    ROW(image, OF_THE_GUEST),
    ROW(size, OF_THE_GUEST),
    ROW(disk_mib, SESSION_ASKED | SESSION_INHERITED),
    ROW(labels, SESSION_ASKED | SESSION_FIXED),
    ROW(ttl_s, SESSION_ASKED),
    ROW(idle_timeout_s, SESSION_ASKED),
    ROW(on_idle, SESSION_ASKED, IDLE_ACTION_NAMES),
    ROW(sleep_timeout_s, SESSION_ASKED | MEMBER_OPTIONAL),
    ROW(on_ttl, SESSION_ASKED, TTL_ACTION_NAMES),
    ROW(auto_resume, SESSION_ASKED),
    ROW(firewall, SESSION_ASKED | SESSION_REPORTED | MEMBER_OPTIONAL),
    ROW(linger_s, SESSION_ASKED | MEMBER_OPTIONAL),
    ROW(keep_downloads, SESSION_ASKED | MEMBER_OPTIONAL),
    ROW(user_metadata, SESSION_ASKED | MEMBER_OPTIONAL),
    ROW(e2b, SESSION_ASKED | MEMBER_OPTIONAL),
    ROW(created_at, SESSION_FIXED),
    ROW(expires_at, SESSION_REPORTED),
    ROW(ended_at, 0),
    ROW(end_reason, 0),
    ROW(seq, 0),
    ROW(controller, SESSION_REPORTED),
    ROW(waiting, SESSION_REPORTED),
    ROW(page, SESSION_REPORTED),
    ROW(profile, SESSION_ASKED | SESSION_FIXED),
    ROW(profile_read_only, SESSION_ASKED),
    ROW(profile_save, 0),
    ROW(volumes, MEMBER_OPTIONAL),
    ROW(timezone, OF_THE_GUEST),
    ROW(locale, OF_THE_GUEST),
    ROW(expiring, SESSION_REPORTED),
    ROW(secrets, SESSION_REPORTED),
    ROW(parent, SESSION_FIXED | MEMBER_OPTIONAL),
    ROW(on_disk, SESSION_REPORTED),
    ROW(asleep, SESSION_REPORTED),
    ROW(slept_s, SESSION_REPORTED),
    ROW(sleep_error, SESSION_REPORTED),
    {0},
};

void session_record_read(struct session_record *record, unsigned group, const json_t *json)
{
    mapping_read(MEMBERS, group, record, json);
}

json_t *session_record_write(const struct session_record *record, unsigned group)
{
    return mapping_write(MEMBERS, group, record);
}

void session_record_copy(struct session_record *to, unsigned group,
                         const struct session_record *from)
{
    json_auto_t *json = session_record_write(from, group);
    session_record_read(to, group, json);
}

void session_record_clear(struct session_record *record)
{
    mapping_clear(MEMBERS, record);
}

bool session_record_wakes(const struct session_record *record)
{
    return record->on_idle == IDLE_SLEEP || record->auto_resume;
}

struct ownership session_record_ownership(const struct session_record *record)
{
    return (struct ownership){record->id, record->project, record->subject};
}
