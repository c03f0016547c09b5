"""Replays for evaluations: annotations, an agent's own trajectories, and a search as one file."""

import concurrent.futures
import hashlib
import io
import json
import os
import pathlib
import shutil
import subprocess
import tarfile
import tempfile

import pytest
import requests
from cryptography.hazmat.primitives import serialization
from harness import replay_reader
from harness.past import add_replays, stopped
from harness.server import DESKBOX, ROOT, Client, refused, wait_until

FIXTURE = ROOT / "tests/fixtures/export-1"
COUNT = 12


@pytest.fixture(scope="module")
def paths(server):
    """Sealed replays of 30 events each, by bot-0 and so on. No two tests share one."""
    return add_replays(server, COUNT, 30)


@pytest.fixture
def open_folder():
    """One that the server's own user can read."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield pathlib.Path(name)


def ids(client, **query):
    return [replay["id"] for replay in client.items("/v1/replays", **query)]


def id_of(path):
    return path.rsplit("/", 1)[1]


def summary(client, path):
    replay = client.get(path)
    return replay["added_labels"], replay["score"], replay["annotations"]


def trajectory(client, path):
    text = client.checked("GET", f"{path}/export", params={"format": "jsonl"}).text
    return [json.loads(line) for line in text.splitlines()]


def unpack(data, folder):
    subprocess.run(["tar", "-x", "-C", folder], input=data, check=True)
    return folder / "replays"


def verify(folder, keys=None):
    """With no server to talk to."""
    result = subprocess.run(
        [DESKBOX, "replay", "verify", folder, "--key", keys or folder / "keys.pem"], text=True,
        capture_output=True, env={"DESKBOX_URL": "http://127.0.0.1:1"})
    return result.returncode, (result.stdout or result.stderr).splitlines()[0]


def files_with(server, word):
    return [file for file in server.data.glob("replays/*") if word in file.read_bytes()]


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def test_an_annotation_is_signed_found_exported_and_erased(server, paths):
    path, name = paths[0], id_of(paths[0])
    first = server.auditor.post(f"{path}/annotations", labels={"outcome": "fail", "suite": "é"},
                                score=0.25, comment="It paid xyzzyplugh twice")
    server.command("replay", "annotate", name, "--labels", "outcome=pass", "--score=-1.5",
                   check=True)
    assert summary(server.auditor, path) == ({"outcome": "pass", "suite": "é"}, -1.5, 2)
    assert server.auditor.get(path)["scored_by"]["role"] == "admin"
    assert server.auditor.items(f"{path}/annotations")[0] == first
    assert (first["actor"]["subject"], first["score"]) == ("auditor", 0.25)
    assert "xyzzyplugh" in server.command("replay", "annotations", name).stdout
    for query in ({"label": "outcome=pass"}, {"label": ["outcome: pass", "suite"]},
                  {"label": "outcome: pa…"}, {"q": "suite: é"}, {"q": "xyzzyplugh"}):
        assert ids(server.auditor, **query) == [name], query
    assert ids(server.auditor, label="outcome=fail") == []
    head, *_, note, _ = trajectory(server.auditor, path)
    assert (head["replay"]["score"], note["data"]["comment"]) == (-1.5, first["comment"])

    def signed_notes():
        keys = [key["pem"] for key in server.auditor.items("/v1/replay-keys")]
        records = replay_reader.read(server.auditor.checked("GET", f"{path}/file").content, keys)
        return [record.content and record.event["type"]
                for record in records if record.kind == replay_reader.NOTE]

    assert signed_notes() == ["replay.annotated"] * 2
    erased = server.admin.post(f"{path}/erase", text="xyzzyplugh")
    assert [event["seq"] for event in erased["events"]] == [first["seq"]]
    assert signed_notes() == [None, "replay.annotated", "replay.erased"]
    assert not files_with(server, b"yzzyplugh")
    for _ in "before", "after":
        assert summary(server.auditor, path) == ({"outcome": "pass"}, -1.5, 1)
        assert server.auditor.get(f"{path}/verify")["verdict"] == "intact"
        server.admin.post("/v1/replay-index")
    with refused("bad_request", "cannot be erased"):
        server.admin.post(f"{path}/erase", seq=server.admin.get(path)["events"])

    server.admin.post(f"{path}/annotations", labels={"grader": "frobozzmagic"})
    server.admin.delete(path)
    assert not files_with(server, b"obozzmagic")


def test_what_cannot_be_annotated_says_why(server, paths):
    route = f"{paths[1]}/annotations"
    for body, code, saying in [
        ({}, "bad_request", "give labels, a score or a comment"),
        ({"score": "high"}, "bad_request", "score must be of type number"),
        ({"labels": {"": "x"}}, "bad_request", "needs a name"),
        ({"labels": {"a": "x" * 257}}, "too_large", "over 256 bytes"),
        ({"comment": "x" * 2001}, "too_large", "2000 characters"),
    ]:
        with refused(code, saying):
            server.auditor.post(route, **body)
    clerk = server.admin.mint("admin", subject="clerk")
    clerk.put(f"{paths[1]}/hold", {"reason": "case 7"})
    with refused("conflict", 'legal hold of "clerk" (case 7)'):
        server.auditor.post(route, score=1)
    clerk.delete(f"{paths[1]}/hold")

    for prefix in "ab":
        server.auditor.post(route, labels={f"{prefix}{n}": "" for n in range(32)})
    with refused("too_large", "over 64 added labels"):
        server.auditor.post(route, labels={"c": ""})
    with concurrent.futures.ThreadPoolExecutor(4) as graders:
        seqs = set(graders.map(
            lambda n: Client(server.url, server.auditor.token).post(route, score=n)["seq"],
            range(98)))
    assert seqs == set(range(33, 131))
    with refused("too_large", "has 100 annotations"):
        server.auditor.post(route, score=1)


def test_hits_are_paged_and_marked_and_part_of_a_name_is_found(server, paths):
    path, name = paths[2], id_of(paths[2])
    replay, = server.auditor.items("/v1/replays", q="type", actor="bot-2")
    rest = server.auditor.items(f"{path}/hits", q="typ*", cursor=replay["hits"][-1]["seq"], limit=7)
    assert replay["more_hits"]
    assert [hit["seq"] for hit in replay["hits"] + rest] == list(range(1, 31))
    with refused("bad_request", "give q"):
        server.auditor.get(f"{path}/hits")

    grader = server.admin.mint("auditor", subject="Zoë Łukasiewicz")
    grader.post(f"{path}/annotations", comment="Herr Weiß zahlt in Köln 請求書を送る")
    for q, marked in ("weiss koln", ["Weiß", "Köln"]), ("請求", ["請求"]), ("zahl*", ["zahlt"]):
        hit, = server.auditor.items("/v1/replays", q=q)[0]["hits"]
        assert (hit["pieces"][1::2], "".join(hit["pieces"])) == (marked, hit["snippet"])
    for client in server.auditor, server.admin:
        for part in "zoe", "LUKAS", "ë Ł", grader.token_id:
            assert ids(client, actor_contains=part, q="herr") == [name], part
    assert ids(server.auditor, actor_contains="OT-11") == ["events-11"]
    assert ids(server.auditor, actor="OT-11") == ids(server.auditor, actor_contains="zoe%") == []


def test_a_replay_that_failed_a_check_is_listed_as_damaged(server, paths, tmp_path):
    path, name = paths[3], id_of(paths[3])
    file = server.data / f"replays/{name}.replay"

    def listed():
        return server.auditor.items("/v1/replays", actor="bot-3")[0]

    for check in "verify", "export?format=jsonl", "export?format=tar":
        flip_a_bit(file)
        answer = server.auditor.request("GET", f"{path}/{check}")
        assert listed()["state"] == "damaged" and "at byte" in listed()["problem"]
        with refused("wrong_state", "damaged"):
            server.auditor.post(f"{path}/annotations", score=1)
        flip_a_bit(file)
        server.auditor.get(f"{path}/verify")
        assert listed()["state"] == "sealed"
    folder = unpack(answer.content, tmp_path)
    assert name in (folder / "INCOMPLETE.txt").read_text() and verify(folder)[0] == 4


def test_a_search_is_exported_as_one_file_that_verifies_offline(server, paths, tmp_path):
    for path in paths[4:7]:
        server.auditor.post(f"{path}/annotations", labels={"exported": "7"}, score=1)
    server.admin.post("/v1/replay-keys")
    file = tmp_path / "runs.tar"
    server.command("replay", "export-all", "--label", "exported=7", "--format", "jsonl",
                   "--output", file, token=server.auditor.token, check=True)
    folder = unpack(file.read_bytes(), tmp_path)
    assert verify(folder)[0] == 0

    text = (folder / "manifest.json").read_bytes()
    key = server.auditor.checked("GET", "/v1/replay-key").content
    serialization.load_pem_public_key(key).verify((folder / "manifest.sig").read_bytes(), text)
    manifest = json.loads(text)
    assert (manifest["complete"], manifest["request"]["label"]) == (True, ["exported=7"])
    assert [replay["id"] for replay in manifest["replays"]] == ["events-6", "events-5", "events-4"]
    assert manifest["files"] == {each.name: hashlib.sha256(each.read_bytes()).hexdigest()
                                 for each in folder.iterdir() if each.stem != "manifest"}
    assert [json.loads(line) for line in (folder / "events-4.jsonl").read_text().splitlines()
            ] == trajectory(server.auditor, paths[4])
    assert json.loads((folder / "events-4.json").read_text())["annotations"][0]["score"] == 1

    def names(client, **query):
        data = client.checked("GET", "/v1/replay-export", params=query).content
        return {name for name in tarfile.open(fileobj=io.BytesIO(data)).getnames()
                if name.endswith(".replay")}

    assert names(server.auditor, actor="bot-7") == {"replays/events-7.replay"}
    assert names(server.admin.mint("auditor", project="other")) == set()
    with refused("bad_request", "format must be"):
        names(server.auditor, format="zip")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_an_export_names_what_it_lacks(server, paths, tmp_path):
    data = server.auditor.checked("GET", "/v1/replay-export?actor=bot-8&format=mp4").content
    assert verify(unpack(data, tmp_path)) == (
        3, "incomplete: events-8: it has no mp4 file: the replay has no frames to make a video of")


def test_an_export_that_fails_midway_is_not_taken_for_whole(start_server, open_folder, monkeypatch):
    """This ffmpeg fails once the test has heard the start of the answer."""
    ffmpeg = open_folder / "ffmpeg"
    ffmpeg.write_text(f"#!/bin/sh\nfor i in $(seq 600); do\n"
                      f"[ -e {open_folder}/go ] && break; sleep 0.1; done; exit 1\n")
    ffmpeg.chmod(0o755)
    monkeypatch.setenv("PATH", f"{open_folder}:{os.environ['PATH']}")
    server = start_server()
    with stopped(server) as folder:
        (folder / "journal").unlink()
        for name in "keys.json", "sample.replay":
            shutil.copy(ROOT / "tests/fixtures/replays-1" / name, folder)
    answer = server.auditor.checked("GET", "/v1/replay-export?format=mp4", stream=True)
    (open_folder / "go").touch()
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        answer.content
    assert "the export of replays is cut short: replay sample: ffmpeg" in server.log.read_text()


@pytest.mark.parametrize("harm, status, saying", [
    (lambda folder: None, 0, "intact"),
    (lambda folder: (folder / "manifest.sig").unlink(), 3, "cut short"),
    (lambda folder: flip_a_bit(folder / "manifest.json"), 4, "not signed by a trusted key"),
    (lambda folder: flip_a_bit(folder / "sample.json"), 4, "sample.json: it does not match"),
    (lambda folder: (folder / "sample.replay").unlink(), 4, "sample.replay: it is missing"),
    (lambda folder: (folder / "more.json").touch(), 4, "more.json: it is not in the manifest"),
])
def test_the_first_export_format_verifies_unless_it_is_changed(tmp_path, harm, status, saying):
    folder = shutil.copytree(FIXTURE, tmp_path / "replays")
    harm(folder)
    code, line = verify(folder)
    assert code == status and saying in line


def test_the_first_annotation_format_is_read_and_backed_up(start_server, tmp_path):
    server = start_server()
    with stopped(server) as folder:
        (folder / "journal").unlink()
        shutil.copy(ROOT / "tests/fixtures/replays-1/keys.json", folder)
        shutil.copy(FIXTURE / "sample.replay", folder)
    server.command("backup", "create", tmp_path / "backup", "--data-dir", server.data, check=True)
    with stopped(server):
        shutil.rmtree(server.data)
        server.command("backup", "restore", tmp_path / "backup", "--data-dir", server.data,
                       check=True)
    assert summary(server.auditor, "/v1/replays/sample") == ({"outcome": "pass"}, 0.75, 1)
    annotation, = server.auditor.items("/v1/replays/sample/annotations")
    assert (annotation["actor"]["subject"], annotation["comment"]) == ("auditor", "Paid once")
    assert server.auditor.get("/v1/replays/sample/verify")["erased"] == 2


def test_an_agent_has_its_own_trajectories_and_nothing_of_a_persons(server):
    agent = server.admin.mint("agent", subject="solver")
    session = agent.create(width=640, height=480)
    path = f"/v1/replays/{session.id}"
    shot = session.call("screenshot")
    person = session.using(server.operator)
    person.call("takeover")
    person.run("echo classified")
    person.call("screenshot")
    terminal = server.operator.socket(f"{session.path}/pty")
    wait_until(lambda: server.events(session, "pty.output"))
    terminal.close()
    person.call("handback")
    assert trajectory(session.client, path)[0]["replay"]["state"] == "recording"
    with refused("wrong_state", "still running"):
        agent.post(f"{path}/annotations", score=1)
    agent.delete(session.path)

    server.auditor.post(f"{path}/annotations", labels={"ok": "classified"}, score=0)
    own = agent.post(f"{path}/annotations", labels={"ok": "yes", "model": "m"}, score=1)
    assert own["actor"]["role"] == "agent" and agent.items(f"{path}/annotations") == [own]
    assert summary(server.auditor, path) == ({"ok": "classified", "model": "m"}, 0, 2)
    server.admin.post(f"{path}/erase", seq=1, reason="classified")
    server.admin.put(f"{path}/hold", {"reason": "classified"})
    with refused("conflict") as caught:
        agent.post(f"{path}/annotations", score=1)

    whole, shown = trajectory(server.auditor, path), trajectory(agent, path)
    images = [[line.pop("image") for line in lines if "image" in line] for lines in (whole, shown)]
    assert len(images[0]) == 2 and images[1] == [shot["image"]]
    assert "classified" in json.dumps([line for line in whole if line.get("type") == "result"])
    assert "classified" not in json.dumps(shown) + caught[0].message
    assert "score" not in shown[0]["replay"] and shown[-1]["data"]["id"] == own["id"]
    assert not [line for line in shown[1:] if line["type"].startswith("pty.")]

    for stranger in (server.admin.mint("agent", subject="rival"),
                     server.admin.mint("agent", subject="solver", project="other")):
        with refused("not_found", f"there is no replay {session.id}"):
            trajectory(stranger, path)
        with refused("not_found", f"there is no replay {session.id}"):
            stranger.post(f"{path}/annotations", score=1)
        with refused("not_found", f"there is no replay {session.id}"):
            stranger.get(f"{path}/annotations")
    for route in "export?format=html", "export?format=mp4", "export?format=tar", "file", "events":
        with refused("forbidden"):
            agent.get(f"{path}/{route}")
