"""Replays in S3-compatible storage. With DESKBOX_TEST_WEED=PATH, the store is a real SeaweedFS."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import replay_reader
from harness.past import add_replays, stopped
from harness.s3 import ACCESS_KEY, SECRET_KEY, MockS3, Seaweed
from harness.scripted import scripted
from harness.server import DESKBOX, ROOT, decode, refused, wait_until

WEED = os.environ.get("DESKBOX_TEST_WEED")
FIXTURES = ROOT / "tests/fixtures"
AFTER_FIRST_SCREENSHOT = 1353  # in the sample: its keyframe is before, and its delta after


@pytest.fixture
def mock(tmp_path):
    with MockS3(tmp_path) as store:
        yield store


@pytest.fixture
def store(tmp_path):
    with Seaweed(tmp_path, WEED) if WEED else MockS3(tmp_path) as store:
        yield store


def restart(server, how=signal.SIGINT):
    """A server that starts looks for other servers' changes at once."""
    server.stop(how)
    server.start()


def lose_index(folder):
    for file in folder.glob("index.sqlite*"):
        file.unlink()


def give_sample(server, size=None):
    """The fixture's replay. With `size`, as a backup has it that was taken while it recorded."""
    with stopped(server) as folder:
        (folder / "journal").unlink()
        shutil.copy(FIXTURES / "replays-1/keys.json", folder)
        (folder / "sample.replay").write_bytes(
            (FIXTURES / "replays-1/sample.replay").read_bytes()[:size])
    return "/v1/replays/sample"


def await_archived(server, *paths):
    wait_until(lambda: all(server.admin.get(path)["archived"] for path in paths))


def card(store, path):
    return json.loads(store.get(f"{path.removeprefix('/v1/')}.json"))


def archived_records(store, path):
    """Read and verified with nothing but the bucket."""
    keys = [store.get(name).decode() for name in store.objects() if name.startswith("keys/")]
    return replay_reader.read(store.get(f"{path.removeprefix('/v1/')}.replay"), keys)


def erased_in(store, path):
    return [record.seq for record in archived_records(store, path) if record.content is None]


def ids(client, route, **query):
    return [replay["id"] for replay in client.items(route, **query)]


def logged(server):
    return [(entry["type"], entry["actor"]["subject"])
            for entry in server.auditor.items("/v1/replay-log") if "replay" in entry["data"]]


def test_a_replay_outlives_its_server(start_server, store, tmp_path):
    gone, heir = start_server(*store.flags), start_server(*store.flags)
    session = gone.admin.create(labels={"job": "outlive"})
    session.run("echo quinquagenarian")
    shot, path = session.call("screenshot"), f"/v1/replays/{session.id}"
    gone.admin.delete(session.path)
    await_archived(gone, path)
    events, description = gone.events(session), gone.admin.get(path)
    gone.stop()
    shutil.rmtree(gone.data)

    stranger = heir.admin.mint("admin", project="elsewhere", subject="stranger")
    assert ids(stranger, "/v1/replay-archive") == []
    assert stranger.request("GET", path).status_code == 404
    assert not list(heir.data.rglob(f"{session.id}*"))

    assert heir.auditor.items("/v1/replay-archive") == [description]
    assert heir.auditor.get(f"{path}/verify")["verdict"] == "intact"
    assert heir.events(session) == events
    assert decode(heir.auditor.checked("GET", f"{path}/frame?seq={shot['seq']}").content) == decode(
        shot)
    assert ids(heir.auditor, "/v1/replays", q="quinquagenarian") == [session.id]
    file, keys = tmp_path / "replay", tmp_path / "keys"
    heir.command("replay", "download", session.id, "--output", file, check=True)
    keys.write_text(heir.command("replay", "keys").stdout)
    heir.command("replay", "verify", file, "--key", keys, check=True)


def test_holds_erasures_and_deletions_reach_every_copy(start_server, store):
    owner, other = start_server(*store.flags), start_server(*store.flags)
    first, second = add_replays(owner, 2)
    await_archived(owner, first, second)
    clerk = other.admin.mint("admin", subject="clerk")

    clerk.put(f"{first}/hold", {"reason": "case 7"})
    wait_until(lambda: card(store, first)["replay"]["hold"])
    with refused("conflict", "legal hold"):
        owner.admin.delete(first)
    assert owner.admin.get(first)["hold"]["reason"] == "case 7"
    clerk.delete(f"{first}/hold")
    wait_until(lambda: not card(store, first)["replay"]["hold"])

    owner.admin.post("/v1/replay-keys")
    owner.admin.post(f"{first}/erase", seq=1)
    await_archived(owner, first)
    assert erased_in(store, first) == [1]
    clerk.post(f"{first}/erase", seq=2)
    await_archived(other, first)
    assert erased_in(store, first) == [1, 2]

    clerk.delete(second, reason="asked to")
    wait_until(lambda: [name for name in store.objects() if "events-1" in name and not
                        name.startswith("changes/")] == ["replays/events-1.json"])
    assert card(store, second)["deleted"]["actor"]["subject"] == "clerk"
    assert clerk.request("GET", second).status_code == 404

    # Nobody asks the owner, and it follows all the same.
    wait_until(lambda: any(name.endswith(".events-1") for name in store.objects()))
    restart(owner)
    file = owner.data / "replays/events-0.replay"
    wait_until(lambda: file.read_bytes() == store.get("replays/events-0.replay")
               and ids(owner.auditor, "/v1/replays") == ["events-0"])
    assert [what for what, who in logged(owner) if who == "clerk"] == [
        "replay.held", "replay.released", "replay.erased", "replay.deleted"]
    assert ids(owner.auditor, "/v1/replay-archive") == ["events-0"]


def test_the_list_pages_and_retention_spares_what_is_held(start_server, store):
    server = start_server(*store.flags)
    paths = add_replays(server, 7)
    await_archived(server, *paths)
    listed = server.auditor.items("/v1/replay-archive", limit=2)
    times = [replay["started_at"] for replay in listed]
    assert len({replay["id"] for replay in listed}) == 7 and times == sorted(times, reverse=True)
    assert server.auditor.items("/v1/replay-archive", **{"from": times[4], "to": times[2]}) == [
        replay for replay in listed if times[4] <= replay["started_at"] <= times[2]]

    server.admin.put(f"{paths[3]}/hold", {})

    def expired():
        server.admin.put("/v1/replay-retention", {"archive_max_age_s": 1})
        time.sleep(0.2)
        return ids(server.auditor, "/v1/replays") == ["events-3"]
    wait_until(expired)
    assert ids(server.auditor, "/v1/replay-archive") == ["events-3"]
    assert [name for name in store.objects() if name.endswith(".replay")] == [
        "replays/events-3.replay"]


def test_nothing_is_dropped_or_forgotten_while_the_store_is_down(start_server, mock):
    mock.refuses = lambda verb, name: verb == "PUT" and name.endswith(".json")
    server = start_server(*mock.flags)
    kept, deleted = add_replays(server, 2)
    wait_until(lambda: "SlowDown" in server.log.read_text())
    server.admin.put("/v1/replay-retention", {"max_bytes": 1})
    assert [replay["archived"] for replay in server.admin.items("/v1/replays")] == [False, False]
    server.admin.put("/v1/replay-retention", {})

    mock.refuses = lambda verb, name: False
    await_archived(server, kept, deleted)
    mock.refuses = lambda verb, name: True
    with refused("unavailable", "hold through another server"):
        server.admin.delete(deleted)
    mock.refuses = lambda verb, name: verb != "GET"
    server.admin.delete(deleted)
    server.admin.put(f"{kept}/hold", {"reason": "meanwhile"})
    assert server.admin.request("GET", deleted).status_code == 503

    server.stop(signal.SIGKILL)
    mock.refuses = lambda verb, name: False
    server.start()
    wait_until(lambda: card(mock, kept)["replay"]["hold"])
    assert "replays/events-1.replay" not in mock.objects()

    server.admin.delete(f"{kept}/hold")
    server.admin.put("/v1/replay-retention", {"max_bytes": 1})
    assert ids(server.auditor, "/v1/replays") == []
    assert logged(server)[-1] == ("replay.evicted", "retention")
    assert server.auditor.get(f"{kept}/verify")["verdict"] == "intact"


def test_a_replay_that_the_store_refuses_holds_up_no_other(start_server, mock):
    mock.largest = 1000
    server = start_server(*mock.flags)
    add_replays(server, 2)
    wait_until(lambda: "replay events-1: the archive answers 400 EntityTooLarge"
               in server.log.read_text())
    assert [replay["archived"] for replay in server.admin.items("/v1/replays")] == [False, False]


def test_erasures_made_apart_are_both_kept(start_server, mock):
    owner, other = start_server(*mock.flags), start_server(*mock.flags)
    path, = add_replays(owner, 1)
    await_archived(owner, path)
    mock.refuses = lambda verb, name: verb == "PUT"
    owner.admin.post(f"{path}/erase", seq=1)
    other.admin.post(f"{path}/erase", seq=3)
    owner.stop()
    mock.refuses = lambda verb, name: False
    await_archived(other, path)
    assert erased_in(mock, path) == [3]
    owner.start()
    await_archived(owner, path)
    assert erased_in(mock, path) == [1, 3]


def test_annotations_made_apart_are_merged_and_an_erasure_takes_no_other(start_server, mock):
    owner, other = start_server(), start_server()
    path, _ = give_sample(owner), give_sample(other)
    wrong = owner.auditor.post(f"{path}/annotations", comment="wrong")
    owner.admin.post(f"{path}/erase", seq=wrong["seq"])
    mine = owner.auditor.post(f"{path}/annotations", comment="mine", score=1)
    theirs = other.auditor.post(f"{path}/annotations", comment="theirs", score=2)
    assert theirs["seq"] == wrong["seq"]
    for server in other, owner:
        server.flags += map(str, mock.flags)
        restart(server)
        await_archived(server, path)

    first, second = owner.auditor.items(f"{path}/annotations")
    assert (first | {"seq": mine["seq"]}, second) == (mine, theirs)
    assert card(mock, path)["replay"]["score"] == 2
    other.admin.post(f"{path}/erase", seq=theirs["seq"])
    await_archived(other, path)
    restart(owner)
    wait_until(lambda: owner.auditor.get(path)["score"] == 1)
    assert erased_in(mock, path) == [3, theirs["seq"]]
    assert owner.auditor.get(f"{path}/verify")["verdict"] == "intact"


@pytest.mark.parametrize("index_is_lost", [False, True])
def test_a_run_without_the_archive_takes_nothing_from_it(start_server, mock, index_is_lost):
    server = start_server(*mock.flags)
    path, = add_replays(server, 1)
    await_archived(server, path)
    flags = server.flags
    with stopped(server) as folder:
        server.flags = [flag for flag in flags if flag not in mock.flags]
        if index_is_lost:
            lose_index(folder)
    server.admin.put("/v1/replay-retention", {"max_bytes": 1})
    assert logged(server) == [
        ("replay.deleted" if index_is_lost else "replay.evicted", "retention")]
    server.flags = flags
    restart(server)
    assert server.auditor.get(f"{path}/verify")["verdict"] == "intact"


def test_a_hold_in_the_bucket_binds_a_server_that_knows_nothing_of_it(start_server, mock):
    owner, other = start_server(*mock.flags), start_server(*mock.flags)
    path, = add_replays(owner, 1)
    await_archived(owner, path)
    whole, flags = mock.get("replays/events-0.replay"), owner.flags

    def assert_refused(code, saying):
        with refused(code, saying):
            owner.admin.post(f"{path}/erase", seq=1)
        with refused(code, saying):
            owner.admin.delete(path)

    with stopped(owner) as folder:
        lose_index(folder)
        other.admin.put(f"{path}/hold", {})
        wait_until(lambda: card(mock, path)["replay"]["hold"])
        # The server's own rounds get no further than this, so only a request can find the hold.
        mock.refuses = lambda verb, name: name.startswith("keys/")
    assert not owner.admin.get(path)["archived"]
    mock.refuses = lambda verb, name: True
    assert_refused("unavailable", "hold through another server")

    owner.flags = [flag for flag in flags if flag not in mock.flags]
    restart(owner)
    assert_refused("unavailable", "--archive options")

    mock.refuses, owner.flags = lambda verb, name: name.startswith("keys/"), flags
    restart(owner)
    assert_refused("conflict", "legal hold")
    assert mock.get("replays/events-0.replay") == whole


def test_an_erasure_made_outside_the_archive_waits_for_its_hold(start_server, mock):
    owner, other = start_server(*mock.flags), start_server(*mock.flags)
    path, = add_replays(owner, 1)
    await_archived(owner, path)
    flags = owner.flags
    with stopped(owner) as folder:
        (folder / "archive.json").unlink()
        owner.flags = [flag for flag in flags if flag not in mock.flags]
    assert not owner.admin.get(path)["archived"]
    owner.admin.post(f"{path}/erase", seq=1)
    other.admin.put(f"{path}/hold", {})
    wait_until(lambda: card(mock, path)["replay"]["hold"])

    owner.flags = flags
    restart(owner)
    wait_until(lambda: "stays as it is" in owner.log.read_text() or erased_in(mock, path))
    assert erased_in(mock, path) == []
    owner.admin.delete(f"{path}/hold")
    restart(owner)
    await_archived(owner, path)
    assert erased_in(mock, path) == [1]


@pytest.mark.slow
def test_what_was_never_sent_is_deleted_while_the_store_is_down(start_server, mock):
    mock.refuses = lambda verb, name: True
    server = start_server(*mock.flags)
    session = server.admin.create()
    server.admin.delete(session.path)
    assert server.admin.delete(f"/v1/replays/{session.id}")["deleted"]


def test_a_file_that_crossed_its_deletion_is_deleted_again(start_server, store):
    owner, other = start_server(*store.flags), start_server(*store.flags)
    path, = add_replays(owner, 1)
    await_archived(owner, path)

    def left():
        return [name for name in store.objects()
                if name.startswith("listings/") or name.endswith(".replay")]

    late = {name: store.get(name) for name in left()}
    assert len(late) == 2
    with stopped(owner):
        other.admin.delete(path)
        wait_until(lambda: not left() and any("changes/" in name for name in store.objects()))
        other.stop()
        for name, data in late.items():
            store.put(name, data)
    wait_until(lambda: ids(owner.auditor, "/v1/replays") == [])
    assert left() == []


def test_a_replay_restored_half_written_is_made_whole(start_server, store):
    whole, restored = start_server(*store.flags), start_server(*store.flags)
    path = give_sample(whole)
    await_archived(whole, path)
    give_sample(restored, AFTER_FIRST_SCREENSHOT)
    wait_until(lambda: restored.admin.get(path)["archived"] or "another recording"
               in restored.log.read_text())
    assert restored.admin.get(path) == whole.admin.get(path)
    assert restored.admin.get(f"{path}/verify")["verdict"] == "intact"


def test_a_whole_replay_replaces_its_archived_half_and_keeps_the_erasures(start_server, store):
    whole, restored = start_server(*store.flags), start_server(*store.flags)
    path = give_sample(restored, AFTER_FIRST_SCREENSHOT)
    await_archived(restored, path)
    restored.admin.post(f"{path}/erase", seq=1)
    restored.admin.post(f"{path}/erase", from_ms=0, to_ms=1000)
    await_archived(restored, path)
    assert card(store, path)["replay"]["state"] == "recovered"

    give_sample(whole)
    wait_until(lambda: whole.admin.get(path)["archived"] or "another recording"
               in whole.log.read_text())
    assert card(store, path)["replay"]["state"] == "sealed"
    # Event 3 was erased in the sample. The delta goes with its keyframe.
    assert [(record.kind, record.seq) for record in archived_records(store, path)
            if record.content is None] == [(replay_reader.EVENT, 1), (replay_reader.KEYFRAME, 1),
                                           (replay_reader.EVENT, 3), (replay_reader.DELTA, 4)]
    restart(restored)
    wait_until(lambda: restored.admin.get(path) == whole.admin.get(path))
    assert (restored.data / "replays/sample.replay").read_bytes() == store.get(
        "replays/sample.replay")


def test_a_newer_card_is_refused_and_a_hold_waits_for_it(start_server, mock):
    server = start_server(*mock.flags)
    path, = add_replays(server, 1)
    await_archived(server, path)
    known = card(mock, path)
    mock.put("replays/events-0.json", json.dumps({**known, "version": 3}).encode())
    server.admin.put(f"{path}/hold", {})
    with refused("unsupported", "newer Deskbox"):
        server.admin.delete(path)
    with stopped(server):
        assert card(mock, path) == {**known, "version": 3}
        mock.put("replays/events-0.json", json.dumps(known).encode())
    wait_until(lambda: card(mock, path)["replay"]["hold"])


def test_a_changed_copy_in_the_bucket_is_found_out(start_server, mock):
    owner = start_server(*mock.flags)
    flipped, cut, garbled = paths = add_replays(owner, 3)
    await_archived(owner, *paths)
    data = bytearray(mock.get("replays/events-0.replay"))
    data[archived_records(mock, flipped)[2].end - 1] ^= 1
    mock.put("replays/events-0.replay", bytes(data))
    short = mock.get("replays/events-1.replay")[:archived_records(mock, cut)[3].offset]
    mock.put("replays/events-1.replay", short)
    mock.put("replays/events-2.json", b"{]")

    other = start_server(*mock.flags)
    assert other.auditor.get(f"{flipped}/verify")["verdict"] == "altered"
    with refused("wrong_state", "cut short"):
        other.auditor.get(f"{cut}/verify")
    assert mock.get("replays/events-1.replay") == short
    with refused("wrong_state", "damaged"):
        other.auditor.get(garbled)
    assert sorted(ids(other.auditor, "/v1/replay-archive")) == ["events-0", "events-1"]


def test_progress_that_is_ahead_of_a_restored_journal_loses_no_hold(start_server, mock):
    server = start_server(*mock.flags)
    path, = add_replays(server, 1)
    await_archived(server, path)
    server.stop()
    progress = (FIXTURES / "archive-1/archive.json").read_text()
    (server.data / "replays/archive.json").write_text(
        progress.replace("http://127.0.0.1:35223", mock.url))
    server.start()
    server.admin.put(f"{path}/hold", {})
    wait_until(lambda: card(mock, path)["replay"]["hold"])


def test_the_first_layout_is_read_over_tls(start_server, site_authority, tmp_path):
    with MockS3(tmp_path, site_authority.context("s3.test", "127.0.0.1")) as store:
        for file in (FIXTURES / "archive-1/bucket").rglob("*.*"):
            store.stored[f"fleet/one/{file.relative_to(FIXTURES / 'archive-1/bucket')}"] = (
                file.read_bytes())
        with refused("unavailable", "certificate"):
            start_server(*store.flags).auditor.get("/v1/replay-archive")
        server = start_server(*store.flags, "--archive-ca", site_authority.file)
        replay, = server.auditor.items("/v1/replay-archive")
        path = f"/v1/replays/{replay['id']}"
        assert server.auditor.get(f"{path}/verify")["verdict"] == "intact"
        assert server.auditor.get(path) == replay
        assert (replay["labels"], replay["events"], replay["hold"]["reason"]) == (
            {"job": "sample"}, 7, "a test")

        # The fixture also has the card of a deleted events-0.
        add_replays(server, 1)
        wait_until(lambda: ("replay.deleted", "clerk") in logged(server))
        assert server.auditor.request("GET", "/v1/replays/events-0").status_code == 404


def test_the_second_layout_keeps_each_hold(start_server, mock):
    bucket = FIXTURES / "archive-2/bucket"
    for file in bucket.rglob("*.*"):
        mock.stored[f"fleet/one/{file.relative_to(bucket)}"] = file.read_bytes()
    replay = start_server(*mock.flags).auditor.get("/v1/replays/sample")
    assert [(hold["actor"]["subject"], hold["reason"]) for hold in replay["holds"]] == [
        ("clerk", "a test"), ("counsel", "case 2")]


@pytest.mark.parametrize("flags, credentials, saying", [
    (["--archive-endpoint", "s3.test"], None, "--archive-endpoint takes"),
    (["--archive-endpoint", "http://s3.test/bucket"], None, "no path"),
    (["--archive-bucket", "a?b"], None, "--archive-bucket takes"),
    (["--archive-prefix", "a/../b"], None, "--archive-prefix takes"),
    ([], "aws_access_key_id = A", "needs the lines"),
    ([], "[a]\naws_access_key_id=A\n[b]\naws_access_key_id=B", "keep one profile"),
])
def test_bad_settings_name_their_cause(mock, tmp_path, flags, credentials, saying):
    if credentials:
        (tmp_path / "s3-credentials").write_text(credentials)
    options = dict(zip((mock.flags + flags)[::2], (mock.flags + flags)[1::2]))
    result = subprocess.run(
        [DESKBOX, "serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0",
         *(word for option in options.items() for word in option)],
        capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and saying in result.stderr


def test_credentials_may_be_variables_and_wrong_ones_are_named(start_server, mock, tmp_path):
    (tmp_path / "s3-credentials").write_bytes(
        b"\xef\xbb\xbfexport AWS_ACCESS_KEY_ID=DESKBOXTEST\r\nAWS_SECRET_ACCESS_KEY='wrong'\r\n")
    with refused("unavailable", "403 SignatureDoesNotMatch"):
        start_server(*mock.flags).auditor.get("/v1/replay-archive")


def test_a_renewed_session_token_is_read_from_the_file(start_server, mock, tmp_path):
    file = tmp_path / "s3-credentials"
    keys = file.read_text()
    server = start_server(*mock.flags)
    for mock.token in ("first", "second"):
        with refused("unavailable", "ExpiredToken"):
            server.auditor.get("/v1/replay-archive")
        file.write_text(f"{keys}aws_session_token = {mock.token}\n")
        assert ids(server.auditor, "/v1/replay-archive") == []
    file.write_text("")  # as in the middle of a rewrite
    assert ids(server.auditor, "/v1/replay-archive") == []


@pytest.mark.parametrize("kind", ["instance", "container"])
def test_a_roles_keys_are_fetched_again_when_the_store_refuses_them(start_server, mock, kind,
                                                                    monkeypatch):
    def keys(token):
        return {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY, "Token": token,
                "Expiration": "2100-01-01T00:00:00Z"}

    before = [(200, b"ticket"), (200, b"archivist\n")] if kind == "instance" else []
    with scripted(*before, keys("first"), *before, keys("second")) as service:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.url)
        if kind == "container":
            monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{service.url}/archivist")
            monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "ticket")
        mock.token = "first"
        server = start_server(*mock.flags[:-2], "--archive-role")
        assert ids(server.auditor, "/v1/replay-archive") == []
        mock.token = "second"
        wait_until(lambda: server.auditor.request("GET", "/v1/replay-archive").ok)
        server.stop()
    last = service.heard[-1]
    assert last.path.endswith("/archivist")
    assert "ticket" in (last.headers["X-aws-ec2-metadata-token"], last.headers["Authorization"])


def test_each_admins_hold_stands_on_every_server(start_server, store):
    owner, other = start_server(*store.flags), start_server(*store.flags)
    path, = add_replays(owner, 1)
    await_archived(owner, path)
    ann, bob = owner.admin.mint("admin", subject="ann"), other.admin.mint("admin", subject="bob")
    ann.put(f"{path}/hold", {"reason": "case 1"})
    bob.put(f"{path}/hold", {"reason": "case 2"})
    wait_until(lambda: len(card(store, path)["holds"]) == 2)
    assert [hold["reason"] for hold in ann.delete(f"{path}/hold")["holds"]] == ["case 2"]
    with refused("conflict", "legal hold"):
        ann.delete(path)
    with refused("conflict", '"bob" has'):
        ann.delete(f"{path}/hold")
    assert ann.delete(f"{path}/hold", holder="bob")["holds"] == []
    wait_until(lambda: not card(store, path)["holds"])
    assert bob.delete(path)["deleted"]
