/* Folders that the host keeps between sessions, as tar archives. An archive is made and opened only
 * in the guest, and passes through a pipe, so that neither memory nor the disk has to hold it. */
#pragma once

#include "guest-desktop/agent/freezer.h"

struct volumes {
    struct reaper *reaper;
    struct freezer *freezer;
    json_t *restored; /* has the path of each folder that holds its volume. May be NULL */
};

/* The `volume` op. */
void volumes_accept(struct volumes *volumes, struct stream *stream, const json_t *head);
