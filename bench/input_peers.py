"""The clients of the input baselines, which run in the guest: `input_peers.py FUNCTION ARGUMENTS`
prints a function's result. The arguments are a list, and both are JSON."""

import json
import resource
import subprocess
import sys
import time

from lean_client import Client

Steps = list[tuple[float, float]]  # the seconds and the CPU seconds of each


class Resident:
    def __init__(self, port: int) -> None:
        self.client = Client("127.0.0.1", port)
        self.cpu_ns = 0
        self.post("/")

    def post(self, path: str) -> tuple[float, float]:
        start = time.perf_counter()
        self.client.post(path)
        seconds = time.perf_counter() - start
        before, self.cpu_ns = self.cpu_ns, self.client.number(b"Cpu-Ns")
        return seconds, (self.cpu_ns - before) / 1e9


def click_resident(points: list[list[int]], pause_s: float, port: int) -> Steps:
    resident, steps = Resident(port), []
    for x, y in points:
        time.sleep(pause_s)
        steps.append(resident.post(f"/click/{x}/{y}"))
    return steps


def click_xdotool(points: list[list[int]], pause_s: float) -> Steps:
    steps = []
    for x, y in points:
        time.sleep(pause_s)
        cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run(["xdotool", "mousemove", str(x), str(y), "click", "--delay", "0", "1"],
                       check=True)
        seconds = time.perf_counter() - start
        steps.append((seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu))
    return steps


def type_resident(text_hex: str, port: int) -> tuple[float, float]:
    """When it began, by the guest's wall clock, and the CPU seconds."""
    resident = Resident(port)
    return time.time(), resident.post(f"/type/{text_hex}")[1]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
