#!/usr/bin/python3
"""E2B's API: from create to a first command's output, and a command beside our own `exec`.

    scripts/in-test-network bench/e2b.py [--rounds N] [LEVEL]

The SDK runs each command in a login shell, so `exec` is timed both plain and with that shell. Run
scripts/setup --agents first, and point DESKBOX_BUILD at a build without sanitizers.
"""

import argparse
import base64
import http.client
import json
import pathlib
import subprocess
import time
from collections.abc import Callable

from connect import POOL, wait_for_pool, wait_for_spares
from report import Report, Sample, Table, Target, markdown, median, times
from start import serving

# isort: split
from apps.application import INSTALLED
from harness.e2b import frame, start_request, variables
from harness.server import WAIT_S, Server

COMMANDS_A_ROUND = 20
STEPS = ["command", "login", "plain"]


class BareClient:
    """The same steps as e2b.mjs, on one connection that is kept alive."""

    def __init__(self, server: Server, token: str) -> None:
        self.http = http.client.HTTPConnection(server.url.split("//")[1], timeout=WAIT_S)
        self.headers = {"Authorization": f"Bearer {token}"}
        self.sandbox: dict[str, str] = {}

    def post(self, path: str, body: bytes, headers: dict[str, str]) -> bytes:
        self.http.request("POST", path, body, headers)
        return self.http.getresponse().read()

    def create(self) -> bool:
        self.sandbox = json.loads(
            self.post("/e2b/v2/sandboxes", b'{"templateID": "base"}', self.headers))
        return self.command()

    def command(self) -> bool:
        return b'"%b"' % base64.b64encode(b"hi\n") in self.post(
            "/e2b/process.Process/Start", frame(start_request("echo hi")),
            {"Content-Type": "application/connect+json",
             "X-Access-Token": self.sandbox["envdAccessToken"]})

    def exec(self, **params: object) -> bool:
        path = f"/v1/sessions/{self.sandbox['sandboxID'][:-20]}/exec"
        return b'"hi\\n"' in self.post(path, json.dumps(params).encode(), self.headers)

    def login(self) -> bool:
        return self.exec(argv=["/bin/bash", "-l", "-c", "echo hi"])

    def plain(self) -> bool:
        return self.exec(command="echo hi")

    def time(self, step: str) -> Sample:
        if step == "create":  # The server may have closed it while the pool was filling.
            self.http.close()
        start = time.perf_counter()
        if not getattr(self, step)():
            raise RuntimeError(f"{step} gave the wrong output")
        return Sample(time.perf_counter() - start)


def time_client(server: Server, rounds: int,
                time_step: Callable[[str], Sample]) -> dict[str, list[Sample]]:
    """The commands take turns, once the pool has refilled. The first round is not counted."""
    samples: dict[str, list[Sample]] = {}
    for round in range(rounds + 1):
        if round == 1:
            samples.clear()
        wait_for_pool(server)
        samples.setdefault("create", []).append(time_step("create"))
        wait_for_spares(server)
        for step in STEPS * COMMANDS_A_ROUND:
            samples.setdefault(step, []).append(time_step(step))
        for session in server.admin.items("/v1/sessions", state="running"):
            server.admin.delete(f"/v1/sessions/{session['id']}")
    return samples


def time_sdk(server: Server, token: str, rounds: int) -> dict[str, list[Sample]]:
    with subprocess.Popen([INSTALLED / "node/bin/node", pathlib.Path(__file__).with_suffix(".mjs")],
                          text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=variables(server, token)) as node:
        def time_step(step: str) -> Sample:
            assert node.stdin and node.stdout
            print(step, file=node.stdin, flush=True)
            return Sample(float(node.stdout.readline()) / 1000)
        samples = time_client(server, rounds, time_step)
        node.communicate(timeout=WAIT_S)
        return samples


def measure(level: str, rounds: int) -> Report:
    with serving("--isolation", level, "--pool", POOL) as server:
        token = server.admin.mint("agent").token
        runs = {"A bare client": time_client(server, rounds, BareClient(server, token).time),
                "`e2b`": time_sdk(server, token, rounds)}
    targets, rows = [], []
    for name, run in runs.items():
        login, plain = (median(run["command"]) / median(run[peer]) for peer in ("login", "plain"))
        targets += [
            Target(f"Create to first command: {name}", [1000 * median(run["create"])], "at most",
                   30, " ms"),
            Target(f"A command, to `exec` with that shell: {name}", [login], "at most", 1.2, "x"),
            Target(f"A command, to a plain `exec`: {name}", [plain], "at most", 1.2, "x")]
        rows.append([name, *(times(run[step]) for step in ["create", *STEPS])])
    return Report(f"E2B's API, `{level}`", targets, [
        Table("Milliseconds, median / p99.",
              ["", "Create to first command", "A command", "`exec` of `bash -l -c`",
               "A plain `exec`"], rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("level", nargs="?", default="container")
    options = parser.parse_args()
    print(markdown(f"{options.rounds} rounds.", [measure(options.level, options.rounds)]), end="")


if __name__ == "__main__":
    main()
