/* A machine is one running guest, at one of three isolation levels. Every function here blocks.
 *
 * The server prepares an image once and keeps it. Each keeper gets that image's description and
 * starts a machine from it. A machine has no network, and its link is its only door. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

enum isolation {
    ISOLATION_KVM,
    ISOLATION_EMULATED,
    ISOLATION_CONTAINER,
    ISOLATION_COUNT,
};

const char *isolation_name(enum isolation level);
/* In any letter case. The error is an ERROR_BAD_REQUEST that lists the levels. */
bool isolation_parse(const char *name, enum isolation *level, struct error *err);
/* Can this host run the level? If not, an ERROR_UNSUPPORTED names the cause and the mending. The
 * first check of kvm after the host boots takes a few seconds. */
bool isolation_check(enum isolation level, struct error *err);

/* What a machine is to be made of. */
struct machine_order {
    enum isolation level;
    const char *image;  /* NULL for "default"; one that was never built is ERROR_NOT_FOUND */
    const char *size;   /* "small", "medium" or "large"; NULL for "medium" */
    const char *ca_pem; /* the installation's root certificate, which a VM's template trusts */
};

/* An image that is ready to start. It keeps its files from being pruned, and a VM's memory loaded.
 */
struct machine_image;

/* Builds whatever the cache lacks, with progress on stderr: minutes the first time, under a second
 * afterwards. Safe in any thread, and beside other processes that do the same. */
struct machine_image *machine_image_prepare(const struct machine_order *order, struct error *err);
/* A small object for machine_start(), valid in any process of this user while `image` lives. The
 * reference is borrowed. */
json_t *machine_image_description(const struct machine_image *image);
/* Machines that have started are not affected. */
void machine_image_free(struct machine_image *image);

struct machine;

/* Returns once the machine is launched; `hello` on its link answers once the desktop has painted.
 * `folder` is created for the machine's disk and log, so keep it out of the worker's sight. The
 * machine is a child of the calling thread, and dies with it. */
struct machine *machine_start(const json_t *description, const char *folder, struct error *err);
/* Hands over the host's end of the link, once. */
int machine_take_link(struct machine *machine);
/* The child that lives as long as the guest. Killing it kills the guest. Leave reaping it to
 * machine_stop(), so wait for other children by their ids. */
pid_t machine_pid(const struct machine *machine);
/* The last lines that the machine and its guest logged, made printable. The caller frees them. */
char *machine_last_words(const struct machine *machine);
/* Kills the guest, waits until all of its processes are gone and removes its folder. */
void machine_stop(struct machine *machine);

/* Removes the folder of a machine whose keeper died. Its processes and mounts died too. */
bool machine_clean_up(const char *folder, struct error *err);
