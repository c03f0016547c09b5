"""Replays: what is recorded, and reading, verifying, exporting and removing it."""

import base64
import hashlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import types

import pytest
from harness import replay_reader
from harness.disk import restarted_on_small_disk
from harness.server import DESKBOX, ROOT, decode, refused, wait_until
from harness.sites import Site

FIXTURE = ROOT / "tests/fixtures/replays-1"
HOSTILE = "</script><script>document.title='owned'</script><img src=//leak.test/>"
PAGE = """<title>Quarterly ledger</title><h1>Remittance advice</h1>
<input autofocus style="caret-color: transparent">
<div style="height: 200px; background: linear-gradient(37deg, teal, orange, navy)"></div>
""" + "".join(f"<p>Line {n} of the ledger: {n ** 5}</p>" for n in range(200))


def replay_path(session):
    return f"/v1/replays/{session.id}"


def fetch(client, path, **query):
    return client.checked("GET", path, params=query).content


def state_of(server, session):
    return server.admin.get(replay_path(session))["state"]


def found(client, **query):
    return {replay["id"]: replay for replay in client.items("/v1/replays", **query)}


def verify(path, keys):
    """Runs with no server to talk to."""
    return subprocess.run([DESKBOX, "replay", "verify", path, "--key", keys], text=True,
                          capture_output=True, env={"DESKBOX_URL": "http://127.0.0.1:1"})


def save(server, replay_id, folder):
    file, keys = folder / f"{replay_id}.replay", folder / "keys.pem"
    assert server.command("replay", "download", replay_id, "--output", file).returncode == 0
    keys.write_text(server.command("replay", "keys").stdout)
    return file, keys


@pytest.fixture(scope="module")
def recorded(server, site_authority):
    """One finished session, with the screenshots that its agent received."""
    site = Site(site_authority, "ledger.test", {"/": PAGE})
    session = server.admin.create(labels={"job": "remittance"})
    try:
        session.call("navigate", url=site.url())
        session.call("type", text="marzipan", observe=True)
        shots = [session.call("screenshot")]
        session.call("scroll", x=600, y=500, dy=2, observe=True)
        shots += [session.call("screenshot", **options) for options in (
            {}, {"region": [500, 400, 301, 201], "max_edge": 150, "cursor": True},
            {"format": "jpeg", "quality": 60})]
        session.call("exec", argv=["sh", "-c", "echo $0; echo zeppe'lin'", HOSTILE])
        wait_until(lambda: session.id in found(server.auditor, q="remittance advice"))
        while_running = server.auditor.get(replay_path(session))
    finally:
        server.admin.delete(session.path)
        site.close()
    wait_until(lambda: state_of(server, session) == "sealed")
    return types.SimpleNamespace(
        id=session.id, path=replay_path(session), shots=shots, while_running=while_running,
        events=server.events(session))


def test_calls_are_recorded_in_order_with_their_actor(recorded):
    events = recorded.events
    assert recorded.while_running["state"] == "recording"
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["type"], events[-1]["type"]) == ("session.started", "session.ended")

    typed = next(event for event in events if event["data"].get("method") == "type")
    assert (typed["type"], typed["data"]["params"]["text"]) == ("call", "marzipan")
    assert typed["actor"]["role"] == "agent"
    assert any(event["data"].get("call") == typed["seq"] for event in events[typed["seq"]:])


def test_a_frame_is_what_the_agent_saw(server, recorded):
    assert decode(recorded.shots[0]) != decode(recorded.shots[1])
    for shot in recorded.shots:
        delivered = base64.b64decode(shot["image"])
        event = recorded.events[shot["seq"] - 1]
        assert event["data"]["sha256"] == hashlib.sha256(delivered).hexdigest()
        frame = fetch(server.auditor, f"{recorded.path}/frame", seq=shot["seq"],
                      format=shot["format"])
        assert decode(frame) == decode(delivered)

    cropped = recorded.shots[2]["seq"]
    whole = fetch(server.auditor, f"{recorded.path}/frame", seq=cropped, full="true")
    assert decode(whole).size == (1280, 800)
    last_ms = server.auditor.items(f"{recorded.path}/frames", limit=3)[-1]
    assert decode(fetch(server.auditor, f"{recorded.path}/frame", at_ms=last_ms)) == decode(
        fetch(server.auditor, f"{recorded.path}/frame", seq=len(recorded.events)))


def test_the_format_page_is_enough_to_read_the_file(server, recorded):
    keys = [key["pem"] for key in server.auditor.items("/v1/replay-keys")]
    records = replay_reader.read(fetch(server.auditor, f"{recorded.path}/file"), keys)
    events = [record for record in records if record.kind == replay_reader.EVENT]
    assert [record.event["data"] for record in events] == [e["data"] for e in recorded.events]

    screen, shot = replay_reader.Screen(), recorded.shots[1]
    for record in records[:records.index(events[shot["seq"] - 1])]:
        screen.apply(record)
    assert bytes(screen.pixels) == decode(shot).tobytes()


def test_verify_tells_the_verdicts_apart_offline(server, recorded, tmp_path):
    file, keys = save(server, recorded.id, tmp_path)
    assert verify(file, keys).returncode == 0
    assert server.auditor.get(f"{recorded.path}/verify")["verdict"] == "intact"
    assert verify(file, FIXTURE / "public.pem").returncode == 4
    assert verify(file, file).returncode == 1

    data = bytearray(file.read_bytes())
    records = replay_reader.read(bytes(data), [fetch(server.auditor, "/v1/replay-key").decode()])
    file.write_bytes(data[:records[-1].offset])
    assert verify(file, keys).returncode == 3
    data[records[5].end - 1] ^= 1
    file.write_bytes(data)
    altered = verify(file, keys)
    assert altered.returncode == 4
    assert f"record 5 at byte {records[5].offset}" in altered.stdout


def test_search_leads_to_the_moment(server, recorded):
    for words, type in [("MARZIPAN", "call"), ("quarterly ledger", "page.navigated"),
                        ("ledger.test", "call"), ('"remittance advice"', "page.text")]:
        assert type in [hit["type"] for hit in found(server.auditor, q=words)[recorded.id]["hits"]]
    hit = found(server.auditor, q="zeppelin", label="job=remittance", actor="agent")[recorded.id]
    assert "zeppelin" in hit["hits"][0]["snippet"]
    assert "zeppelin" in json.dumps(recorded.events[hit["hits"][0]["seq"] - 1])

    today = recorded.events[0]["time"][:10]
    assert recorded.id in found(server.auditor, **{"from": today, "to": today})
    for query in [{"label": "job=other"}, {"actor": "nobody"}, {"to": "2020-01-01"},
                  {"q": 'marzipan" OR (* NEAR'}, {"q": "'; DROP TABLE replays; --"}]:
        assert recorded.id not in found(server.auditor, **query)
    assert recorded.id in server.command("replay", "search", "marzipan").stdout


def test_only_the_projects_auditors_read(server, recorded):
    stranger = server.admin.mint("admin", project="elsewhere", subject="stranger")
    assert recorded.id not in found(stranger, q="marzipan")
    assert stranger.request("GET", "/v1/replays?project=default").status_code == 403
    for route in ["", "/events", "/frames", "/frame?seq=1", "/file", "/verify",
                  "/export?format=jsonl"]:
        assert stranger.request("GET", recorded.path + route).status_code == 404
        assert server.operator.request("GET", recorded.path + route).status_code == 403
    assert stranger.request("DELETE", recorded.path).status_code == 404
    assert server.auditor.request("DELETE", recorded.path).status_code == 403
    with refused("forbidden", "first admin"):
        stranger.post("/v1/replay-keys")


@pytest.mark.parametrize("route, code, saying", [
    ("/frame", "bad_request", "seq or at_ms"),
    ("/frame?seq=-1", "bad_request", "seq"),
    ("/frame?seq=99999999999", "not_found", "no event"),
    ("/frame?at_ms=999999&format=gif", "bad_request", "format"),
    ("/events?type=call,,", "bad_request", "type"),
    ("/export?format=avi", "bad_request", "html, mp4, jsonl or tar"),
    ("x", "not_found", "no replay"),
])
def test_bad_requests_name_their_cause(server, recorded, route, code, saying):
    with refused(code, saying):
        server.auditor.get(recorded.path + route)


def test_the_trajectory_holds_the_delivered_screenshots(server, recorded):
    text = fetch(server.auditor, f"{recorded.path}/export", format="jsonl")
    head, *events = map(json.loads, text.splitlines())
    assert (head["replay"]["id"], head["verification"]["verdict"]) == (recorded.id, "intact")
    assert [event["data"] for event in events] == [event["data"] for event in recorded.events]
    for shot in recorded.shots:
        event = events[shot["seq"] - 1]
        assert event["image"] == shot["image"]
        image = base64.b64decode(event["image"])
        assert hashlib.sha256(image).hexdigest() == event["data"]["sha256"]


def test_the_page_plays_alone_and_keeps_text_as_text(server, recorded, tmp_path):
    file, shot = tmp_path / "replay.html", recorded.shots[1]
    file.write_bytes(fetch(server.auditor, f"{recorded.path}/export", format="html"))
    shown = json.loads(subprocess.check_output(
        ["node", ROOT / "tests/node/replay_export.js", file, str(shot["seq"])], timeout=120))
    assert shown["problems"] == []
    assert shown["title"] == f"Replay {recorded.id}"
    assert HOSTILE in shown["events"]
    assert shown["detail"]["seq"] == shot["seq"]
    assert decode(shown) == decode(shot)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_the_video_lasts_as_long_as_the_session(server, recorded, tmp_path):
    file = tmp_path / "replay.mp4"
    server.command("replay", "export", recorded.id, "--format", "mp4", "--output", file, check=True)
    stream, = json.loads(subprocess.check_output(
        ["ffprobe", "-v", "error", "-show_streams", "-of", "json", file]))["streams"]
    assert (stream["codec_name"], stream["width"], stream["height"]) == ("h264", 1280, 800)
    duration_ms = server.auditor.get(recorded.path)["duration_ms"]
    assert float(stream["duration"]) == pytest.approx(duration_ms / 1000, abs=1)


def test_hold_erasure_rotation_and_deletion_leave_a_record(start_server, tmp_path):
    server = start_server()
    session = server.admin.create()
    session.run("true zyxwvutsrq")
    path, clerk = replay_path(session), server.admin.mint("admin", subject="clerk")
    with refused("wrong_state", "still running"):
        clerk.delete(path)
    server.admin.delete(session.path)
    hit, = found(clerk, q="zyxwvutsrq")[session.id]["hits"]

    def replay(*arguments):
        return server.command("replay", *arguments, token=clerk.token)

    assert replay("hold", session.id, "--reason", "case 7").returncode == 0
    assert "legal hold" in replay("delete", session.id).stderr
    assert "legal hold" in replay("erase", session.id, hit["seq"]).stderr
    assert replay("retention", "--max-bytes", 1).returncode == 0
    assert server.command("replay", "reindex").returncode == 0
    assert clerk.get(path)["hold"]["reason"] == "case 7"
    assert replay("retention", "--max-bytes", 0).returncode == 0
    assert replay("release", session.id).returncode == 0

    assert server.command("replay", "rotate-key").returncode == 0
    assert replay("erase", session.id, hit["seq"], "--reason", "personal data").returncode == 0
    events = server.events(session)
    assert events[hit["seq"] - 1]["erased"] and events[-1]["actor"]["subject"] == "clerk"
    assert not [file for file in server.data.rglob("*")
                if file.is_file() and b"xwvutsrq" in file.read_bytes()]
    file, keys = save(server, session.id, tmp_path)
    assert keys.read_text().count("BEGIN PUBLIC KEY") == 2
    assert verify(file, keys).returncode == 0

    clerk.put("/v1/replay-retention", {"max_bytes": 1})
    assert found(clerk) == {}
    assert not list(server.data.rglob(f"{session.id}*"))
    assert [(entry["type"], entry["actor"]["subject"])
            for entry in server.auditor.items("/v1/replay-log", replay=session.id)] == [
        ("replay.held", "clerk"), ("replay.released", "clerk"), ("replay.erased", "clerk"),
        ("replay.deleted", "retention")]


def test_the_timeline_says_what_was_done_and_who_allowed_it(server, new_session, sites):
    session, site = new_session(policy="offline"), sites.add("refused.test")
    session.write("/home/user/sent.txt", b"by hash")
    session.read("/home/user/sent.txt")
    session.call("exec", argv=["curl", site.url()])
    session.call("gemini", name="click_at", args={"x": 500, "y": 500, "intent": "Open the menu"})
    operated = session.using(server.operator)
    operated.call("takeover")
    operated.call("handback", note="all yours")
    server.admin.put(f"{session.path}/policy", {"confirm": ["exec"]})
    with session.control() as control:
        waiting = control.send("exec", command="true")
        server.decide(server.pending(session)[0], "allow")
        control.result(waiting)

    def told(type, text):
        return [event["actor"] for event in server.events(session, type)
                if text in json.dumps(event["data"])]

    assert len(told(None, hashlib.sha256(b"by hash").hexdigest())) == 2
    assert told("egress.denied", "refused.test") and told("call", "Open the menu")
    assert [actor["subject"] for actor in told("control.handback", "all yours")] == ["operator"]
    assert [actor["subject"] for actor in told("approval.decided", "allowed")] == ["operator"]
    assert [actor["role"] for actor in told("policy.changed", "confirm")] == ["admin"]


def writer_of(server, session):
    """The process that has locked the session's replay."""
    inode = (server.data / "replays" / f"{session.id}.replay").stat().st_ino
    locks = map(str.split, pathlib.Path("/proc/locks").read_text().splitlines())
    pid, = [int(lock[4]) for lock in locks if lock[1] == "FLOCK" and lock[5].endswith(f":{inode}")]
    return pid


def test_a_killed_workers_replay_is_recovered_and_marked(server, tmp_path):
    session = server.admin.create()
    session.run("echo acknowledged")
    os.kill(writer_of(server, session), signal.SIGKILL)
    wait_until(lambda: state_of(server, session) == "recovered")
    events = server.events(session)
    assert "acknowledged" in json.dumps([event for event in events if event["type"] == "result"])
    assert events[-1]["type"] == "replay.recovered"
    assert verify(*save(server, session.id, tmp_path)).returncode == 5


@pytest.fixture
def cramped(start_server):
    """A server whose replays are on a small disk of their own."""
    server = start_server()
    with restarted_on_small_disk(server, server.data / "replays", 16):
        yield server


def test_on_a_full_disk_actions_are_refused_and_not_lost(cramped):
    session = cramped.admin.create()
    assert session.id in found(cramped.auditor)  # the index, too, needs room to take it in
    ballast = cramped.data / "replays/ballast"
    with pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(16 << 20))

    done = []
    with refused("recording_failed", "No space"):
        for number in range(40):
            session.run(f"echo {number} >> /tmp/done", stdin=os.urandom(20000).hex())
            done.append(str(number))
    assert session.id in found(cramped.auditor)

    ballast.unlink()
    assert session.run("touch /tmp/done; cat /tmp/done").split() == done
    cramped.admin.delete(session.path)
    assert cramped.auditor.get(f"{replay_path(session)}/verify")["verdict"] == "intact"
    commands = [event["data"]["params"]["command"] for event in cramped.events(session, "call")]
    assert [command.split()[1] for command in commands[:-1]] == done
