"""The admin's pages and the audit log."""

import contextlib
import os
import pathlib
import secrets
import shutil

import pytest
from harness.console import MARKUP
from harness.extensions import files_of, zip_of
from harness.prefix_proxy import PrefixProxy
from harness.providers import RealProvider, settings_file
from harness.sites import Response

GREEN = [0, 160, 0]
# It is red until its CDN gives it a script, for which it keeps asking.
SHOP = """<!doctype html><title>Shop</title><body><script>
  function load() {
    const script = document.head.appendChild(document.createElement("script"));
    script.onerror = () => ((document.body.style.background = "red"), setTimeout(load, 300));
    script.src = "https://cdn.test/shop.js";
  }
  fetch("/orders", {headers: {Authorization: "Bearer DESKBOX_SECRET_SHOP_KEY"}}).then(load);
</script>"""


def status_of(session, url, *options):
    return session.run(f"curl -s -o /dev/null -w '%{{http_code}}' --noproxy '' '{url}' "
                       + " ".join(options))


def test_from_the_first_link_to_a_verified_replay(flow, server, sites):
    shop = sites.add("shop.test", {"/": SHOP, "/orders": "[]"})
    script = f"document.body.style.background = 'rgb{tuple(GREEN)}'"
    cdn = sites.add("cdn.test", {"/shop.js": Response(script, type="text/javascript")})
    session = flow("adminJourney", shop=shop.https(), green=GREEN)
    assert shop.wait_for("/orders").headers["Authorization"] == "Bearer k3y-of-the-Shop-77"
    assert cdn.received("/shop.js")
    assert server.admin.get("/v1/policies/shop")["egress"]["rules"] == [
        {"action": "allow", "host": "shop.test"},
        {"action": "allow", "host": "cdn.test", "from": "browser"}]
    assert server.admin.get(f"/v1/replays/{session}/verify")["verdict"] == "intact"


@pytest.mark.slow
def test_the_policy_form(flow):
    rules = [{"action": "ask", "host": "wiki.test", "port": 8443, "address": "127.0.0.1",
              "methods": ["POST", "PUT"], "path": "/a%20b,c/*", "from": "shell", "release": True,
              "inspect": True}]
    rules += [{"action": "allow", "host": f"host-{number}.test"} for number in range(59)]
    flow("policyForm", everything={
        "egress": {"default": "allow", "rules": rules, "proxy": {
            "url": "socks5://exit.test:1080", "user": "acme", "secret": "exit"}},
        "downloads": {"default": "release", "release": ["text/csv", "image/*"]},
        "confirm": ["exec", "type"], "secrets": ["not-stored"], "approval_timeout_s": 60,
        "shell": False, "sudo": True})


@pytest.mark.slow
def test_two_admins_and_a_live_session(flow, new_session, sites):
    other = sites.add("other.test", {"/": "other"})
    flow("policyOfTwoAdmins", new_session(policy={}), other=other.url())


@pytest.mark.slow
def test_blocked_requests(flow, server, sites):
    admin = server.admin.mint("admin", project="blocked")
    for name in "crm.test", "a.cdn.test", "other.test":
        sites.add(name, {"*": "hello"})
    inside = sites.add("inside.test", {"/": "inside"}, address="127.0.0.1", http_port=0,
                       https_port=0)
    admin.put("/v1/policies/sales", {"egress": {"rules": [
        {"action": "deny", "host": "crm.test", "methods": ["DELETE"]},
        {"action": "allow", "host": "crm.test"},
        {"action": "allow", "host": "inside.test", "port": inside.http_port},
        {"action": "deny", "host": "*.cdn.test"},
        {"action": "allow", "host": "other.test", "path": "/public/*"},
    ]}})
    policies = {"Named": "sales", "Built in": "offline", MARKUP: {"confirm": ["navigate"]}}
    named, builtin, inline = sessions = [
        admin.create(policy=policy, labels={"name": name}) for name, policy in policies.items()]
    try:
        assert status_of(inline, "http://h[1-120].flood.test/").count("403") == 120
        for session in sessions:
            for url in "http://a.cdn.test/", "http://other.test/%3Cimg%3E":
                assert status_of(session, url) == "403"
        assert status_of(named, "http://crm.test/", "-X DELETE") == "403"
        for url in inside.url(), f"http://127.0.0.1:{inside.http_port}/":
            assert status_of(named, url) == "403"
        flow("blockedRequests", admin=admin.token, named=named.id, builtin=builtin.id,
             inline=inline.id, markup=MARKUP)
        assert status_of(named, "http://crm.test/", "-X DELETE") == "403"
        assert not inside.received()
    finally:
        for session in sessions:
            admin.delete(session.path)


@pytest.mark.slow
def test_a_policy_drafted_from_a_session(flow, new_session, server, sites):
    crm, cdn, unused = (sites.add(name, {"*": "hello"})
                        for name in ("crm.test", "cdn.test", "unused.test"))
    guard = {"action": "deny", "host": "crm.test", "path": "/admin/*"}
    first = new_session(policy={"sudo": True, "egress": {"rules": [
        guard, {"action": "allow", "host": "*", "from": "shell"}]}})
    assert [status_of(first, url) for url in (crm.url(), cdn.https())] == ["200", "200"]
    server.admin.delete(first.path)

    flow("policyFromSession", first)
    assert server.admin.get("/v1/policies/drafted")["sudo"] is True
    second = new_session(policy="drafted")
    urls = crm.url(), cdn.https(), crm.url("/admin/users"), unused.url()
    assert [status_of(second, url) for url in urls] == ["200", "200", "403", "403"]


@pytest.mark.slow
def test_secrets(flow, new_session, sites):
    api = sites.add("api.test", {"/": "hello"})
    flow("adminSecrets", value="the-last-Value-33")
    session = new_session(policy={"secrets": ["api-key"], "egress": {"default": "allow"}})
    status_of(session, api.https(), "-H 'Authorization: Bearer DESKBOX_SECRET_API_KEY'")
    assert api.wait_for("/").headers["Authorization"] == "Bearer the-last-Value-33"


@pytest.mark.slow
def test_extensions(flow, tmp_path):
    title = "<b>Helper</b>"
    for name, permission in ("good", "tabs"), ("bad", "proxy"):
        files = files_of(name=title, permissions=[permission])
        (tmp_path / f"{name}.zip").write_bytes(zip_of(files))
    flow("adminExtensions", good=str(tmp_path / "good.zip"), bad=str(tmp_path / "bad.zip"),
         title=title)


@pytest.mark.slow
def test_tokens(flow, desk, server):
    flow("adminTokens", desk(), operator=server.admin.mint("operator", subject="noor").token)


@pytest.mark.slow
def test_an_admin_who_came_by_single_sign_on(flow, start_server, tmp_path):
    with contextlib.closing(PrefixProxy("/desk")) as proxy, RealProvider(proxy.url) as provider:
        server = start_server("--public-url", proxy.url,
                              "--oidc", settings_file(tmp_path, issuer=provider.issuer))
        proxy.upstream = ("127.0.0.1", int(server.url.rsplit(":", 1)[1]))
        flow("adminSignedIn", url=proxy.url, api=server.url, issuer=provider.issuer)
    assert not any("person" in token for token in server.admin.items("/v1/tokens"))
    assert "mine" in [each["name"] for each in server.admin.items("/v1/policies")]


@pytest.fixture
def image(server):
    """An empty recipe. It is listed and deleted like any other, and nothing builds it."""
    usual = "/var/cache/deskbox" if os.geteuid() == 0 else pathlib.Path.home() / ".cache/deskbox"
    cache = pathlib.Path(os.environ.get("DESKBOX_CACHE_DIR") or usual)
    folder = cache / "recipes" / f"test-{secrets.token_hex(4)}"
    folder.mkdir(parents=True)
    # A server that root starts runs as the cache's owner.
    for path in folder.parent, folder:
        os.chown(path, cache.stat().st_uid, cache.stat().st_gid)
    yield folder.name
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.slow
def test_projects_quotas_images_and_draining(flow, image):
    flow("adminProjects", image=image)


@pytest.mark.slow
def test_retention_and_the_audit_log(flow, server):
    admin = server.admin.mint("admin", subject="admin", project="kept")
    held, loose = admin.create(), admin.create()
    for session in held, loose:
        admin.delete(session.path)
    replay = f"/v1/replays/{held.id}"
    admin.put(f"{replay}/hold", {})
    admin.delete(f"{replay}/hold")
    admin.post(f"{replay}/erase", seq=1)
    admin.put(f"{replay}/hold", {"reason": MARKUP})
    flow("adminRetention", admin=admin.token, auditor=admin.mint("auditor").token, held=held.id,
         loose=loose.id, markup=MARKUP)


@pytest.mark.slow
def test_each_node_of_a_fleet_is_asked_by_name(flow):
    flow("adminFleet")
