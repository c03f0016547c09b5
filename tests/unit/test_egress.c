/* The parts of the proxy that do no I/O. */
#include "tests/unit/unit.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "policy/secret.h"
#include "server/daemon/images/root_ca.h"
#include "server/protocol/authority.h"
#include "server/worker/egress/client_hello.h"
#include "server/worker/egress/http_message.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/egress/scrubber.h"
#include "server/worker/egress/sniff.h"

#include <sys/stat.h>

static const char REQUEST[] =
    "POST http://a.test/x?y HTTP/1.1\r\nHost: a.test\r\nEmpty:\r\n"
    "Connection: keep-alive, Hop\r\nHop: 1\r\nTransfer-Encoding: chunked\r\n"
    "\r\n3;e=1\r\nabc\r\n2\r\nde\r\n0\r\nTrailer: t\r\n\r\n";

/* Reads a request in pieces of `step` bytes and writes it as the proxy would, with its length. */
static enum parse_status rewrite(const void *text, size_t size, size_t step, struct buffer *out)
{
    CLEANUP(http_message_free) struct http_message message = {0};
    AUTO_BUFFER struct buffer input = {0}, body = {0};
    struct error err;
    enum parse_status head = PARSE_NEED_MORE, status = PARSE_NEED_MORE;
    http_message_expect(&message, NULL);
    for (size_t at = 0; at < size && status == PARSE_NEED_MORE; at += step) {
        buffer_append(&input, (const char *)text + at, MIN(step, size - at));
        if (head != PARSE_DONE)
            status = head = http_message_read_head(&message, &input, &err);
        if (head == PARSE_DONE)
            status = http_message_read_body(&message, &input, false, &body, &err);
    }
    if (status != PARSE_DONE)
        return status;
    http_message_strip_hops(&message);
    message.length = body.length;
    buffer_printf(out, "%s %s HTTP/1.1\r\n", message.method, message.target);
    http_message_write_headers(&message, HTTP_FRAMING_LENGTH, out);
    buffer_append_text(out, "\r\n");
    http_message_write_body(HTTP_FRAMING_LENGTH, &body, true, out);
    return status;
}

static void test_request_reads_the_same_in_any_pieces(void **state)
{
    for (size_t step = 1; step < sizeof(REQUEST); step++) {
        AUTO_BUFFER struct buffer out = {0};
        assert_int_equal(rewrite(REQUEST, strlen(REQUEST), step, &out), PARSE_DONE);
        assert_string_equal(buffer_text(&out), "POST http://a.test/x?y HTTP/1.1\r\nHost: a.test\r\n"
                                               "Empty: \r\nContent-Length: 5\r\n\r\nabcde");
    }
}

static void test_what_is_written_reads_back_unchanged(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        char text[sizeof(REQUEST)];
        memcpy(text, REQUEST, sizeof(text));
        for (size_t n = 1 + random_below(&seed, 2); n > 0; n--)
            text[random_below(&seed, sizeof(text))] = "\r\n\t :,;0fx\xff"[random_below(&seed, 12)];
        AUTO_BUFFER struct buffer once = {0}, twice = {0};
        if (rewrite(text, sizeof(text) - 1, 1 + random_below(&seed, 200), &once) != PARSE_DONE)
            continue;
        assert_int_equal(rewrite(once.data, once.length, once.length, &twice), PARSE_DONE);
        assert_int_equal(once.length, twice.length);
        assert_memory_equal(once.data, twice.data, once.length);
    }
}

static void test_connect_has_no_body(void **state)
{
    static const struct {
        const char *header;
        enum parse_status status;
    } CASES[] = {{"Content-Length: 0", PARSE_DONE},
                 {"Content-Length: 3", PARSE_ERROR},
                 {"Transfer-Encoding: chunked", PARSE_ERROR},
                 {"transfer-encodings: 1", PARSE_ERROR}};
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_BUFFER struct buffer text = {0}, out = {0};
        buffer_printf(&text, "CONNECT a.test:443 HTTP/1.1\r\n%s\r\n\r\nabc", CASES[i].header);
        assert_int_equal(rewrite(text.data, text.length, text.length, &out), CASES[i].status);
    }
}

static void make_hello(struct buffer *out, const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(tls, name);
    SSL_connect(tls);
    char *data;
    long size = BIO_get_mem_data(SSL_get_wbio(tls), &data);
    buffer_append(out, data, (size_t)size);
    SSL_free(tls);
    SSL_CTX_free(context);
}

static void test_client_hello(void **state)
{
    AUTO_BUFFER struct buffer hello = {0}, endless = {0};
    struct host name;
    make_hello(&hello, "WWW.a.test");
    for (size_t size = 0; size < hello.length; size++)
        assert_int_equal(client_hello_server_name(hello.data, size, &name), PARSE_NEED_MORE);
    assert_int_equal(client_hello_server_name(hello.data, hello.length, &name), PARSE_DONE);
    assert_string_equal(name.name, "www.a.test");

    uint64_t seed = 2;
    for (size_t round = 0; round < 64 * hello.length; round++) {
        uint8_t *byte = hello.data + round / 64, saved = *byte;
        *byte = (uint8_t)random_next(&seed);
        if (client_hello_server_name(hello.data, hello.length, &name) == PARSE_DONE)
            assert_true(strlen(name.name) <= strlen("www.a.test"));
        *byte = saved;
    }
    while (endless.length < CLIENT_HELLO_MAX)
        buffer_append(&endless, "\x16\3\1\0\1\1", 6);
    assert_int_equal(client_hello_server_name(endless.data, endless.length, &name), PARSE_ERROR);
}

static void test_scrubbing_does_not_depend_on_the_cuts(void **state)
{
    static const char *const VALUES[] = {"abab", "babba", "aaaaaaa"};
    uint64_t seed = 3;
    for (int round = 0; round < 500; round++) {
        CLEANUP(scrubber_free) struct scrubber scrubber = {0};
        char text[65] = "", expected[sizeof(text)];
        for (size_t i = 0; i < sizeof(text) - 1; i++)
            text[i] = "aabbc"[random_below(&seed, 5)];
        memcpy(expected, text, sizeof(text));
        for (size_t v = 0; v < ARRAY_SIZE(VALUES); v++) {
            scrubber_add(&scrubber, "name", VALUES[v]);
            for (size_t i = 0; text[i]; i++)
                if (text_after(text + i, VALUES[v]))
                    memset(expected + i, '*', strlen(VALUES[v]));
        }

        AUTO_BUFFER struct buffer out = {0};
        for (size_t at = 0, size; text[at]; at += size) {
            AUTO_BUFFER struct buffer piece = {0};
            size = strnlen(text + at, random_below(&seed, 9));
            buffer_append(&piece, text + at, size);
            scrubber_pass(&scrubber, &piece, !text[at + size]);
            buffer_append(&out, piece.data, piece.length);
        }
        assert_string_equal(buffer_text(&out), expected);
    }
}

static void test_a_mask_is_known_again_however_it_is_cut_or_encoded(void **state)
{
    uint64_t seed = 5;
    for (int round = 0; round < 500; round++) {
        struct masks masks = {0};
        CLEANUP(scrubber_free) struct scrubber scrubber = {.masks = &masks};
        scrubber_add(&scrubber, "name", "billing");
        for (const char *rest = "**** a **billing** b"; *rest;) {
            AUTO_BUFFER struct buffer piece = {0};
            buffer_append(&piece, rest, strnlen(rest, random_below(&seed, 5)));
            rest += piece.length;
            scrubber_pass(&scrubber, &piece, !*rest);
        }

        size_t row = 1 + random_below(&seed, 14);
        AUTO_BUFFER struct buffer sent = {0};
        buffer_append_text(&sent, (const char *[]){"", "%", "%2", "*a"}[random_below(&seed, 4)]);
        for (size_t i = 0; i < row; i++)
            buffer_append_text(&sent, (const char *[]){"*", "%2A", "%2a"}[random_below(&seed, 3)]);
        buffer_append_text(&sent, (const char *[]){"", "%", "%20*"}[random_below(&seed, 3)]);
        struct mask_search search = {0};
        bool found = false;
        while (sent.length > 0) {
            size_t size = MIN(sent.length, round % 4 + 1U);
            found |= masks_find(&masks, &search, sent.data, size, size == sent.length);
            buffer_consume(&sent, size);
        }
        assert_int_equal(found, row == strlen("**billing**"));
    }
}

static void test_which_values_can_occur_by_chance(void **state)
{
    static const struct {
        const char *field, *value;
        bool is_word;
    } CASES[] = {
        {"password", "billing", true},        {"password", "Administrator", true},
        {"password", "20240131", true},       {"password", "Петербург", true},
        {"id", "ada.l@corp.example", true},   {"user_name", "svc_billing01", true},
        {"password", "hunter22", false},      {"user_password", "SunShine", false},
        {"password", "correct horse", false}, {"key", "abcdefghijklmnopqrst", false},
        {"p", "Tr0ub4dor@Horse77", false},    {"card", "4111111111111111", false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        json_auto_t *document = json_pack("{ss ss ss ss}", "value", CASES[i].value, "host",
                                          "a.test", "path", "/", "field", CASES[i].field);
        CLEANUP(secret_free) struct secret secret = {0};
        assert_true(secret_parse(&secret, "name", document, &(struct error){0}));
        assert_int_equal(secret.is_word, CASES[i].is_word);
    }
}

static void test_sniffing(void **state)
{
    assert_int_equal(sniff_body((const uint8_t *)"\177EL", 3, false), SNIFF_UNDECIDED);
    assert_int_equal(sniff_body((const uint8_t *)"\177EL", 3, true), SNIFF_OTHER);
    assert_int_equal(sniff_body((const uint8_t *)"MZ\x90", 4, false), SNIFF_PROGRAM);
    assert_int_equal(sniff_body((const uint8_t *)"<", 1, false), SNIFF_OTHER);
    AUTO_FREE char *quoted = sniff_file_name("attachment; FILENAME=\"a \\\"b\\\".csv\"; x=y");
    AUTO_FREE char *extended =
        sniff_file_name("attachment; filename=a; filename*=utf-8''%C3%A4.csv");
    assert_string_equal(quoted, "a \"b\".csv");
    assert_string_equal(extended, "ä.csv");
    assert_null(sniff_file_name("attachment"));
}

/* Leaves a session's authority in `*state`. */
static int make_authority(void **state)
{
    char folder[] = "/tmp/deskbox-test-XXXXXX";
    struct error err;
    struct authority *made = root_ca_open(mkdtemp(folder), &err);
    struct authority *loaded = root_ca_open(folder, &err);
    assert_string_equal(made->certificate_pem, loaded->certificate_pem);
    assert_null(strstr(made->certificate_pem, "PRIVATE"));
    AUTO_FREE char *path = xasprintf("%s/egress-ca.pem", folder);
    struct stat status;
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);

    *state = root_ca_issue(loaded, "test", 60, &err);
    authority_free(made);
    authority_free(loaded);
    return !file_remove_tree(folder, &err);
}

static int free_authority(void **state)
{
    free(*state);
    return 0;
}

static void test_secret_is_typed_only_on_its_own_site(void **state)
{
    struct error err;
    json_auto_t *document = json_pack("{s[ss]}", "secrets", "pin", "key");
    json_auto_t *secrets =
        json_pack("{s{ss ss sb} s{ss ss ss}}", "pin", "value", "canary", "host", "a.test",
                  "typeable", true, "key", "value", "other", "host", "a.test", "header", "Key");
    AUTO_POLICY struct policy *policy = policy_parse(document, &err), *none = policy_builtin("web");
    struct proxy_config config = {.policy = policy, .secrets = secrets, .authority_pem = *state};
    struct proxy *proxy = proxy_new(NULL, &config, NULL, NULL, &err);

    AUTO_FREE char *value = proxy_typeable_secret(proxy, "pin", "https://a.test/login#x", &err);
    assert_string_equal(value, "canary");
    const char *elsewhere[] = {"http://a.test/",         "https://a.test:444/", "https://x.a.test/",
                               "https://a.test@b.test/", "about:blank",         NULL};
    for (size_t i = 0; i < ARRAY_SIZE(elsewhere); i++) {
        assert_null(proxy_typeable_secret(proxy, "pin", elsewhere[i], &err));
        assert_int_equal(err.code, ERROR_POLICY_DENIED);
    }
    assert_null(proxy_typeable_secret(proxy, "key", "https://a.test/", &err));
    assert_contains(err.message, "DESKBOX_SECRET_KEY");

    /* What was typed is still in the guest after the policy withdraws it. */
    assert_true(proxy_set_policy(proxy, none, secrets, &err));
    assert_null(proxy_typeable_secret(proxy, "pin", "https://a.test/", &err));
    json_auto_t *result = json_pack("{s[s]}", "lines", "a canary");
    json_auto_t *masked = json_pack("{s[s]}", "lines", "a ******");
    json_auto_t *shown = proxy_scrubbed(proxy, result);
    assert_true(json_equal(shown, masked));
    proxy_free(proxy);
}

static bool is_proxy_url(const char *url, struct error *err)
{
    CLEANUP(upstream_proxy_free) struct upstream_proxy proxy;
    return upstream_proxy_parse(&proxy, url, err);
}

static void test_upstream_proxy_url(void **state)
{
    struct error err;
    assert_true(is_proxy_url("HTTP://me:canary@[2001:db8::1]:3128/", &err));
    assert_true(is_proxy_url("socks5h://me:canary@a.test", &err));
    assert_false(is_proxy_url("socks4://a.test:1080", &err));
    assert_false(is_proxy_url("http://me:canary@a.test:0", &err));
    assert_null(strstr(err.message, "canary"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_request_reads_the_same_in_any_pieces),
        cmocka_unit_test(test_what_is_written_reads_back_unchanged),
        cmocka_unit_test(test_connect_has_no_body),
        cmocka_unit_test(test_client_hello),
        cmocka_unit_test(test_scrubbing_does_not_depend_on_the_cuts),
        cmocka_unit_test(test_a_mask_is_known_again_however_it_is_cut_or_encoded),
        cmocka_unit_test(test_which_values_can_occur_by_chance),
        cmocka_unit_test(test_sniffing),
        cmocka_unit_test(test_secret_is_typed_only_on_its_own_site),
        cmocka_unit_test(test_upstream_proxy_url),
    };
    return cmocka_run_group_tests(tests, make_authority, free_authority);
}
