"""Single sign-on and OAuth for /mcp, against a real provider and against one that lies."""

import contextlib
import hmac
import json
import subprocess
import time

import pytest
from harness import mcp
from harness.nodes import MockNomad, Node
from harness.prefix_proxy import PrefixProxy
from harness.providers import (RealProvider, ScriptedProvider, anonymous, encode, new_key,
                               public_key, query_of, settings_file)
from harness.server import ROOT, WAIT_S, Client, close_reason, refused, serving, wait_until

PUBLIC_URL = "https://deskbox.test"
RESOURCE = f"{PUBLIC_URL}/mcp"
DISCOVERY = "/.well-known/openid-configuration"
METADATA = "/.well-known/oauth-protected-resource/mcp"
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
OTHER_KEY = new_key()


class Setup:
    def __init__(self, provider, server, url=None):
        self.provider, self.server = provider, server
        self.url = url or server.url
        self.anyone = anonymous(self.url)

    def finish(self, **body):
        made = self.anyone.post("/v1/sign-in", **body)
        return Client(self.url, made["token"], made["id"])

    def sign_in(self, account, **more):
        """At the real provider."""
        begun = self.anyone.post("/v1/sign-in/start")
        answer = self.provider.visit(begun["url"], account)
        assert answer["state"] == begun["state"]
        return self.finish(code=answer["code"], verifier=begun["verifier"], **more)

    def present(self, make=None, **claims):
        """At the scripted provider, whose ID token has these claims or comes from `make`."""
        begun = self.anyone.post("/v1/sign-in/start")
        claims = {"aud": "deskbox", "nonce": query_of(begun["url"])["nonce"], **claims}
        token = make(self.provider, **claims) if make else self.provider.token(**claims)
        return self.finish(code=token, verifier=begun["verifier"])

    def initialize(self, token):
        return Client(self.url, token).request("POST", "/mcp", json=INITIALIZE)

    def sign_ins(self):
        return [each["id"] for each in self.server.admin.items("/v1/tokens") if "person" in each]

    def await_keys(self):
        wait_until(lambda: self.anyone.request("GET", METADATA).ok)
        return self


@pytest.fixture(scope="module")
def real(tmp_path_factory, site_authority):
    with contextlib.closing(PrefixProxy("/desk")) as proxy, RealProvider(proxy.url) as provider:
        file = settings_file(tmp_path_factory.mktemp("oidc"), provider.issuer)
        with serving(tmp_path_factory, site_authority, "--public-url", proxy.url,
                     "--oidc", file) as server:
            proxy.upstream = ("127.0.0.1", int(server.url.rsplit(":", 1)[1]))
            yield Setup(provider, server, proxy.url).await_keys()


@pytest.fixture(scope="module")
def scripted(tmp_path_factory, site_authority):
    with ScriptedProvider() as provider:
        file = settings_file(tmp_path_factory.mktemp("oidc"), provider.issuer)
        with serving(tmp_path_factory, site_authority, "--public-url", PUBLIC_URL,
                     "--oidc", file) as server:
            yield Setup(provider, server).await_keys()


@pytest.fixture
def set_up(start_server, tmp_path):
    """A server of the test's own, with these settings."""
    with ScriptedProvider() as provider:
        yield lambda **settings: Setup(provider, start_server(
            "--public-url", PUBLIC_URL, "--oidc",
            settings_file(tmp_path, **{"issuer": provider.issuer, **settings})))


def test_groups_give_roles_and_the_record_has_the_name(real):
    assert real.anyone.get("/v1/sign-in") == {"provider": "Corp"}
    lead = real.sign_in("lead")
    me = lead.get("/v1/whoami")
    assert (me["subject"], me["roles"], me["project"], me["person"]["projects"]) == (
        "Zoë Lead (lead@corp.test)", ["operator", "auditor"], "default", ["default", "lab"])
    with refused("forbidden", '"web"'):
        lead.create(policy="web")
    session = lead.create()
    session.using(lead).call("takeover")
    lead.delete(session.path)
    taken, = lead.items(f"/v1/replays/{session.id}/events", type="control.takeover")
    assert taken["actor"]["subject"] == me["subject"]

    in_lab = real.sign_in("lead", project="lab")
    assert in_lab.get("/v1/whoami")["role"] == "viewer"
    with refused("not_found"):
        in_lab.get(session.path)
    with refused("forbidden", 'the project "other"'):
        real.sign_in("lead", project="other")
    with refused("forbidden", "A Stranger (stranger@corp.test) is in no group"):
        real.sign_in("stranger")


def test_a_code_works_once_and_only_with_its_verifier(real):
    begun, other = (real.anyone.post("/v1/sign-in/start") for _ in range(2))
    with refused("unauthorized", "invalid_grant"):
        real.finish(code=real.provider.visit(other["url"], "owner")["code"],
                    verifier=begun["verifier"])
    code = real.provider.visit(begun["url"], "owner")["code"]
    real.finish(code=code, verifier=begun["verifier"])
    before = real.sign_ins()
    with refused("unauthorized", "invalid_grant"):
        real.finish(code=code, verifier=begun["verifier"])
    assert real.sign_ins() == before


def test_signing_out_ends_the_devices_sign_ins_and_nothing_that_they_made(real):
    tab, other_tab, phone = (real.sign_in("owner", device=name) for name in ("pc", "pc", "phone"))
    colleague = real.sign_in("lead", device="pc")
    program = tab.mint("agent", subject="crawler")
    events = other_tab.socket("/v1/events")
    tab.delete("/v1/sign-in")
    assert close_reason(events)[0] == 4401
    for client in tab, other_tab:
        with refused("unauthorized"):
            client.get("/v1/whoami")
    assert phone.get("/v1/whoami") and colleague.get("/v1/whoami")
    made = program.get("/v1/whoami")
    assert (made["created_by"], made["expires_at"]) == ("The Owner (owner@corp.test)", None)


def test_the_official_mcp_client_discovers_the_provider_and_renews_its_token(real):
    with subprocess.Popen(["node", ROOT / "tests/node/mcp_oauth.js", f"{real.url}/mcp"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        code = real.provider.visit(client.stdout.readline().strip(), "developer")["code"]
        got = json.loads(client.communicate(f"{code}\n", timeout=2 * WAIT_S)[0])
    assert len(set(got["tokens"])) == 2 and "kept" in mcp.text_of(got["after"])
    session = real.server.admin.delete(f"/v1/sessions/{mcp.session_in(got['before'])}")
    assert (session["subject"], session["policy"]) == (
        "A Developer (developer@corp.test)", "offline")


def unsigned(provider, **claims):
    return f"{encode({'alg': 'none'})}.{provider.token(**claims).split('.')[1]}."


def signed_with_the_public_key(provider, **claims):
    text = provider.token(header={"alg": "HS256"}, **claims).rpartition(".")[0]
    key = public_key(provider.keys["first"])["n"]
    return f"{text}.{encode(hmac.digest(key.encode(), text.encode(), 'sha256'))}"


def altered(provider, **claims):
    header, _, signature = provider.token(**claims, groups=["sales"]).split(".")
    return f"{header}.{provider.token(**claims).split('.')[1]}.{signature}"


def having(**changes):
    return lambda provider, **claims: provider.token(**claims | changes)


BAD_TOKENS = {
    "forged": (having(key=OTHER_KEY), "signature"),
    "forged, with its key enclosed": (having(key=OTHER_KEY, header={"jwk": public_key(OTHER_KEY)}),
                                      "signature"),
    "altered": (altered, "signature"),
    "unsigned": (unsigned, "algorithm"),
    "signed with the public key": (signed_with_the_public_key, "algorithm"),
    "with an unknown extension": (having(header={"crit": ["x"], "x": 1}), "critical"),
    "expired": (having(exp=time.time() - 1), "expired"),
    "never expiring": (having(exp=None), "when it expires"),
    "not yet valid": (having(nbf=time.time() + 86400), "not valid yet"),
    "for another audience": (having(aud=["other", "https://other.test/mcp"]), "audience"),
    "for no audience": (having(aud=None), "audience"),
    "from another issuer": (having(iss="https://other.test"), "issuer"),
    "about nobody": (having(sub=None), "whose"),
    "no token at all": (lambda provider, **claims: "a.b.c", "not a signed"),
}


@pytest.mark.parametrize("kind", BAD_TOKENS)
def test_a_bad_token_lets_nobody_in(scripted, kind):
    make, saying = BAD_TOKENS[kind]
    before = scripted.sign_ins()
    with refused("unauthorized", saying):
        scripted.present(make)
    assert scripted.sign_ins() == before
    response = scripted.initialize(make(scripted.provider, aud=RESOURCE))
    assert response.status_code == 401 and saying in response.json()["error"]["message"]
    assert response.headers["WWW-Authenticate"] == (
        f'Bearer resource_metadata="{PUBLIC_URL}{METADATA}"')


def test_a_token_is_good_only_for_what_it_was_made_for(scripted):
    seen = []
    scripted.present(lambda provider, **claims: seen.append(provider.token(**claims)) or seen[0])
    with refused("unauthorized", "another sign-in"):
        scripted.present(lambda provider, **claims: seen[0])
    with refused("unauthorized", "another client"):
        scripted.present(aud=["deskbox", "other"], azp="other")
    with refused("unauthorized", "different people"):
        scripted.present(sub="two", groups=None)
    assert scripted.initialize(seen[0]).status_code == 401

    access = scripted.provider.token(RESOURCE)
    assert scripted.initialize(access).headers["Mcp-Session-Id"]
    with refused("unauthorized", "only for /mcp"):
        Client(scripted.url, access).get("/v1/tokens")
    watcher = scripted.initialize(scripted.provider.token(RESOURCE, groups=["support", "audit"]))
    assert watcher.status_code == 403 and "agent or admin" in watcher.text


def test_a_model_gets_none_of_an_admins_rights(scripted):
    with mcp.Http(Client(scripted.url, scripted.provider.token(RESOURCE)), policy="ask") as model:
        assert 'no grant for the policy "ask"' in mcp.text_of(model.call("screenshot"))


@pytest.mark.slow
def test_a_desktops_handle_goes_with_the_person_through_a_renewal(scripted):
    def model(**claims):
        return mcp.Stateless(Client(scripted.url, scripted.provider.token(RESOURCE, **claims)))

    desktop = mcp.handle_in(model(jti="first").call("open_desktop"))
    other = model(client_id="other")
    assert "never yours" in mcp.text_of(other.call("screenshot", desktop=desktop))
    assert mcp.picture_of(model(jti="renewed").call("screenshot", desktop=desktop))
    assert model(jti="third").text("close_desktop", desktop=desktop) == "Closed"


def test_nobody_can_take_anothers_name_or_address(scripted):
    def subject(**claims):
        return scripted.present(**claims).get("/v1/whoami")["subject"]

    assert subject(sub="a") != subject(sub="b")
    assert subject(name="x\n" * 500, email="a@corp.test", email_verified=True).endswith(
        "x? (a@corp.test)")
    assert not subject(email="a@corp.test").endswith("(a@corp.test)")
    assert subject(groups=[], email="named@corp.test", email_verified=True)
    with refused("forbidden", 'no claim "groups"'):
        scripted.present(groups=None, email="named@corp.test")


def test_a_person_keeps_their_newest_sign_ins(scripted):
    clients = [scripted.present(sub="busy") for _ in range(22)]
    assert [each.request("GET", "/v1/whoami").ok for each in clients] == [False] * 2 + [True] * 20


def test_a_sign_in_expires(set_up):
    setup = set_up(sign_in_s=3, groups_claim="realm.roles")
    claims = {"groups": None, "realm": {"roles": ["support"]}}
    person = setup.present(**claims)
    wait_until(lambda: "expired" in person.request("GET", "/v1/whoami").text)
    later = setup.present(**claims, sub="two")
    assert setup.sign_ins() == [later.token_id]


def test_one_node_finishes_a_sign_in_that_another_began(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(ScriptedProvider())
        nomad = stack.enter_context(contextlib.closing(MockNomad()))
        file = settings_file(tmp_path_factory.mktemp("oidc"), provider.issuer)

        def node(name):
            made = Node(tmp_path_factory.mktemp(name), nomad, name, "--public-url", PUBLIC_URL,
                        "--oidc", file)
            stack.callback(made.stop)
            return Setup(provider, made).await_keys()

        a, b = node("a"), node("b")
        wait_until(lambda: a.server.states() == b.server.states() == {"a": "ready", "b": "ready"})
        begun = a.anyone.post("/v1/sign-in/start")
        on_b = b.finish(code=provider.token("deskbox", nonce=query_of(begun["url"])["nonce"]),
                        verifier=begun["verifier"])
        assert b.initialize(provider.token(RESOURCE)).headers["Mcp-Session-Id"]
        on_a = Client(a.url, on_b.token)
        program = on_a.mint("agent")
        on_a.delete("/v1/sign-in")
        assert Client(b.url, program.token).get("/v1/whoami")["role"] == "agent"
        with refused("unauthorized"):
            on_b.get("/v1/whoami")


def test_a_provider_that_is_down_lets_nobody_in(set_up):
    setup = set_up(issuer="http://127.0.0.1:1")
    with refused("unavailable", "does not answer at http://127.0.0.1:1/"):
        setup.anyone.post("/v1/sign-in/start")
    with refused("unavailable", "does not answer"):
        setup.finish(code="a", verifier="a" * 43)
    assert setup.initialize(setup.provider.token(RESOURCE)).status_code == 503
    assert setup.sign_ins() == [], "and tokens still work"


@pytest.mark.parametrize("path, answer, saying", [
    ("/token", (502, "Bad gateway"), "status 502"),
    ("/keys", (200, {"keys": []}), "no keys"),
    ("/user", (200, "<html>"), "no JSON"),
    (DISCOVERY, (200, {"issuer": "https://other.test"}), "calls itself"),
])
def test_a_provider_that_is_broken_lets_nobody_in(scripted, monkeypatch, path, answer, saying):
    monkeypatch.setitem(scripted.provider.answers, path, answer)
    with refused("unavailable", saying):
        scripted.present(name=None)


def test_a_new_key_is_fetched(scripted):
    scripted.provider.keys["second"] = OTHER_KEY
    assert scripted.present(header={"kid": "second"})
    token = scripted.provider.token(RESOURCE, header={"kid": "second"})
    wait_until(lambda: scripted.initialize(token).ok)


@pytest.mark.parametrize("settings, saying", [
    ({"issuer": "http://corp.test"}, "https://"),
    ({"issuer": "http://localhost@corp.test"}, "https://"),
    ({"access": []}, "access"),
    ({"access": [{"roles": ["admin"]}]}, "access[0]: it must have either a group or an email"),
    ({"access": [{"group": "a", "roles": ["root"]}]}, "access[0]: roles[0]"),
    ({"access": [{"group": "a", "roles": ["admin"], "project": "*"}]}, "project must be"),
    ({"mcp_audience": "deskbox"}, "must differ"),
    ({"client_secret_file": "/nowhere"}, "/nowhere"),
    ({"version": 2}, "newer Deskbox"),
])
def test_a_mistake_in_the_settings_is_named(scripted, tmp_path, settings, saying):
    file = settings_file(tmp_path, **{"issuer": "https://corp.test", **settings})
    done = scripted.server.command("serve", "--check", "--public-url", PUBLIC_URL, "--oidc", file)
    assert done.returncode == 2 and saying in done.stderr


def test_settings_of_version_1(scripted):
    arguments = "serve", "--check", "--oidc", ROOT / "tests/fixtures/config-1/oidc.json"
    assert "--public-url" in scripted.server.command(*arguments).stderr
    scripted.server.command(*arguments, "--public-url", PUBLIC_URL, check=True)
