/* The small parts of common/, such as buffers, text, JSON and times. */
#include "common/clock.h"
#include "common/crypto.h"
#include "common/descriptor.h"
#include "common/file.h"
#include "common/json.h"
#include "common/percent.h"
#include "common/reader.h"
#include "common/text.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void buffer_is_a_queue(void **state)
{
    uint64_t seed = 1;
    AUTO_BUFFER struct buffer buffer = {0};
    uint32_t written = 0;
    uint32_t read = 0;
    for (int round = 0; round < 5000; round++) {
        for (size_t count = random_below(&seed, 100); count > 0; count--)
            buffer_put_u32(&buffer, written++);
        size_t size = 4 * random_below(&seed, buffer.length / 4 + 1);
        struct reader reader = reader_of(buffer.data, size);
        while (reader.remaining)
            assert_int_equal(reader_u32(&reader), read++);
        buffer_consume(&buffer, size);
    }
    assert_in_range(buffer.capacity, 1, 16384);
}

static void buffer_checks_before_growing(void **state)
{
    AUTO_BUFFER struct buffer buffer = {0};
    assert_true(buffer_append_within(&buffer, "abc", 3, 4));
    assert_false(buffer_append_within(&buffer, "de", 2, 4));
    assert_false(buffer_append_within(&buffer, "", SIZE_MAX, 4));
    assert_string_equal(buffer_text(&buffer), "abc");
}

static void reader_stays_failed(void **state)
{
    struct reader reader = reader_of("\1\2\3", 3);
    assert_int_equal(reader_u16(&reader), 0x102);
    assert_int_equal(reader_u16(&reader), 0);
    assert_int_equal(reader_u8(&reader), 0);
    assert_false(reader_finished(&reader));

    char text[8];
    reader = reader_of("a\0b", 3);
    assert_false(reader_text(&reader, 3, text, sizeof(text)));
}

static void lossy_strings_agree_with_jansson(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 50000; round++) {
        char bytes[4];
        size_t size = 1 + random_below(&seed, sizeof(bytes));
        random_fill(&seed, bytes, size);
        json_auto_t *lossy = json_lossy(bytes, size);
        json_auto_t *valid = json_string(json_string_value(lossy));
        assert_true(json_equal(lossy, valid));
        json_auto_t *exact = memchr(bytes, 0, size) ? NULL : json_stringn(bytes, size);
        assert_true(!exact || json_equal(lossy, exact));
    }
}

static void json_is_read_as_people_save_it(void **state)
{
    struct error err;
    const char *saved = "\xef\xbb\xbf{\r\n\"a\": 1\r\n}\r\n";
    json_auto_t *value = json_parse(saved, strlen(saved), &err);
    assert_int_equal(json_get_integer(value, "a", 0), 1);

    const char *twice = "{\"a\": 1,\n\"a\": 2}";
    assert_null(json_parse(twice, strlen(twice), &err));
    assert_contains(err.message, "line 2");
}

static void numbers_are_digits_within_bounds(void **state)
{
    uint64_t value;
    assert_true(text_to_unsigned("65535", 65535, &value));
    assert_int_equal(value, 65535);
    assert_false(text_to_unsigned("65536", 65535, &value));
    const char *const refused[] = {"", "-1", "+1", " 1", "1 ", "0x1", "18446744073709551616"};
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(text_to_unsigned(refused[i], UINT64_MAX, &value));
}

static void control_characters_do_not_reach_a_terminal(void **state)
{
    char text[] = "a\n\x1b[2J\xc2\x9b\xff\xc3\xa9";
    text_make_printable(text);
    assert_string_equal(text, "a??[2J???\xc3\xa9");
}

static void times_round_trip(void **state)
{
    uint64_t seed = 3;
    int64_t parsed;
    for (int round = 0; round < 1000; round++) {
        int64_t ms = (int64_t)random_below(&seed, 4000000000000);
        assert_true(clock_parse(clock_format(ms).text, &parsed));
        assert_int_equal(parsed, ms);
    }
    assert_true(clock_parse("1970-01-01T02:00:00.5+01:00", &parsed));
    assert_int_equal(parsed, 3600500);
    assert_false(clock_parse("1970-01-01T02:00:00", &parsed));
}

/* Long strings, a third of them with one character that needs care, among other values. */
static json_t *random_value(uint64_t *seed, int depth)
{
    static const char *const ODD[] = {"\"", "\\", "\n", "\x1f", "\x7f", "/", "\xc3\xa9"};
    size_t kind = random_below(seed, depth ? 6 : 2);
    if (kind == 0)
        return json_integer((json_int_t)random_below(seed, 100));
    if (kind == 1) {
        char text[4200];
        size_t length = 4080 + random_below(seed, 100);
        memset(text, 'a', length);
        const char *character = ODD[random_below(seed, ARRAY_SIZE(ODD))];
        size_t edge = random_below(seed, 40), size = strlen(character);
        char *at = text + (random_below(seed, 2) ? edge : length - size - edge);
        if (random_below(seed, 3) == 0)
            while (*character)
                *at++ = *character++;
        return json_stringn(text, length);
    }
    json_t *value = kind % 2 ? json_array() : json_object();
    for (size_t count = random_below(seed, 4); count > 0; count--)
        if (json_is_array(value))
            json_array_append_new(value, random_value(seed, depth - 1));
        else
            json_object_set_new(value, ODD[count - 1], random_value(seed, depth - 1));
    return value;
}

static void json_is_written_as_jansson_writes_it(void **state)
{
    uint64_t seed = 5;
    for (int round = 0; round < 1500; round++) {
        json_auto_t *value = random_value(&seed, 11);
        AUTO_FREE char *plain = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        AUTO_BUFFER struct buffer text = {0};
        json_write(&text, value);
        assert_string_equal(buffer_text(&text), plain);
        assert_int_equal(json_written_size(value), text.length);
    }
}

static void base64_round_trips(void **state)
{
    uint64_t seed = 4;
    for (size_t size = 1; size < 200; size++) {
        uint8_t bytes[200];
        random_fill(&seed, bytes, size);
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer decoded = {0};
        crypto_base64_encode(&text, bytes, size);
        assert_true(crypto_base64_decode(&decoded, buffer_text(&text), text.length));
        assert_int_equal(decoded.length, size);
        assert_memory_equal(decoded.data, bytes, size);
    }
    AUTO_BUFFER struct buffer decoded = {0};
    assert_false(crypto_base64_decode(&decoded, "YWJj-A==", 8));
}

static void text_is_cut_between_characters(void **state)
{
    static const size_t FITTING[] = {0, 1, 1, 1, 4, 5, 5};
    for (size_t limit = 0; limit < ARRAY_SIZE(FITTING); limit++)
        assert_int_equal(text_fitting("a\u20acb", limit), FITTING[limit]);
}

static void percent_escapes_round_trip(void **state)
{
    AUTO_BUFFER struct buffer encoded = {0}, decoded = {0};
    percent_encode(&encoded, "a~ %/\u00e9", PERCENT_UNRESERVED);
    assert_string_equal(buffer_text(&encoded), "a~%20%25%2F%C3%A9");
    buffer_append_text(&encoded, "%zz%4");
    percent_decode(&decoded, buffer_text(&encoded), encoded.length);
    assert_string_equal(buffer_text(&decoded), "a~ %/\u00e9%zz%4");
}

static void a_descriptor_comes_only_with_its_own_message(void **state)
{
    int sockets[2], pipes[2], fd;
    char byte;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) | pipe(pipes), 0);
    assert_int_equal(descriptor_send(sockets[0], "a", 1, -1, 0), 1);
    assert_int_equal(descriptor_send(sockets[0], "b", 1, pipes[1], 0), 1);
    assert_int_equal(descriptor_receive(sockets[1], &byte, 1, &fd), 1);
    assert_int_equal(fd, -1);
    assert_int_equal(descriptor_receive(sockets[1], &byte, 1, &fd), 1);
    assert_int_equal(write(fd, "c", 1), 1);
    assert_int_equal(read(pipes[0], &byte, 1), 1);
    assert_int_equal(byte, 'c');
    for (int i = 0; i < 2; i++) {
        close(sockets[i]);
        close(pipes[i]);
    }
    close(fd);
}

/* Stands in for the C library's, to see what is flushed. */
static int flushed_folders;

int fsync(int fd)
{
    struct stat status;
    flushed_folders += fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
    return (int)syscall(SYS_fsync, fd);
}

static void a_commit_flushes_the_files_name_too(void **state)
{
    char folder[] = "/tmp/deskbox-test-XXXXXX";
    AUTO_FREE char *path = xasprintf("%s/key", mkdtemp(folder));
    AUTO_BUFFER struct buffer stored = {0};
    struct error err;
    assert_true(file_commit(AT_FDCWD, path, 0600, "new", 3, &err));
    assert_int_equal(flushed_folders, 1);
    assert_true(file_read(AT_FDCWD, path, 3, &stored, &err));
    assert_string_equal(buffer_text(&stored), "new");
    assert_true(file_remove_tree(folder, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffer_is_a_queue),
        cmocka_unit_test(buffer_checks_before_growing),
        cmocka_unit_test(reader_stays_failed),
        cmocka_unit_test(lossy_strings_agree_with_jansson),
        cmocka_unit_test(json_is_read_as_people_save_it),
        cmocka_unit_test(json_is_written_as_jansson_writes_it),
        cmocka_unit_test(numbers_are_digits_within_bounds),
        cmocka_unit_test(control_characters_do_not_reach_a_terminal),
        cmocka_unit_test(times_round_trip),
        cmocka_unit_test(base64_round_trips),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(percent_escapes_round_trip),
        cmocka_unit_test(a_descriptor_comes_only_with_its_own_message),
        cmocka_unit_test(a_commit_flushes_the_files_name_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
