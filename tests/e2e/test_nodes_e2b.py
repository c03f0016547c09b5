"""What two nodes do for each other on E2B's routes. tests/fleet has the front door."""

import contextlib

import pytest
from harness.e2b import Sandbox, api_key
from harness.nodes import MockNomad, Node
from harness.server import VM, wait_until

pytestmark = pytest.mark.slow
PROXIED = {"X-Forwarded-For": "192.0.2.9"}


@contextlib.contextmanager
def two_nodes(folders, authority, *flags):
    with contextlib.ExitStack() as stack:
        nomad = stack.enter_context(contextlib.closing(MockNomad()))
        nodes = []
        for name in "ab":
            nodes.append(Node(folders.mktemp(name), nomad, name, "--upstream-ca", authority.file,
                              "--pool", 0, *flags))
            stack.callback(nodes[-1].stop)
        wait_until(lambda: all(node.states() == {"a": "ready", "b": "ready"} for node in nodes))
        yield nodes


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, site_authority):
    with two_nodes(tmp_path_factory, site_authority) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def key(nodes):
    return api_key(nodes[0].admin.mint("agent", volumes=["*"]).token)


@pytest.fixture(scope="module")
def sandboxes(nodes, key):
    """On a, b and a, in that order."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Sandbox(nodes[number % 2], key, metadata={"n": str(number)}))
               for number in range(3)]


def pages(sandbox, **query):
    for _ in range(9):
        response = sandbox.api("GET", "/v2/sandboxes", params=query)
        yield [each["metadata"]["n"] for each in response.json()]
        query["nextToken"] = response.headers.get("X-Next-Token")
        if not query["nextToken"]:
            return


def test_lists_cover_every_node_in_order(sandboxes):
    here, there, _ = sandboxes
    assert list(pages(here)) == [["2", "1", "0"]]
    assert list(pages(there, limit=1)) == [["2"], ["1"], ["0"]]
    assert list(pages(there, limit=2, order="asc")) == [["0", "1"], ["2"]]
    assert list(pages(here, metadata="n=1")) == [["1"]]
    assert len(there.api("GET", "/sandboxes").json()) == 3
    assert here.api("GET", "/snapshots").json() == []
    assert "running or paused" in here.api("GET", "/v2/sandboxes?state=x").json()["message"]


def test_what_reaches_the_wrong_node_says_so(sandboxes):
    here, there, _ = sandboxes
    for response in [here.api("GET", f"/sandboxes/{there.sandbox_id}"),
                     here.guest("GET", "/health", there.headers)]:
        assert "belongs to node b" in response.json()["message"]


def test_a_signed_url_is_sent_on_to_its_node(nodes, sandboxes):
    (a, b), there, path = nodes, sandboxes[1], "a b&é.txt"

    def send(verb, query, headers=PROXIED, **options):
        response = there.http.request(verb, f"{a.url}/files", params=query, headers=headers,
                                      allow_redirects=False, **options)
        if response.status_code != 307:
            return response
        assert response.headers["Location"].startswith("/nodes/b/files?")
        return there.http.request(
            verb, b.url + response.headers["Location"].removeprefix("/nodes/b"), **options)

    assert send("POST", there.signed(path, "write"), files={"file": b"Carried"}).ok
    assert there.run(f"cat '{path}'") == "Carried"
    read = there.signed(path, "read")
    assert send("GET", read).content == b"Carried"
    assert "belongs to node b" in send("GET", read, {}).json()["message"]
    assert send("POST", read | {"verb": "GET"}, files={"file": b"No"}).status_code == 401
    assert send("GET", read | {"path": "other"}).status_code == 401


def test_a_volume_is_found_from_either_node(nodes, key, sandboxes):
    here, there, _ = sandboxes
    assert there.api("POST", "/volumes", json={"name": "my-data"}).status_code == 201
    assert here.api("POST", "/volumes", json={"name": "my-data"}).status_code == 409
    assert [each["name"] for each in here.api("GET", "/volumes").json()] == ["my-data"]
    volume = here.http.get(f"{here.url}/volumes/my-data", headers={
        "X-API-KEY": key, "User-Agent": "e2b-js-sdk/2.62.1"}).json()
    assert volume["token"].startswith("b-")
    made = Sandbox(nodes[0], key, volumeMounts=[{"name": "my-data", "path": "/home/user/data"}])
    assert made.id.startswith("b-") and there.api("DELETE", f"/sandboxes/{made.sandbox_id}").ok
    assert here.api("DELETE", "/volumes/my-data").status_code == 204
    assert there.api("GET", "/volumes").json() == []


def test_a_missing_node_is_named(nodes, sandboxes):
    (a, b), here = nodes, sandboxes[0]
    assert here.api("POST", "/sandboxes", json={"templateID": "named"}).status_code == 404
    b.stop()
    try:
        listed = here.api("GET", "/v2/sandboxes")
        assert len(listed.json()) == 2 and listed.headers["Deskbox-Missing-Nodes"] == "b"
        for response in [here.api("POST", "/sandboxes", json={"templateID": "named"}),
                         here.api("DELETE", "/templates/named"),
                         here.http.get(f"{a.url}/files", params=sandboxes[1].signed("a", "read"))]:
            assert "node b is missing" in response.json()["message"]
    finally:
        b.start()


@pytest.mark.vm
def test_a_snapshots_name_means_the_latest_on_any_node(tmp_path_factory, site_authority):
    with two_nodes(tmp_path_factory, site_authority, "--isolation", VM) as nodes:
        key = nodes[0].admin.token
        here, there = (Sandbox(node, key) for node in nodes)
        ids = [each.api("POST", f"/sandboxes/{each.sandbox_id}/snapshots",
                        json={"name": "ready"}).json()["snapshotID"] for each in (here, there)]
        assert [each["snapshotID"] for each in here.api("GET", "/snapshots").json()] == ids[::-1]
        assert here.api("GET", "/templates/aliases/ready").json()["templateID"] == ids[1]
        for asked, template, home in (0, "ready", there), (1, ids[0], here):
            copy = Sandbox(nodes[asked], key, templateID=template)
            assert home.api("DELETE", f"/sandboxes/{copy.sandbox_id}").ok
        assert here.api("DELETE", "/templates/ready").status_code == 204
        assert there.api("GET", "/snapshots").json() == []
        assert here.api("DELETE", "/templates/ready").status_code == 404
