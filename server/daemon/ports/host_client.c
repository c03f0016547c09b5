/* A request to one of a sandbox's host names. The worker says what is behind the name: a port that
 * is open, one that is yet to be opened, or the live view. */
#include "common/text.h"
#include "server/daemon/ports/client_private.h"
#include "server/daemon/ports/view.h"

/* Of E2B's guest service and its code interpreter, which the SDKs try without E2B_SANDBOX_URL. */
#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999
/* Each costs a query, and the list is a worker's. */
#define TOKENS_TRIED_MAX 32

static struct session *session_of(const struct client *client, struct error *err)
{
    struct session *session = sessions_find(client->ports->sessions, client->visit.key.session);
    if (session && session->phase == SESSION_RUNNING)
        return session;
    error_set(err, ERROR_NOT_FOUND, "this sandbox is not running");
    return NULL;
}

static void note_port(struct client *client, const json_t *port)
{
    struct port_key *key = &client->visit.key;
    text_copy(key->id, sizeof(key->id), json_get_string(port, "id", ""));
    text_copy(key->token_id, sizeof(key->token_id), json_get_string(port, "token_id", ""));
}

static bool find_token(const struct client *client, const char *id, struct token *token,
                       struct error *err)
{
    return ports_find_token(client->ports, id ?: "", token, err) &&
           sessions_running(client->ports->sessions, token, client->visit.key.session, err);
}

/* The live view */

static void on_view_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct client *client = owner;
    websocket_write_frame(&client->channel.output, WEBSOCKET_BINARY, true, data, size);
    client_advance(client);
}

static void on_view_close(void *owner, json_t *result, const struct error *err)
{
    client_forget_stream(owner);
    client_fail(owner, err ?: ERROR(ERROR_NOT_FOUND, "the stream has stopped"));
    client_advance(owner);
}

void host_client_say_why(struct client *client, const struct error *err)
{
    view_write_close(&client->channel.output, err);
    client->phase = CLIENT_CLOSING;
}

bool host_client_take_input(struct client *client, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct channel *channel = &client->channel;
    if (channel_congested(channel))
        return true;
    if (!view_read_frames(&client->frame, &channel->input, &bytes, &channel->output, err))
        return false;
    stream_write(client->stream, bytes.data, bytes.length);
    return true;
}

static bool watch(struct client *client, struct session *session, const struct token *token,
                  struct error *err)
{
    static const struct stream_ops OPS = {
        .on_data = on_view_data, .on_drain = client_advance, .on_close = on_view_close};
    AUTO_HEAD struct head head = {0};
    if (!view_accept_socket(&client->visit, &head, err))
        return false;
    client_send_head(client, 101, &head);
    json_t *op = json_pack("{ss ss so}", "op", "host_view", "id", client->visit.key.id, "password",
                           view_password(&client->visit));
    client_take_stream(client, session_open_stream(session, token, NULL, op, &OPS, client),
                       CLIENT_WATCHING);
    return true;
}

static bool serve_view(struct client *client, struct session *session, const json_t *found,
                       struct error *err)
{
    struct visit *visit = &client->visit;
    struct token token;
    if (!*visit->key.id)
        return error_set(err, ERROR_NOT_FOUND, "the stream is not running");
    if (!find_token(client, visit->key.token_id, &token, err))
        return false;
    AUTO_FREE char *name = view_file_name(visit);
    if (!name && !json_get_boolean(found, "admitted", false))
        return error_set(err, ERROR_UNAUTHORIZED, "the stream's password is missing or wrong");
    if (visit->is_websocket && !name)
        return watch(client, session, &token, err);

    AUTO_HEAD struct head head = {0};
    AUTO_BUFFER struct buffer state = {0};
    const char *type = "application/json", *body;
    if (name) {
        body = assets_find(client->ports->assets, name, &type);
    } else {
        view_write_state(&session->record, &state);
        body = buffer_text(&state);
    }
    if (!body)
        return error_set(err, ERROR_NOT_FOUND, "the stream is at /" VIEW_PAGE);
    view_add_headers(&head, type);
    client_answer(client, 200, &head, body);
    return true;
}

/* The guest's servers */

static void on_opened(void *owner, json_t *port, const struct error *refusal)
{
    struct client *client = owner;
    struct error err;
    client_forget_stream(client);
    note_port(client, port);
    if (refusal || !client_pass_request(client, &err))
        client_fail(client, refusal ?: &err);
    client_advance(client);
}

/* Only a token that has ended gives way to the next. Any other trouble may pass. */
static bool serve_guest(struct client *client, struct session *session, const json_t *found,
                        struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_opened};
    struct port_key *key = &client->visit.key;
    if (*key->id && client_pass_request(client, err))
        return true;
    if (*key->id && err->code != ERROR_UNAUTHORIZED)
        return false;
    const json_t *ids = json_object_get(found, "tokens");
    struct token token;
    for (size_t i = 0; i < MIN(json_array_size(ids), TOKENS_TRIED_MAX); i++) {
        if (find_token(client, json_string_value(json_array_get(ids, i)), &token, err)) {
            text_copy(key->token_id, sizeof(key->token_id), token.id);
            json_t *op =
                json_pack("{ss si ss}", "op", "host_open", "port", key->port, "lapsed", key->id);
            client_take_stream(client, session_open_stream(session, &token, NULL, op, &OPS, client),
                               CLIENT_FINDING);
            return true;
        }
        if (err->code != ERROR_UNAUTHORIZED)
            return false;
    }
    return error_set(err, ERROR_UNAUTHORIZED,
                     "the tokens that made or connected to this sandbox have ended; connect again");
}

static void on_found(void *owner, json_t *found, const struct error *refusal)
{
    struct client *client = owner;
    struct error err;
    client_forget_stream(client);
    note_port(client, found);
    struct session *session = refusal ? NULL : session_of(client, &err);
    bool is_view = json_get_boolean(found, "view", false);
    if (!session || !(is_view ? serve_view : serve_guest)(client, session, found, &err))
        client_fail(client, refusal ?: &err);
    client_advance(client);
}

bool host_client_begin(struct client *client, struct error *err)
{
    static const struct stream_ops OPS = {.on_close = on_found};
    const struct traffic_judge *judge = &client->ports->traffic_judge;
    struct visit *visit = &client->visit;
    struct session *session = session_of(client, err);
    if (!session)
        return false;
    if (visit->key.port == ENVD_PORT || visit->key.port == INTERPRETER_PORT)
        return error_set(err, ERROR_FORBIDDEN,
                         "commands, files and code go through the API; set E2B_SANDBOX_URL to the "
                         "same as E2B_API_URL");
    const json_t *network = json_object_get(session->record.e2b, "network");
    if (!json_get_boolean(network, "allowPublicTraffic", true) &&
        !judge->admits(judge->owner, visit->key.session,
                       head_get(&visit->head, VISIT_TRAFFIC_HEADER)))
        return error_set(err, ERROR_FORBIDDEN,
                         "this sandbox is not public; send its trafficAccessToken in the "
                         "header " VISIT_TRAFFIC_HEADER);
    visit->masked_host =
        visit_masked_host(json_get_string(network, "maskRequestHost", NULL), visit->key.port);
    json_t *op = json_pack("{ss si so}", "op", "host_find", "port", visit->key.port, "password",
                           view_password(visit));
    client_take_stream(client, stream_open(session->link, op, &OPS, client), CLIENT_FINDING);
    return true;
}
