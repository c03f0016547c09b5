"""The list of replays and the player."""

import hashlib

from harness.console import recorded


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
    flow("keeping", session, sha256=hashlib.sha256(b"hello").hexdigest())
    assert server.admin.get(f"/v1/replays/{session.id}")["hold"]
    hit, typed = [event for event in recorded(server, session) if event.get("erased")]
    assert (hit["seq"], typed["type"]) == (read["seq"], "call")

    path, = [each for each in server.data.rglob(f"{session.id}*") if each.is_file()]
    with path.open("r+b") as file:
        file.seek(path.stat().st_size - 1000)
        flipped = bytes([file.read(1)[0] ^ 1])
        file.seek(-1, 1)
        file.write(flipped)
    flow("altered", session)
