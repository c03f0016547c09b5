#include "server/daemon/ports/view.h"

#include "common/crypto.h"
#include "common/percent.h"
#include "common/text.h"
#include "server/daemon/console/assets.h"

#include <openssl/sha.h>

#define PASSWORD_MAX 1024 /* encoded */
#define CONTROL_FRAME_MAX 125

char *view_file_name(const struct visit *visit)
{
    AUTO_FREE char *name = xstrndup(visit->target + 1, strcspn(visit->target + 1, "?"));
    if (text_equal(name, "state") || text_equal(name, "websockify"))
        return NULL;
    if (!*name || text_equal(name, VIEW_PAGE))
        return xstrdup(VIEW_PAGE);
    return text_ends_with(name, ".html") ? xstrdup("") : STEAL(name);
}

json_t *view_password(const struct visit *visit)
{
    AUTO_BUFFER struct buffer password = {0};
    for (const char *at = strchr(visit->target, '?'); at; at = strchr(at + 1, '&')) {
        const char *value = text_after(at + 1, "password=");
        if (value) {
            percent_decode(&password, value, MIN(strcspn(value, "&"), PASSWORD_MAX));
            break;
        }
    }
    return json_lossy(buffer_text(&password), password.length);
}

void view_add_headers(struct head *out, const char *type)
{
    head_add(out, "Content-Type", "%s", type);
    head_add(out, "Content-Security-Policy", ASSETS_POLICY);
    head_add(out, "Referrer-Policy", "same-origin");
    head_add(out, "Origin-Agent-Cluster", "?1");
}

void view_write_state(const struct session_record *record, struct buffer *out)
{
    const json_t *controller = record->controller;
    json_auto_t *state = json_pack(
        "{ss sI sI s{ss sb}}", "state", SESSION_STATE_NAMES[record->state], "width",
        (json_int_t)record->width, "height", (json_int_t)record->height, "controller", "kind",
        text_equal(json_get_string(controller, "kind", NULL), "human") ? "human" : "agent",
        "private", json_get_boolean(controller, "private", false));
    json_write(out, state);
}

bool view_accept_socket(const struct visit *visit, struct head *out, struct error *err)
{
    const char *origin = head_get(&visit->head, "Origin");
    const char *key = head_get(&visit->head, "Sec-WebSocket-Key");
    /* A guest's page on another of the sandbox's ports can work out this name. */
    if (origin && !text_equal(origin, visit->origin))
        return error_set(err, ERROR_FORBIDDEN, "only the stream's own page may connect to it");
    if (!key || !text_equal(head_get(&visit->head, "Sec-WebSocket-Version"), "13"))
        return error_set(err, ERROR_BAD_REQUEST, "a WebSocket needs a key and version 13");
    AUTO_FREE char *salted = xasprintf("%s" WEBSOCKET_ACCEPT_SALT, key);
    AUTO_BUFFER struct buffer proof = {0};
    uint8_t digest[SHA_DIGEST_LENGTH];
    crypto_base64_encode(&proof, SHA1((const uint8_t *)salted, strlen(salted), digest),
                         sizeof(digest));
    head_add(out, "Connection", "Upgrade");
    head_add(out, "Upgrade", "websocket");
    head_add(out, "Sec-WebSocket-Accept", "%s", buffer_text(&proof));
    return true;
}

bool view_read_frames(struct websocket_frame *frame, struct buffer *input, struct buffer *bytes,
                      struct buffer *output, struct error *err)
{
    AUTO_BUFFER struct buffer payload = {0};
    while (websocket_read(frame, input, &payload)) {
        if (frame->opcode == WEBSOCKET_BINARY || frame->opcode == WEBSOCKET_CONTINUATION)
            buffer_append(bytes, payload.data, payload.length);
        else if (frame->opcode == WEBSOCKET_CLOSE)
            return error_set(err, ERROR_CANCELLED, "the client left");
        else if ((frame->opcode != WEBSOCKET_PING && frame->opcode != WEBSOCKET_PONG) ||
                 payload.length + frame->remaining > CONTROL_FRAME_MAX)
            return error_set(err, ERROR_BAD_REQUEST, "the stream takes RFB in binary messages");
        else if (frame->opcode == WEBSOCKET_PING && !frame->remaining)
            websocket_write_frame(output, WEBSOCKET_PONG, true, payload.data, payload.length);
    }
    return true;
}

void view_write_close(struct buffer *output, const struct error *err)
{
    AUTO_BUFFER struct buffer payload = {0};
    buffer_put_u16(
        &payload,
        (uint16_t)(err->code == ERROR_CANCELLED ? 1000 : 4000 + error_http_status(err->code)));
    buffer_append(&payload, err->message,
                  text_fitting(err->message, CONTROL_FRAME_MAX - payload.length));
    websocket_write_frame(output, WEBSOCKET_CLOSE, true, payload.data, payload.length);
}
