/* The guest agent: it owns every other object and hands each of the host's streams to one. */
#pragma once

/* Serves the port at `path` or, if that is NULL, the socket `fd`. Returns an exit status. */
int agent_run(const char *path, int fd);
