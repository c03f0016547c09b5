"""The Python side of a file of checks: its server, its token, and answers to what it asks.

NAME.py beside NAME.mjs may define any of these:

    FLAGS = ["--pool", "1"]         a server of its own, with these flags
    SERVER = "vm_server"            or else the fixture to use in place of `server`
    GRANTS = {"policies": ["web"]}  more fields for the agent's token, which is E2B_API_KEY
    def prepare(world): ...         runs before the token is made; it may add to world.environment
    def anything(world, *args): ... for ask("anything", ...args)
"""

import contextlib
import importlib
import json
import pathlib
import subprocess
import traceback
import types

from harness.e2b import api_key, variables
from harness.server import WAIT_S, serving

from ..conftest import NODE_BIN, tool_environment

FOLDER = pathlib.Path(__file__).parent
FILES = sorted({path.stem for path in FOLDER.glob("*.mjs")} - {"harness", "run"})
NEWEST, OLDER = "e2b", "e2b-2026-06"
SUBJECT = "e2b-program"


def command(release, *files):
    return [NODE_BIN / "node", FOLDER / "run.mjs", release, *files]


def declared_checks():
    listed = subprocess.run(command(NEWEST, *FILES), stdin=subprocess.DEVNULL, check=True,
                            stdout=subprocess.PIPE, timeout=WAIT_S)
    return json.loads(listed.stdout)


class World(contextlib.ExitStack):
    """It lasts for one file's checks. `request` is that of the check which is running."""

    def __init__(self, file):
        super().__init__()
        self.file, self.release, self.node = file, None, None
        self.own = (importlib.import_module(f".{file}", __package__)
                    if (FOLDER / f"{file}.py").exists() else None)

    def open(self, request):
        self.request = request
        if hasattr(self.own, "FLAGS"):
            self.server = self.enter_context(serving(
                self.fixture("tmp_path_factory"), self.fixture("site_authority"), *self.own.FLAGS))
        else:
            self.server = self.fixture(getattr(self.own, "SERVER", "server"))
        self.environment = self.enter_context(tool_environment())
        if hasattr(self.own, "prepare"):
            self.own.prepare(self)
        self.agent = self.server.admin.mint("agent", subject=SUBJECT,
                                            **getattr(self.own, "GRANTS", {}))
        self.callback(self._stop_node)

    def fixture(self, name):
        return self.request.getfixturevalue(name)

    def _start_node(self, release):
        self.release = release
        self.node = subprocess.Popen(
            command(release, self.file), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            cwd=self.environment["HOME"],
            env=self.environment | variables(self.server, self._key_of(self.agent)))
        self._receive()

    def _stop_node(self):
        node, self.node = self.node, None
        if node:
            try:
                node.communicate(timeout=WAIT_S)
            finally:
                node.kill()

    def _key_of(self, client):
        return client.token if self.release == NEWEST else api_key(client.token)

    def _send(self, **message):
        print(json.dumps(message), file=self.node.stdin, flush=True)

    def _receive(self):
        line = self.node.stdout.readline()
        assert line, "Node has exited"
        return json.loads(line)

    def _answer(self, question):
        name, args = question["ask"], question["args"]
        try:
            own = getattr(self.own, name, None)
            self._send(id=question["id"],
                       value=own(self, *args) if own else getattr(self, name)(*args))
        except Exception:
            self._send(id=question["id"], error=traceback.format_exc(-2))

    def run(self, request, release, number):
        """The errors of the file's check with this number."""
        self.request = request
        if release != self.release or not self.node:
            self._stop_node()
            self._start_node(release)
        try:
            self._send(run=number)
            while "ask" in (message := self._receive()):
                self._answer(message)
        except BaseException:
            self.node.kill()
            self.node = None
            raise
        return message["errors"]

    # What any check may ask.

    def api(self, who, verb, path, body=None):
        """Our own API, as "agent", "admin", "operator", "viewer" or "auditor"."""
        client = self.agent if who == "agent" else getattr(self.server, who)
        return client.checked(verb, path, json=body).json()

    def events(self, session_id, type=None):
        return self.server.events(types.SimpleNamespace(id=session_id), type)

    def mint(self, role, fields=None):
        """Another token: its `id`, and its `key` for the option apiKey."""
        client = self.server.admin.mint(role, **fields or {})
        return {"id": client.token_id, "key": self._key_of(client)}

    def key_for_policy(self, name, policy):
        """The key of an agent whose only policy is this one."""
        self.server.admin.put(f"/v1/policies/{name}", policy)
        return self.mint("agent", {"policies": [name]})["key"]

    def site(self, host, pages):
        """Serves {path: text} until the check is over, and gives the address."""
        return self.fixture("sites").add(host, pages).url()
