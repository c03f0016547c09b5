"""Who may do what, as docs/api.md and the pages that it links promise.

It is written out in full and reads nothing of the server's, so that the two can disagree.
test_access.py holds every route and method against it.
"""

import dataclasses

from .server import Client

ADMIN = {"admin"}
PEOPLE = {"operator", "admin"}
AUDIT = {"auditor", "admin"}
EVALUATE = AUDIT | {"agent"}  # an agent, for its own sessions
ACT = {"agent", "admin"}  # an operator, too, but only after a takeover
DRIVE = {"agent", "operator", "admin"}
WATCH = DRIVE | {"viewer"}
ANY = WATCH | {"auditor"}
PUBLIC = None
SIGNED = set()  # it takes no token, but only what the server has signed for one thing


@dataclasses.dataclass
class Caller:
    name: str
    client: Client
    role: str = None  # None if its token is no good
    project: str = "default"
    subject: str = None
    more_roles: tuple = ()
    session: str = None  # the one that its token is for
    first: bool = False  # the first admin token
    granted: bool = False  # the profile and the volume
    query: str = ""  # on each of its requests
    trespasses: bool = False  # which names a project that is not its own

    def sees(self, thing):
        if thing.holder:
            return self.name == thing.holder
        if not self.role or self.trespasses or not (self.first or self.project == thing.project):
            return False
        if thing.session and self.session:
            return self.session == thing.session
        return not thing.session or self.role != "agent" or self.subject == thing.subject


@dataclasses.dataclass
class Thing:
    id: str
    project: str = "default"
    session: str = None  # that it is, or belongs to
    subject: str = None  # who owns that session
    holder: str = None  # the one caller that it is for


def first_admin(caller):
    return caller.first


def unbound(caller):
    return not caller.session


def granted(caller):
    return caller.role == "admin" or caller.granted


def an_admin(caller):
    return caller.role == "admin"


def in_the_project(caller):
    return caller.project == "default" and not caller.session


@dataclasses.dataclass
class Rule:
    roles: set
    on: str = None  # the name of the thing that it is about, which the caller must see
    only: object = None  # a further condition on the caller
    body: dict = None
    query: str = ""
    gives: str = "ok"  # to those who may, where the test's server cannot oblige
    once: bool = False  # it uses its thing up, so just one of those who may gets to try

    def expects(self, caller, things):
        """The answers that are right. Where there are two reasons to refuse, either will do."""
        if self.roles is PUBLIC:
            return {self.gives}
        if not caller.role or self.roles is SIGNED:
            return {"unauthorized"}
        reasons = set()
        if not {caller.role, *caller.more_roles} & self.roles or caller.trespasses or (
                self.only and not self.only(caller)):
            reasons.add("forbidden")
        if self.on and not caller.sees(things[self.on]):
            reasons.add("not_found")
        return reasons or {self.gives}


SESSION = "/v1/sessions/{id}"
REPLAY = "/v1/replays/{id}"
BROWSERBASE = "/browserbase/v1"
SANDBOX = "/e2b/sandboxes/{id}"
SECRET = {"value": "another", "host": "crm.test", "header": "X-Key"}

# They are tried in this order.
ROUTES = {
    "GET /": Rule(PUBLIC),
    "GET /console": Rule(PUBLIC),
    "GET /console/{file}": Rule(PUBLIC),
    "GET /healthz": Rule(PUBLIC),
    "GET /readyz": Rule(PUBLIC),
    "GET /readyz/sessions": Rule(PUBLIC),
    "POST /v1/fleet/call": Rule(PUBLIC, gives="unsupported"),
    "GET /v1/sign-in": Rule(PUBLIC),
    "POST /v1/sign-in/start": Rule(PUBLIC, gives="unsupported"),
    "POST /v1/sign-in": Rule(PUBLIC, body={"code": "a", "verifier": "a" * 43}, gives="unsupported"),
    "DELETE /v1/sign-in": Rule(ANY, gives="unsupported"),
    "GET /.well-known/oauth-protected-resource/mcp": Rule(PUBLIC, gives="not_found"),
    "GET /openapi.json": Rule(ANY),
    "GET /v1/info": Rule(ANY),
    "GET /v1/whoami": Rule(ANY),
    "POST /v1/tickets": Rule(ANY),
    "GET /metrics": Rule({"viewer", "admin"}, only=unbound),
    "GET /v1/drain": Rule(ADMIN, only=first_admin),
    "PUT /v1/drain": Rule(ADMIN, only=first_admin, once=True),
    "DELETE /v1/drain": Rule(ADMIN, only=first_admin, once=True),
    "GET /v1/nodes": Rule(ADMIN, gives="unsupported"),
    "DELETE /v1/nodes/{name}": Rule(ADMIN, gives="unsupported"),
    "GET /v1/images": Rule(DRIVE),
    "DELETE /v1/images/{name}": Rule(ADMIN, only=first_admin, gives="bad_request"),
    "GET /v1/projects/{name}/quota": Rule(DRIVE, only=in_the_project),
    "PUT /v1/projects/{name}/quota": Rule(ADMIN, only=first_admin, body={"sessions": 9}),

    "GET /v1/quarantine": Rule(PEOPLE),
    "GET /v1/approvals": Rule(ANY),
    "GET /v1/approvals/{id}": Rule(ANY, "approval"),
    "GET /v1/approvals/{id}/screen": Rule(DRIVE, "approval"),
    "GET /v1/approvals/{id}/body": Rule(PEOPLE, "approval"),
    "POST /v1/approvals/{id}": Rule(PEOPLE, "approval", body={"decision": "deny"}, once=True),

    "POST /v1/sessions": Rule(DRIVE, only=unbound, body={"isolation": "kvm"}, gives="unsupported"),
    "GET /v1/sessions": Rule(ANY),
    "WS /v1/connect": Rule(ACT, query="width=1", gives="bad_request"),
    "GET /v1/connect/json/version": Rule(ACT),
    "WS /v1/events": Rule(WATCH),
    f"GET {SESSION}": Rule(ANY, "session"),
    f"POST {SESSION}/share": Rule(PEOPLE, "session"),
    f"GET {SESSION}/usage": Rule(DRIVE, "session"),
    # The session's policy opens none.
    f"POST {SESSION}/ports": Rule(DRIVE, "session", body={"port": 8000}, gives="policy_denied"),
    f"GET {SESSION}/ports": Rule(DRIVE, "session"),
    f"WS {SESSION}/ports/{{port}}/tcp": Rule(DRIVE, "session", gives="not_found"),
    f"DELETE {SESSION}/ports/{{port}}": Rule(DRIVE, "session", gives="not_found"),
    f"WS {SESSION}/control": Rule(WATCH, "session"),
    f"WS {SESSION}/vnc": Rule(WATCH, "session"),
    f"WS {SESSION}/pty": Rule(ACT, "session"),
    f"WS {SESSION}/cdp": Rule(ACT, "session"),
    f"WS {SESSION}/cdp/page/{{target}}": Rule(ACT, "session"),
    f"GET {SESSION}/cdp/json/version": Rule(DRIVE, "session"),
    f"GET {SESSION}/cdp/json/list": Rule(DRIVE, "session"),
    f"GET {SESSION}/cdp/json": Rule(DRIVE, "session"),
    f"GET {SESSION}/screenshot": Rule(WATCH, "session", query="region=0,0,16,16"),
    f"GET {SESSION}/thumbnail": Rule(WATCH, "session", query="max_edge=16"),
    f"GET {SESSION}/files": Rule(ACT, "session", query="path=note"),
    f"PUT {SESSION}/files": Rule(ACT, "session", query="path=note", body={"over": "written"}),
    f"PUT {SESSION}/uploads": Rule(ACT, "session", query="name=note", body={"up": "loaded"}),
    f"DELETE {SESSION}/files": Rule(ACT, "session", query="path=note", once=True),
    f"GET {SESSION}/policy": Rule(PEOPLE, "session"),
    f"PUT {SESSION}/policy": Rule(ADMIN, "session", body={"policy": "asking"}),
    f"GET {SESSION}/downloads": Rule(WATCH, "session"),
    # While it is held.
    f"GET {SESSION}/downloads/{{download}}/content": Rule(PEOPLE, "session"),
    f"POST {SESSION}/downloads/{{download}}/release": Rule(PEOPLE, "session", once=True),
    f"POST {SESSION}/downloads/{{download}}/reject": Rule(PEOPLE, "session", once=True),

    "GET /v1/policies": Rule(ADMIN),
    "GET /v1/policies/{name}": Rule(ADMIN, "policy"),
    "DELETE /v1/policies/{name}": Rule(ADMIN, "policy", once=True),
    "PUT /v1/policies/{name}": Rule(ADMIN, body={"sudo": True}),
    "POST /v1/policy-check": Rule(ADMIN, body={"policy": {}}),
    "GET /v1/extensions": Rule(ADMIN),
    "GET /v1/extensions/{name}": Rule(ADMIN, "extension"),
    "DELETE /v1/extensions/{name}": Rule(ADMIN, "extension", once=True),
    "PUT /v1/extensions/{name}": Rule(ADMIN, gives="bad_request"),  # its body is no zip file
    "GET /v1/secrets": Rule(ADMIN),
    "GET /v1/secrets/{name}": Rule(ADMIN, "secret"),
    "DELETE /v1/secrets/{name}": Rule(ADMIN, "secret", once=True),
    "PUT /v1/secrets/{name}": Rule(ADMIN, body=SECRET),
    "GET /v1/tokens": Rule(ADMIN),
    "POST /v1/tokens": Rule(ADMIN, body={"role": "admin"}),
    "DELETE /v1/tokens/{id}": Rule(ADMIN, "token", once=True),
    "GET /v1/profiles": Rule(DRIVE),
    "GET /v1/profiles/{name}": Rule(DRIVE, "profile", only=granted),
    "DELETE /v1/profiles/{name}": Rule(DRIVE, "profile", only=granted, once=True),
    "GET /v1/volumes": Rule(DRIVE),
    "GET /v1/volumes/{name}": Rule(DRIVE, "volume", only=granted),
    "PUT /v1/volumes/{name}": Rule(DRIVE, "volume", only=granted, body={"quota_bytes": 1 << 30}),
    "DELETE /v1/volumes/{name}": Rule(DRIVE, "volume", only=granted, once=True),
    "POST /v1/volumes": Rule(DRIVE, only=granted, body={"name": "kept-new"}, once=True),
    "GET /v1/snapshots": Rule(DRIVE | AUDIT),
    "GET /v1/snapshots/{id}": Rule(DRIVE | AUDIT, "snapshot"),
    "GET /v1/snapshots/{id}/files": Rule(ACT, "snapshot", only=unbound, once=True),
    "DELETE /v1/snapshots/{id}": Rule(DRIVE, "snapshot", only=unbound, once=True),

    "GET /v1/replays": Rule(AUDIT),
    f"GET {REPLAY}": Rule(AUDIT, "replay"),
    f"GET {REPLAY}/events": Rule(AUDIT, "replay"),
    f"GET {REPLAY}/frames": Rule(AUDIT, "replay"),
    f"GET {REPLAY}/frame": Rule(AUDIT, "replay", query="at_ms=100000&max_edge=16"),
    f"GET {REPLAY}/file": Rule(AUDIT, "replay"),
    f"GET {REPLAY}/verify": Rule(AUDIT, "replay"),
    f"GET {REPLAY}/export": Rule(EVALUATE, "replay", query="format=jsonl"),
    f"GET {REPLAY}/hits": Rule(AUDIT, "replay", query="type=call"),
    f"GET {REPLAY}/annotations": Rule(EVALUATE, "replay"),
    f"POST {REPLAY}/annotations": Rule(EVALUATE, "replay", body={"score": 1}, once=True),
    f"POST {REPLAY}/find": Rule(ADMIN, "replay", body={"text": "nowhere"}),
    "GET /v1/replay-export": Rule(AUDIT, query="label=none=none"),
    f"PUT {REPLAY}/hold": Rule(ADMIN, "replay", once=True),
    f"DELETE {REPLAY}/hold": Rule(ADMIN, "replay", once=True),
    f"POST {REPLAY}/erase": Rule(ADMIN, "replay", body={"from_ms": 0, "to_ms": 10**6}, once=True),
    f"DELETE {REPLAY}": Rule(ADMIN, "replay", once=True),
    "GET /v1/replay-archive": Rule(AUDIT, gives="unsupported"),
    "GET /v1/replay-log": Rule(AUDIT),
    "GET /v1/replay-retention": Rule(AUDIT),
    "PUT /v1/replay-retention": Rule(ADMIN, body={"max_age_s": 10**6}),
    "GET /v1/replay-key": Rule(ANY),
    "GET /v1/replay-keys": Rule(ANY),
    "POST /v1/replay-keys": Rule(ADMIN, only=first_admin),
    "POST /v1/replay-index": Rule(ADMIN, only=first_admin),

    # With the Mcp-Session-Id that the owner got.
    "POST /mcp": Rule(WATCH, "peer", body={"jsonrpc": "2.0", "id": 1, "method": "ping"}),
    "GET /mcp": Rule(WATCH, "peer"),
    "DELETE /mcp": Rule(WATCH, "peer", once=True),

    f"POST {BROWSERBASE}/sessions": Rule(ACT, body={"proxies": True}, gives="unsupported"),
    f"GET {BROWSERBASE}/sessions": Rule(ACT),
    f"GET {BROWSERBASE}/sessions/{{id}}": Rule(ACT, "session"),
    f"POST {BROWSERBASE}/sessions/{{id}}": Rule(ACT, "foreign", body={"status": "REQUEST_RELEASE"},
                                                once=True),
    f"GET {BROWSERBASE}/sessions/{{id}}/debug": Rule(ACT, "session"),
    f"GET {BROWSERBASE}/sessions/{{id}}/logs": Rule(ACT, "session"),
    # Its body is no form, and all of its downloads are held.
    f"POST {BROWSERBASE}/sessions/{{id}}/uploads": Rule(ACT, "session", gives="bad_request"),
    f"GET {BROWSERBASE}/sessions/{{id}}/downloads": Rule(ACT, "session", gives="wrong_state"),
    f"GET {BROWSERBASE}/downloads": Rule(ACT, "session", query="sessionId={id}"),
    f"GET {BROWSERBASE}/downloads/{{id}}.{{download}}": Rule(ACT, "session", gives="wrong_state"),
    f"GET {BROWSERBASE}/contexts/{{name}}": Rule(ACT, "profile", only=granted),
    f"POST {BROWSERBASE}/contexts": Rule(ACT, only=granted, body={"name": "mail"}, once=True),
    f"DELETE {BROWSERBASE}/contexts/{{name}}": Rule(ACT, "profile", only=granted, once=True),
    # No agent's policy names the extension.
    f"POST {BROWSERBASE}/extensions": Rule(ACT, gives="bad_request"),
    f"GET {BROWSERBASE}/extensions/{{name}}": Rule(ACT, "extension", only=an_admin),
    f"DELETE {BROWSERBASE}/extensions/{{name}}": Rule(ACT, "extension", only=an_admin),
    **{f"{verb} {BROWSERBASE}/agents": Rule(PUBLIC, gives="unsupported")
       for verb in ("GET", "POST", "PUT", "PATCH", "DELETE")},

    **{f"POST /e2b{version}/sandboxes": Rule(ACT, body={"mcp": {"time": {}}}, gives="unsupported")
       for version in ("", "/v2")},
    "GET /e2b/sandboxes": Rule(ACT),
    "GET /e2b/v2/sandboxes": Rule(ACT),
    "GET /e2b/sandboxes/metrics": Rule(ACT, gives="unsupported"),
    f"GET {SANDBOX}": Rule(ACT, "session"),
    f"GET {SANDBOX}/metrics": Rule(ACT, "session"),
    f"POST {SANDBOX}/connect": Rule(ACT, "session", body={"timeout": 1}),
    "POST /e2b/v2/sandboxes/{id}/connect": Rule(ACT, "session", body={"timeout": 1}),
    # These bodies are wrong, so that the session stays as the other rules need it.
    **{route: Rule(ACT, "session", body={"no_such_field": 1}, gives="bad_request") for route in [
        f"PUT {SANDBOX}/network", *(f"POST {SANDBOX}/{action}" for action in
                                    "resume pause timeout refreshes fork snapshots".split())]},
    f"DELETE {SANDBOX}": Rule(ACT, "sandbox", once=True),
    "GET /e2b/snapshots": Rule(ACT),
    "GET /e2b/templates/aliases/default": Rule(ACT),
    "DELETE /e2b/templates/default": Rule(ACT, only=unbound, gives="unsupported"),
    "GET /e2b/volumes": Rule(ACT),
    "POST /e2b/volumes": Rule(ACT, only=granted, body={"name": "kept-by-e2b"}, once=True),
    "GET /e2b/volumes/{name}": Rule(ACT, "volume", only=granted),
    "DELETE /e2b/volumes/kept-by-e2b": Rule(ACT, only=granted, once=True),
    **dict.fromkeys([
        *(f"{verb} /e2b/volumecontent/kept-files/{what}" for what, verbs in
          [("path", "GET PATCH DELETE"), ("dir", "GET POST"), ("file", "GET PUT")]
          for verb in verbs.split()),
        "POST /e2b/execute", "GET /e2b/contexts", "POST /e2b/contexts",
        "DELETE /e2b/contexts/python", "POST /e2b/contexts/python/restart",
        "GET /e2b/health", "GET /e2b/files", "POST /e2b/files", "GET /files", "POST /files",
        *(f"POST /e2b/process.Process/{name}" for name in
          "Start Connect List Update SendInput StreamInput SendSignal CloseStdin".split()),
        *(f"POST /e2b/filesystem.Filesystem/{name}" for name in
          "Stat MakeDir Move ListDir Remove WatchDir CreateWatcher GetWatcherEvents "
          "RemoveWatcher".split()),
    ], Rule(SIGNED)),
    "OPTIONS /files": Rule(PUBLIC),
    "DELETE /e2b/templates/tags": Rule(PUBLIC, gives="unsupported"),
    **{f"{verb} /e2b/teams": Rule(PUBLIC, gives="unsupported")
       for verb in ("GET", "POST", "PUT", "PATCH", "DELETE")},
    # From clients that have the address without /e2b.
    **dict.fromkeys(["POST /sandboxes", "GET /v2/sandboxes", "POST /v2/sandboxes",
                     "POST /process.Process/Start", "POST /filesystem.Filesystem/Stat"],
                    Rule(PUBLIC, gives="bad_request")),

    f"DELETE {SESSION}": Rule(DRIVE, "session", once=True),
}


def method(roles, gives="ok", **params):
    return Rule(roles, "session", body=params, gives=gives)


SHIFT = {"keys": "shift"}
METHODS = {
    "screenshot": method(WATCH, region=[0, 0, 16, 16]),
    "page": method(WATCH),
    "cursor": method(WATCH),
    "windows": method(WATCH),
    "wait": method(DRIVE, ms=0),
    "accessibility": method(DRIVE, source="page"),
    "click": method(ACT, x=600, y=700),
    "move": method(ACT, x=600, y=701),
    "mouse_down": method(ACT),
    "mouse_up": method(ACT),
    "drag": method(ACT, path=[[600, 702]]),
    "scroll": method(ACT, dy=1),
    "type": method(ACT, text="a"),
    "key": method(ACT, **SHIFT),
    "key_down": method(ACT, **SHIFT),
    "key_up": method(ACT, **SHIFT),
    "resize": method(ACT, width=1280, height=800),
    "fill": method(ACT, ref="none", text="a", gives="bad_request"),
    "select": method(ACT, ref="none", values=["a"], gives="bad_request"),
    "upload": method(ACT, ref="none", paths=["a"], gives="bad_request"),
    "scroll_to": method(ACT, ref="none", gives="bad_request"),
    "read": method(DRIVE),
    "find": method(DRIVE, query="a"),
    "navigate": method(ACT, url="about:blank"),
    "clipboard_get": method(ACT),
    "clipboard_set": method(ACT, text="b"),
    "tabs": method(DRIVE),
    "tab_open": method(ACT, url="chrome://quit", gives="bad_request"),
    "tab_switch": method(ACT, tab="none", gives="not_found"),
    "tab_close": method(ACT, tab="none", gives="not_found"),
    "dialog": method(ACT, accept=True, gives="wrong_state"),
    "console": method(DRIVE),
    "network": method(DRIVE),
    "evaluate": method(ACT, script="1"),
    "exec": method(ACT, argv=["true"]),
    "process": method(ACT, action="list"),
    "shell": method(ACT, command="true"),
    "view": method(ACT, path="/etc/hostname"),
    "edit": method(ACT, path="edited", text="a"),
    "patch": method(ACT, path="missing", action="delete", gives="not_found"),
    "file_stat": method(ACT, path="/etc/hostname"),
    "file_list": method(ACT, path="/etc/deskbox"),
    "file_move": method(ACT, path="missing", to="moved", gives="not_found"),
    "folder_create": method(ACT, path="made"),
    "watch_open": method(ACT, path="missing", gives="not_found"),
    "watch_read": method(ACT, watch="none", gives="not_found"),
    "watch_close": method(DRIVE, watch="none", gives="not_found"),
    "prompt": method(DRIVE),
    "batch": method(DRIVE, calls=[]),
    "anthropic": method(DRIVE, id="1", name="computer", input={"action": "cursor_position"}),
    "openai": method(DRIVE, call_id="1", action={"type": "screenshot"}, max_edge=16),
    "gemini": method(DRIVE, name="take_screenshot", max_edge=16),
    "request_help": method(ACT, message="Help", timeout_s=1, gives="timeout"),
    "takeover": method(PEOPLE),
    "handback": method(PEOPLE, gives="wrong_state"),
    "pause": method(DRIVE),
    "resume": method(DRIVE),
    "reset": method(DRIVE),
    "snapshot": method(DRIVE, gives="unsupported"),
    "fork": method(DRIVE, gives="unsupported"),
    "save_volumes": method(DRIVE, gives="not_found"),
    "extend": Rule(DRIVE, "session", only=unbound, body={"ttl_s": 3000}),
    "firewall": Rule(DRIVE, "session", only=unbound, body={"deny": []}),
}
NOT_IN_A_BATCH = {"batch", "anthropic", "openai", "gemini", "takeover", "handback", "pause",
                  "resume", "reset", "snapshot", "fork", "save_volumes", "firewall"}
# Each takes a good part of a second. Those who may call them add a field that does not exist, and
# hear about that instead.
SLOW = {"drag", "navigate", "request_help", "reset", "openai", "gemini"}
