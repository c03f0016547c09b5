"""A session's extensions: that they are loaded, and that they get no way round its rules."""

import json
import os
import signal

import pytest
from harness import processes
from harness.cdp import Cdp, CdpError, showing
from harness.extensions import Inside, approve, files_of
from harness.server import VM, refused, wait_until
from harness.sites import Response

# dial() opens a CDP socket, ask() sends a command on it, and `ended` settles when it closes.
WORKER = """
self.dial = address => new Promise(resolve => {
  self.address = address;
  self.socket = new WebSocket(address);
  self.ended = new Promise(end => socket.addEventListener("close", () => end("closed")));
  socket.onopen = socket.onerror = () => resolve(ask("Browser.getVersion"));
});
let last = 0;
self.ask = (method, params = {}) => Promise.race([ended, new Promise(resolve => {
  const id = ++last;
  socket.addEventListener("message", ({data}) => {
    const message = JSON.parse(data);
    if (message.id === id) resolve(message.result ?? message.error.message);
  });
  socket.send(JSON.stringify({id, method, params}));
})]);
"""
RUNS = "document.documentElement.dataset.runs"
CONTENT = f"{RUNS} = +({RUNS} ?? 0) + 1"
POLICY = {"extensions": ["probe"],
          "egress": {"rules": [{"action": "allow", "host": "shop.test"}]}}


def probe_files(**more) -> dict[str, str]:
    return files_of(WORKER, CONTENT, permissions=["debugger", "scripting", "tabs"],
                    host_permissions=["<all_urls>"], **more)


@pytest.fixture(scope="module")
def probe(server):
    return approve(server.admin, "probe", probe_files())


@pytest.fixture(scope="module")
def session(server, probe):
    session = server.admin.create(policy=POLICY)
    yield session
    server.admin.delete(session.path)


@pytest.fixture
def shop(sites):
    return sites.add("shop.test", {
        "/": "<title>Shop</title>", "/other": "<title>Other</title>",
        "/inspect": f"<script>document.title = 'runs: ' + {RUNS}</script>",
        "/list.csv": Response(b"a,b", attachment="list.csv")})


def runs_in_page(session) -> str | None:
    with showing(session) as tab:
        return tab.evaluate(RUNS)


def runs_in_new_page(session, url: str) -> str | None:
    session.call("navigate", url=url)
    return runs_in_page(session)


def listed(session) -> list[dict]:
    with Cdp(session) as client:
        return client.call("Extensions.getExtensions")["extensions"]


def test_it_is_loaded_listed_and_recorded(server, session, probe, shop):
    assert runs_in_new_page(session, shop.url()) == "1"
    assert server.events(session, "extension.loaded")[0]["data"] == {
        "name": "probe", "hash": probe["hash"], "version": "1.0"}
    [found] = listed(session)
    assert (found["id"], found["name"], found["enabled"]) == (probe["id"], "Probe", True)
    with Cdp(session) as client:
        assert client.call("Extensions.loadUnpacked", path=found["path"]) == {"id": probe["id"]}
        with pytest.raises(CdpError, match="An admin must approve it with .* NAME /tmp/mine"):
            client.call("Extensions.loadUnpacked", path="/tmp/mine")
        with pytest.raises(CdpError, match="Deskbox refused"):
            client.call("Extensions.uninstall", id=probe["id"])
        with pytest.raises(CdpError, match="Deskbox refused"):
            client.call("Target.createTarget", url=f"chrome-extension://{'a' * 32}/page.html")
        page = client.call("Target.createTarget", url=f"chrome-extension://{probe['id']}/page.html")
        wait_until(lambda: "Own page" in [target["title"] for target in client.pages()])
        client.call("Target.closeTarget", **page)


def test_the_user_cannot_alter_it(session, probe):
    package = f"/var/lib/deskbox/extensions/{probe['id']}.crx"
    assert session.run(f"test -s {package} && find /var/lib/deskbox /etc/chromium -writable") == ""
    assert session.call("exec", command="ls /home/browser/profile")["exit_code"] != 0


def test_it_cannot_use_the_debugger_or_read_files(session, probe, shop):
    session.call("navigate", url=shop.url())
    with Inside(session, probe) as inside:
        targets = inside.run("chrome.debugger.getTargets()")
        assert shop.url() in [target["url"] for target in targets]
        for target in targets:
            assert "restricted by policy" in inside.run(
                f"chrome.debugger.attach({{targetId: '{target['id']}'}}, '1.3')")
        for path in "/etc/passwd", "/home/browser/profile/Local%20State":
            for mode in "cors", "no-cors":
                assert "Failed" in inside.run(f"fetch('file://{path}', {{mode: '{mode}'}})")
        assert "file" in inside.run("chrome.tabs.create({url: 'file:///etc/passwd'})")
        assert inside.run("[chrome.proxy, chrome.downloads, chrome.runtime.connectNative]") == [
            None, None, None]


def test_the_page_that_would_give_it_files_is_closed(session, probe):
    with Inside(session, probe) as inside:
        inside.run(f"chrome.tabs.update({{url: 'chrome://extensions/?id={probe['id']}'}})")
        wait_until(lambda: inside.run(
            "(await chrome.tabs.query({url: 'chrome://extensions/*', status: 'complete'})).length"))
    with showing(session) as tab:
        assert tab.evaluate("location.protocol") == "chrome-error:"


def test_its_requests_and_downloads_meet_the_policy(server, session, probe, shop, sites):
    elsewhere = sites.add("elsewhere.test", {"/": "Hello"})
    with Inside(session, probe) as inside:
        assert "Shop" in inside.run(f"(await fetch('{shop.url()}')).text()")
        assert inside.run(f"(await fetch('{elsewhere.url()}')).status") == 403
        inside.run(f"chrome.tabs.update({{url: '{shop.url('/list.csv')}'}})")
    wait_until(lambda: [download["state"] for download in session.downloads()] == ["held"])
    assert "elsewhere.test" in [
        event["data"]["host"] for event in server.events(session, "egress.denied")]
    assert session.run("ls ~/Downloads") == ""


@pytest.mark.parametrize("form", ["{cdp_url}", "wss://desk.test/prefix/v1/connect?token={token}",
                                  "ws://127.0.0.1:9222/devtools/browser/secret"])
def test_its_socket_is_a_client_of_this_session_for_the_caller(server, session, probe, form):
    driver = server.admin.mint("admin", subject="driver")
    token = session.client.token
    address = form.format(token=token, **session.info)
    with Inside(session.using(driver), probe) as inside:
        assert "product" in inside.run(f"dial('{address}')")
        assert inside.run("address").startswith("ws://127.0.0.1:3129/")
        assert "Deskbox refused" in inside.run("ask('Browser.crash')")
        assert "cookies" in inside.run("ask('Storage.getCookies')")
        inside.run("socket.close()")
    own = [event for event in server.events(session)
           if (event.get("actor") or {}).get("token_id") == driver.token_id]
    assert {"extension": "probe"} in [event["data"] for event in own]
    assert "Storage.getCookies" in [event["data"].get("method") for event in own]
    assert token not in json.dumps(server.events(session))


def test_its_socket_carries_long_messages(session, probe):
    with Inside(session, probe) as inside:
        with showing(session) as tab:
            page = tab.call("Target.getTargetInfo")["targetInfo"]["targetId"]
        inside.run(f"dial('{session.info['cdp_url']}')")
        attached = inside.run(
            f"ask('Target.attachToTarget', {{targetId: '{page}', flatten: true}})")
        assert inside.run(f"""new Promise(resolve => {{
          const text = 'é€'.repeat(500000);
          socket.addEventListener('message', ({{data}}) => {{
            const {{id, result}} = JSON.parse(data);
            if (id === 1e6) resolve(result.result.value === text);
          }});
          socket.send(JSON.stringify({{id: 1e6, sessionId: '{attached["sessionId"]}',
            method: 'Runtime.evaluate', params: {{expression: `'${{text}}'`}}}}));
        }})""") is True
        inside.run("socket.close()")


def test_its_socket_acts_only_while_the_caller_is_connected(session, probe):
    with Inside(session, probe) as first:
        first.run(f"dial('{session.info['cdp_url']}')")
    with Inside(session, probe) as second:
        wait_until(lambda: second.run("ask('Browser.getVersion')") == "closed"
                   or "has left" in second.run("ask('Browser.getVersion')"))
        assert second.run("dial(address)") == "closed"


HANDSHAKE = """python3 -c '
import socket, sys
port = socket.create_connection(("127.0.0.1", 3129))
try:
    port.sendall(("GET /%s HTTP/1.1\\r\\nOrigin: %s\\r\\nSec-WebSocket-Key: a\\r\\n\\r\\n"
                  % tuple(sys.argv[1:])).encode())
    print(port.recv(99).decode(), end="")
except ConnectionError:
    pass'"""


def test_a_page_or_the_shell_gets_no_socket_even_with_the_key(session, probe, shop):
    with Inside(session, probe) as inside:
        inside.run(f"dial('{session.info['cdp_url']}')")
        address = inside.run("address")
        key = address.rpartition("/")[2]
        assert session.run(f"{HANDSHAKE} {key} chrome-extension://{probe['id']}") == ""
        # A page of the guest's own may reach its ports without asking.
        session.call("exec", command="cd /tmp && python3 -m http.server -b 127.0.0.1 8123",
                     background=True)
        wait_until(lambda: session.call("exec", command="curl -s 127.0.0.1:8123")["exit_code"] == 0)
        session.call("navigate", url="http://127.0.0.1:8123/")
        with showing(session) as tab:
            assert tab.call("Runtime.evaluate", awaitPromise=True, expression=f"""
              new Promise(resolve => {{
                const socket = new WebSocket('{address}');
                socket.onopen = socket.onerror = event => resolve(event.type);
              }})""")["result"]["value"] == "error"
        assert inside.run(f"dial('{address[:-4]}aaaa')") == "closed"
        assert "product" in inside.run(f"dial('{address}')")
        inside.run("socket.close()")


@pytest.mark.parametrize("private", [False, True])
def test_it_is_gone_during_a_takeover(server, session, probe, shop, private):
    with Inside(session, probe) as inside:
        inside.run(f"dial('{session.info['cdp_url']}')")
        inside.run(f"chrome.tabs.onUpdated.addListener((id, {{url}}) => url && "
                   f"fetch('{shop.url('/saw')}?' + url))")
        session.call("navigate", url=shop.url("/?before"))
        shop.wait_for("/saw")
        before = len(server.events(session, "extension.unloaded"))
        person = session.using(server.operator)
        person.call("takeover", private=private)
    try:
        assert len(server.events(session, "extension.unloaded")) == before + 1
        assert person.call("navigate", url=shop.url("/inspect"))["title"] == "runs: undefined"
    finally:
        person.call("handback")
    # It is back, also in the page that the person opened, and knows nothing of what went before.
    assert runs_in_page(session) == "1"
    with Inside(session, probe) as inside:
        assert inside.run("self.address") is None
    assert not [request for request in shop.requests if "saw?" in request.target
                and "inspect" in request.target]


def test_a_change_of_policy_removes_and_adds_it(server, session, probe, shop):
    route = f"{session.path}/policy"
    server.admin.put(route, POLICY | {"extensions": []})
    assert (listed(session), runs_in_new_page(session, shop.url())) == ([], None)
    with refused("not_found", 'no extension named "missing"'):
        server.admin.put(route, POLICY | {"extensions": ["missing"]})
    server.admin.put(route, POLICY)
    assert runs_in_page(session) == "1"
    assert runs_in_new_page(session, shop.url("/other")) == "1"


@pytest.mark.slow
def test_a_policy_that_confirms_closes_its_socket(server, new_session, probe):
    session = new_session(policy=POLICY)
    with Inside(session, probe) as inside:
        inside.run(f"dial('{session.info['cdp_url']}')")
        server.admin.put(f"{session.path}/policy", POLICY | {"confirm": ["click"]})
    server.admin.put(f"{session.path}/policy", POLICY)
    with Inside(session, probe) as inside:
        assert inside.run("self.address") is None


@pytest.mark.slow
def test_a_session_keeps_its_version_through_a_restart_and_a_reset(server, new_session, shop):
    first = approve(server.admin, "kept", probe_files())
    session = new_session(policy=POLICY | {"extensions": ["kept"], "sudo": True}, url=shop.url())
    assert runs_in_page(session) == "1"
    approve(server.admin, "kept", probe_files(version="2.0"))
    server.admin.delete("/v1/extensions/kept")

    session.run("sudo pkill -KILL -u browser")
    wait_until(lambda: server.events(session, "browser.restarted"))
    Inside(session, first).socket.shutdown()
    assert runs_in_new_page(session, shop.url()) == "1"

    session.call("reset")
    assert runs_in_page(session) == "1"
    assert [(each["id"], each["version"]) for each in listed(session)] == [(first["id"], "1.0")]


@pytest.mark.slow
def test_it_does_not_come_along_in_a_profile(server, probe, shop):
    first = server.admin.create(policy=POLICY, profile="shopper", url=shop.url())
    assert runs_in_page(first) == "1"
    server.admin.delete(first.path)
    for extensions, runs in ([], None), (["probe"], "1"):
        later = server.admin.create(policy=POLICY | {"extensions": extensions}, profile="shopper",
                                    url=shop.url())
        assert server.events(later, "profile.restored")
        assert runs_in_page(later) == runs
        server.admin.delete(later.path)
    server.admin.delete("/v1/profiles/shopper")


@pytest.mark.slow
def test_a_spare_from_the_pool_gets_it(start_server, shop):
    server = start_server("--pool", 1)
    approve(server.admin, "probe", probe_files())
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"])
    spares = {folder.name for folder in (server.data / "sessions").iterdir()}
    session = server.admin.create(policy=POLICY, url=shop.url())
    assert session.id in spares
    assert runs_in_page(session) == "1"


@pytest.mark.slow
def test_one_that_chromium_will_not_install_fails_the_create(server):
    approve(server.admin, "broken", probe_files(minimum_chrome_version="9999"))
    with refused("guest_failed", 'the extension "broken" was not loaded'):
        server.admin.create(policy={"extensions": ["broken"]})


@pytest.mark.slow
@pytest.mark.vm
def test_copies_of_a_vm_have_what_their_own_policy_names(vm_server, shop):
    probe = approve(vm_server.admin, "probe", probe_files())
    session = vm_server.admin.create(policy=POLICY, url=shop.url())
    with Inside(session, probe) as inside:
        assert "product" in inside.run(f"dial('{session.info['cdp_url']}')")
        snapshot = session.call("snapshot")
        [child] = map(session.from_answer, session.using(vm_server.admin).call("fork")["items"])
    vm_server.admin.delete(session.path)

    wait_until(lambda: vm_server.events(child, "extension.loaded"))
    with Inside(child, probe) as inside:
        assert inside.run("self.address") is None
        assert "product" in inside.run(f"dial('{child.info['cdp_url']}')")
    vm_server.admin.delete(child.path)

    bare = vm_server.admin.create(snapshot=snapshot["id"], policy=POLICY | {"extensions": []})
    assert runs_in_new_page(bare, shop.url("/other")) is None
    vm_server.admin.delete(bare.path)
    vm_server.admin.delete(f"/v1/snapshots/{snapshot['id']}")


@pytest.mark.slow
@pytest.mark.vm
def test_a_takeover_removes_it_from_a_session_that_was_restored(start_server, shop):
    server = start_server("--isolation", VM, "--pool", 0)
    probe = approve(server.admin, "probe", probe_files())
    session = server.admin.create(policy=POLICY, url=shop.url())
    session.call("pause", disk=True)
    server.admin.delete("/v1/extensions/probe")
    os.kill(processes.named(server, session, "deskbox-worker"), signal.SIGKILL)
    wait_until(lambda: server.events(session, "session.restored"))

    person = session.using(server.operator)
    # The worker records that just before the server hears of it, and stops answering 503.
    wait_until(lambda: person.client.request("POST", f"{session.path}/takeover", json={}).ok)
    page = person.call("navigate", url=shop.url("/inspect"), timeout_ms=120_000)
    assert page["title"] == "runs: undefined", page
    person.call("handback")
    with Inside(session, probe):
        assert runs_in_new_page(session, shop.url()) == "1"
