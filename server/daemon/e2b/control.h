/* What the files of the control plane for sandboxes share. control.c has its table of routes. */
#pragma once

#include "server/daemon/e2b/e2b.h"

#define E2B_PAGE_DEFAULT 100

typedef void e2b_handler(void *owner, struct request *request);

/* control.c */

/* Like e2b_find(), for a session that takes calls. It first checks the body against `fields`, if
 * given, and refuses a `memory` of false. */
struct session *e2b_find_running(struct e2b *e2b, struct request *request,
                                 const struct field *fields);

/* sandbox_create.c */

e2b_handler e2b_create_sandbox;
/* What an SDK needs in order to use a running session, with credentials for the request's token. */
json_t *e2b_describe_access(struct session *session, const struct request *request,
                            struct error *err);

/* sandbox_list.c */

e2b_handler e2b_get_sandbox, e2b_list_sandboxes, e2b_list_running_sandboxes;
/* {sandboxID, templateID, alias?, clientID, envdVersion} */
json_t *e2b_identify(const struct session *session);
bool e2b_is_paused(const struct session *session);
/* Adds `item`, which is stolen, to an object that e2b_respond_page() will put in order. */
void e2b_page_add(json_t *items, const char *created_at, const char *id, json_t *item);
/* Answers with those that ?order=, ?limit= and ?nextToken= ask for. Another node gets
 * {items, limit}, with one more, from which it makes the page of the whole fleet. */
void e2b_respond_page(struct request *request, json_t *items, uint64_t default_limit);

/* templates.c */

e2b_handler e2b_create_snapshot, e2b_list_snapshots, e2b_get_template, e2b_delete_template;
/* Whether a template's name means an image, and so no snapshot. */
bool e2b_is_image(const char *name);
/* {image} or {snapshot}, for a template's name. */
json_t *e2b_find_template(struct sessions *sessions, const struct token *token, const char *name,
                          struct error *err);
