"""A snapshot through the command line, a backup and a restore. It copies gigabytes, so it is kept
out of the quick suite."""

import json
import shutil
import tarfile

from harness.server import wait_until


def test_a_restored_snapshot_resumes(start_server, tmp_path):
    server = start_server("--isolation", "emulated", "--pool", "0")

    def run(*arguments):
        result = server.command(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    session = server.admin.create()
    session.run("echo on disk >note; echo in memory >/dev/shm/note")
    [child] = json.loads(run("session", "fork", session.id, "--json"))["items"]
    assert run("session", "exec", child["id"], "cat note") == "on disk\n"
    snapshot = json.loads(run("session", "snapshot", session.id, "--name", "kept", "--json"))["id"]
    run("session", "reset", session.id)
    assert session.run("cat note || echo gone") == "gone\n"
    server.stop()

    run("backup", "create", tmp_path / "backup", "--data-dir", server.data)
    shutil.rmtree(server.data)
    run("backup", "restore", tmp_path / "backup", "--data-dir", server.data)
    shutil.rmtree(tmp_path / "backup")
    server.start()

    assert "kept" in run("snapshot", "list")
    resumed = server.admin.create(snapshot=snapshot)
    assert resumed.run("cat note /dev/shm/note") == "on disk\nin memory\n"
    run("snapshot", "files", snapshot, "--output", tmp_path / "home.tar")
    with tarfile.open(tmp_path / "home.tar") as home:
        assert any(name.endswith("note") for name in home.getnames())
    server.admin.delete(resumed.path)
    run("snapshot", "delete", snapshot)
    wait_until(lambda: not (server.data / "snapshots" / snapshot).exists())
