"""Steps on the real applications of tests/apps: whether a picture that is called settled is final,
and how long it takes, beside a fixed sleep. docs/performance.md gives the method."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import itertools
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import Any

from report import Report, Sample, Table, Target, times
from rig import BENCH, Rig, progress

# rig.py has put tests/ on the path.
from apps.gitea import Gitea
from apps.portal import Portal
from apps.test_tasks import APPLICATIONS
from film import Film, differs
from harness.agent import VENDORS, Agent
from harness.server import decode
from harness.sites import Sites

STEPS = 1000
SESSIONS = 4
LOADS = {"Idle": 0, "Both cores busy": 2}  # with the number of processes that only spin
CHECK_S = 2
SLEEPS_S = (0.5, 2)
STALE_FOLDER = BENCH.parent / "build" / "stale"


@dataclasses.dataclass
class Step:
    name: str
    settled: bool
    stale: bool
    seconds: float  # from the last input to the reply
    since_paint: float | None  # from the last paint to the reply, if the last input led to one
    stale_after_sleep: list[bool]


def picture_of(result: Any) -> Any:
    block = result["results"][-1]
    if "output" in block:
        return decode({"image": block["output"]["image_url"].partition(",")[2]})
    return decode({"image": next(part["source"]["data"] for part in block["content"]
                                 if part["type"] == "image")})


class WatchedAgent(Agent):
    def __init__(self, session: Any, vendor: str, film: Film, name: str, steps: list[Step]) -> None:
        super().__init__(session, vendor)
        self.film, self.name, self.measured = film, name, steps

    def step(self, label: str, request: Any) -> Any:
        self.film.rewind()
        result = super().step(label, request)
        replied = time.monotonic()
        time.sleep(CHECK_S)
        if "error" in result:
            return result
        acted, painted = self.film.acted, self.film.last_paint(before=replied)
        picture, final = picture_of(result), self.film.at(replied + CHECK_S)
        stale = result["settled"] and differs(picture, final)
        self.measured.append(Step(
            f"{self.name.split()[0]}: {label}", result["settled"], stale, replied - acted,
            replied - painted if painted > acted else None,
            [differs(self.film.at(acted + sleep), final) for sleep in SLEEPS_S]))
        if stale or not result["settled"]:
            progress(f"{self.name}, {label}: {'stale' if stale else result['waiting_for']}")
        if stale:
            STALE_FOLDER.mkdir(parents=True, exist_ok=True)
            for ending, image in ("settled", picture), ("later", final):
                image.save(STALE_FOLDER / f"{self.name} {len(self.steps)} {label} {ending}.png")
        return result


@contextlib.contextmanager
def cores_busy(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen(["sha1sum", "/dev/zero"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def run_tasks(rig: Rig, tasks: Iterator[Any], wanted: int) -> tuple[list[Step], list[bool]]:
    """The steps, and whether each task ended with the right data in its application."""
    steps: list[Step] = []
    passed: list[bool] = []
    lock = threading.Lock()

    def work() -> None:
        # A task that fails at once adds no step, so the number of tasks is bounded too.
        while len(steps) < wanted and len(passed) < wanted:
            with lock:
                number, (vendor, (application, task)) = next(tasks)
            name = f"{application.NAME} {task.__name__} {number}"
            session = rig.server.admin.create()
            try:
                with Film(session) as film:
                    task(WatchedAgent(session, vendor, film, name, steps), application,
                         f"agent{number}")
                passed.append(True)
            except AssertionError as error:
                progress(f"{name} failed: {str(error)[:300]}")
                passed.append(False)
            finally:
                rig.server.admin.delete(session.path)

    with concurrent.futures.ThreadPoolExecutor(SESSIONS) as pool:
        for worker in [pool.submit(work) for _ in range(SESSIONS)]:
            worker.result()
    return steps, passed


def rows_of(load: str, steps: list[Step], passed: list[bool]) -> list[list[str]]:
    lags = [Sample(step.since_paint) for step in steps if step.since_paint is not None]
    rows = [[load, "Deskbox", f"{len(steps):,}", str(sum(step.stale for step in steps)),
             str(sum(not step.settled for step in steps)),
             times([Sample(step.seconds) for step in steps]), times(lags),
             f"{passed.count(False)} of {len(passed)}"]]
    return rows + [[load, f"Sleep {sleep} s", f"{len(steps):,}",
                    str(sum(step.stale_after_sleep[index] for step in steps)), "-",
                    f"{1000 * sleep:,.0f}", "-", "-"] for index, sleep in enumerate(SLEEPS_S)]


def measure(rig: Rig) -> Report:
    rows, failed, lags = [], [], []
    stale: list[collections.Counter[str]] = []
    with Sites(rig.authority) as sites, contextlib.ExitStack() as stack:
        running = {kind: stack.enter_context(kind(sites))
                   for kind in APPLICATIONS if kind is not Gitea}
        running[Gitea] = running[Portal].gitea
        every = [(running[kind], task) for kind, tasks in APPLICATIONS.items() for task in tasks]
        tasks = enumerate(itertools.cycle(itertools.product(VENDORS, every)))
        for load, spinners in LOADS.items():
            with cores_busy(spinners):
                steps, passed = run_tasks(rig, tasks, rig.steps(STEPS))
            rows += rows_of(load, steps, passed)
            progress(" | ".join(rows[-3]))
            stale.append(collections.Counter(step.name for step in steps if step.stale))
            failed.append(passed.count(False))
            lags.append(1000 * statistics.median(
                step.since_paint for step in steps if step.since_paint is not None))
    return Report("Stale pictures", [
        Target("Settled pictures that changed within 2 s", [each.total() for each in stale],
               "at most", 0, ""),
        Target("Tasks with a wrong result", failed, "at most", 0, ""),
        Target("A step's reply after its last paint, when idle", lags[:1], "at most", 50, " ms"),
    ], [
        Table("Times are in ms, as median / p99.",
              ["Host", "Way of waiting", "Steps", "Stale", "Not settled", "From the last input",
               "From the last paint", "Tasks failed"], rows),
        Table("Where Deskbox's picture was stale.", ["Step", *LOADS],
              [[name, *(str(each[name]) for each in stale)]
               for name in sorted(set().union(*stale))]),
    ])
