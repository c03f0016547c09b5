"""Quotas of projects, and admission by free memory."""

import os
import subprocess

import pytest
from harness.server import refused

NO_QUOTA = dict.fromkeys(["sessions", "memory_mib", "snapshots", "snapshot_bytes", "profiles",
                          "volumes", "volume_bytes"])


@pytest.fixture
def team(server, request):
    """The admin of a project of the test's own. `path` is its quota's."""
    project = request.node.name[-40:]
    team = server.admin.mint("admin", project=project)
    team.path = f"/v1/projects/{project}/quota"
    yield team
    for session in team.items("/v1/sessions", state="running"):
        team.delete(f"/v1/sessions/{session['id']}")


def test_sessions_memory_and_profiles(server, team):
    server.admin.put(team.path, {"sessions": 2, "memory_mib": 3072, "profiles": 1})
    first = team.create(profile="one")
    with refused("rate_limited", "quota of 3072 for memory_mib and uses 2048"):
        team.create()
    with refused("rate_limited", "quota of 1 for profiles and uses 1"):
        team.create(size="small", profile="two")
    team.create(size="small")
    with refused("rate_limited", "quota of 2 for sessions and uses 2"):
        team.create(size="small")
    assert team.get(team.path)["used"] == {
        "sessions": 2, "memory_mib": 3072, "snapshots": 0, "snapshot_bytes": 0, "profiles": 1,
        "volumes": 0, "volume_bytes": 0}
    assert server.admin.get("/v1/projects/unused/quota")["used"] == dict.fromkeys(NO_QUOTA, 0)

    team.delete(first.path)
    with refused("rate_limited", "for profiles"):
        team.create(profile="two")
    team.create(profile="one")


def test_only_the_first_admin_sets_a_quota(server, team):
    assert team.get(team.path)["quota"] == NO_QUOTA
    assert server.admin.put(team.path, {"sessions": 0})["quota"] == {**NO_QUOTA, "sessions": 0}
    for admin in team, team.mint("admin"), server.admin.mint("admin"):
        with refused("forbidden", "first admin token"):
            admin.put(team.path, {})
    with refused("forbidden", "other projects"):
        team.get("/v1/projects/default/quota")
    for document in {"sessions": -1}, {"sessions": "2"}, {"session": 2}:
        with refused("bad_request", "session"):
            server.admin.put(team.path, document)
    with refused("bad_request", "a-z"):
        server.admin.put("/v1/projects/No Such/quota", {})
    with refused("rate_limited", "quota of 0 for sessions"):
        team.mint("agent").create()
    assert server.admin.put(team.path, {"sessions": None})["quota"] == NO_QUOTA


@pytest.mark.slow
def test_snapshots_and_forks_emulated(vm_server):
    team, path = vm_server.admin.mint("admin", project="copies"), "/v1/projects/copies/quota"
    vm_server.admin.put(path, {"sessions": 2, "snapshots": 1, "snapshot_bytes": 1000})
    session = team.create().using(team)
    with refused("rate_limited", "quota of 2 for sessions"):
        session.call("fork", count=2)
    with refused("rate_limited", "quota of 1000 for snapshot_bytes"):
        session.call("snapshot")
    assert team.items("/v1/snapshots") == []

    vm_server.admin.put(path, {"snapshots": 1})
    snapshot = session.call("snapshot")
    with refused("rate_limited", "quota of 1 for snapshots"):
        session.call("snapshot")
    assert team.get(path)["used"]["snapshot_bytes"] == snapshot["bytes"]
    team.delete(session.path)
    team.delete(f"/v1/snapshots/{snapshot['id']}")


@pytest.mark.skipif(os.geteuid() != 0, reason="mocking /proc/meminfo takes root")
def test_a_host_that_is_short_of_memory_refuses(server):
    mock = server.data / "meminfo"
    mock.write_text("MemTotal: 16000000 kB\nMemAvailable: 307200 kB\n")
    inside = ["nsenter", "--mount", "--target", str(server.process.pid)]
    subprocess.run([*inside, "mount", "--bind", mock, "/proc/meminfo"], check=True)
    try:
        with refused("at_capacity", "the host can spare 44"):
            server.admin.create()
    finally:
        subprocess.run([*inside, "umount", "/proc/meminfo"], check=True)
