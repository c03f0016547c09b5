#include "common/text.h"
#include "server/daemon/http/gunzip.h"
#include "server/daemon/http/multipart.h"
#include "tests/fuzz/targets.h"

#define INFLATED_MAX 200000

/* Appends each file's contents, and then its name. */
static bool read_form(const char *type, bool several, struct reader body, size_t step,
                      struct buffer *files)
{
    AUTO_MULTIPART struct multipart form = {0};
    struct error err;
    bool sound = multipart_open(&form, type, &err);
    form.several = several;
    form.from_fetch = form.name_is_optional = several && body.remaining % 2;
    while (sound && body.remaining) {
        size_t size = MIN(step, body.remaining);
        sound = multipart_feed(&form, reader_bytes(&body, size), size, files, &err);
        while (sound && form.state == MULTIPART_BETWEEN) {
            REQUIRE(several);
            buffer_append_text(files, form.file_name);
            multipart_next(&form);
            sound = multipart_feed(&form, NULL, 0, files, &err);
        }
        REQUIRE(!sound || form.pending.length <= MULTIPART_HEAD_MAX + sizeof(form.delimiter));
    }
    if (!sound || !multipart_finish(&form, &err))
        return false;
    json_auto_t *as_json = json_string(form.file_name);
    REQUIRE(several ||
            (as_json && !strchr(form.file_name, '/') && !text_equal(form.file_name, "..")));
    buffer_append_text(files, form.file_name);
    return true;
}

static bool are_equal(struct buffer *a, struct buffer *b)
{
    return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

/* However the body is cut up, it gives the same files. A single one's name leads out of no folder.
 */
static void run_multipart(struct reader input)
{
    AUTO_FREE char *type = text_of(next_line(&input));
    for (int several = 0; several < 2; several++) {
        AUTO_BUFFER struct buffer whole = {0}, pieces = {0};
        bool sound = read_form(type, several, input, SIZE_MAX, &whole);
        REQUIRE(sound == read_form(type, several, input, 1, &pieces));
        REQUIRE(!sound || are_equal(&whole, &pieces));
    }
}

const struct target multipart_target = {
    "multipart",
    run_multipart,
    SEEDS(SEED("multipart/form-data; boundary=b\n--b\r\nContent-Disposition: form-data; "
               "name=\"file\"; filename=\"a%22.txt\"\r\nContent-Type: text/plain\r\n\r\n"
               "one\r\n--\r\ntwo\r\n--b--\r\n"),
          SEED("multipart/form-data; charset=utf-8; boundary=\"x y\"\nhello\r\n--x y\r\n"
               "content-disposition:form-data;filename=../b;name=file\r\n\r\n\r\n--x y--"),
          SEED("multipart/form-data; boundary=b\n--b\r\ncontent-disposition:form-data;name=file;"
               "filename=\"/a%0A\\\"\r\n\r\none\r\n--b\r\ncontent-disposition:form-data;name=file;"
               "filename=b\r\n\r\ntwo\r\n--b--")),
};

static bool inflate_all(struct reader body, size_t step, struct buffer *out)
{
    CLEANUP(gunzip_free) struct gunzip gunzip = {INFLATED_MAX};
    AUTO_BUFFER struct buffer input = {0};
    struct error err;
    for (bool more = true; more || body.remaining;) {
        size_t size = more ? 0 : MIN(step, body.remaining), before = out->length;
        buffer_append(&input, reader_bytes(&body, size), size);
        if (!gunzip_step(&gunzip, &input, out, &err))
            return false;
        REQUIRE(out->length - before <= GUNZIP_PIECE_MAX && out->length <= INFLATED_MAX);
        more = input.length > 0 || out->length > before;
    }
    return gunzip_finish(&gunzip, &err);
}

static void run_gunzip(struct reader input)
{
    AUTO_BUFFER struct buffer whole = {0}, pieces = {0};
    bool sound = inflate_all(input, SIZE_MAX, &whole);
    REQUIRE(sound == inflate_all(input, 1, &pieces));
    REQUIRE(!sound || are_equal(&whole, &pieces));
}

#define MEMBER                                                         \
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\x4c\x4a\xa4\x39\x04" \
    "\x00\x2c\x2f\xf4\x5d\x64\x00\x00\x00"

const struct target gunzip_target = {"gunzip", run_gunzip,
                                     SEEDS(SEED(MEMBER), SEED(MEMBER MEMBER))};
