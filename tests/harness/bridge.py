"""A running `deskbox connect`.

    with Bridge(server, "--session", session.id, home=tmp_path) as bridge:
        ...give bridge.address to a tool...
        assert "is held" in bridge.log()
"""

import contextlib
import itertools
import os
import pathlib
import re
import select
import subprocess
import tempfile

import websocket

from .cdp import Cdp
from .server import DESKBOX, START_S, WAIT_S, Server


def bridge_environment(server: Server) -> dict[str, str]:
    return {"DESKBOX_URL": server.url, "DESKBOX_TOKEN": server.admin.token, "no_proxy": "*"}


class BridgedCdp(Cdp):
    def __init__(self, address: str) -> None:
        self.socket = websocket.create_connection(
            address, timeout=WAIT_S, suppress_origin=True, skip_utf8_validation=True,
            http_no_proxy=["*"])
        self.ids, self.events = itertools.count(1), []


class Bridge(contextlib.AbstractContextManager):
    def __init__(self, server: Server, *flags: object, home: pathlib.Path, **settings: str) -> None:
        """`settings` add to its environment."""
        self._log = tempfile.TemporaryFile("a+")
        self.process = subprocess.Popen(
            [DESKBOX, "connect", *map(str, flags)], stdin=subprocess.DEVNULL, text=True,
            stdout=subprocess.PIPE, stderr=self._log,
            env={**os.environ, **bridge_environment(server), "HOME": str(home), **settings})
        ready = select.select([self.process.stdout], [], [], START_S)[0]
        self.address = self.process.stdout.readline().strip() if ready else ""
        if not self.address:
            self.process.kill()
            raise AssertionError(f"the bridge did not start:\n{self.log()}")
        self.http = f"http{self.address[2:]}"

    def __exit__(self, *error: object) -> None:
        with self.process, self._log:
            self.process.terminate()
            try:
                assert self.process.wait(WAIT_S) == 0, self.log()
            finally:
                self.process.kill()
                print(self.log())

    def log(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def sessions(self) -> list[str]:
        """The ids of those whose links it has shown."""
        return re.findall(r"watch session (\S+) at", self.log())

    def page(self) -> BridgedCdp:
        """A client of the first tab."""
        with BridgedCdp(self.address) as browser:
            return BridgedCdp(f"{self.address}/page/{browser.pages()[0]['targetId']}")
