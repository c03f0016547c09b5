/* The session's extensions, as CDP clients meet them.
 *
 * A client may hand its own CDP address to an extension, which then connects to it. That address
 * holds a token, and the guest cannot reach it. So it is replaced on its way by the address of a
 * port in the guest, with a key that stands for the client for as long as that is connected. */
#pragma once

#include "server/worker/cdp/cdp.h"
#include "server/worker/cdp/message.h"

#define CDP_EXTENSION_KEY_SIZE 33

struct cdp_client;
struct cdp_session;

/* Keeps `items`, an array of {id, name, title, version}. They are all that clients can find. */
void cdp_extensions_set(struct cdp *cdp, json_t *items);

/* Gives {installed}: whether Chromium has the extension of that id. */
struct cdp_call *cdp_extension_probe(struct cdp *cdp, const char *id, cdp_done_fn *done,
                                     void *owner);
/* Has a new extension run its content scripts in the pages that were open before it came. */
struct cdp_call *cdp_extension_inject(struct cdp *cdp, const char *id, cdp_done_fn *done,
                                      void *owner);

/* For a socket that an extension opens. Gives the handle of the client that `key` stands for, and
 * the extension's name, or NULL unless `origin` is that of one of the extensions. */
void *cdp_extensions_find_opener(struct cdp *cdp, const char *key, const char *origin,
                                 const char **name, struct error *err);
/* Like cdp_attach(). The new client's commands are refused once the other has gone. */
bool cdp_extensions_attach(struct cdp *cdp, const char *key, struct stream *stream, void *client,
                           struct error *err);
bool cdp_extensions_have_socket(const struct cdp *cdp);

/* The rest is for this folder. */

/* Replaces the addresses in a command to an extension. Its new body is then kept in `body`. */
void cdp_extensions_rewrite(struct cdp_client *client, const struct cdp_session *session,
                            struct cdp_message *command, struct buffer *body);
/* Fails for an extension's socket whose opener has gone. */
bool cdp_extensions_admit(const struct cdp_client *client, const struct cdp_message *command,
                          struct error *err);
/* Whether the command opens a page of one of the extensions, which the rules know nothing of. */
bool cdp_extensions_has_page(const struct cdp *cdp, const struct cdp_message *command);
/* The result of Extensions.getExtensions or Extensions.loadUnpacked. */
json_t *cdp_extensions_answer(const struct cdp *cdp, const char *method, const json_t *params,
                              struct error *err);
