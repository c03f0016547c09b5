"""Pruning, on a cache of made-up entries."""

import fcntl
import os
import subprocess
import time

from harness.server import ROOT

HOUR = 3600


def add(cache, name, idle_s):
    used = cache / "entries" / name / "used"
    used.parent.mkdir(parents=True)
    used.touch()
    os.utime(used, (time.time() - idle_s,) * 2)
    return used


def prune(cache, *flags):
    subprocess.run([ROOT / "guest-desktop/image/prune", cache, *flags], check=True, timeout=60)
    return sorted(path.name for path in (cache / "entries").iterdir() if path.is_dir())


def test_the_oldest_go_unless_they_are_recent_or_in_use(tmp_path):
    templates = [add(tmp_path, f"template-{age}", age * HOUR) for age in range(1, 7)]
    for minutes in range(3):
        add(tmp_path, f"kernel-{minutes}", minutes * 60)
    add(tmp_path, "debian-0", 1000 * HOUR)

    with templates[-1].open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        assert prune(tmp_path) == ["debian-0", "kernel-0", "kernel-1", "kernel-2", "template-1",
                                   "template-2", "template-3", "template-6"]
        assert prune(tmp_path, "--all") == ["template-6"]


def test_only_abandoned_builds_are_removed(tmp_path):
    add(tmp_path, "agent-abandoned.partial", 0)
    add(tmp_path, "agent-running.partial", 0)
    with (tmp_path / "entries/agent-running.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert prune(tmp_path, "--all") == ["agent-running.partial"]


def test_only_abandoned_drafts_of_recipes_are_removed(tmp_path):
    (tmp_path / "entries").mkdir()
    recipes = tmp_path / "recipes"
    for name in ".draft-abandoned", ".draft-running", "stored":
        (recipes / name / "base").mkdir(parents=True)
        os.utime(recipes / name, (time.time() - HOUR,) * 2)
    held = os.open(recipes / ".draft-running", os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)
    prune(tmp_path)
    os.close(held)
    assert sorted(path.name for path in recipes.iterdir()) == [".draft-running", "stored"]


def test_cleaning_takes_the_compilers_cache_unless_it_is_in_use(tmp_path):
    (tmp_path / "entries/ccache").mkdir(parents=True)
    assert prune(tmp_path) == ["ccache"]
    add(tmp_path, "program-running.partial", 0)
    with (tmp_path / "entries/program-running.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert prune(tmp_path, "--all") == ["ccache", "program-running.partial"]
    assert prune(tmp_path, "--all") == []
