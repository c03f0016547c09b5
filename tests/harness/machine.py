"""Guests without a server, through tests/tools/run_machine.

    with Workshop(folder) as workshop:
        image = workshop.prepare("emulated")
        machine = workshop.start(image)
        machine.link.run("uname -r")
        machine.pause()
        child = workshop.start(workshop.open(machine.save()))

Each image and each machine has a process of its own, as a server and a supervisor would.
"""

import contextlib
import itertools
import json
import socket
import subprocess

from .link import Link
from .server import BUILD, START_S, WAIT_S, ApiError


class Tool:
    def __init__(self, folder):
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(START_S)
        with theirs:
            self.process = subprocess.Popen([BUILD / "tests/tools/run_machine", folder],
                                            stdin=theirs)
        self.link = None

    def call(self, op, **fields):
        self.socket.send(json.dumps({"op": op, **fields}, default=str).encode())
        packet, descriptors, _, _ = socket.recv_fds(self.socket, 65536, 1)
        for descriptor in descriptors:
            self.link = Link(socket.socket(fileno=descriptor))
        reply = json.loads(packet)
        if "error" in reply:
            raise ApiError(reply["error"])
        return reply["result"]

    def close(self):
        self.socket.close()
        assert self.process.wait(WAIT_S) == 0


class Image(Tool):
    description: dict


class Machine(Tool):
    def __init__(self, workshop, name):
        super().__init__(workshop.folder)
        self.workshop, self.name, self.folder = workshop, name, workshop.folder / name

    def hello(self, **fields):
        return self.link.hello(hostname=self.name, ca_pem=self.workshop.ca_pem, **fields)

    def run(self, command, **fields):
        output = self.link.run(command, timeout_ms=2000 * WAIT_S, **fields)
        assert output.exit_code == 0, output
        return output.stdout.decode()

    def pause(self):
        self.link.hold()
        self.call("pause")

    def resume(self):
        self.call("resume")
        self.link.proceed()
        self.hello()

    def reset(self):
        self.call("reset")
        self.hello()

    def save(self):
        snapshot = self.workshop.folder / self.workshop.new_name("snapshot")
        self.call("save", folder=snapshot)
        return snapshot


class Workshop(contextlib.ExitStack):
    """`folder` must be empty, or another workshop's. Whatever is started here ends with it."""

    _numbers = itertools.count(1)

    def __init__(self, folder, ca_pem=None):
        super().__init__()
        self.folder, self.ca_pem = folder, ca_pem

    def new_name(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def tool(self):
        return self.enter_context(contextlib.closing(Tool(self.folder)))

    def _image(self, op, **fields):
        image = self.enter_context(contextlib.closing(Image(self.folder)))
        result = image.call(op, **fields)
        image.description = result["description"]
        self.ca_pem = result.get("ca_pem", self.ca_pem)
        return image

    def prepare(self, level, authority=None, **fields):
        """With the sites' `authority`, a VM has the template of the tests' servers."""
        upstream = authority and authority.file.read_text().rstrip("\n")
        return self._image("prepare", level=level, upstream_ca=upstream, **fields)

    def open(self, snapshot):
        return self._image("open", folder=snapshot)

    def launch(self, image, **fields):
        machine = self.enter_context(contextlib.closing(Machine(self, self.new_name("machine"))))
        machine.call("start", description=image.description | fields, folder=machine.folder)
        return machine

    def restore(self, unloaded):
        """The machine that another has left unloaded in its folder."""
        machine = self.enter_context(contextlib.closing(Machine(self, unloaded.name)))
        machine.call("restore", folder=machine.folder)
        return machine

    def start(self, image, **fields):
        machine = self.launch(image, **fields)
        machine.hello()
        return machine
