#!/usr/bin/python3
"""What a port adds to a request, and the memory of all that carries 1 GiB through it.

    scripts/in-test-network bench/ports.py [--requests N] [--mib N]

One client asks one server in the guest, from inside the guest and then through the port's URL, in
alternating rounds. Requests through the port are recorded, as always. The session is a container.
Point DESKBOX_BUILD at a build without sanitizers.
"""

import argparse
import hashlib
import json
import pathlib
import re
import socket
import statistics
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator

from port_timing import time_requests

BENCH = pathlib.Path(__file__).resolve().parent
sys.path.append(str(BENCH.parent / "tests"))
from harness import processes  # noqa: E402
from harness.ports import Port, forwarding, serve  # noqa: E402
from harness.server import Server, Session  # noqa: E402

HTTP, ECHO = 8000, 8001
ROUNDS = 10
TARGET_MS = 1
BLOCK = bytes(range(256)) * 4096


def compare(session: Session, port: Port, requests: int) -> None:
    for name in "lean_client.py", "port_timing.py":
        session.write(name, (BENCH / name).read_bytes())
    count = max(1, requests // ROUNDS)
    print(f"A small request, {count * ROUNDS} times each way: median / p99 in ms")
    for title, path in [("kept alive", "small"), ("server closes", "small?close")]:
        direct, through = [], []
        for _ in range(ROUNDS):
            direct += json.loads(session.run(f"python3 port_timing.py {HTTP} '/{path}' {count}"))
            through += time_requests(port.parts.port, port.parts.path + path, count)
        added = statistics.median(through) - statistics.median(direct)
        figures = [f"{statistics.median(each):.2f} / {sorted(each)[len(each) * 99 // 100]:.2f}"
                   for each in (direct, through)]
        print(f"  {title:14} direct {figures[0]}, through the port {figures[1]}: adds {added:.2f}"
              f" (target under {TARGET_MS}: {'met' if added < TARGET_MS else 'missed'})")


def resident_mib(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", processes.read(pid, "status"))[0]) / 1024


def watch(title: str, pids: dict[str, int], carry: Callable[[Callable[[], None]], None]) -> None:
    """`carry` calls its argument after each MiB."""
    sizes: list[list[float]] = []
    carry(lambda: sizes.append([resident_mib(pid) for pid in pids.values()]))
    print(f"  {title:9}" + "".join(f"  {name} {each[0]:.1f} / {each[-1]:.1f} / {max(each):.1f}"
                                   for name, each in zip(pids, zip(*sizes))))


def watch_memory(server: Server, session: Session, port: Port, mib: int) -> None:
    def download(note: Callable[[], None]) -> None:
        with port.get(f"blocks?{mib}", stream=True) as response:
            for _ in range(mib):
                assert response.raw.read(len(BLOCK)) == BLOCK
                note()

    def upload(note: Callable[[], None]) -> None:
        digest = hashlib.sha256()

        def blocks() -> Iterator[bytes]:
            for _ in range(mib):
                digest.update(BLOCK)
                yield BLOCK
                note()
        assert port.request("PUT", data=blocks()).json()["sha256"] == digest.hexdigest()

    def echo(note: Callable[[], None]) -> None:
        def send(client: socket.socket) -> None:
            for _ in range(mib):
                client.sendall(BLOCK)

        with socket.create_connection(forward.address) as client, client.makefile("rb") as reader:
            threading.Thread(target=send, args=(client,)).start()
            reader.readline()
            for _ in range(mib):
                assert reader.read(len(BLOCK)) == BLOCK
                note()

    named = {processes.read(pid, "comm").strip(): pid
             for pid in processes.descendants(processes.supervisor(server, session))[::-1]}
    pids = {"server": server.process.pid, "worker": named["deskbox-worker"],
            "guest agent": named["deskbox-guest"]}
    print(f"Resident MiB over {mib} MiB: after the first / after the last / at most")
    watch("download", pids, download)
    watch("upload", pids, upload)
    with forwarding(session, ECHO) as forward:
        watch("forward", {**pids, "command": forward.pid}, echo)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=5000, choices=range(1, 15001),
                        metavar="1..15000")
    parser.add_argument("--mib", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        server = Server(pathlib.Path(folder), "--isolation", "container")
        try:
            session = server.admin.create()
            session.call("wait", until="settled")
            serve(session, HTTP)
            port = Port(session, HTTP)
            compare(session, port, options.requests)
            watch_memory(server, session, port, options.mib)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
