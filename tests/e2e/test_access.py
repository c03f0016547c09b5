"""Every route and method, by every door, against every kind of caller.

harness/access.py says what each cell must give. The things that are asked for exist, so a 404 means
that one is hidden. The last test uses them up.
"""

import contextlib
import dataclasses
import json
import re
import urllib.parse

import pytest
import websocket
from harness import mcp
from harness.access import (ADMIN, ANY, AUDIT, DRIVE, METHODS, NOT_IN_A_BATCH, ROUTES, SECRET,
                            SLOW, WATCH, Caller, Rule, Thing, granted)
from harness.extensions import approve, files_of
from harness.server import ROOT, ApiError, Client, Control, serving, wait_until

ROLES = ["agent", "viewer", "operator", "auditor", "admin"]
OWNER = "owner"
SECRET_VALUE = "the-value-of-the-secret"
FOREIGN = re.compile(r" /(browserbase/|e2b/|files|sandboxes|v2/|process\.|filesystem\.)")
E2B_CODES = {400: "bad_request", 401: "unauthorized", "unauthenticated": "unauthorized",
             403: "forbidden", 404: "not_found", 422: "unsupported"}
UNDOCUMENTED = {"GET /", "GET /console", "POST /v1/fleet/call",
                *(route for route in ROUTES if FOREIGN.search(route))}


class World:
    """OWNER has a session and one that has ended, another agent a VM, and another project one."""

    def __init__(self, server):
        self.server, self.admin, self.callers = server, server.admin, []
        self.add("the first admin", self.admin, "admin", first=True)
        lapsing = self.admin.mint("admin", ttl_s=1)
        # One subject for all, because a name must not open what a role or a project closes.
        for project in ("default", "other"):
            for role in ROLES:
                client = self.admin.mint(role, project=project, subject=OWNER, profiles=["mail"],
                                         volumes=["kept-*"], policies=["asking", "web"],
                                         isolation="emulated")
                self.add(f"{role} of {project}", client, role, project, OWNER, granted=True)
        self.add("another agent", self.admin.mint("agent", subject="rival", isolation="emulated"),
                 "agent", subject="rival")
        self.add("a person", self.admin.mint("auditor", roles=["operator"], subject="person"),
                 "operator", subject="person", more_roles=["auditor"])
        self.add("the first admin, in other", self.admin, "admin", "other", query="project=other")
        self.add("admin of other, naming default", self["admin of other"].client, "admin", "other",
                 query="project=default", trespasses=True)
        self.make_sessions()
        self.make_things()
        self.add_void_callers(lapsing)

    def __getitem__(self, name):
        return next(caller for caller in self.callers if caller.name == name)

    def add(self, *arguments, **more):
        self.callers.append(Caller(*arguments, **more))

    def make_sessions(self):
        owner = self["agent of default"].client
        self.ended = owner.create(profile="mail")
        assert owner.delete(self.ended.path)["profile_save"]["saved"]
        self.admin.put("/v1/policies/asking", {"egress": {"rules": [
            {"action": "ask", "host": "asked.test", "methods": ["POST"]}]}})
        self.session = owner.create(policy="asking", width=800, height=720)
        self.vm = self["another agent"].client.create(isolation="emulated")
        self.foreign = self["agent of other"].client.create(width=640, height=480)
        self.sandbox = self["agent of other"].client.create(width=640, height=480)
        for name, session in [("the session", self.session), ("another session", self.vm)]:
            for role, client in [
                    ("agent", session.client),
                    ("viewer", Client(owner.url, session.info["view_url"].split("token=")[1])),
                    ("operator", self.admin.mint("operator", subject=OWNER, session=session.id))]:
                self.add(f"{role} of {name}", client, role, subject=OWNER, session=session.id)
        self.add("the owner, tied to another session",
                 self.admin.mint("agent", subject=OWNER, session=self.vm.id), "agent",
                 subject=OWNER, session=self.vm.id)

    def make_things(self):
        session, owner = self.session, self["agent of default"]
        self.admin.put("/v1/policies/crm-rules", {"shell": False})
        self.admin.put("/v1/secrets/crm-key", {**SECRET, "value": SECRET_VALUE})
        session.write("note", b"as it was")
        self.downloads = [self.download(text) for text in ("first", "second")]
        self.target = session.client.get(f"{session.path}/cdp/json/list")[0]["id"]

        def of(session, id=None):
            return Thing(id or session.id, session.info["project"], session.id,
                         session.info["subject"])

        self.things = {
            "session": of(session), "vm": of(self.vm), "replay": of(self.ended),
            "foreign": of(self.foreign), "sandbox": of(self.sandbox),
            "approval": of(session, self.ask()),
            "snapshot": of(self.vm, self.vm.call("snapshot")["id"]),
            "policy": Thing("crm-rules"), "secret": Thing("crm-key"), "profile": Thing("mail"),
            "extension": Thing(approve(self.admin, "helper", files_of())["name"]),
            "volume": Thing(self.admin.post("/v1/volumes", name="kept-files")["name"]),
            "token": Thing(self.admin.mint("viewer").token_id),
            "peer": Thing(mcp.Http(owner.client, session=session.id).id, holder=owner.name)}

    def ask(self):
        self.session.call("exec", command="curl -d a=1 http://asked.test/", background=True)
        return self.server.pending(self.session)[-1]["id"]

    def download(self, text):
        self.session.call("navigate", url=f"data:application/octet-stream,{text}")
        return self.session.call("wait", until="download")["download"]["id"]

    def add_void_callers(self, lapsing):
        revoked = self.admin.mint("admin")
        derived = revoked.mint("admin")
        assert derived.get("/v1/whoami")["role"] == "admin"
        self.admin.delete(f"/v1/tokens/{revoked.token_id}")
        wait_until(lambda: "expired" in lapsing.request("GET", "/v1/whoami").text)
        nobody = Client(self.admin.url, None)
        del nobody.http.headers["Authorization"]
        for name, client in [("no token", nobody), ("expired", lapsing), ("revoked", revoked),
                             ("made by a revoked one", derived),
                             ("of a session that ended", self.ended.client),
                             ("made up", Client(self.admin.url, "dbx_" + "a" * 40))]:
            self.add(name, client)

    def path(self, pattern, rule):
        fixed = "default" if re.search("projects|images", pattern) else "node"
        id = self.things[rule.on].id if rule.on else "fresh"
        named = re.search("policies|secrets|profiles|volumes|contexts|extensions", pattern)
        return pattern.format(id=id, name=id if named else fixed, file="index.html", port="none",
                              target=self.target, download=self.downloads["reject" in pattern])

    def state(self):
        """All that a request could change."""
        admin, path = self.admin, self.session.path
        lists = ["approvals", "policies", "secrets", "tokens", "profiles", "snapshots", "images",
                 "volumes", "extensions", "replay-keys", "replay-log",
                 f"sessions/{self.session.id}/downloads"]
        documents = ["/v1/drain", "/v1/replay-retention", "/v1/projects/default/quota",
                     f"/v1/replays/{self.ended.id}", f"{path}/policy"]
        steady = ["id", "state", "controller", "policy", "expires_at"]
        return {
            **{name: admin.items(f"/v1/{name}") for name in lists},
            **{route: admin.get(route) for route in documents},
            "sessions": [[each[key] for key in steady] for each in admin.items("/v1/sessions")]}


def is_an_act(event):
    """A refusal is recorded too, as a result with an error. A batch's calls have their own."""
    if event["type"] == "result":
        return "error" not in event["data"] and event["data"]["method"] != "batch"
    return re.match(r"screenshot|control|session|policy|help|cdp|pty", event["type"])


@pytest.fixture(scope="module")
def world(tmp_path_factory, site_authority):
    with serving(tmp_path_factory, site_authority, "--isolation", "container,emulated") as server:
        yield World(server)


# The doors. Each gives "ok" or an error's code, and the text of the answer.

def outcome(answer):
    if answer.keys() == {"code", "message"}:
        return E2B_CODES.get(answer["code"], answer["code"]), json.dumps(answer)
    error = answer if "statusCode" in answer else answer.get("error")  # the first is Browserbase's
    return error.get("data", error)["code"] if error else "ok", json.dumps(answer)


def address(caller, path, query=""):
    return f"{path}?{'&'.join(filter(None, [query, caller.query]))}"


def request(caller, verb, path, query="", **options):
    with caller.client.request(verb, address(caller, path, query), stream=True,
                               **options) as response:
        if not response.ok and response.headers["Content-Type"].startswith("text/plain"):
            return E2B_CODES.get(response.status_code), response.text  # the code interpreter's
        if not response.ok:
            return outcome(response.json())
        endless = response.headers["Content-Type"] == "text/event-stream"
        return "ok", "" if endless else response.content.decode(errors="replace")


def connect(caller, path, query=""):
    client = caller.client
    try:
        return websocket.create_connection(
            f"ws{client.url[4:]}{address(caller, path, query)}", timeout=60, suppress_origin=True,
            skip_utf8_validation=True, http_no_proxy=["*"],
            header=[f"Authorization: Bearer {client.token}"] if client.token else [])
    except websocket.WebSocketBadStatusException as refusal:
        code = {401: "unauthorized", 403: "forbidden", 404: "not_found"}[refusal.status_code]
        raise ApiError({"code": code, "message": ""}) from None


def open_socket(caller, path, query=""):
    """A worker refuses after the handshake, so this waits for a first sign of life."""
    try:
        socket = connect(caller, path, query)
    except ApiError as error:
        return error.code, ""
    with contextlib.closing(socket):
        if path.endswith("events"):
            socket.ping()
        elif not path.endswith(("vnc", "pty")):
            socket.send('{"id": 1, "method": "Browser.getVersion"}')
        frame = socket.recv_frame()
        if b"Deskbox refused" in frame.data:  # /v1/connect says so before it closes
            frame = socket.recv_frame()
        if frame.opcode != websocket.ABNF.OPCODE_CLOSE:
            return "ok", ""
        reason = frame.data[2:].decode()
        return reason.partition(":")[0], reason


def try_route(world, caller, route, rule, swap=str):
    verb, pattern = route.split()
    path, query = (swap(world.path(text, rule)) for text in (pattern, rule.query))
    if verb == "WS":
        return open_socket(caller, path, query)
    headers = {"Mcp-Session-Id": swap(world.things["peer"].id)} if rule.on == "peer" else {}
    return request(caller, verb, path, query, headers=headers,
                   json=(rule.body or {}) if verb in ("POST", "PUT") else None)


@contextlib.contextmanager
def over_http(session, caller):
    yield lambda name, params: request(caller, "POST", f"{session.path}/{name}", json=params)


@contextlib.contextmanager
def in_a_batch(session, caller):
    def call(name, params):
        code, text = request(caller, "POST", f"{session.path}/batch",
                             json={"calls": [{"method": name, "params": params}]})
        return outcome(json.loads(text))
    yield call


@contextlib.contextmanager
def on_the_socket(session, caller):
    try:
        control = Control(connect(caller, f"{session.path}/control"))
    except ApiError as error:
        code = error.code
        yield lambda name, params: (code, "")
        return

    def call(name, params):
        try:
            return "ok", json.dumps(control.call(name, **params))
        except ApiError as error:
            return error.code, error.message
    with control:
        yield call


@contextlib.contextmanager
def over_mcp(session, caller):
    peer = mcp.Http(caller.client, session=session.id,
                    **dict(urllib.parse.parse_qsl(caller.query)))

    def call(name, params):
        if not peer.id:
            return outcome(peer.hello)
        quick = {"observe": False} if name in OBSERVED else {}
        answer = peer.ask("tools/call", name=name, arguments={**params, **quick})
        if "error" in answer:
            code, text = outcome(answer)
            return "forbidden" if "this token has no tool" in text else code, text
        text = mcp.text_of(answer["result"])
        return text.split("\n")[-1].partition(":")[0] if answer["result"]["isError"] else "ok", text
    with peer:
        yield call


OBSERVED = {"click", "move", "drag", "scroll", "type", "key", "wait", "navigate",
            "fill", "select", "upload", "dialog"}
DOORS = [over_http, on_the_socket, in_a_batch, over_mcp]


def hidden_methods():
    """Those that routes are made of, and that no door may offer by name."""
    table = (ROOT / "server/protocol/methods.c").read_text()
    hidden = set(re.findall(r'^    \{"(\w+)", ROLE', table, re.M)) - METHODS.keys()
    assert "policy_set" in hidden
    return hidden


def rules_of(world, door):
    if door is over_mcp:
        known = {**METHODS, "session": Rule(WATCH, "session", body={}),
                 "downloads": Rule(WATCH, "session", body={}), "write_file": METHODS["edit"],
                 "read_file": METHODS["view"], "share_file": METHODS["view"]}
        with mcp.Http(world.admin) as peer:
            rules = {name: known[name] for name in peer.tools()}
        return rules | {name: Rule(set(), "session", body={}) for name in hidden_methods()}
    roles = DRIVE if door is in_a_batch else WATCH
    rules = {name: dataclasses.replace(rule, roles=rule.roles & roles)
             for name, rule in METHODS.items()}
    if door is in_a_batch:
        rules |= {name: Rule(DRIVE, "session", body=METHODS[name].body, gives="bad_request")
                  for name in NOT_IN_A_BATCH}
    return rules | {name: Rule(roles, "session", body={}, gives="not_found")
                    for name in hidden_methods()}


class Sheet(contextlib.AbstractContextManager):
    """Collects the cells that are wrong, or whose answer tells the caller too much."""

    def __init__(self, world, record_property):
        self.world, self.record, self.cells, self.faults = world, record_property, 0, []

    def __exit__(self, *error):
        self.record("cells", self.cells)
        assert self.cells and not self.faults, "\n".join(self.faults)

    def mark(self, caller, what, rule, answer, expected=None):
        code, text = answer
        self.cells += 1
        expected = expected or rule.expects(caller, self.world.things)
        if code not in expected:
            self.faults.append(f"{caller.name}: {what} gave {code}, not {expected}: {text[:200]}")
        if rule.on:
            text = text.replace(self.world.things[rule.on].id, "what it asked for")
        hidden = [thing.id for name, thing in self.world.things.items()
                  if name != "profile" and not caller.sees(thing)]
        tokens = [each.client.token for each in self.world.callers if each.client.token]
        self.faults += [f"{caller.name}: {what} shows {word}"
                        for word in (SECRET_VALUE, *hidden, *tokens) if word in text]


@pytest.fixture
def sheet(world, record_property):
    return Sheet(world, record_property)


def may(world, caller, rule):
    return rule.expects(caller, world.things) == {rule.gives} and (
        caller.sees(world.things[rule.on]) if rule.on else True)


def test_every_route_and_method_has_a_rule(world):
    operations = {f"{'WS' if '101' in operation['responses'] else verb.upper()} {path}": operation
                  for path, verbs in world.admin.get("/openapi.json")["paths"].items()
                  for verb, operation in verbs.items()}
    assert {each["x-method"] for each in operations.values() if "x-method" in each} == set(METHODS)
    assert {route for route, each in operations.items()
            if "x-method" not in each} | UNDOCUMENTED == set(ROUTES)
    # A route with no summary is in no document. One more entry serves all the methods.
    tables = [table for path in ROOT.glob("server/daemon/**/*.c") for table in
              re.findall(r"struct route \w+\[\] = (.*?)^};", path.read_text(), re.M | re.S)]
    entries = [entry for table in tables for entry in re.findall(r"^    ([^ /].*)", table, re.M)]
    assert len(entries) - entries.count("{0},") == len(ROUTES) + 1


def test_whoever_may_not_is_refused_to_no_effect(world, sheet):
    before, seq = world.state(), world.session.call("screenshot")["seq"]
    with sheet:
        for route, rule in ROUTES.items():
            for caller in world.callers:
                if not may(world, caller, rule):
                    sheet.mark(caller, route, rule, try_route(world, caller, route, rule))
        for door in DOORS:
            rules = rules_of(world, door)
            for caller in world.callers:
                with door(world.session, caller) as call:
                    for name, rule in rules.items():
                        if not may(world, caller, rule):
                            sheet.mark(caller, f"{name} {door.__name__}", rule,
                                       call(name, rule.body))
    assert world.state() == before
    assert [event for event in world.server.events(world.session)
            if event["seq"] > seq and is_an_act(event)] == []
    assert world.session.read("note") == b"as it was"


@pytest.mark.parametrize("name", ["another agent", "operator of another session", "admin of other"])
def test_what_is_hidden_looks_like_what_never_was(world, name):
    caller, tried = world[name], 0
    for route, rule in ROUTES.items():
        if rule.on and not caller.sees(world.things[rule.on]):
            real = world.things[rule.on].id
            made_up = real[:-4] + "qqqq"
            code, text = try_route(world, caller, route, rule)
            assert (code, text.replace(real, made_up)) == try_route(
                world, caller, route, rule, lambda text: text.replace(real, made_up)), route
            tried += 1
    assert tried > 20


@pytest.mark.parametrize("route, roles, names", [
    ("/v1/sessions", ANY, "session vm replay foreign"),
    ("/v1/sessions?state=running", ANY, "session vm foreign"),
    ("/v1/approvals", ANY, "approval"),
    ("/v1/approvals?session={session}", ANY, "approval"),
    ("/v1/snapshots", DRIVE | AUDIT, "snapshot"),
    ("/v1/snapshots?session={vm}", DRIVE | AUDIT, "snapshot"),
    ("/v1/replays", AUDIT, "session vm replay foreign"),
    ("/v1/replays?actor=owner", AUDIT, "session replay foreign"),
    ("/v1/profiles", DRIVE, "profile"),
    ("/v1/volumes", DRIVE, "volume"),
    ("/v1/policies", ADMIN, "policy"),
    ("/v1/secrets", ADMIN, "secret"),
    ("/v1/tokens", ADMIN, "token"),
])
def test_a_list_has_just_what_its_caller_may_see(world, route, roles, names):
    things = [world.things[name] for name in names.split()]
    path, _, query = route.format(session=world.session.id, vm=world.vm.id).partition("?")
    for caller in world.callers:
        if caller.role in roles and not caller.trespasses:
            items = caller.client.items(address(caller, path, query))
            listed = {item.get("id", item.get("name")) for item in items}
            assert listed & {thing.id for thing in things} == {
                thing.id for thing in things
                if caller.sees(thing) and (names not in ("profile", "volume") or granted(caller))
            }, caller.name


@pytest.mark.parametrize("query, names", [("", "session vm replay foreign sandbox"),
                                          ("status=RUNNING", "session vm foreign sandbox")])
def test_browserbases_list_has_just_what_its_caller_may_see(world, query, names):
    things = [world.things[name] for name in names.split()]
    for caller in world.callers:
        if caller.role in ("agent", "admin") and not caller.trespasses:
            items = caller.client.get(address(caller, "/browserbase/v1/sessions", query))
            assert {item["id"] for item in items} == {
                thing.id for thing in things if caller.sees(thing)}, caller.name


def test_a_feed_has_just_what_its_caller_may_see(world):
    sessions = {"session": world.session, "vm": world.vm, "foreign": world.foreign}
    watchers = [each for each in world.callers if each.role in WATCH and not each.trespasses]

    def point(x):
        for session in sessions.values():
            session.call("move", x=x, y=1)

    def sessions_in(feed, x, awaited):
        """Of the events up to those of look(edge)."""
        seen, awaited = set(), set(awaited)
        while awaited:
            event = json.loads(feed.recv())
            seen.add(event["session"])
            if event["type"] == "call" and event["data"].get("params", {}).get("x") == x:
                awaited.discard(event["session"])
        return seen

    with contextlib.ExitStack() as stack:
        witness, *feeds = (stack.enter_context(contextlib.closing(connect(caller, "/v1/events")))
                           for caller in [world["the first admin"], *watchers])
        point(20)
        sessions_in(witness, 20, [session.id for session in sessions.values()])
        # The first events have been handed out, so a feed that has the second has had them too.
        point(21)
        for caller, feed in zip(watchers, feeds):
            visible = {each.id for each in map(world.things.get, sessions) if caller.sees(each)}
            assert visible and sessions_in(feed, 21, visible) == visible, caller.name


def test_whoever_may_is_served_by_a_route(world, sheet):
    with sheet:
        for route, rule in ROUTES.items():
            for caller in world.callers:
                if may(world, caller, rule) and not rule.once:
                    sheet.mark(caller, route, rule, try_route(world, caller, route, rule))


@pytest.mark.parametrize("door", DOORS)
def test_whoever_may_is_served_by_a_method(world, sheet, door):
    rules = rules_of(world, door)
    with sheet:
        for caller in world.callers:
            with door(world.session, caller) as call:
                for name, rule in rules.items():
                    if not may(world, caller, rule):
                        continue
                    what = f"{name} {door.__name__}"
                    if name in SLOW and rule.gives != "bad_request":
                        code, text = call(name, {"no_such_field": 1})
                        sheet.mark(caller, what, rule, (code, text), {"bad_request"})
                        continue
                    answer = call(name, rule.body)
                    sheet.mark(caller, what, rule, answer)
                    if (name, answer[0]) == ("takeover", "ok"):
                        sheet.mark(caller, "handback", rule, call("handback", {}))


def test_the_least_of_those_who_may_uses_a_thing_up(world, sheet):
    def rank(caller):
        return ROLES.index(caller.role), not caller.session, caller.first

    # A takeover or a change of policy has cancelled the first.
    world.things["approval"].id = world.ask()
    with sheet:
        for route, rule in ROUTES.items():
            if rule.once:
                caller = min((each for each in world.callers if may(world, each, rule)), key=rank)
                sheet.mark(caller, route, rule, try_route(world, caller, route, rule))
