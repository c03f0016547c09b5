#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/e2b/process_messages.h"
#include "server/daemon/e2b/proto.h"
#include "tests/fuzz/targets.h"

/* Input arrives byte for byte, whether it goes as text or as base64. */
static void check_input(const json_t *message)
{
    struct error err;
    json_auto_t *params = process_input_params(message, message, &err);
    if (!params)
        return;
    AUTO_BUFFER struct buffer sent = {0}, given = {0};
    const json_t *input = proto_field(message, "input");
    REQUIRE(proto_bytes(input, proto_field(input, "pty") ? "pty" : "stdin", &sent, &err));
    const char *text = json_get_string(params, "text", NULL);
    if (json_object_get(params, "encoding"))
        REQUIRE(crypto_base64_decode(&given, text, strlen(text)));
    else
        buffer_append_text(&given, text);
    REQUIRE(sent.length == given.length &&
            memcmp(buffer_text(&sent), buffer_text(&given), sent.length) == 0);
}

/* A message never chooses the user or a second command, and a worker's list may hold anything. */
static void run_process(struct reader input)
{
    struct error err;
    size_t size = input.remaining;
    json_auto_t *message = json_parse(reader_bytes(&input, size), size, &err);
    json_auto_t *start = process_start_params(message, "user", size, &err);
    REQUIRE(!start || (text_equal(json_get_string(start, "user", NULL), "user") &&
                       json_string_length(json_array_get(json_object_get(start, "argv"), 0)) > 0));
    json_t *others[] = {process_params(message, "follow", &err),
                        process_update_params(message, &err), process_signal_params(message, &err)};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
        REQUIRE(!others[i] ||
                !json_object_get(others[i], "pid") != !json_object_get(others[i], "tag"));
        json_decref(others[i]);
    }
    check_input(message);
    json_auto_t *list = process_list_response(message);
    json_auto_t *end = process_end_event(json_get_integer(message, "exit_code", 0),
                                         json_get_integer(message, "signal", 0));
    REQUIRE(end && json_array_size(json_object_get(list, "processes")) ==
                       json_array_size(json_object_get(message, "items")));
}

const struct target e2b_process_target = {
    "e2b_process",
    run_process,
    SEEDS(
        SEED("{\"process\":{\"cmd\":\"sh\",\"args\":[\"-l\"],\"envs\":{\"A\":\"1\"},\"cwd\":\"~\"},"
             "\"pty\":{\"size\":{\"cols\":9,\"rows\":\"3\"}},\"tag\":\"t\",\"stdin\":false}"),
        SEED("{\"process\":{\"pid\":12},\"input\":{\"stdin\":\"aGkK\"},\"signal\":15}"),
        SEED("{\"process\":{\"tag\":\"t\"},\"input\":{\"pty\":\"AP8\"},\"signal\":\"SIGNAL_"
             "SIGKILL\"}"),
        SEED("{\"items\":[{\"pid\":1,\"argv\":[\"a\",2],\"env\":{\"A\":[]}},{\"command\":\"b\"},3],"
             "\"exit_code\":1}")),
};
