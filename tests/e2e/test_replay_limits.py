"""What is kept out of a replay, or taken out of it: a guest's floods, and erasures."""

import base64
import concurrent.futures
import json
import os
import signal
import subprocess

from harness import processes, replay_reader
from harness.server import ROOT, WAIT_S, refused, wait_until


def files_with(server, text):
    return [file.name for file in server.data.rglob("*")
            if file.is_file() and text.encode() in file.read_bytes()]


def end(server, session):
    server.admin.delete(session.path)
    return f"/v1/replays/{session.id}"


def test_erasure_reaches_what_the_database_repeats(start_server, sites):
    server = start_server()
    site = sites.add("bank.test", {"/": "<title>Qwxzvp statement</title>", "/pay": "paid"})
    session = server.admin.create(url=site.url(), policy={"egress": {"rules": [
        {"action": "ask", "host": "bank.test", "methods": ["POST"]},
        {"action": "allow", "host": "bank.test"}]}})
    with session.control() as control:
        call = control.send("exec", argv=["curl", "-d", "to=qwxzvp", site.url("/pay?qwxzvp")])
        approval, = server.pending(session)
        server.decide(approval, "allow", note="qwxzvp is known")
        assert control.result(call)["stdout"] == "paid"
    wait_until(lambda: "Qwxzvp" in json.dumps(session.describe()["page"]))
    path = end(server, session)
    assert any(name.startswith("deskbox.db") for name in files_with(server, "wxzvp"))

    for event in server.events(session):
        if "wxzvp" in json.dumps(event) or event["type"] == "session.ended":
            server.admin.post(f"{path}/erase", seq=event["seq"])
    assert files_with(server, "wxzvp") == []
    assert server.admin.get(session.path)["end_reason"] == "erased"
    left = server.auditor.get(f"/v1/approvals/{approval['id']}")
    assert (left["state"], left["decided_by"], left["erased"]) == ("allowed", "operator", True)
    server.stop(signal.SIGKILL)
    server.start()
    assert server.auditor.get(f"{path}/verify")["verdict"] == "intact"


def test_erased_frames_leave_the_file_and_its_exports(server, tmp_path):
    session = server.admin.create()
    shot = session.call("screenshot")
    path = end(server, session)
    at_ms = server.events(session, "screenshot")[0]["at_ms"]
    with refused("bad_request", "either seq"):
        server.admin.post(f"{path}/erase", seq=1, from_ms=0, to_ms=1)
    with refused("conflict", "ask for those") as caught:
        server.admin.post(f"{path}/erase", from_ms=at_ms, to_ms=at_ms)
    first, last = (word for word in caught[0].message.replace(";", "").split() if word.isdigit())
    assert int(first) <= at_ms <= int(last)
    # From the start, since earlier frames would stay.
    server.command("replay", "erase-frames", session.id, "--from-ms", 0, "--to-ms", last,
                   check=True)

    with refused("not_found", "erased"):
        server.auditor.get(f"{path}/frame", seq=shot["seq"])
    report = server.auditor.get(f"{path}/verify")
    assert (report["verdict"], report["erased_frames"]) == (
        "intact", server.auditor.get(path)["frames"])
    records = replay_reader.read(server.auditor.checked("GET", f"{path}/file").content,
                                 [key["pem"] for key in server.auditor.items("/v1/replay-keys")])
    assert {record.content for record in records
            if record.kind in (replay_reader.KEYFRAME, replay_reader.DELTA)} == {None}

    assert '"image"' not in server.auditor.checked(
        "GET", f"{path}/export?format=jsonl").text.split("\n", 1)[1]
    page = tmp_path / "replay.html"
    page.write_bytes(server.auditor.checked("GET", f"{path}/export?format=html").content)
    shown = json.loads(subprocess.check_output(
        ["node", ROOT / "tests/node/replay_export.js", page, str(shot["seq"])], timeout=120))
    assert shown["problems"] == [] and shown["label"] == "Erased"


def test_a_flood_is_cut_off_and_accounted_for(server):
    session = server.admin.create(policy="offline")
    terminal = session.client.socket(f"{session.path}/pty")
    # Each of these takes six bytes as JSON.
    terminal.send_binary(b"head -c 4000000 /dev/zero | tr '\\0' '\\1'; exit\n")
    received = 0
    while data := terminal.recv():
        received += data.count(1)
    terminal.shutdown()
    assert received == 4_000_000
    session.call("exec", argv=["curl", "http://afterwards.test/"])
    end(server, session)

    recorded = sum(event["data"]["text"].count("\1")
                   for event in server.events(session, "pty.output"))
    tallies = [event["data"] for event in server.events(session, "recording.omitted")]
    assert {tally["type"] for tally in tallies} == {"pty.output"}
    assert 2_700_000 < recorded < received
    assert 0 <= sum(tally["bytes"] for tally in tallies) // 6 - (received - recorded) < 10_000
    assert server.events(session, "egress.denied")
    assert session.id in [replay["id"] for replay in server.auditor.items(
        "/v1/replays", type="recording.*")]


def test_an_event_with_no_words_can_be_searched_for(server):
    session = server.admin.create()
    session.call("pause")
    session.call("resume")
    end(server, session)
    for type in ("session.paused", "session.resumed"):
        found = {replay["id"]: replay for replay in server.auditor.items("/v1/replays", type=type)}
        assert [hit["type"] for hit in found[session.id]["hits"]] == [type]
    with refused("bad_request", "one event type"):
        server.auditor.get("/v1/replays", type="call,result")


NOISE = """<canvas id=c width=600 height=500></canvas><script>
const context = c.getContext("2d"), image = context.createImageData(600, 500);
setInterval(() => {
  for (let at = 0; at < image.data.length; at += 60000)
    crypto.getRandomValues(image.data.subarray(at, at + 60000));
  context.putImageData(image, 0, 0);
}, 100);
</script>"""


def test_a_video_leaves_room_for_screenshots_and_its_export_streams(start_server, sites):
    server = start_server("--limit", "replay_bytes=24MiB")
    session = server.admin.create(url=sites.add("video.test", {"/": NOISE}).url())
    wait_until(lambda: {"interval_ms": None} in [
        event["data"] for event in server.events(session, "recording.slowed")])
    shots = [session.call("screenshot") for _ in range(3)]
    path = end(server, session)
    for shot in shots:
        frame = server.auditor.checked("GET", f"{path}/frame", params={"seq": shot["seq"]})
        assert frame.content == base64.b64decode(shot["image"])

    # A stopped encoder stands for a long export.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(server.auditor.checked, "GET", f"{path}/export?format=mp4",
                             stream=True)
        encoder = wait_until(lambda: writing_encoder(server))
        os.kill(encoder, signal.SIGSTOP)
        try:
            pieces = answer.result(WAIT_S).iter_content(None)
            first = next(pieces)
        finally:
            os.kill(encoder, signal.SIGCONT)
    assert b"ftyp" in first[:12] and len(b"".join(pieces)) > 100_000


def writing_encoder(server):
    return next((pid for pid in processes.children(server.process.pid)
                 if processes.read(pid, "comm") == "ffmpeg\n" and processes.io(pid, "wchar")), None)
