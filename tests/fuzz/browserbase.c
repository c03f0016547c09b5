#include "common/text.h"
#include "server/daemon/browserbase/settings.h"
#include "server/daemon/browserbase/user_metadata.h"
#include "server/daemon/http/multipart.h"
#include "tests/fuzz/targets.h"

/* Returns the file's name, or NULL if the form is refused. */
static char *read_form(const char *type, struct reader body, size_t step, struct buffer *contents)
{
    AUTO_MULTIPART struct multipart form = {0};
    struct error err;
    bool sound = multipart_open(&form, type, &err);
    while (sound && body.remaining) {
        size_t size = MIN(step, body.remaining);
        sound = multipart_feed(&form, reader_bytes(&body, size), size, contents, &err);
        REQUIRE(!sound || form.pending.length <= MULTIPART_HEAD_MAX + sizeof(form.delimiter));
    }
    return sound && multipart_finish(&form, &err) ? xstrdup(form.file_name) : NULL;
}

/* However the body is cut up, it gives the same file, whose name leads out of no folder. */
static void run_multipart(struct reader input)
{
    AUTO_FREE char *type = text_of(next_line(&input));
    AUTO_BUFFER struct buffer whole = {0}, pieces = {0};
    AUTO_FREE char *name = read_form(type, input, SIZE_MAX, &whole);
    AUTO_FREE char *again = read_form(type, input, 1, &pieces);
    REQUIRE(!name == !again);
    if (!name)
        return;
    json_auto_t *as_json = json_string(name);
    REQUIRE(as_json && text_equal(name, again) && !strchr(name, '/') && !text_equal(name, ".."));
    REQUIRE(whole.length == pieces.length &&
            memcmp(buffer_text(&whole), buffer_text(&pieces), whole.length) == 0);
}

const struct target multipart_target = {
    "multipart",
    run_multipart,
    SEEDS(SEED("multipart/form-data; boundary=b\n--b\r\nContent-Disposition: form-data; "
               "name=\"file\"; filename=\"a%22.txt\"\r\nContent-Type: text/plain\r\n\r\n"
               "one\r\n--\r\ntwo\r\n--b--\r\n"),
          SEED("multipart/form-data; charset=utf-8; boundary=\"x y\"\nhello\r\n--x y\r\n"
               "content-disposition:form-data;filename=../b;name=file\r\n\r\n\r\n--x y--")),
};

static void run_browserbase(struct reader input)
{
    AUTO_FREE char *text = text_of(input);
    struct error err;
    json_auto_t *query = user_metadata_parse_query(text, &err);
    REQUIRE(!query || !user_metadata_matches(NULL, query));
    json_auto_t *body = json_parse(text, strlen(text), &err);
    json_auto_t *fields = body ? settings_translate(body, NULL, &err) : NULL;
    const json_t *policy = json_object_get(fields, "policy");
    REQUIRE(!policy || json_is_string(policy));
}

const struct target browserbase_target = {
    "browserbase",
    run_browserbase,
    SEEDS(SEED("user_metadata['run']['id']:'it's'"),
          SEED("{\"timeout\":60,\"proxies\":[],\"userMetadata\":{\"a\":\"b\",\"c\":[1]},"
               "\"extensionId\":\"e\",\"browserSettings\":{\"riskPolicyId\":\"p\",\"os\":\"linux\","
               "\"context\":{\"id\":\"c\"},\"viewport\":{\"width\":800}}}")),
};
