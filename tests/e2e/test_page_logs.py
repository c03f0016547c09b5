"""A tab's console and network logs, as docs/pages.md describes them."""

import json

import pytest
from harness.browser_toolset import Claude
from harness.cdp import showing
from harness.pages import MIDDLE, open_page
from harness.proxy import rules
from harness.server import refused, wait_until
from harness.sites import Response

PIN = "73915528"


@pytest.fixture(scope="module")
def session(server):
    server.admin.put("/v1/secrets/logged-pin", {"value": PIN, "host": "pin.test", "typeable": True})
    session = server.admin.create(
        policy=rules(("deny", "denied.test"), ("allow", "*"), secrets=["logged-pin"]))
    yield session
    server.admin.delete(session.path)


@pytest.fixture(autouse=True)
def new_tab(session):
    session.call("tab_close")


def run(session, script):
    return session.call("evaluate", script=script).get("value")


def texts(session, **query):
    """Without what Chromium says of requests, such as that for the site's icon."""
    return [entry["text"] for entry in session.call("console", **query)["items"]
            if not entry["text"].startswith("Failed to load")]


def requests(session, **query):
    return {entry["url"]: entry for entry in session.call("network", **query)["items"]}


def test_the_console_has_what_came_before_it_was_asked_for(session, sites):
    sites.add("frame.test", {"/": "<script>console.log('in a frame'); throw 'framed'</script>"})
    site = open_page(session, sites, """<script>console.debug("quiet"); console.warn("careful", 2)
        Promise.reject(new RangeError("too far")); new Worker("/worker.js")
        null.name</script><iframe src="//frame.test/"></iframe>
        <iframe sandbox srcdoc=a></iframe>""",
                     **{"/worker.js": Response("console.log('at work')", type="text/javascript"),
                        "/next": "<script>console.log('next')</script>"})
    expected = ["quiet", "careful 2", "Uncaught (in promise) RangeError: too far", "at work",
                "Uncaught TypeError: Cannot read properties of null (reading 'name')",
                "in a frame", "Uncaught framed"]
    wait_until(lambda: set(texts(session)) >= set(expected))
    session.call("navigate", url=site.url("/next"))
    assert sorted(texts(session)) == sorted([*expected, "next"])
    assert {"level": "error", "text": expected[4], "url": site.url(), "line": 3} in session.call(
        "console")["items"]
    assert len(texts(session, level="warning")) == 4


@pytest.mark.slow
def test_going_back_repeats_no_message(session, sites):
    site = open_page(session, sites, """<script>console.log(Math.random())
        onpageshow = () => console.log("shown")</script>""", **{"/next": "Next"})
    session.call("navigate", url=site.url("/next"))
    session.call("navigate", history="back")
    wait_until(lambda: texts(session).count("shown") > 1)
    numbers = [text for text in texts(session) if text != "shown"]
    assert len(set(numbers)) == len(numbers) and texts(session).count("shown") == 2


@pytest.mark.slow
def test_each_tab_has_its_own_bounded_log_and_cursor(session, sites):
    site = open_page(session, sites, "<link rel=icon href=data:,>")
    [first] = session.call("tabs")["items"]
    run(session, "console.log('one')")
    cursor = session.call("console")["cursor"]
    run(session, "console.log('two')")
    assert texts(session, cursor=cursor) == ["two"]

    session.call("tab_open", url=site.url())
    run(session, "for (let i = 0; i < 2000; i++) console.log(i)")
    log = session.call("console")
    assert log["truncated"] and [entry["text"] for entry in log["items"]] == [
        str(number) for number in range(1500, 2000)]
    assert texts(session, limit=2) == ["1998", "1999"]
    run(session, "console.log('é'.repeat(5000))")
    news = session.call("console", cursor=log["cursor"])
    assert not news["truncated"] and [entry["text"] for entry in news["items"]] == ["é" * 1024]
    assert texts(session, tab=first["id"]) == ["one", "two"]
    session.call("tab_close")


def test_a_page_cannot_tell_that_its_console_is_read(session, sites):
    """Pages look for the Runtime domain by logging what reacts to being looked at."""
    open_page(session, sites, """<script>let looks = 0
        Error.prepareStackTrace = () => looks++
        console.log(Error("bait"), Object.create(new Proxy({}, {ownKeys: () => (looks++, [])})))
        Promise.reject(Error("rejected")); throw Error("thrown")</script>""")
    wait_until(lambda: len(texts(session)) == 3)
    assert run(session, "looks") == 0
    with showing(session) as client:
        client.call("Runtime.enable")
        assert client.evaluate("looks") > 0
        heard = json.dumps(client.events)
    assert "thrown" in heard and "deskbox-uncaught" not in heard


def test_the_network_log_has_answers_failures_and_refusals(session, sites):
    other, denied = sites.add("other.test", {"/": "private"}), sites.add("denied.test")
    site = open_page(session, sites, "<title>Shop</title>", **{
        "/old": Response(status=302, headers={"Location": "/new"}),
        "/new": Response("{}", type="application/json"), "/none": Response(status=204)})
    cursor = session.call("network")["cursor"]
    urls = ["/missing", "/none", other.url(), denied.url(), denied.https()]
    run(session, f"""await fetch("/old", {{method: "POST"}}).then((answer) => answer.text())
        await Promise.allSettled({urls}.map((url) => fetch(url)))""")
    wait_until(lambda: not any("pending" in entry for entry in requests(session).values()))

    assert {"method": "GET", "type": "document", "status": 200,
            "mime_type": "text/html"}.items() <= requests(session)[site.url()].items()
    news = requests(session, cursor=cursor)
    old, new = news[site.url("/old")], news[site.url("/new")]
    assert site.url() not in news and (old["method"], old["status"]) == ("POST", 302)
    assert (new["type"], new["mime_type"]) == ("fetch", "application/json")
    assert new["duration_ms"] >= 0

    failed = requests(session, failed=True)
    assert set(failed) - {site.url("/favicon.ico")} == {site.url("/missing"), *urls[2:]}
    assert failed[site.url("/missing")]["status"] == 404 and "CORS" in failed[other.url()]["error"]
    for url in denied.url(), denied.https():
        wait_until(lambda: "denied by" in requests(session)[url]["error"])


def test_a_secret_stays_masked(session, sites):
    site = sites.add("pin.test", {"*": "<input id=pin autofocus>"})
    session.call("navigate", url=site.https())
    session.call("type", secret="logged-pin")
    run(session, """console.log(pin.value); console.log("x".repeat(2042) + pin.value)
        await fetch("/check?pin=" + pin.value); 1""")
    assert site.wait_for("/check").query == {"pin": PIN}
    with refused("bad_request", "********"):
        run(session, "throw Error(pin.value)")
    seen = json.dumps([texts(session), list(requests(session)), *(
        run(session, script) for script in ("pin.value", "+pin.value", "({[pin.value]: 1})"))])
    assert PIN[:5] not in seen and seen.count("******") == 6


def test_a_private_takeover_leaves_nothing_in_the_logs(server, session, sites):
    sites.add("frame.test", {"/": "<script>onmessage = ({data}) => console.log(data)</script>"})
    site = open_page(session, sites, """<iframe src=//frame.test/ hidden></iframe><script>
        console.log("before"); onclick = () => {
          console.log("canary"); frames[0].postMessage("canary", "*"); fetch("/canary")
          throw Error("canary")}</script>""", **{"/next": "Next"})
    person = session.using(server.operator)
    person.call("takeover", private=True)
    person.call("click", **MIDDLE)
    site.wait_for("/canary")
    person.call("navigate", url=site.url("/next?canary"))
    person.call("navigate", url=site.url("/next"))
    for method in "console", "network", "tabs":
        with refused("human_in_control"):
            session.call(method)
    person.call("handback")

    # Chromium repeats a page's messages when the page comes back from its cache.
    run(session, "history.go(-2)")
    wait_until(lambda: session.call("page")["url"] == site.url())
    run(session, "console.log('after'); await fetch('/after'); 1")
    assert (texts(session)[0], texts(session)[-1]) == ("before", "after")
    assert site.url("/after") in requests(session)
    assert "canary" not in json.dumps([session.call("console"), session.call("network")])


@pytest.mark.slow
def test_a_secret_stays_masked_in_what_claude_is_told_of_the_browser(session, sites):
    site = sites.add("pin.test", {"/": "<input id=pin autofocus>",
                                  "/file": Response(b"MZ", attachment="file.bin")})
    session.call("navigate", url=site.https())
    session.call("type", secret="logged-pin")
    run(session, "document.title = pin.value; location = '/file?pin=' + pin.value")
    session.call("wait", until="download")
    told = json.dumps(Claude(session).do("list_tabs"))
    assert PIN not in told and "/file?pin=********" in told
