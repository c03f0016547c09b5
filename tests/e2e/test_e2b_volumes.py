"""A volume's files through E2B's protocol, and the session that serves them."""

import concurrent.futures
import itertools
import signal

import pytest
from harness.capped import MIB, connect, request_head
from harness.e2b import Sandbox
from harness.server import Client, refused, wait_until

NUMBERS = itertools.count()


class Volume:
    def __init__(self, server, agent):
        self.server, self.agent, self.name = server, agent, f"files-{next(NUMBERS)}"
        made = agent.checked("POST", "/e2b/volumes", json={"name": self.name},
                             headers={"User-Agent": "e2b-python-sdk/2.62.0"}).json()
        self.client = Client(server.url, made["token"])
        self.path = f"/e2b/volumecontent/{self.name}"

    def request(self, verb, route, path, data=None, **query):
        return Client(self.server.url, self.client.token).request(
            verb, f"{self.path}/{route}", params={"path": path, **query}, data=data)

    def write(self, path, data):
        response = self.request("PUT", "file", path, data)
        assert response.status_code == 201, response.text

    def names(self):
        return [entry["name"] for entry in self.request("GET", "dir", "/").json()]

    def describe(self):
        return self.agent.get(f"/v1/volumes/{self.name}")

    def sessions(self):
        return [session["id"] for session in self.describe()["sessions"]]


def agent_of(server, subject="files", **grants):
    return server.admin.mint("agent", subject=subject, volumes=["files-*"], **grants)


@pytest.fixture
def volume(server):
    volume = Volume(server, agent_of(server))
    yield volume
    for session in volume.sessions():
        server.admin.delete(f"/v1/sessions/{session}")
    server.admin.delete(f"/v1/volumes/{volume.name}")


@pytest.mark.slow
def test_a_sandbox_whose_time_is_up_says_so_and_hands_its_volume_to_the_next(server, volume):
    mounts = [{"name": volume.name, "path": "/mnt/data"}]
    with Sandbox(server, volume.agent.token, volumeMounts=mounts) as first:
        digest = first.run("head -c 50M /dev/urandom | tee /mnt/data/work | md5sum")
        events = first.start("sleep 1000")
        assert "start" in next(events)
        assert first.api("POST", f"/sandboxes/{first.sandbox_id}/timeout", json={"timeout": 1}).ok
        with refused("unavailable", "not found running"):
            list(events)
        with Sandbox(server, volume.agent.token, volumeMounts=mounts) as second:
            assert second.run("md5sum </mnt/data/work") == digest


def test_calls_share_a_session_that_gives_way(volume):
    names = [f"{number}.txt" for number in range(8)]
    with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: volume.write(name, name), names))
    first, = volume.sessions()
    assert volume.describe()["saved_by"] == first

    session = volume.agent.create(volumes=f"{volume.name}:/data")
    assert session.run("cat /data/*") == "".join(names)
    ended = wait_until(lambda: volume.agent.get(f"/v1/sessions/{first}")["end_reason"])
    assert ended == "its volume is needed elsewhere"
    assert volume.describe()["failure"] is None


@pytest.mark.parametrize("agent, usable", [
    ("e2b-js-sdk/2.31.0", False), ("e2b-js-sdk/2.9.0", False), ("curl/8", False),
    ("e2b-js-sdk/2.100.0 more/1", True), ("e2b-python-sdk/3.0.0", True)])
def test_a_token_goes_only_to_clients_that_keep_it_from_e2b(volume, agent, usable):
    found = volume.agent.checked("GET", f"/e2b/volumes/{volume.name}",
                                 headers={"User-Agent": agent}).json()
    assert (found["token"] == volume.client.token) == usable
    assert ("\n" in found["token"]) != usable and found["domain"].startswith("invalid:")


def test_the_token_is_good_for_nothing_else(server, volume):
    for route in "/v1/sessions", "/e2b/volumes", "/e2b/volumecontent/files-other/dir?path=/":
        assert volume.client.request("GET", route).status_code == 401
    assert volume.agent.request("GET", f"{volume.path}/dir?path=/").status_code == 401


@pytest.mark.parametrize("query", [{"mode": 0o1000}, {"mode": "rw"}, {"force": "maybe"},
                                   {"path": ""}, {"path": "a/../.."}, {"owner": 1}])
def test_bad_options_start_no_session(volume, query):
    response = volume.client.request("PUT", f"{volume.path}/file", params={"path": "a", **query})
    assert response.status_code == 400 and [*query][0] in response.json()["message"]
    assert volume.sessions() == []


@pytest.mark.slow
def test_an_upload_keeps_the_volume_until_its_client_leaves(server, volume):
    volume.write("kept", "one")
    session, = volume.sessions()
    with connect(server) as connection:
        connection.sendall(request_head(volume.client, "PUT", f"{volume.path}/file?path=cut", MIB))
        wait_until(lambda: len(volume.names()) == 2)
        with refused("conflict", session):
            volume.agent.create(volumes=f"{volume.name}:/data")
    volume.write("next", "two")
    assert volume.names() == ["kept", "next"] and volume.sessions() == [session]


@pytest.mark.slow
def test_reading_saves_nothing_and_its_session_ends(volume):
    assert volume.names() == []
    wait_until(lambda: not volume.sessions())
    assert volume.describe()["saved_at"] is None and volume.describe()["failure"] is None


@pytest.mark.slow
def test_anothers_session_is_not_used(server, volume):
    other = agent_of(server, "other").create(volumes=f"{volume.name}:/data")
    other.run("touch /data/theirs")
    assert volume.request("GET", "path", "theirs").status_code == 409
    server.admin.delete(other.path)
    assert volume.names() == ["theirs"]


@pytest.mark.slow
def test_the_policy_holds(server):
    server.admin.put("/v1/policies/no-writes", {"shell": False})
    volume = Volume(server, agent_of(server, policies=["no-writes"]))
    assert "policy_denied" in volume.request("PUT", "file", "a", "one").json()["message"]
    assert volume.names() == []
    volume.agent.delete(f"/v1/volumes/{volume.name}")


@pytest.mark.slow
def test_a_restart_loses_nothing(start_server):
    server = start_server()
    volume = Volume(server, agent_of(server))
    volume.write("before", "one")
    session, = volume.sessions()
    with connect(server) as connection:
        connection.sendall(request_head(volume.client, "PUT", f"{volume.path}/file?path=cut", MIB))
        wait_until(lambda: len(volume.names()) == 2)
        server.stop(signal.SIGTERM)
    server.start()
    volume.write("after", "two")
    assert volume.sessions() == [session]
    assert volume.agent.create(volumes=f"{volume.name}:/data").run("ls -A /data").split() == [
        "after", "before"]


def test_a_server_named_api_needs_no_variable(start_server):
    server = start_server("--public-url", "https://api.desk.test/box")
    made = server.admin.checked("POST", "/e2b/volumes", json={"name": "a"}).json()
    assert f"https://api.{made['domain']}" == "https://api.desk.test/box/e2b"
