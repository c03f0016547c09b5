/* Answers a DNS query from the table of stand-in addresses. No I/O happens here, and no lookup. */
#pragma once

#include "common/buffer.h"
#include "common/reader.h"
#include "guest-desktop/agent/stand_ins.h"

#define DNS_QUERY_MAX 4096
/* Every answer fits in a datagram without EDNS, so none is ever truncated. */
#define DNS_ANSWER_MAX 512

struct dns_zone {
    struct stand_ins *stand_ins;
    bool single_labels; /* whether a name without a dot exists */
};

/* Appends the answer. Returns false, with nothing appended, if the message deserves none. */
bool dns_answer(const struct dns_zone *zone, struct reader query, struct buffer *out);
