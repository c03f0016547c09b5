/* Messages to and from the kernel's netfilter, over netlink. */
#pragma once

#include "common/reader.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

struct netfilter_attribute {
    uint16_t type;
    const void *data;
    size_t size;
};

struct netfilter_message {
    uint8_t subsystem, type;
    uint16_t resource; /* such as a queue's number */
    const struct netfilter_attribute *attributes;
    size_t count;
};

/* These three fail with errno set. A call waits for the kernel's acknowledgement. */
int netfilter_open(void);
bool netfilter_send(int fd, const struct netfilter_message *message);
bool netfilter_call(int fd, const struct netfilter_message *message);

/* The contents of an attribute of a received message, or a reader that has failed. */
struct reader netfilter_find(struct reader message, uint16_t type);
