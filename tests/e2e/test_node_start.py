"""When a server may join a fleet, and what it says when it may not."""

import json
import subprocess
import time

import pytest
from harness.nodes import ADMIN_TOKEN, KEY, MockNomad, Node, seal, unseal, write_settings
from harness.server import DESKBOX, ROOT, Client, refused, wait_until


@pytest.fixture
def nomad():
    nomad = MockNomad()
    yield nomad
    nomad.close()


def serve_command(folder, *flags):
    return [DESKBOX, "serve", "--isolation", "container", "--listen", "127.0.0.1:0", "--pool", "0",
            "--data-dir", folder / "data", *flags]


def start_alone(folder, *flags):
    """What a server that must not start says."""
    ran = subprocess.run(serve_command(folder, *flags), capture_output=True, text=True, timeout=60)
    assert ran.returncode != 0
    return ran.stderr


@pytest.mark.parametrize("change, saying", [
    ({"key": "short"}, "key"), ({"nomad": "127.0.0.1:4646"}, "nomad must start with"),
    ({"variables": "a?b"}, "variables may hold only"), ({"cutof_s": 5}, "cutof_s"),
    ({"version": 2, "added": True}, "newer Deskbox")])
def test_bad_settings_are_named(tmp_path, nomad, change, saying):
    settings = write_settings(tmp_path, nomad, "c", "http://127.0.0.1:1", **change)
    assert saying in start_alone(tmp_path, "--node", "c", "--fleet", settings)
    assert "needs --node" in start_alone(tmp_path, "--fleet", settings)


def test_a_server_with_tokens_of_its_own_does_not_join(start_server, nomad):
    server = start_server("--pool", 0)
    server.stop()
    settings = write_settings(server.folder, nomad, "c", server.url)
    assert "of its own" in start_alone(server.folder, "--node", "c", "--fleet", settings)
    server.start()
    assert server.viewer.get("/v1/whoami")["role"] == "viewer"


def test_a_node_with_another_key_stays_out(tmp_path, nomad):
    nomad.store("deskbox/shared/node/a", {"sealed": seal("shared/node/a", {"kind": "node"})})
    settings = write_settings(tmp_path, nomad, "c", "http://127.0.0.1:1", key=KEY + "2")
    with subprocess.Popen(serve_command(tmp_path, "--node", "c", "--fleet", settings),
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(process.stdout.readline().split()[-1], ADMIN_TOKEN)
            wait_until(lambda: "with this node's key" in client.request("GET", "/readyz").text)
        finally:
            process.terminate()
    assert list(nomad.variables) == ["deskbox/shared/node/a"]


def test_the_first_stored_formats_still_open(tmp_path, nomad):
    fixture = ROOT / "tests/fixtures/fleet-1"
    for path, items in json.loads((fixture / "variables.json").read_text()).items():
        nomad.store(path, items)
    node = Node(tmp_path, nomad, "a", "--pool", 0)
    try:
        assert node.admin.get("/v1/secrets/sample")["host"] == "sample.test"
        assert node.admin.get("/v1/policies/sample")["secrets"] == ["sample"]
        assert "sample" in [token["subject"] for token in node.admin.items("/v1/tokens")]
        assert node.admin.get("/v1/projects/sample/quota")["quota"]["sessions"] == 3
        with refused("conflict", "/nodes/sample/mcp"):
            node.admin.post("/mcp?profile=sample")
    finally:
        node.stop()
    (node.data / "node.json").write_bytes((fixture / "node.json").read_bytes())
    assert "belongs to the node sample" in start_alone(
        tmp_path, "--node", "a", "--fleet", tmp_path / "fleet.json")
    (node.data / "node.json").write_text('{"version": 2, "node": "a"}')
    assert "newer Deskbox" in start_alone(
        tmp_path, "--node", "a", "--fleet", tmp_path / "fleet.json")


def test_a_newer_variable_is_refused_and_left_alone(tmp_path, nomad):
    def make_newer(path):
        nomad.store(path, {"sealed": seal(path.removeprefix("deskbox/"), {}, version=2)})

    node = Node(tmp_path, nomad, "a", "--pool", 0, cutoff_s=2)
    try:
        node.admin.post("/mcp?profile=mail", jsonrpc="2.0", id=1, method="initialize")
        make_newer(*nomad.paths("profiles/"))
        with refused("unavailable", "newer Deskbox"):
            node.admin.post("/mcp?profile=mail", jsonrpc="2.0", id=1, method="initialize")

        before = nomad.paths("shared/token/")
        parent = node.admin.mint("admin")
        path, = nomad.paths("shared/token/") - before
        parent.mint("viewer")
        stored = nomad.paths("")
        make_newer(path)
        wait_until(lambda: "newer Deskbox" in node.admin.request("GET", "/readyz").text)
        assert nomad.paths("") == stored
    finally:
        node.stop()


def test_a_node_that_has_just_started_hears_one_whose_clock_is_behind(tmp_path, nomad):
    behind_ms = int(time.time() * 1000) - 1
    node = Node(tmp_path, nomad, "a", "--pool", 0)
    try:
        path, = nomad.paths("shared/node/")
        call = {"op": "status", "nonce": "once", "time_ms": behind_ms,
                "life": unseal(nomad.variables[path])["document"]["life"]}
        assert list(node.admin.post("/v1/fleet/call", sealed=seal("call/a", call))) == ["sealed"]
    finally:
        node.stop()
