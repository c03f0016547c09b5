"""The list of replays and the player."""

import hashlib
import json
import os
import shutil
import subprocess

import PIL.Image
import pytest
from harness.console import recorded
from harness.server import DESKBOX
from harness.sites import Response

SECRET = "hunter2-Zanzibar"
# Where the mock site's field has its first line, as in tests/node/console/player.js.
FIELD = (20, 100, 620, 160)
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def end(server, session):
    server.admin.delete(session.path)


def run_as_shown(command, folder):
    """Runs a command from the console in a shell that knows of no server."""
    return subprocess.run(command, shell=True, cwd=folder, text=True, capture_output=True,
                          env={"PATH": f"{os.path.dirname(DESKBOX)}:/usr/bin:/bin"}, timeout=60)


def fields_in(video):
    """For each picture of a video, what the field looks like: black, empty, text or other."""
    left, top, right, bottom = FIELD
    size = (right - left, bottom - top)
    pixels = subprocess.check_output(
        ["ffmpeg", "-v", "error", "-i", video, "-vf", f"crop={size[0]}:{size[1]}:{left}:{top}",
         "-vsync", "passthrough", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"], timeout=120)
    step, kinds = size[0] * size[1] * 3, []
    for start in range(0, len(pixels), step):
        red, _, blue = (band.histogram() for band in
                        PIL.Image.frombytes("RGB", size, pixels[start:start + step]).split())
        ink, is_yellow = sum(red[:100]), sum(blue[:100]) > step / 3 * 0.9 > sum(red[:100])
        kinds.append("black" if not any(red[8:] + blue[8:]) else
                     "other" if not is_yellow else "text" if ink > 200 else "empty")
    return kinds


@pytest.mark.slow
def test_search_play_and_keep_a_replay(flow, desk, server):
    session = desk()
    session.call("clipboard_set", text="quokka")
    session.call("clipboard_get")
    session.write("/home/user/note", b"hello")
    session.read("/home/user/note")
    session.client.delete(f"{session.path}/files", path="/home/user/note")
    flow("player", session)
    read, = [event for event in recorded(server, session, type="result")
             if event["data"]["method"] == "clipboard_get"]
    flow("keeping", session, sha256=hashlib.sha256(b"hello").hexdigest(),
         clerk=server.admin.mint("admin", subject="clerk").token)
    hold, = server.admin.get(f"/v1/replays/{session.id}")["holds"]
    assert (hold["actor"]["subject"], hold["reason"]) == ("admin", "Audit")
    erased, = [event for event in recorded(server, session) if event.get("erased")]
    assert erased["seq"] == read["seq"]

    path, = [each for each in server.data.rglob(f"{session.id}*") if each.is_file()]
    with path.open("r+b") as file:
        file.seek(path.stat().st_size - 1000)
        flipped = bytes([file.read(1)[0] ^ 1])
        file.seek(-1, 1)
        file.write(flipped)
    flow("altered", session)


@pytest.mark.slow
@needs_ffmpeg
def test_an_erased_text_is_in_neither_the_player_nor_the_video(flow, desk, server, site, tmp_path):
    session = desk(name="Login")
    session.call("type", text=SECRET, observe=True)
    session.run(f"echo {SECRET}")
    session.call("navigate", url=site.url("/blue"), observe=True)
    end(server, session)
    holding = [each["seq"] for each in recorded(server, session) if SECRET in json.dumps(each)]
    assert len(holding) >= 3

    listed = flow("eraseText", session, secret=SECRET, folder=str(tmp_path))
    events = recorded(server, session)
    erased = [each["seq"] for each in events if each.get("erased")]
    assert set(holding) <= set(erased) and len(erased) == listed
    assert SECRET not in json.dumps(events)
    before, after = (fields_in(tmp_path / name) for name in ("before.mp4", "after.mp4"))
    assert "text" in before and "text" not in after
    assert "empty" in after and after[-1] == "black"


@pytest.mark.slow
def test_erasing_offers_to_delete_the_files_that_it_cannot_search(flow, desk, server, site):
    site.pages["/accounts"] = Response(f"ada,{SECRET}\n", attachment="accounts.csv")
    session = desk()
    session.call("navigate", url=site.url("/accounts"))
    session.call("wait", until="download")
    end(server, session)
    flow("eraseFromHeldFile", session, secret=SECRET)
    assert [each["state"] for each in session.using(server.admin).downloads()] == ["rejected"]


@pytest.mark.slow
def test_a_stretch_of_screen_is_erased_by_hand(flow, desk, server, site):
    session = desk(name="By hand")
    session.call("type", text="Ada Lovelace", observe=True)
    session.call("navigate", url=site.url("/blue"), observe=True)
    end(server, session)
    flow("eraseScreen", session)
    notes = recorded(server, session, type="replay.frames_erased")
    assert [note["data"].get("reason") for note in notes] == ["A customer's page", None]


@pytest.mark.slow
def test_a_terminal_line_is_erased_with_all_of_its_events(flow, new_session, server):
    session = new_session()
    terminal = session.client.socket(f"{session.path}/pty")
    for keys in (b"exit", b" 0", b"\r"):
        terminal.send_binary(keys)
    while terminal.recv():
        pass
    terminal.shutdown()
    end(server, session)
    flow("eraseCommand", session)
    typed = recorded(server, session, type="pty.input")
    assert [event.get("erased") for event in typed] == [True] * 3


@pytest.mark.slow
@needs_ffmpeg
def test_the_exported_page_says_what_happened(flow, desk, server, site, tmp_path):
    site.pages["/pay"] = "paid"
    session = desk(name="Payments", policy={"egress": {"rules": [
        {"action": "ask", "host": "desk.test", "methods": ["POST"], "path": "/pay"},
        {"action": "allow", "host": "desk.test"},
    ]}})
    flow("exportedPage", session, folder=str(tmp_path))


@pytest.mark.slow
def test_notes_archives_and_offline_verification(flow, new_session, server, tmp_path):
    sessions = [new_session(labels={"name": f"Trial {number}", "suite": suite})
                for number, suite in enumerate(["forms", "forms", "maps"])]
    for session in sessions:
        end(server, session)
    first = sessions[0]
    commands = flow("evaluation", first, folder=str(tmp_path))
    note, = server.auditor.items(f"/v1/replays/{first.id}/annotations")
    assert (note["score"], note["labels"]) == (0, {"outcome": "wrong page", "by": "a=b"})

    for command in commands:
        done = run_as_shown(command, tmp_path)
        assert done.returncode == 0 and "intact" in done.stdout, done
    for suffix in ("replay", "jsonl"):
        assert {file.stem for file in tmp_path.glob(f"replays-*/replays/*.{suffix}")} == {
            session.id for session in sessions[:2]}

    file = tmp_path / f"{first.id}.replay"
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    assert run_as_shown(commands[0], tmp_path).returncode == 4


@pytest.mark.slow
def test_a_search_goes_on_and_back_finds_its_place(flow, new_session, server):
    agent = server.admin.mint("agent", subject="billing-bot-Zoë")
    for number in range(5):
        session = agent.create(labels={"name": f"Batch {number}", "team": "accounts payable"})
        for count in range(13):
            session.call("clipboard_set", text=f"Łukasz {count}")
        end(server, session)
    flow("searchAndReturn")
