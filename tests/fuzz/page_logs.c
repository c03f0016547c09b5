/* What a lying browser reports for a tab's logs, one CDP event on each line. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/console.h"
#include "tests/fuzz/targets.h"

static bool is_anything(const json_t *item, const json_t *query)
{
    return true;
}

/* Every item has these two strings, neither of them too long. */
static void check_and_free(struct cdp_log *log, const char *first, const char *second)
{
    json_auto_t *read = cdp_log_read(log, NULL, is_anything);
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(read, "items"), index, item) {
        REQUIRE(json_get_string(item, first, "")[0] && json_get_string(item, second, NULL));
        REQUIRE(strlen(json_get_string(item, second, "")) <= CDP_LOG_TEXT_MAX);
    }
    cdp_log_free(log);
    REQUIRE(log->size == 0);
}

static void run(struct reader input)
{
    static const struct cdp_ops OPS = {0};
    struct cdp cdp = {.ops = &OPS};
    struct cdp_session session = {.id = "S", .target = "T"};
    struct cdp_tab tab = {.cdp = &cdp, .page = {"S", "T"}};
    TAILQ_INIT(&cdp.tabs);
    TAILQ_INSERT_TAIL(&cdp.tabs, &tab, in_cdp);
    cdp_log_init(&tab.console, 1);
    cdp_log_init(&tab.network, 1);

    while (input.remaining > 0) {
        struct reader line = next_line(&input);
        struct cdp_message event;
        struct error err;
        if (!cdp_message_parse(&event, line.data, line.remaining, &err))
            continue;
        json_auto_t *params = cdp_message_body(&event, &err);
        if (cdp_network_log_wants(&event))
            cdp_network_log_event(&tab, event.method, params);
        cdp_console_on_event(&cdp, &session, &event);
    }
    cdp_network_log_leave(&tab);
    check_and_free(&tab.console, "level", "text");
    check_and_free(&tab.network, "method", "url");
}

#define EVENT(method, params) "{\"method\":\"" method "\",\"params\":{" params "}}\n"
#define ABOUT(id) "\"requestId\":\"" id "\",\"timestamp\":1.5,"
#define REFUSAL "\"headers\":{\"X-Deskbox-Error\":\"policy_denied\"}"

/* clang-format off */
const struct target page_logs_target = {"page_logs", run, SEEDS(
    SEED("{\"method\":\"Network.responseReceivedExtraInfo\"}\n{\"method\":\"Console.messageAdded\"}"),
    SEED(EVENT("Console.messageAdded", "\"message\":{\"level\":\"log\",\"text\":\"a\\ud800\",\"url\":\"https://a.test/\",\"line\":3}")
         EVENT("Console.messageAdded", "\"message\":{\"text\":\"deskbox-uncaught:S{\\\"text\\\":\\\"Uncaught\\\",\\\"url\\\":\\\"u\\\",\\\"line\\\":1}\"}")
         EVENT("Log.entryAdded", "\"entry\":{\"level\":\"verbose\",\"text\":\"b\",\"url\":\"u\",\"lineNumber\":0}")),
    SEED(EVENT("Network.requestWillBeSent", ABOUT("1") "\"type\":\"Fetch\",\"request\":{\"method\":\"POST\",\"url\":\"https://a.test/\"}")
         EVENT("Network.requestWillBeSent", ABOUT("1") "\"redirectResponse\":{\"status\":302},\"request\":{\"url\":\"https://b.test/\"}")
         EVENT("Network.responseReceivedExtraInfo", ABOUT("1") REFUSAL ",\"statusCode\":403,\"headersText\":\"HTTP/1.1 403 Denied: no\\r\\n\"")
         EVENT("Network.responseReceived", ABOUT("1") "\"response\":{" REFUSAL ",\"status\":403,\"statusText\":\"Denied: no\",\"mimeType\":\"text/plain\"}")
         EVENT("Network.loadingFinished", ABOUT("1") "\"encodedDataLength\":12")
         EVENT("Log.entryAdded", "\"entry\":{\"level\":\"error\",\"text\":\"403\",\"networkRequestId\":\"1\"}")
         EVENT("Network.webSocketCreated", ABOUT("2") "\"url\":\"wss://a.test/\"")
         EVENT("Network.loadingFailed", ABOUT("2") "\"errorText\":\"net::ERR_FAILED\",\"corsErrorStatus\":{\"corsError\":\"Missing\"}")))};
/* clang-format on */
