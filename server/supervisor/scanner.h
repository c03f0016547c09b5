/* Runs the operator's scanner command for a worker, which cannot exec. The supervisor makes a
 * socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC), forks a child that calls scanner_serve() on
 * one end, and leaves the other end to the worker's downloads_config. */
#pragma once

/* Blocks until the other end of `socket` closes, which also ends a scan under way. Each file that
 * arrives becomes the stdin of `/bin/sh -c command`: status 0 means clean, 1 infected, and anything
 * else, or running out of time, that the scan failed. */
void scanner_serve(int socket, const char *command, int timeout_ms);
