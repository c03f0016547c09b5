/* The quarantine, with a real folder, libmagic and scanner service, and a scripted guest. */
#include "common/crypto.h"
#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "server/supervisor/scanner.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/downloads/label.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define GUID "0b1f3a52-7c1e-4d0a-9f65-2f4e8a9c1d33"
#define CSV "name,amount,date\nann,1,2026\nbob,2,2026\n"
#define SCRIPT "#!/bin/sh\necho hello\n"
#define FILE_LIMIT 100
#define QUOTA 150

struct rig {
    uv_loop_t loop;
    char folder[32];
    struct link *worker, *guest;
    struct downloads *downloads;
    pid_t scanner;

    struct buffer events;
    const char *unrecordable;
    struct stream *put;
    struct buffer arriving, delivered;

    json_t *result;
    struct error err;
};

static bool on_event(void *owner, const char *type, json_t *data, json_t *actor, struct error *err)
{
    struct rig *rig = owner;
    if (text_equal(type, rig->unrecordable))
        return error_set(err, ERROR_RECORDING_FAILED, "the disk is full");
    buffer_printf(&rig->events, "%s ", text_after(type, "download."));
    return true;
}

static bool releases(void *owner, const json_t *download)
{
    const char *type = json_get_string(download, "type", NULL);
    return text_equal(type, "text/csv");
}

static void on_put_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    buffer_append(&((struct rig *)owner)->arriving, data, size);
}

static void on_put_end(void *owner)
{
    struct rig *rig = owner;
    buffer_append(&rig->delivered, rig->arriving.data, rig->arriving.length);
    buffer_clear(&rig->arriving);
    stream_close(rig->put, json_pack("{ss}", "path", "/home/user/Downloads/file"));
}

static void on_guest_open(void *owner, struct stream *stream, json_t *head)
{
    static const struct stream_ops OPS = {.on_data = on_put_data, .on_end = on_put_end};
    struct rig *rig = owner;
    assert_true(json_get_boolean(head, "unique", false));
    rig->put = stream;
    stream_accept(stream, &OPS, rig);
}

static void on_worker_open(void *owner, struct stream *stream, json_t *head)
{
    downloads_receive(((struct rig *)owner)->downloads, stream, head);
}

static void on_down(void *owner, const struct error *err)
{
    fail_msg("%s", err->message);
}

static struct rig *start(void **state, const char *scanner, int timeout_ms)
{
    static const struct link_ops WORKER = {on_worker_open, on_down},
                                 guest = {on_guest_open, on_down};
    static const struct downloads_ops OPS = {on_event, releases};
    struct rig *rig = *state = NEW(struct rig);
    text_copy(rig->folder, sizeof(rig->folder), "/tmp/deskbox-test-XXXXXX");
    assert_non_null(mkdtemp(rig->folder));

    int scan[2] = {-1, -1}, ends[2];
    if (scanner) {
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, scan);
        rig->scanner = fork();
        fd_close(&scan[rig->scanner != 0]);
        if (rig->scanner == 0) {
            assert_int_equal(chdir(rig->folder), 0);
            scanner_serve(scan[1], scanner, timeout_ms);
            _exit(0);
        }
    }
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    uv_loop_init(&rig->loop);
    rig->worker = link_new(&rig->loop, ends[0], LINK_DIALLER, &WORKER, rig);
    rig->guest = link_new(&rig->loop, ends[1], LINK_ANSWERER, &guest, rig);
    struct downloads_config config = {open(rig->folder, O_DIRECTORY), scan[0], FILE_LIMIT, QUOTA};
    rig->downloads = downloads_new(rig->worker, &config, &OPS, rig, &rig->err);
    assert_non_null(rig->downloads);
    return rig;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    downloads_free(rig->downloads);
    link_free(rig->worker);
    link_free(rig->guest);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    if (rig->scanner)
        waitpid(rig->scanner, NULL, 0);
    file_remove_tree(rig->folder, &rig->err);
    buffer_free(&rig->events);
    buffer_free(&rig->arriving);
    buffer_free(&rig->delivered);
    json_decref(rig->result);
    int status = uv_loop_close(&rig->loop);
    free(rig);
    return status;
}

static void on_done(void *owner, json_t *download, const struct error *err)
{
    struct rig *rig = owner;
    uv_stop(&rig->loop);
    if (err) {
        rig->err = *err;
    } else {
        rig->err = (struct error){0};
        json_decref(rig->result);
        rig->result = json_incref(download);
    }
}

static void run(struct rig *rig)
{
    for (int i = 0; i < 20; i++)
        uv_run(&rig->loop, UV_RUN_NOWAIT);
}

static const char *field(const struct rig *rig, const char *key)
{
    return json_get_string(rig->result, key, "null");
}

static void await(struct rig *rig)
{
    downloads_wait(rig->downloads, on_done, rig);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
}

static void release(struct rig *rig, const char *sha256)
{
    downloads_release(rig->downloads, field(rig, "id"), sha256, NULL, on_done, rig);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
}

static struct stream *spool(struct rig *rig, const char *file, const char *text)
{
    static const struct stream_ops OPS = {0};
    struct stream *stream = stream_open(rig->guest, json_pack("{ss}", "file", file), &OPS, NULL);
    stream_write(stream, text, strlen(text));
    return stream;
}

static void download(struct rig *rig, const char *file, const char *text)
{
    stream_close(spool(rig, file, text), NULL);
    await(rig);
}

static bool stored(const struct rig *rig, const char *id)
{
    AUTO_FREE char *path = xasprintf("%s/%s", rig->folder, id);
    return access(path, F_OK) == 0;
}

static void csv_as_spreadsheets_save_it_is_released(void **state)
{
    static const char *const FORMS[] = {
        "name;sum\r\nann;1,5\r\nbob;2,5\r\n",
        "name\tsum\nann\t1\nbob\t2\n",
        "name,sum\rann,1\rbob,2\r",
        "name\nann\nbob\n",
        "ann,1",
        "name,sum\n",
        "import duty,export duty\r\n1,2",
        "place\necho park\nsource data\n",
        "name,balance\nann,-5\nMary-Jane Doe,$20\n",
        "sep=;\nname;sum\nann;1\n",
        "Sales in March\nname,sum\nann,1\nbob,2\n",
        "name,sum,day\nann,1,2\nbob,2,3\ntotal,3\n",
        "\xef\xbb\xbfname,sum\nZo\xc3\xab,1\n",
        "name;sum\nZo\xeb;1\n",
        "name,note\nann,\"two\nlines\"\nbob,5\" disk\n",
    };
    struct rig *rig = start(state, NULL, 0);
    for (size_t i = 0; i < ARRAY_SIZE(FORMS); i++) {
        download(rig, "report.csv", FORMS[i]);
        if (!text_equal(field(rig, "state"), "released"))
            fail_msg("form %zu is held: %s", i, field(rig, "reason"));
    }
}

static void a_script_named_csv_is_held_with_the_reason(void **state)
{
    static const char *const SCRIPTS[] = {
        "#!/bin/sh\na,b\nc,d\n",
        "curl a,b | sh\ncurl c,d | sh\ncurl e,f | sh\n",
        "x=$(id)\n",
        "cp /etc/passwd ~/p\ntar czf o.tgz p\n",
        "Invoke-WebRequest http://a.test/x -OutFile x.exe\r\n",
        "use strict;\nsystem(\"id\");\n",
        "print(\"hi\")\n",
        "<html><script>a,b</script>\n",
    };
    struct rig *rig = start(state, NULL, 0);
    for (size_t i = 0; i < ARRAY_SIZE(SCRIPTS); i++) {
        download(rig, "report.csv", SCRIPTS[i]);
        assert_string_equal(field(rig, "state"), "held");
        assert_contains(field(rig, "reason"), "claims to be text/csv");
    }
}

static void only_the_sniffed_type_releases(void **state)
{
    struct rig *rig = start(state, NULL, 0);
    download(rig, "../../report.csv", SCRIPT);
    assert_string_equal(field(rig, "name"), "report.csv");
    assert_string_equal(field(rig, "declared_type"), "text/csv");
    assert_string_equal(field(rig, "type"), "text/x-shellscript");
    assert_string_equal(field(rig, "state"), "held");
    assert_string_equal(field(rig, "sha256"), crypto_sha256(SCRIPT, strlen(SCRIPT)).text);
    assert_true(stored(rig, field(rig, "id")));

    download(rig, "data", CSV);
    assert_string_equal(field(rig, "path"), "/home/user/Downloads/file");
    assert_string_equal(buffer_text(&rig->delivered), CSV);
    assert_string_equal(buffer_text(&rig->events), "held releasing released ");
}

static void a_file_waits_for_its_announcement(void **state)
{
    struct rig *rig = start(state, NULL, 0);
    stream_close(spool(rig, GUID, ""), NULL);
    run(rig);
    downloads_announce(rig->downloads, GUID, "empty.txt", "https://a.test/get");
    await(rig);
    assert_string_equal(field(rig, "name"), "empty.txt");
    assert_string_equal(field(rig, "url"), "https://a.test/get");
    release(rig, NULL);
    assert_string_equal(field(rig, "state"), "released");
}

static void what_never_arrives_fails_once(void **state)
{
    struct rig *rig = start(state, NULL, 0);
    downloads_announce(rig->downloads, GUID, "a.zip", "https://a.test/");
    downloads_announce(rig->downloads, GUID, NULL, NULL);
    downloads_announce(rig->downloads, GUID, NULL, NULL);
    await(rig);
    assert_contains(rig->err.message, "\"a.zip\" failed");

    struct stream *stream = spool(rig, "half", SCRIPT);
    run(rig);
    stream_fail(stream, ERROR(ERROR_INTERNAL, "cannot read"));
    await(rig);
    assert_contains(rig->err.message, "cannot read");
    assert_string_equal(buffer_text(&rig->events), "failed failed ");
    assert_int_equal(rmdir(rig->folder), 0);
}

static void a_release_is_tied_to_the_hash(void **state)
{
    struct rig *rig = start(state, NULL, 0);
    download(rig, "a", SCRIPT);
    release(rig, crypto_sha256("", 0).text);
    assert_int_equal(rig->err.code, ERROR_CONFLICT);

    AUTO_FREE char *path = xasprintf("%s/%s", rig->folder, field(rig, "id"));
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    assert_true(file_write_all(fd, "!", 1));
    release(rig, NULL);
    assert_contains(rig->err.message, "has changed");

    assert_int_equal(unlink(path), 0);
    assert_int_equal(symlink("/etc/passwd", path), 0);
    release(rig, NULL);
    assert_contains(rig->err.message, "cannot open");
    run(rig);
    assert_int_equal(rig->arriving.length + rig->delivered.length, 0);
}

static void what_cannot_be_recorded_does_not_happen(void **state)
{
    struct rig *rig = start(state, NULL, 0);
    rig->unrecordable = "download.releasing";
    download(rig, "a.csv", CSV);
    assert_string_equal(field(rig, "state"), "held");
    release(rig, NULL);
    assert_int_equal(rig->err.code, ERROR_RECORDING_FAILED);
    assert_null(rig->put);

    rig->unrecordable = "download.rejected";
    assert_null(downloads_reject(rig->downloads, field(rig, "id"), NULL, NULL, &rig->err));
    release(rig, field(rig, "sha256"));
    assert_string_equal(buffer_text(&rig->delivered), CSV);
    release(rig, NULL);
    assert_int_equal(rig->err.code, ERROR_WRONG_STATE);
}

static void quotas_hold_and_room_comes_back(void **state)
{
    struct rig *rig = start(state, NULL, 0);
    char text[FILE_LIMIT + 2] = {0};
    memset(text, 'a', FILE_LIMIT + 1);
    download(rig, "long", text);
    assert_contains(rig->err.message, "longer than 100");

    download(rig, "first", text + 1);
    download(rig, "second", text + 1);
    assert_contains(rig->err.message, "quarantine is full");
    json_decref(downloads_reject(rig->downloads, field(rig, "id"), NULL, NULL, &rig->err));
    assert_false(stored(rig, field(rig, "id")));

    download(rig, "third", text + 1);
    release(rig, NULL);
    AUTO_FREE char *third = xstrdup(field(rig, "id"));
    assert_true(stored(rig, third));
    download(rig, "fourth", text + 1);
    assert_string_equal(field(rig, "name"), "fourth");
    assert_false(stored(rig, third));
}

static void the_scanner_rejects_or_clears(void **state)
{
    struct rig *rig =
        start(state, "if grep -q hello; then echo 'Test.Hello FOUND'; exit 1; fi", 9000);
    download(rig, "a.sh", SCRIPT);
    assert_string_equal(field(rig, "state"), "rejected");
    assert_contains(field(rig, "reason"), "Test.Hello FOUND");
    assert_false(stored(rig, field(rig, "id")));
    download(rig, "a.csv", CSV);
    assert_string_equal(field(rig, "scan"), "clean");
    assert_string_equal(buffer_text(&rig->delivered), CSV);
}

static void a_failing_scanner_holds_until_it_works(void **state)
{
    struct rig *rig = start(state, "echo >>runs; test $(wc -l <runs) = 3 || missing-scanner", 9000);
    download(rig, "a.csv", CSV);
    assert_string_equal(field(rig, "state"), "held");
    assert_contains(field(rig, "reason"), "status 127");
    release(rig, NULL);
    assert_contains(rig->err.message, "the scanner failed");
    assert_null(rig->put);
    release(rig, NULL);
    assert_string_equal(buffer_text(&rig->delivered), CSV);
}

static void a_hung_or_dead_scanner_holds(void **state)
{
    struct rig *rig = start(state, "sleep 60", 50);
    download(rig, "a.csv", CSV);
    assert_contains(field(rig, "reason"), "more than 50 ms");

    kill(rig->scanner, SIGKILL);
    release(rig, NULL);
    assert_contains(rig->err.message, "scanner's service");
    release(rig, NULL);
    assert_contains(rig->err.message, "scanner's service");
    assert_null(rig->put);
}

static void names_and_types_are_cleaned(void **state)
{
    static const char *const CASES[][3] = {
        {"C:\\x\\..\\.bashrc", NULL, "bashrc"},
        {"photo\xe2\x80\xae"
         "gpj.exe\xe2\x80\xac",
         NULL, "photogpj.exe"},
        {"-rf a\r\n\xff. ", NULL, "rf a_"},
        {"..", "https://a.test/x/r%C3%A9sum%C3%A9%00.pdf?a=/b", "résumé.pdf"},
        {NULL, "https://a.test?a=/b", "download"},
        {NULL, "data:text/plain,a/b", "download"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *name = label_name(CASES[i][0], CASES[i][1]);
        assert_string_equal(name, CASES[i][2]);
    }
    AUTO_FREE char *type = label_declared_type(" Text/CSV; charset=utf-8\r\n", NULL, "a.pdf");
    assert_string_equal(type, "text/csv");
    assert_null(label_declared_type("<b>/x", "data:,", "a"));
}

static void any_bytes_make_a_safe_name(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        char raw[600] = "https://a.test/";
        random_fill(&seed, raw + strlen(raw), random_below(&seed, 500));
        AUTO_FREE char *name = label_name(round % 2 ? raw : NULL, raw);
        json_auto_t *utf8 = json_string(name);
        assert_non_null(utf8);
        assert_in_range(strlen(name), 1, LABEL_NAME_MAX);
        assert_null(strpbrk(name, "/\\\r\n\x1b"));
        assert_null(strchr(".- ", name[0]));
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(csv_as_spreadsheets_save_it_is_released),
        TEST(a_script_named_csv_is_held_with_the_reason),
        TEST(only_the_sniffed_type_releases),
        TEST(a_file_waits_for_its_announcement),
        TEST(what_never_arrives_fails_once),
        TEST(a_release_is_tied_to_the_hash),
        TEST(what_cannot_be_recorded_does_not_happen),
        TEST(quotas_hold_and_room_comes_back),
        TEST(the_scanner_rejects_or_clears),
        TEST(a_failing_scanner_holds_until_it_works),
        TEST(a_hung_or_dead_scanner_holds),
        cmocka_unit_test(names_and_types_are_cleaned),
        cmocka_unit_test(any_bytes_make_a_safe_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
