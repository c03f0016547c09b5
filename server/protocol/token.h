/* Who a request comes from, and what that caller may do. */
#pragma once

#include "common/json.h"

#define NAME_SIZE 64
#define SUBJECT_CHARACTERS 100
#define SUBJECT_SIZE (4 * SUBJECT_CHARACTERS + 1)

enum role {
    ROLE_AGENT = 1 << 0,
    ROLE_VIEWER = 1 << 1,
    ROLE_OPERATOR = 1 << 2,
    ROLE_AUDITOR = 1 << 3,
    ROLE_ADMIN = 1 << 4,
};

#define ROLES_AUTOMATE (ROLE_AGENT | ROLE_ADMIN)
#define ROLES_DRIVE (ROLES_AUTOMATE | ROLE_OPERATOR)
#define ROLES_WATCH (ROLES_DRIVE | ROLE_VIEWER)
#define ROLES_OPERATE (ROLE_OPERATOR | ROLE_ADMIN)
#define ROLES_AUDIT (ROLE_AUDITOR | ROLE_ADMIN)
#define ROLES_ANY (ROLES_WATCH | ROLE_AUDITOR)
#define ROLES_PUBLIC 0 /* needs no token */

struct token {
    char id[NAME_SIZE];
    unsigned roles;             /* a person may have several */
    enum role role;             /* the one of them in which the request acts */
    char subject[SUBJECT_SIZE]; /* owns what the token creates */
    char project[NAME_SIZE];
    char session[NAME_SIZE]; /* the one session that it is good for, or empty */
    bool crosses_projects;   /* the first admin token */
    bool from_provider;      /* a person's sign-in, or an OAuth access token */
    int64_t expires_ms;      /* or 0 */
};

/* Whose a session is, or anything that belongs to one. All of it is borrowed. */
struct ownership {
    const char *session, *project, *subject;
};

const char *role_name(enum role role);
/* 0 if there is no such role. */
enum role role_from_name(const char *name);
/* Reads a list of roles' names. */
bool roles_parse(const json_t *names, unsigned *roles, struct error *err);
/* The one that may do and see the most, or 0 if there is none. */
enum role roles_strongest(unsigned roles);
/* Sets a token's document's `role` to the strongest, and its `roles` if there are several. */
void roles_write(unsigned roles, json_t *document);

/* Of a document that has `project` and `subject`, and its session's id under `session_key`. */
struct ownership ownership_of(const json_t *document, const char *session_key);
/* An agent sees only its subject's sessions, unless its token is for one session. */
bool token_sees_only_its_own(const struct token *token);
bool token_sees(const struct token *token, struct ownership ownership);
bool token_reaches_project(const struct token *token, const char *project);
/* Fails unless `project`, which a client gave, is well formed and within the token's reach. */
bool token_check_project(const struct token *token, const char *project, struct error *err);
/* {"kind", "subject", "token_id", "role"}, as events carry it. A token does not say whether a
 * person or a program uses it, so `kind` is its role. */
json_t *token_actor(const struct token *token);
/* Reads an actor back, which gives the id, role and subject: all that a worker needs. */
struct token token_from_actor(const json_t *actor);
/* "operator or admin". The caller frees it. */
char *roles_names(unsigned roles);
/* The error names `what` was refused, and who may. */
bool token_check_role(const struct token *token, unsigned roles, const char *what,
                      struct error *err);
/* Makes the token act in the strongest of its roles that is among `roles`, or fails as above. */
bool token_choose_role(struct token *token, unsigned roles, const char *what, struct error *err);

/* What a token makes is revoked with it, and expires no later. What a person makes outlasts their
 * sign-in, and so has no parent. `ttl_s` is 0 for ever. */
const char *token_as_parent(const struct token *token);
int64_t token_expiry_within(const struct token *token, int64_t ttl_s);
