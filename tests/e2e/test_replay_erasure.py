"""Erasing a text from a replay: from its events, its pictures, the search and every export."""

import base64
import json
import re
import shutil
import subprocess

import PIL.Image
import pytest
from harness import replay_reader
from harness.server import decode, refused, wait_until

FIRST, SECOND = "Qzx7jvk wölk", "/Vurpqwz&91k"
SECRET = FIRST + SECOND
TELLTALE = re.compile("qzx7jvk|vurpqwz", re.IGNORECASE)
# The page is green until something is typed, and magenta for as long as it shows any of it.
FORM = """<meta charset=utf-8><body style="background: lime"><form action=/sent method=post>
<input name=pin autofocus oninput="document.body.style.background = 'magenta'"></form>"""
SENT = f"<meta charset=utf-8><body style='background: magenta'>Thank you, {SECRET.upper()}"


def colour(picture):
    red, green, blue = picture.getpixel((picture.width // 2, picture.height // 2))
    return {(0, 1, 0): "green", (1, 0, 1): "magenta", (0, 0, 0): "black"}.get(
        (red > 128, green > 128, blue > 128))


def fetch(server, path, **query):
    return server.admin.checked("GET", path, params=query).content


def colours_of_frames(server, path):
    answers = [server.admin.request("GET", f"{path}/frame", params={"at_ms": at, "max_edge": 64})
               for at in server.admin.items(f"{path}/frames")]
    assert {answer.status_code for answer in answers} <= {200, 404}
    return {colour(decode(answer.content)) for answer in answers if answer.ok}


def colours_of_video(server, path):
    data = subprocess.check_output(
        "ffmpeg -v error -i - -s 8x8 -vsync passthrough -pix_fmt rgb24 -f rawvideo -".split(),
        input=fetch(server, f"{path}/export", format="mp4"))
    return [colour(PIL.Image.frombytes("RGB", (8, 8), data[at:at + 192]))
            for at in range(0, len(data), 192)]


def colours_of_trajectory(server, path):
    lines = map(json.loads, fetch(server, f"{path}/export", format="jsonl").splitlines())
    return {colour(decode(line)) for line in lines if "image" in line}


def leak(server, sites):
    """A session that types the secret in two calls, posts it, and types it into a terminal."""
    site = sites.add("bank.test", {"/": FORM, "/sent": SENT})
    session = server.admin.create(width=640, height=480, policy={
        "egress": {"default": "allow", "rules": [
            {"host": "bank.test", "methods": ["POST"], "action": "ask"}]}})
    session.call("navigate", url=site.url())
    wait_until(lambda: colour(session.screenshot()) == "green")
    session.call("type", text=FIRST)
    wait_until(lambda: colour(session.screenshot()) == "magenta")
    session.call("batch", calls=[{"method": "type", "params": {"text": SECOND + "\n"}}])
    server.decide(*server.pending(session), "allow")
    wait_until(lambda: any("Thank you" in event["data"]["text"]
                           for event in server.events(session, "page.text")))
    session.run(f"echo {base64.b64encode(SECRET.encode()).decode()} | base64 -d")
    terminal = session.client.socket(f"{session.path}/pty")
    for piece in (f"echo '{FIRST}", f"{SECOND}' do''ne\n"):
        terminal.send_binary(piece.encode())
    wait_until(lambda: " done" in "".join(
        event["data"]["text"] for event in server.events(session, "pty.output")))
    terminal.close()
    session.run("echo harmless")
    server.admin.delete(session.path)
    return session


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_an_erased_text_is_nowhere(server, sites):
    session = leak(server, sites)
    path = f"/v1/replays/{session.id}"
    wait_until(lambda: server.admin.get(path)["state"] == "sealed")
    for colours in colours_of_frames, colours_of_video, colours_of_trajectory:
        assert {"green", "magenta"} <= set(colours(server, path))

    found = server.admin.post(f"{path}/find", text=SECRET)
    assert {event["type"] for event in found["events"]} >= {
        "call", "result", "page.text", "approval.requested", "pty.input", "pty.output"}
    assert found["events"][0]["part"] and found["screen"][0]["cause"] == "input"
    with refused("forbidden"):
        server.auditor.post(f"{path}/find", text=SECRET)
    with refused("bad_request", "the reason holds the text"):
        server.admin.post(f"{path}/erase", text=SECRET, reason=f"It was {SECRET}")
    erased = server.command("replay", "erase-text", session.id, "-", "--reason", "A PIN", "--json",
                            input=SECRET + "\n", check=True)
    assert json.loads(erased.stdout) == found

    for colours in colours_of_frames, colours_of_video, colours_of_trajectory:
        left = set(colours(server, path))
        assert "green" in left and "magenta" not in left
    assert colours_of_video(server, path)[-1] == "black"
    assert server.admin.post(f"{path}/find", text=SECRET) == {
        "events": [], "screen": [], "remains": []}
    assert [len(server.auditor.items("/v1/replays", q=word))
            for word in ("qzx7jvk", "vurpqwz", "harmless")] == [0, 0, 1]
    trajectory = map(json.loads, fetch(server, f"{path}/export", format="jsonl").splitlines())
    for event in [*trajectory, *server.events(session)]:
        assert not TELLTALE.search(json.dumps(event.get("data"))), event

    # The file, read by a program that shares no code with the server.
    keys = [key["pem"] for key in server.admin.items("/v1/replay-keys")]
    records = replay_reader.read(fetch(server, f"{path}/file"), keys)
    start = found["screen"][0]["from_ms"] + records[0].time_ms
    assert not [record for record in records if record.content and record.time_ms >= start
                and record.kind in (replay_reader.KEYFRAME, replay_reader.DELTA)]
    assert server.admin.get(f"{path}/verify")["verdict"] == "intact"
    entry, = server.auditor.items("/v1/replay-log", replay=session.id)
    assert (entry["type"], entry["data"]["reason"]) == ("replay.text_erased", "A PIN")
    for file in [server.log, *server.data.glob("deskbox.db*"), *server.data.glob("replays/*")]:
        assert not [word for word in (b"zx7jvk", b"urpqwz") if word in file.read_bytes()], file


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("stays_private", [True, False])
def test_the_video_is_black_during_a_private_takeover(server, sites, stays_private):
    session = server.admin.create(width=640, height=480)
    session.call("navigate", url=sites.add("bank.test", {"/": FORM}).url())
    wait_until(lambda: colour(session.screenshot()) == "green")
    session.using(server.operator).call("takeover", private=True)
    session.using(server.operator).call("takeover", private=stays_private)
    session.using(server.operator).call("wait", ms=500)
    server.admin.delete(session.path)
    colours = colours_of_video(server, f"/v1/replays/{session.id}")
    assert "green" in colours and colours[-1] == ("black" if stays_private else "green")
