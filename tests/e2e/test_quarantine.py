"""Held downloads that outlast their session."""

import json
import signal

import pytest
from harness.server import refused, wait_until
from harness.sites import Response

SCRIPT = b"#!/bin/sh\necho harmless\n"


@pytest.fixture
def hold(sites):
    """Has the session download these files, and gives them."""
    site = sites.add("files.test", {"*": lambda at: Response(SCRIPT, attachment=at.path[1:])})

    def download(session, *names):
        for name in names:
            session.call("navigate", url=site.url(f"/{name}"))
            yield session.call("wait", until="download")["download"]
    return lambda *arguments: list(download(*arguments))


def files_of(server):
    return sorted(file.name for file in server.data.glob("quarantine/*/*"))


def states(server, session):
    return {each["name"]: each["state"] for each in session.using(server.operator).downloads()}


def test_it_can_be_fetched_or_rejected_until_its_replay_goes(start_server, hold, tmp_path):
    server = start_server()
    agent = server.admin.mint("agent")
    session = agent.create()
    gone, first, second = hold(session, "gone.sh", "first.sh", "second.sh")
    route = f"{session.path}/downloads/{first['id']}"
    server.operator.post(f"{session.path}/downloads/{gone['id']}/reject", note="Not ours")
    assert "Not ours" in json.dumps(session.call("cursor")["notices"])
    session.call("exec", command="true")
    server.admin.post(f"{session.path}/extend", ttl_s=2)
    server.stop(signal.SIGKILL)
    wait_until(lambda: (server.data / "sessions" / session.id / "outcome").stat().st_size)
    server.start()
    wait_until(lambda: server.admin.get(session.path)["ended_at"])

    assert [(each["name"], each["sha256"]) for each in server.operator.items("/v1/quarantine")] == [
        ("second.sh", second["sha256"]), ("first.sh", first["sha256"])]
    assert "first.sh" in server.command("session", "quarantine").stdout
    server.command("session", "fetch", session.id, first["id"], "--output", tmp_path / "copy",
                   check=True)
    assert (tmp_path / "copy").read_bytes() == SCRIPT
    with refused("forbidden"):
        agent.get(f"{route}/content")
    stranger = server.admin.mint("operator", project="elsewhere", subject="stranger")
    assert stranger.items("/v1/quarantine") == []
    with refused("not_found"):
        stranger.get(f"{route}/content")
    with refused("wrong_state", "no guest"):
        server.operator.post(f"{route}/release")

    server.admin.put(f"/v1/replays/{session.id}/hold", {})
    with refused("conflict", "legal hold"):
        server.operator.post(f"{route}/reject")
    server.admin.delete(f"/v1/replays/{session.id}/hold")
    server.operator.post(f"{route}/reject", note="Malware")
    server.stop()
    server.start()
    assert states(server, session) == {"first.sh": "rejected", "second.sh": "held"}
    assert files_of(server) == [second["id"]]
    assert [(entry["type"], entry["actor"]["subject"], entry["data"].get("reason"))
            for entry in server.auditor.items("/v1/replay-log") if "download" in entry["data"]] == [
        ("replay.download_read", "admin", None),
        ("replay.download_rejected", "operator", "Malware")]

    feed = server.operator.socket("/v1/events")
    server.admin.delete(f"/v1/replays/{session.id}")
    event = json.loads(feed.recv())
    feed.close()
    assert (event["type"], event["data"]["name"]) == ("download.removed", "second.sh")
    wait_until(lambda: files_of(server) == [])
    assert server.operator.items("/v1/quarantine") == []


def test_the_limits_remove_the_oldest_and_say_so(start_server, hold, sites, tmp_path):
    hook = sites.add("hook.test", {"/": ""})
    (tmp_path / "key").write_text("key")
    server = start_server("--limit", f"kept_downloads_bytes={len(SCRIPT)}", "--limit",
                          "kept_download_s=2", "--webhook", hook.url(), "--webhook-key",
                          tmp_path / "key")
    session = server.admin.create()
    hold(session, "older.sh", "newer.sh")
    server.admin.delete(session.path)
    for count, (name, limit) in enumerate([("older.sh", "kept_downloads_bytes"),
                                           ("newer.sh", "kept_download_s")], 1):
        data = hook.wait_for(where=lambda told: told.json["type"] == "download.removed",
                             count=count).json["data"]
        assert data["name"] == name and limit in data["reason"]
    server.stop()
    server.start()
    assert files_of(server) == []
    assert set(states(server, session).values()) == {"removed"}
    assert [entry["type"] for entry in server.auditor.items("/v1/replay-log")] == [
        "replay.download_removed"] * 2


@pytest.mark.parametrize("by", ["seq", "text"])
def test_erasing_its_event_erases_its_name_and_address(server, hold, by):
    session = server.admin.create()
    hold(session, "qwxzvp.sh", "other.sh")
    server.admin.delete(session.path)
    what = {"seq": server.events(session, "download.held")[0]["seq"], "text": "qwxzvp"}
    server.admin.post(f"/v1/replays/{session.id}/erase", **{by: what[by]})
    kept = session.using(server.operator).downloads()
    assert sorted((each["name"], each["state"]) for each in kept) == [
        ("erased", "held"), ("other.sh", "held")]
    assert "qwxzvp" not in json.dumps(kept)
    server.admin.delete(f"/v1/replays/{session.id}")
