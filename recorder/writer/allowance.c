#include "recorder/writer/allowance.h"

#include "common/text.h"

/* Each type has its own allowance, so a flood of denied connections cannot hide a navigation. */
static const char *const GUEST_TYPES[] = {
    "egress.allowed",     "egress.request",    "egress.closed",      "egress.denied",
    "egress.failed",      "page.navigated",    "page.text",          "browser.restarted",
    "page.dialog",        "page.crashed",      "page.popup_blocked", "download.held",
    "download.releasing", "download.released", "download.rejected",  "download.failed",
    "approval.requested", "pty.output",        "secret.masked",      "port.request",
    "port.finished",      "port.denied",
};

#define TYPE_COUNT ARRAY_SIZE(GUEST_TYPES)

struct allowance {
    int64_t spent, as_of_ms;
};

struct tally {
    int64_t count, bytes;
    json_t *hosts;
};

struct allowances {
    struct allowance events[TYPE_COUNT], frames;
    struct tally tallies[TYPE_COUNT];
};

struct allowances *allowances_new(void)
{
    return NEW(struct allowances);
}

void allowances_free(struct allowances *allowances)
{
    for (size_t i = 0; i < TYPE_COUNT; i++)
        json_decref(allowances->tallies[i].hosts);
    free(allowances);
}

static int64_t spent_by(struct allowance *allowance, int64_t now_ms, int64_t bytes_per_s)
{
    int64_t regained = (now_ms - allowance->as_of_ms) * bytes_per_s / 1000;
    *allowance = (struct allowance){MAX(0, allowance->spent - regained), now_ms};
    return allowance->spent;
}

static void tally_add(struct tally *tally, const json_t *data, int64_t bytes)
{
    tally->count++;
    tally->bytes += bytes;
    const char *host = json_get_string(data, "host", NULL);
    if (!host || json_array_size(tally->hosts) == ALLOWANCE_HOSTS ||
        json_array_has_string(tally->hosts, host))
        return;
    if (!tally->hosts)
        tally->hosts = json_array();
    json_array_append_new(tally->hosts, json_string(host));
}

bool allowances_admit(struct allowances *allowances, const char *type, const json_t *actor,
                      const json_t *data, int64_t now_ms)
{
    /* Events with an actor are not limited, except terminal output, which the guest produces, and
     * a port's traffic, which the guest's pages do. */
    if (actor && !text_equal(type, "pty.output") && !text_after(type, "port."))
        return true;
    size_t i = 0;
    while (i < TYPE_COUNT && !text_equal(type, GUEST_TYPES[i]))
        i++;
    if (i == TYPE_COUNT)
        return true;

    struct allowance *allowance = &allowances->events[i];
    int64_t bytes = (int64_t)json_written_size(data);
    if (spent_by(allowance, now_ms, ALLOWANCE_EVENT_BYTES_PER_S) >=
        (int64_t)ALLOWANCE_EVENT_BYTES) {
        tally_add(&allowances->tallies[i], data, bytes);
        return false;
    }
    allowance->spent += MAX(bytes, ALLOWANCE_EVENT_LEAST);
    return true;
}

json_t *allowances_take_tally(struct allowances *allowances)
{
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        struct tally tally = allowances->tallies[i];
        allowances->tallies[i] = (struct tally){0};
        if (tally.count)
            return json_pack("{ss sI sI so*}", "type", GUEST_TYPES[i], "count",
                             (json_int_t)tally.count, "bytes", (json_int_t)tally.bytes, "hosts",
                             tally.hosts);
    }
    return NULL;
}

void allowances_charge_frame(struct allowances *allowances, uint64_t bytes, int64_t now_ms)
{
    int64_t spent = spent_by(&allowances->frames, now_ms, ALLOWANCE_FRAME_BYTES_PER_S);
    int64_t most = (int64_t)(ALLOWANCE_FRAME_BYTES + MAX(ALLOWANCE_FRAME_DEBT, bytes));
    allowances->frames.spent = MAX(spent, MIN(spent + (int64_t)bytes, most));
}

int64_t allowances_frame_wait_ms(struct allowances *allowances, int64_t now_ms)
{
    int64_t over = spent_by(&allowances->frames, now_ms, ALLOWANCE_FRAME_BYTES_PER_S) -
                   (int64_t)ALLOWANCE_FRAME_BYTES;
    return MAX(0, over) * 1000 / (int64_t)ALLOWANCE_FRAME_BYTES_PER_S;
}
