"""Setting limits: --limit, its shorthands and the configuration file."""

import json
import subprocess

import pytest
from harness.server import DESKBOX


def check(*flags):
    return subprocess.run([DESKBOX, "serve", "--check", *map(str, flags)], text=True,
                          capture_output=True, timeout=60)


def test_the_command_line_wins_over_the_file_limit_by_limit(start_server, tmp_path):
    file = tmp_path / "deskbox.json"
    file.write_text(json.dumps({"max_queued": 9, "disk_mib": 300, "limit": {
        "# why": "a note", "sessions": 5, "viewers": "4", "execs": 3, "file_bytes": "3 MiB"}}))
    server = start_server("--config", file, "--max-sessions", 6, "--limit", "sessions_queued=7",
                          "--limit=Viewers=2", "--limit", "session-ttl-s=1000")
    assert server.admin.get("/v1/info")["limits"].items() >= {
        "sessions": 6, "sessions_queued": 7, "viewers": 2, "execs": 3, "file_bytes": 3 * 2**20,
        "session_disk_bytes": 300 * 2**20, "session_ttl_s": 1000, "session_default_ttl_s": 1000,
        "session_default_idle_s": 900}.items()


@pytest.mark.parametrize("flags, saying", [
    ("--limit viewer=2", 'no limit "viewer"; did you mean viewers?'),
    ("--limit zzzzzzzz=2", '"deskbox help limits" lists them'),
    ("--limit viewers", "--limit needs NAME=VALUE"),
    ("--limit viewers=", "viewers takes a whole number"),
    ("--limit viewers=-1", "viewers takes a whole number"),
    ("--limit viewers=2KiB", "viewers takes a whole number"),
    ("--limit file_bytes=1MB", "of bytes, KiB, MiB or GiB"),
    ("--limit file_bytes=17179869185GiB", "of bytes, KiB, MiB or GiB"),
    ("--limit execs=0", "execs must be from 1 to 16, not 0"),
    ("--limit file_bytes=2049MiB", "file_bytes must be from 1 to 2GiB, not 2049MiB"),
    ("--disk-mib 255", "session_disk_bytes must be from 256MiB to 256GiB, not 255MiB"),
    ("--limit session_disk_bytes=300000000", "whole number of MiB"),
    ("--limit list_items=5 --limit list_default_items=6", "to 5, which is list_items, not 6"),
    ("--limit socket_dead_s=20", "socket_ping_s (20) must be less than socket_dead_s (20)"),
    ("--limit sessions=2 --max-sessions 3", "sessions is set twice"),
])
def test_a_bad_limit_is_named(flags, saying):
    checked = check(*flags.split())
    assert checked.returncode == 2 and saying in checked.stderr, checked.stderr


@pytest.mark.parametrize("options, saying", [
    ({"limits": {}}, "did you mean limit?"),
    ({"limit": ["viewers=2"]}, "limit must be of type object"),
    ({"limit": {"viewer": 2}}, "did you mean viewers?"),
    ({"limit": {"viewers": 2.5}}, 'a whole number, not "2.5"'),
    ({"limit": {"execs": 17}}, "from 1 to 16, not 17"),
])
def test_a_bad_limit_in_the_file_is_named_with_the_file(tmp_path, options, saying):
    file = tmp_path / "deskbox.json"
    file.write_text(json.dumps(options))
    checked = check("--config", file)
    assert checked.returncode == 2 and saying in checked.stderr and str(file) in checked.stderr


@pytest.mark.slow
def test_every_range_is_the_one_that_the_reference_gives(server):
    table = server.admin.get("/openapi.json")["x-limits"]
    for end in ("minimum", "maximum"):
        checked = check(*(f"--limit={name}={limit[end]}" for name, limit in table.items()))
        assert checked.returncode == 0, checked.stderr
    for name, limit in table.items():
        assert f"limit {name} must be" in check(f"--limit={name}={limit['maximum'] + 1}").stderr
