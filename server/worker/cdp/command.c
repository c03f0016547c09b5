/* One command of a client: checked, recorded, and then answered or forwarded. */
#include "common/crypto.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/worker/cdp/client.h"
#include "server/worker/cdp/rules.h"
#include "server/worker/cdp/tab.h"

#define COMMANDS_IN_FLIGHT_MAX 16384
/* Chromium exits on a message past its own limit, which is ours too, so the envelope must fit. */
#define COMMAND_BODY_MAX (LIMIT_CDP_MESSAGE - 256)
#define RECORDED_PARAMS_MAX (4 * KIB)

enum {
    RPC_INVALID_REQUEST = -32600,
    RPC_SERVER_ERROR = -32000,
    RPC_NO_SESSION = -32001,
};

static void client_answer(struct cdp_client *client, struct cdp_message command, const char *name,
                          json_t *body)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, body);
    json_decref(body);
    command.method[0] = '\0';
    command.body_name = name;
    command.body = (struct cdp_span){(const char *)text.data, text.length};
    cdp_client_send(client, command);
}

static void client_refuse(struct cdp_client *client, const struct cdp_message *command, int code,
                          const struct error *err)
{
    AUTO_FREE char *message = xasprintf(
        "Deskbox refused %s: %s", command->method[0] ? command->method : "a message", err->message);
    log_debug("%s", message);
    client_answer(client, *command, "error",
                  json_pack("{si so ss}", "code", code, "message", json_lossy_text(message), "data",
                            error_name(err->code)));
}

static void on_reply(void *owner, const struct cdp_message *reply)
{
    struct cdp_client *client = owner;
    client->in_flight--;
    if (reply)
        cdp_client_send(client, *reply);
}

/* The pipe keeps order, so the context is set up before the client can open a page in it. */
static void on_context(void *owner, const struct cdp_message *reply)
{
    struct cdp_client *client = owner;
    struct error err;
    json_auto_t *result = reply ? cdp_message_body(reply, &err) : NULL;
    const char *context = json_get_string(result, "browserContextId", NULL);
    if (context)
        cdp_spool_downloads(client->cdp, context);
    on_reply(client, reply);
}

static json_t *describe_command(const struct cdp_message *command)
{
    struct cdp_span body = command->body;
    struct error err;
    json_t *params = body.length <= RECORDED_PARAMS_MAX ? cdp_message_body(command, &err) : NULL;
    if (params)
        return json_pack("{ss so}", "method", command->method, "params", params);
    return json_pack("{ss so sI ss}", "method", command->method, "params_head",
                     json_lossy(body.text, MIN(body.length, RECORDED_PARAMS_MAX)), "size",
                     (json_int_t)body.length, "sha256", crypto_sha256(body.text, body.length).text);
}

static bool client_record(struct cdp_client *client, const struct cdp_message *command,
                          struct error *err)
{
    json_auto_t *description = describe_command(command);
    return client->cdp->ops->on_command(client->cdp->owner, client->owner, description, err);
}

static enum cdp_action client_admit(struct cdp_client *client, const struct cdp_message *command,
                                    struct error *err)
{
    if (client->in_flight == COMMANDS_IN_FLIGHT_MAX) {
        error_set(err, ERROR_RATE_LIMITED, "%d commands are unanswered", COMMANDS_IN_FLIGHT_MAX);
        return CDP_REFUSE;
    }
    if (command->body.length > COMMAND_BODY_MAX) {
        error_set(err, ERROR_TOO_LARGE, "it is too long for Chromium");
        return CDP_REFUSE;
    }
    if (!cdp_extensions_admit(client, command, err))
        return CDP_REFUSE;
    enum cdp_action action =
        cdp_extensions_has_page(client->cdp, command) ? CDP_CHANGE : cdp_rules_decide(command, err);
    bool recorded = action == CDP_CHANGE || action == CDP_CREATE_CONTEXT ||
                    action == CDP_CLOSE_TAB || action == CDP_CANCEL_DOWNLOAD ||
                    action == CDP_SET_WINDOW;
    return !recorded || client_record(client, command, err) ? action : CDP_REFUSE;
}

static void client_perform(struct cdp_client *client, struct cdp_session *session,
                           const struct cdp_message *command)
{
    struct error err;
    enum cdp_action action = client_admit(client, command, &err);
    if (!client->stream)
        return;
    bool plain = action == CDP_REFUSE || action == CDP_READ || action == CDP_CHANGE;
    json_auto_t *params = plain ? NULL : cdp_message_body(command, &err);
    if (!plain && !params)
        action = CDP_REFUSE;

    switch (action) {
    case CDP_REFUSE:
        client_refuse(client, command, RPC_SERVER_ERROR, &err);
        return;
    case CDP_SET_DOWNLOADS:
        cdp_downloads_set_behavior(client, session, command->method, params);
        client_answer(client, *command, "result", json_object());
        return;
    case CDP_CARRY_DOWNLOADS:
        client->downloads.carried = true;
        client_answer(client, *command, "result", json_object());
        return;
    case CDP_FINISH_DOWNLOAD:
        cdp_downloads_finish(client, params);
        client_answer(client, *command, "result", json_object());
        return;
    case CDP_CANCEL_DOWNLOAD:
        cdp_downloads_cancel(client, params);
        if (!client->stream)
            return;
        break;
    case CDP_EXTENSIONS: {
        json_t *result = cdp_extensions_answer(client->cdp, command->method, params, &err);
        if (result)
            client_answer(client, *command, "result", result);
        else
            client_refuse(client, command, RPC_SERVER_ERROR, &err);
        return;
    }
    case CDP_DISCONNECT:
        client_answer(client, *command, "result", json_object());
        if (client->stream) {
            stream_close(client->stream, NULL);
            cdp_client_leave(client);
        }
        return;
    case CDP_CLOSE_TAB:
        cdp_tabs_keep_one(client->cdp, text_equal(command->method, "Page.close")
                                           ? session->target
                                           : json_get_string(params, "targetId", ""));
        break;
    case CDP_EMULATE_FOCUS:
        session->emulates_focus = json_get_boolean(params, "enabled", session->emulates_focus);
        break;
    case CDP_RESUME:
        session->held_since_ms = 0;
        break;
    case CDP_SET_WINDOW:
        if (cdp_window_change_state(client, command, params))
            return;
        break;
    case CDP_READ:
    case CDP_CHANGE:
    case CDP_CREATE_CONTEXT:
        break;
    }
    client->in_flight++;
    cdp_pipe_forward(client->cdp->pipe, command,
                     action == CDP_CREATE_CONTEXT ? on_context : on_reply, client);
}

static bool parse_command(struct cdp_message *command, const uint8_t *text, size_t length,
                          struct error *err)
{
    if (!cdp_message_parse(command, text, length, err))
        return false;
    return (command->has_id && command->method[0] &&
            (!command->body_name || text_equal(command->body_name, "params"))) ||
           error_set(err, ERROR_BAD_REQUEST, "a command is {id, method, params?, sessionId?}");
}

void cdp_client_refuse(struct cdp_client *client, const uint8_t *text, size_t length,
                       const struct error *why)
{
    struct cdp_message command;
    struct error err;
    if (parse_command(&command, text, length, &err))
        client_refuse(client, &command, RPC_SERVER_ERROR, why);
    else
        client_refuse(client, &command, RPC_INVALID_REQUEST, &err);
}

void cdp_client_command(struct cdp_client *client, const uint8_t *text, size_t length)
{
    struct cdp_message command;
    struct error err;
    if (!parse_command(&command, text, length, &err)) {
        client_refuse(client, &command, RPC_INVALID_REQUEST, &err);
        return;
    }
    if (!command.session[0])
        text_copy(command.session, sizeof(command.session), client->session);
    struct cdp_session *session = cdp_pipe_session(client->cdp->pipe, command.session);
    if (session && session->owner == client) {
        AUTO_BUFFER struct buffer rewritten = {0};
        cdp_extensions_rewrite(client, session, &command, &rewritten);
        client_perform(client, session, &command);
    } else { /* Chromium's own wording, which clients read as a tab that has just closed. */
        client_answer(client, command, "error",
                      json_pack("{si ss}", "code", RPC_NO_SESSION, "message",
                                "Session with given id not found."));
    }
}
