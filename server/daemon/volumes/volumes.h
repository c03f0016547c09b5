/* Named volumes: who may use which, and what is kept of each. A volume is a row that describes it
 * and, once it has been saved, a sealed file. It is in use for as long as the record of a live
 * session names it, so that needs no state of its own. */
#pragma once

#include "common/list.h"
#include "server/daemon/http/route.h"
#include "server/daemon/sealed/sealed.h"

struct volumes {
    uv_loop_t *loop;
    const struct config *config;
    struct database *database;
    struct vault *vault;

    /* These are sessions/volume_access.c's. */
    TAILQ_HEAD(, volume_access) writes;                 /* oldest first */
    bool (*give_way)(void *owner, const char *session); /* true if it no longer uses its volume */
    void *owner;
};

extern const struct route volume_routes[];

struct sealed volumes_file(const struct volumes *volumes, const char *project, const char *name);

/* These four check the token's grant, act in its project, and return the volume's document. A
 * `quota_bytes` of 0 is the largest that the server allows. */
json_t *volumes_create(struct volumes *volumes, const struct token *token, const char *name,
                       int64_t quota_bytes, struct error *err);
json_t *volumes_find(struct volumes *volumes, const struct token *token, const char *name,
                     struct error *err);
json_t *volumes_set_quota(struct volumes *volumes, const struct token *token, const char *name,
                          int64_t quota_bytes, struct error *err);
json_t *volumes_delete(struct volumes *volumes, const struct token *token, const char *name,
                       struct error *err);

/* A page of those that the token may use, newest first. */
json_t *volumes_list(struct volumes *volumes, const struct token *token, struct page page,
                     struct error *err);

/* Gives the record the `volumes` of a request to create it, if there are any. If the daemon has
 * added `transient`, they are saved only on demand. */
bool volumes_shape_record(const json_t *fields, struct session_record *record, struct error *err);
/* Does names_take_policy() for each of the record's volumes. */
bool volumes_choose_policy(struct volumes *volumes, const struct token *token,
                           const struct session_record *record, json_t **policy, struct error *err);
/* May a session with this record start? The record must be saved before the loop's next turn,
 * for that is what keeps a second writer out. */
bool volumes_admit(struct volumes *volumes, const struct token *token,
                   const struct session_record *record, struct error *err);

/* The names of the volumes whose files a session's guest has had, or NULL if there are none. */
json_t *volumes_held_by(const struct session_record *record);
/* Has the token the grants for such a list, which may be NULL? */
bool volumes_allow_all(struct volumes *volumes, const struct token *token, const json_t *names,
                       struct error *err);
