"""One node of a fleet has a wrong clock, a database that fails it, or a token at its limit."""

import contextlib
import signal

import pytest
from harness.capped import limit_flags
from harness.disk import restarted_on_small_disk
from harness.nodes import MockNomad, Node
from harness.server import Client, refused, wait_until
from test_clock_jumps import YEAR, jump  # noqa: F401
from test_storage_faults import fill, locked


@pytest.fixture
def nomad():
    with contextlib.closing(MockNomad()) as nomad:
        yield nomad


@pytest.fixture
def start_node(tmp_path_factory, nomad):
    with contextlib.ExitStack() as stack:
        def start(name, *flags, **settings):
            node = Node(tmp_path_factory.mktemp(name), nomad, name, "--pool", 0, *flags, **settings)
            stack.callback(node.stop)
            return node
        yield start


def await_state(node, other, state):
    wait_until(lambda: node.states()[other.name] == state)


def restart(node):
    node.stop(signal.SIGTERM)
    node.start()


def test_only_the_clocks_of_most_nodes_delete_a_token(request, nomad, start_node):
    b = start_node("b")
    set_clock = request.getfixturevalue("jump")  # of the processes that start from here on
    a = start_node("a")
    lasting = nomad.paths("shared/token/")
    token = b.admin.mint("viewer", ttl_s=3600)

    set_clock(YEAR)
    b.admin.put("/v1/policies/before-it-notices", {})
    await_state(a, b, "missing")
    a.admin.put("/v1/policies/after", {})
    set_clock(0)
    await_state(a, b, "ready")
    for node in a, b:
        assert Client(node.url, token.token).get("/v1/whoami")["id"] == token.token_id

    set_clock(YEAR)
    restart(b)
    wait_until(lambda: a.admin.put("/v1/policies/after", {})
               and nomad.paths("shared/token/") == lasting)


@pytest.mark.slow
def test_a_node_that_starts_with_a_wrong_clock_deletes_no_key(request, nomad, start_node):
    b = start_node("b")
    b.admin.checked("POST", "/v1/tokens", json={"role": "viewer"}, headers={"Idempotency-Key": "k"})
    request.getfixturevalue("jump")(YEAR)
    a = start_node("a")
    # Its own health checks show that the time of its first sweep has passed.
    for verb in "PUT", "DELETE", "PUT":
        a.admin.checked(verb, "/v1/drain")
        wait_until(lambda verb=verb: [node["room"] for node in a.admin.items("/v1/nodes")]
                   == [verb == "DELETE", False])
    assert len(nomad.paths("keys/")) == 1
    restart(b)
    wait_until(lambda: not nomad.paths("keys/"))


@contextlib.contextmanager
def lock(node):
    with locked(node.data / "deskbox.db"):
        yield "locked deskbox.db"


@contextlib.contextmanager
def full_disk(node):
    fill(node)
    yield "disk is full"
    (node.data / "ballast").unlink()


def assert_cut_off_until_it_stores(node, fault):
    quota = "/v1/projects/small/quota"
    with fault(node) as cause:
        assert node.admin.put(quota, {"sessions": 0})["missing_nodes"] == [node.name]
        wait_until(lambda: not node.ready())
        with refused("unavailable", cause):
            node.admin.delete(f"/v1/sessions/{node.name}-aaaaaaaaaaaaaaaa")
    wait_until(node.ready)
    assert node.admin.get(quota)["quota"]["sessions"] == 0
    assert "cannot use the quota" not in node.log.read_text()


@pytest.mark.slow
def test_a_locked_node_is_cut_off_and_drops_nothing(start_node):
    assert_cut_off_until_it_stores(start_node("a", cutoff_s=2), lock)


@pytest.mark.slow
def test_a_full_node_is_cut_off_and_drops_nothing(start_node):
    node = start_node("a", cutoff_s=2)
    with restarted_on_small_disk(node, node.data, 48):
        assert_cut_off_until_it_stores(node, full_disk)


@pytest.mark.slow
def test_a_damaged_node_is_unready_and_another_sweeps(nomad, start_node):
    a, b = start_node("a"), start_node("b")
    lasting = nomad.paths("shared/token/")
    parent = b.admin.mint("admin")
    parent.mint("viewer")
    await_state(b, a, "ready")
    (a.data / "deskbox.db").unlink()
    await_state(b, a, "unready")
    assert not a.ready() and not a.ready("/readyz/sessions")
    b.admin.delete(f"/v1/tokens/{parent.token_id}")
    wait_until(lambda: nomad.paths("shared/token/") == lasting)


def test_a_delete_that_is_passed_on_works_at_the_limit_of_its_token(start_node):
    a, b = start_node("a"), start_node("b", *limit_flags(token_connections=2))
    b.admin.post("/mcp?profile=mail", jsonrpc="2.0", id=1, method="initialize")
    here = a.admin.mint("admin")
    there = Client(b.url, here.token)
    with contextlib.closing(there.socket("/v1/events")), \
            contextlib.closing(there.socket("/v1/events")):
        with refused("rate_limited", "token_connections"):
            here.get("/v1/profiles/mail")
        with refused("not_found", "mail"):
            here.delete("/v1/profiles/mail")
