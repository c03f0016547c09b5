/* The CDP multiplexer between a lying browser and lying clients. A line's first byte says who
 * speaks: B for the browser, 1 or 2 for a client, and O for the script that outlines a page. H and
 * R hold and release a download. Any other starts one of Deskbox's own calls. */
#include "server/worker/cdp/cdp.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/download.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/excerpt.h"
#include "server/worker/cdp/message.h"
#include "server/worker/cdp/outline.h"
#include "tests/fuzz/targets.h"

#include <string.h>
#include <sys/socket.h>

#define TURNS 4
#define LINES_MAX 40

struct rig {
    struct cdp *cdp;
    struct stream *speakers[3];
};

static bool released;

static void run_loop(void)
{
    for (int i = 0; i < TURNS; i++)
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

/* Whatever goes in, only CDP comes out, and no download completes before its release. */
static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct cdp_message message;
    struct error err;
    REQUIRE(cdp_message_parse(&message, data, size, &err));
    if (released || message.has_id ||
        !(text_equal(message.method, "Browser.downloadProgress") ||
          text_equal(message.method, "Page.downloadProgress")))
        return;
    json_auto_t *params = cdp_message_body(&message, &err);
    REQUIRE(!text_equal(json_get_string(params, "state", NULL), "completed"));
}

static void decide_download(struct cdp *cdp, bool release)
{
    json_auto_t *download = json_pack("{ss}", "state", release ? "released" : "held");
    released |= release;
    cdp_download_changed(cdp, "d", download);
}

static void on_close(void *slot, json_t *result, const struct error *err)
{
    *(struct stream **)slot = NULL;
}

static const struct stream_ops SPEAKER = {
    .on_message = on_message, .message_limit = MIB, .on_close = on_close};

static void on_pipe(void *owner, struct stream *stream, json_t *head)
{
    struct rig *rig = owner;
    rig->speakers[0] = stream;
    stream_accept(stream, &SPEAKER, &rig->speakers[0]);
}

static void on_client(void *owner, struct stream *stream, json_t *head)
{
    struct rig *rig = owner;
    const char *target = json_get_string(head, "target", NULL);
    struct error err;
    if (!(target ? cdp_attach_target(rig->cdp, target, stream, stream, &err)
                 : cdp_attach(rig->cdp, stream, stream, &err)))
        stream_fail(stream, &err);
}

static void on_down(void *owner, const struct error *err)
{
    REQUIRE(!"a link went down");
}

static void on_event(void *owner, const char *type, json_t *data)
{
    REQUIRE(json_is_object(data));
}

static bool on_command(void *owner, void *client, json_t *command, struct error *err)
{
    REQUIRE(json_get_string(command, "method", NULL));
    return true;
}

static void on_client_gone(void *owner, void *client)
{
}

static void on_request(void *owner, enum requests_change change)
{
    REQUIRE(change != REQUESTS_SAME);
}

static void on_download(void *owner, const char *guid, const char *name, const char *url)
{
    REQUIRE(guid && !name == !url);
}

static void on_done(void *owner, json_t *result, const struct error *err)
{
    REQUIRE(err || json_is_object(result));
}

static void start_call(struct cdp *cdp, uint8_t which)
{
    json_auto_t *page = json_pack("{ss}", "url", "https://a.test/");
    if (which == 'N')
        cdp_navigate(cdp, page, on_done, NULL);
    else if (which == 'A')
        cdp_read(cdp, CDP_READ_VIEW, NULL, 10, on_done, NULL);
    else if (which == 'M')
        cdp_read(cdp, CDP_READ_PAGE, NULL, 10, on_done, NULL);
    else if (which == 'E')
        cdp_element(cdp, "ref_1", page, on_done, NULL);
    else if (which == 'F')
        cdp_focused_frame(cdp, on_done, NULL);
    else if (which == 'U')
        cdp_flush(cdp, 0, 0, on_done, NULL);
    else if (which == 'W')
        cdp_watch_requests(cdp, true);
    else if (which == 'G')
        cdp_unwatch_requests(cdp, true);
    else if (which == 'L')
        cdp_list(cdp, on_done, NULL);
    else if (which == 'V')
        cdp_version(cdp, on_done, NULL);
    else
        cdp_page(cdp, on_done, NULL);
}

static void read_outline(struct reader line)
{
    json_auto_t *text = json_lossy(line.data, line.remaining), *items = json_array();
    json_auto_t *report = outline_parse_report(text);
    struct outline outline = {.items = items, .max_items = 2};
    outline_add(&outline, report);
    outline_cover(&outline, rect_from_json(json_object_get(report, "window")));
    REQUIRE(json_array_size(items) <= outline.max_items);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        struct rect box = rect_from_json(json_object_get(item, "rect"));
        REQUIRE(box.x >= 0 && box.y >= 0 && box.width > 0 && box.height > 0);
        REQUIRE(strlen(json_get_string(item, "name", NULL)) <= OUTLINE_TEXT_MAX);
    }
    struct excerpt excerpt = {.max_chars = EXCERPT_MIN, .url = "https://a.test/"};
    json_auto_t *lines = excerpt_of_items(items, excerpt), *prose = excerpt_of_text(items, excerpt);
    REQUIRE(json_get_string(lines, "text", NULL) && json_get_string(prose, "text", NULL));
}

static void join(struct link **links, const struct link_ops *answerer, struct rig *rig)
{
    static const struct link_ops DIALLER = {NULL, on_down};
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    links[0] = link_new(uv_default_loop(), pair[0], LINK_DIALLER, &DIALLER, rig);
    links[1] = link_new(uv_default_loop(), pair[1], LINK_ANSWERER, answerer, rig);
}

static void run(struct reader input)
{
    static const struct cdp_ops OPS = {on_event, on_command, on_client_gone, on_request,
                                       on_download};
    static const struct link_ops GUEST = {on_pipe, on_down}, WORKER = {on_client, on_down};
    struct rig rig = {cdp_new(uv_default_loop(), &OPS, NULL)};
    struct link *links[4];
    released = false;
    join(links, &GUEST, &rig);
    join(links + 2, &WORKER, &rig);
    cdp_connect(rig.cdp, links[0]);
    rig.speakers[1] = stream_open(links[2], json_object(), &SPEAKER, &rig.speakers[1]);
    rig.speakers[2] =
        stream_open(links[2], json_pack("{ss}", "target", "T"), &SPEAKER, &rig.speakers[2]);

    for (int i = 0; i < LINES_MAX && input.remaining > 0; i++) {
        run_loop();
        struct reader line = next_line(&input);
        uint8_t who = reader_u8(&line);
        size_t speaker = who == 'B' ? 0 : (size_t)who - '0';
        if (who == 'O')
            read_outline(line);
        else if (who == 'H' || who == 'R')
            decide_download(rig.cdp, who == 'R');
        else if (speaker >= ARRAY_SIZE(rig.speakers))
            start_call(rig.cdp, who);
        else if (rig.speakers[speaker])
            stream_send(rig.speakers[speaker], line.data, line.remaining);
    }
    run_loop();
    json_auto_t *awaited = json_array();
    cdp_list_requests(rig.cdp, awaited, 1);
    REQUIRE(!strchr(json_get_string(json_array_get(awaited, 0), "url", ""), '?'));
    cdp_free(rig.cdp);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        link_free(links[i]);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

#define REPLY(id, result) "B{\"id\":" #id ",\"result\":{" result "}}\n"
#define EVENT(session, method, params) \
    "B{" session "\"method\":\"" method "\",\"params\":{" params "}}\n"
#define IN(session) "\"sessionId\":\"" session "\","
#define TAB                                                                          \
    "\"targetInfo\":{\"targetId\":\"T\",\"type\":\"page\",\"url\":\"https://a.test/" \
    "\",\"title\":\"A\"}"
#define ATTACHED EVENT("", "Target.attachedToTarget", IN("S") TAB)

/* clang-format off */
const struct target cdp_target = {"cdp", run, SEEDS(
    SEED(REPLY(1, "") REPLY(2, "") REPLY(3, "") REPLY(4, "\"sessionId\":\"R\"") REPLY(5, "\"sessionId\":\"Q\"")
         "1{\"id\":1,\"method\":\"Target.attachToTarget\",\"params\":{\"targetId\":\"T\",\"flatten\":true}}\n"
         EVENT(IN("R"), "Target.attachedToTarget", IN("C") TAB)
         "1{\"id\":2," IN("C") "\"method\":\"Page.navigate\",\"params\":{\"url\":\"file:///\"}}\n"
         "2{\"id\":1,\"method\":\"Runtime.evaluate\",\"params\":{\"expression\":\"\\ud800\"}}\n"
         "1{\"id\":3,\"method\":\"Target.createBrowserContext\"}\n"
         "1{\"id\":4,\"method\":\"Browser.setDownloadBehavior\",\"params\":{\"eventsEnabled\":true}}\n"
         EVENT("", "Browser.downloadWillBegin", "\"guid\":\"d\",\"url\":\"u\",\"suggestedFilename\":\"f\"")
         EVENT(IN("C"), "Page.downloadWillBegin", "\"guid\":\"d\",\"frameId\":\"T\"")
         EVENT(IN("C"), "Page.downloadProgress", "\"guid\":\"d\",\"state\":\"completed\"")
         EVENT(IN("C"), "Browser.downloadProgress", "\"guid\":\"d\",\"state\":\"completed\"")
         "H\n1{\"id\":6,\"method\":\"Deskbox.finishDownload\",\"params\":{\"guid\":\"d\",\"filePath\":\"/f\"}}\nR\n"
         EVENT(IN("R"), "Target.detachedFromTarget", "\"sessionId\":\"C\"")
         "1{\"id\":5,\"method\":\"Browser.close\"}\n"),
    SEED(REPLY(1, "") REPLY(2, "") REPLY(3, "") ATTACHED "N\nA\nF\nP\nL\nV\n"
         EVENT(IN("S"), "Page.frameStartedLoading", "\"frameId\":\"T\"")
         EVENT(IN("S"), "Page.frameNavigated", "\"frame\":{\"id\":\"T\",\"url\":\"https://b.test/\"}")
         REPLY(8, "\"result\":{\"value\":\"visible\"}")
         REPLY(9, "\"result\":{\"deepSerializedValue\":{\"value\":[{\"value\":\"{}\"}]}}")
         "O{\"items\":[{\"role\":\"link\",\"name\":\"A\",\"rect\":[1,2,30,4],\"focused\":true}],\"window\":[9,0,9,9]}\n"
         EVENT(IN("S"), "Page.frameStoppedLoading", "\"frameId\":\"T\"")
         EVENT("", "Target.targetInfoChanged", TAB)
         EVENT("", "Target.detachedFromTarget", "\"sessionId\":\"S\"")),
    SEED(REPLY(1, "") REPLY(2, "") REPLY(3, "") ATTACHED "W\nU\n"
         EVENT(IN("S"), "Network.requestWillBeSent", "\"requestId\":\"1.1\",\"type\":\"Fetch\",\"frameId\":\"T\",\"request\":{\"url\":\"https://a.test/?q\"}")
         EVENT(IN("S"), "Network.responseReceived", "\"requestId\":\"1.1\",\"type\":\"Fetch\",\"response\":{\"headers\":{\"cache-control\":\"no-store\",\"content-length\":\"3\"}}")
         EVENT(IN("S"), "Network.dataReceived", "\"requestId\":\"1.1\",\"dataLength\":2")
         EVENT(IN("S"), "Network.webSocketCreated", "\"requestId\":\"1.2\",\"url\":\"wss://a.test/\"")
         EVENT(IN("S"), "Network.webSocketFrameSent", "\"requestId\":\"1.2\"") "G\nW\n"
         EVENT(IN("S"), "Page.frameDetached", "\"frameId\":\"T\"")
         EVENT(IN("S"), "Network.loadingFinished", "\"requestId\":\"1.2\"")))};
/* clang-format on */
