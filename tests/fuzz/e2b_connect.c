#include "server/daemon/e2b/envelope.h"
#include "server/daemon/e2b/proto.h"
#include "tests/fuzz/targets.h"

#include <string.h>

#define LIMIT 300

/* The messages, followed by what stopped them: an error's message, or the count of bytes left. */
static json_t *read_frames(struct reader body, size_t step)
{
    AUTO_BUFFER struct buffer input = {0};
    json_t *outcome = json_array(), *message;
    while (body.remaining) {
        size_t size = MIN(step, body.remaining);
        buffer_append(&input, reader_bytes(&body, size), size);
        struct error err;
        enum parse_status status;
        while ((status = envelope_take(&input, LIMIT, &message, &err)) == PARSE_DONE) {
            REQUIRE(json_is_object(message));
            json_array_append_new(outcome, message);
        }
        if (status == PARSE_ERROR) {
            json_array_append_new(outcome, json_lossy_text(err.message));
            return outcome;
        }
        REQUIRE(input.length < 5 + LIMIT);
    }
    json_array_append_new(outcome, json_integer((json_int_t)input.length));
    return outcome;
}

static void read_fields(const json_t *message)
{
    static const struct proto_constant CONSTANTS[] = {{"ONE", 1}, {"NINE", 9}, {0}};
    struct error err;
    uint64_t number = 0;
    int constant = 1;
    json_t *strings = NULL;
    proto_unsigned(message, "aNumber", 1000, &number, &err);
    proto_enum(message, "anEnum", CONSTANTS, &constant, &err);
    proto_strings(message, "strings", &strings, &err);
    REQUIRE(number <= 1000 && (constant == 1 || constant == 9));
    for (size_t i = 0; i < json_array_size(strings); i++)
        REQUIRE(json_is_string(json_array_get(strings, i)));

    AUTO_BUFFER struct buffer bytes = {0};
    if (proto_bytes(message, "bytes", &bytes, &err))
        REQUIRE(bytes.length == strcspn(json_get_string(message, "bytes", ""), "=") * 3 / 4);
}

/* However the body is cut up, it gives the same messages and ends in the same way. */
static void run_connect(struct reader input)
{
    json_auto_t *whole = read_frames(input, SIZE_MAX), *pieces = read_frames(input, 1);
    REQUIRE(json_equal(whole, pieces));
    for (size_t i = 0; i < json_array_size(whole); i++)
        read_fields(json_array_get(whole, i));
}

const struct target e2b_connect_target = {
    "e2b_connect",
    run_connect,
    SEEDS(SEED("\0\0\0\0\x02{}\0\0\0\0\x12{\"bytes\":\"_-8+/Q\"}\2\0\0\0\x02{}"),
          SEED("\0\0\0\0\x40{\"a_number\":\"12\",\"anEnum\":\"NINE\",\"strings\":[\"a\"],\"bytes\":"
               "\"YQ==\"}"),
          SEED("\0\0\0\0\x1a{\"aNumber\":1e2,\"anEnum\":9}\1\0\0\1\0")),
};
