"""A session's environment, its firewall, its suspension, and the figures of what it uses."""

import json
import signal
import time

import pytest
from harness.e2b import Sandbox
from harness.ports import Port, serve
from harness.server import VM, WAIT_S, Session, refused, wait_until

KEY = "canary-4f1c 'quoted' ä"
OPEN = {"egress": {"default": "allow", "rules": [{"action": "deny", "host": "never.test"}]}}
MIB = 1 << 20


@pytest.fixture(scope="module")
def session(server):
    made = server.admin.create(env={"API_KEY": KEY}, policy=OPEN, firewall={"deny": ["b.test"]})
    yield made
    server.admin.delete(made.path)


def key_in(session, **params):
    return session.run('printf %s "$API_KEY"', **params)


def reaches(session, site):
    return session.run(f"curl -s {site.url()}") == "here"


def state(session):
    return session.describe()["state"]


def test_commands_get_env_and_nothing_stored_has_its_values(server, session):
    assert session.run('printf %s "$API_KEY" | wc -c').strip() == str(len(KEY.encode()))
    assert server.events(session, "session.started")[0]["data"]["env"] == ["API_KEY"]
    assert "canary" not in json.dumps([server.events(session), session.describe()])
    for path in [*server.data.glob("deskbox.db*"), server.log]:
        assert b"canary-4f1c" not in path.read_bytes()

    assert key_in(session) == KEY
    assert session.call("shell", command='printf %s "$API_KEY"')["stdout"] == KEY
    assert key_in(session, env={"API_KEY": "own"}) == "own"
    assert key_in(session.using(server.admin), user="root") == ""


def test_bad_options_are_refused(server):
    with refused("bad_request", "not a variable's name"):
        server.admin.create(env={"A=B": "c"})
    with refused("too_large", "env may have"):
        server.admin.create(env={"A": "x" * 70_000})
    with refused("policy_denied", "would not see"):
        server.admin.create(env={"BASH_ENV": "x"}, policy={"confirm": ["exec"]})
    with refused("bad_request", "firewall.deny[0]"):
        server.admin.create(firewall={"deny": ["a b"]})


def test_a_firewall_only_narrows_the_policy(server, session, sites):
    a, b, never = (sites.add(f"{name}.test", {"/": "here"}) for name in ("a", "b", "never"))
    owner = session.using(server.admin)
    assert reaches(session, a) and "denied by firewall" in session.run(f"curl -s {b.url()}")
    with refused("forbidden", "own token"):
        session.call("firewall", deny=[])
    with refused("bad_request", "give allow or deny"):
        owner.call("firewall")

    owner.call("firewall", allow=["b.test", "never.test"])
    assert [reaches(session, site) for site in (a, b, never)] == [False, True, False]
    server.admin.put(f"{session.path}/policy", OPEN)
    assert not reaches(session, a)

    owner.call("firewall", deny=[f"{b.address}/32"])
    assert [reaches(session, site) for site in (a, b, never)] == [True, False, False]
    assert session.describe()["firewall"] == {"deny": [f"{b.address}/32"]}
    assert never.connections == 0


@pytest.mark.slow
def test_an_empty_allow_closes_everything_except_on_e2b(server, new_session, sites):
    site = sites.add("a.test", {"/": "here"})
    session = new_session(policy=OPEN, firewall={"allow": []})
    sandbox = Sandbox(server, server.admin.token, id=session.id)
    for network in {}, {"allowOut": []}:
        assert not reaches(session, site)
        assert sandbox.api("PUT", f"/sandboxes/{session.id}/network", json=network).ok
        assert reaches(session, site)
        session.using(server.admin).call("firewall", allow=[])


def test_a_suspended_session_outlives_its_ttl(server, session):
    owner = session.using(server.admin)
    with refused("forbidden", "own token cannot suspend"):
        session.call("pause", suspend=True)
    ends = session.describe()["expires_at"]
    owner.call("pause", suspend=True)
    record = session.describe()
    assert record["state"] == "paused" and record["expires_at"] > ends
    with refused("wrong_state", "paused"):
        session.run("true")
    owner.call("resume")
    assert key_in(session) == KEY
    assert ends <= session.describe()["expires_at"] < record["expires_at"]


@pytest.mark.slow
def test_a_suspension_waits_for_a_person_and_a_port_ends_it(server, new_session):
    session = new_session(on_ttl="suspend", auto_resume=True)
    serve(session, 8000)
    port, person = Port(session, 8000), session.using(server.operator)
    person.call("takeover")
    session.using(server.admin).call("extend", ttl_s=1)
    overdue = time.monotonic() + 2
    wait_until(lambda: state(session) != "running" or time.monotonic() > overdue)
    assert state(session) == "running"
    person.call("handback")
    wait_until(lambda: state(session) == "paused")
    assert port.get().ok and state(session) == "running"


@pytest.mark.slow
def test_a_takeover_does_not_put_a_suspension_off_past_the_longest_life(start_server):
    server = start_server("--limit", "session_ttl_s=5")
    session = server.admin.create(on_ttl="suspend", ttl_s=4)
    person = session.using(server.operator)
    person.call("takeover")
    wait_until(lambda: state(session) == "paused")
    assert session.describe()["controller"]["kind"] == "human"
    person.call("resume")
    assert person.run("echo back") == "back\n"


@pytest.mark.slow
def test_usage_follows_the_guest(session):
    def latest():
        return session.client.get(f"{session.path}/usage")["items"][-1]

    before = latest()
    session.run("head -c 200M /dev/urandom > big")
    session.call("exec", background=True, command="perl -e '$x = q(x) x (300 << 20); 1 while 1'")

    def grown():
        now = latest()
        return (200 * MIB <= now["disk_bytes"] < before["disk_bytes"] + 400 * MIB
                and now["memory_bytes"] > before["memory_bytes"] + 250 * MIB
                and now["processors"] > 0.05)
    wait_until(grown)
    session.run("pkill perl; rm big")
    wait_until(lambda: latest()["memory_bytes"] < before["memory_bytes"] + 200 * MIB)


@pytest.mark.slow
def test_options_outlast_a_restart_and_a_reset(start_server, sites):
    server, site = start_server(), sites.add("a.test", {"/": "here"})
    session = server.admin.create(env={"API_KEY": KEY}, policy=OPEN, on_ttl="suspend",
                                  auto_resume=True)
    session.using(server.admin).call("firewall", deny=["*"])
    session.using(server.admin).call("extend", ttl_s=1, idle_timeout_s=3600)
    wait_until(lambda: state(session) == "paused")
    server.stop(signal.SIGTERM)
    server.start()
    assert key_in(session) == KEY and state(session) == "running"
    session.call("reset")
    assert key_in(session) == KEY and not reaches(session, site)


@pytest.mark.slow
@pytest.mark.vm
def test_options_outlast_the_server_and_reach_copies(start_server, sites):
    server, site = start_server("--isolation", VM), sites.add("a.test", {"/": "here"})
    server.admin.put("/v1/policies/open", OPEN)
    session = server.admin.create(env={"API_KEY": KEY}, policy="open", on_ttl="suspend")
    session.using(server.admin).call("firewall", deny=["a.test"])
    session.using(server.admin).call("extend", ttl_s=1, idle_timeout_s=3600)
    wait_until(lambda: session.describe()["on_disk"], 4 * WAIT_S)
    server.stop()
    server.start()
    owner = session.using(server.admin)
    assert state(owner) == "paused"
    owner.call("resume")
    snapshot = owner.call("snapshot")["id"]
    child = Session(owner.call("fork")["items"][0], server.admin)
    for each in owner, child:
        assert key_in(each) == KEY and not reaches(each, site)
        assert server.admin.get(f"{each.path}/usage")["items"][-1]["memory_bytes"] > 50 * MIB
        server.admin.delete(each.path)

    copy = server.admin.create(snapshot=snapshot, env={"MORE": "2"})
    assert copy.run('printf %s "$API_KEY$MORE"') == f"{KEY}2" and not reaches(copy, site)
    copy.using(server.admin).call("firewall", deny=[])
    assert reaches(copy, site)


@pytest.mark.slow
def test_the_command_line(server, sites):
    site = sites.add("a.test", {"/": "here"})
    server.admin.put("/v1/policies/open", OPEN)

    def command(*arguments):
        done = server.command("session", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    session = Session(json.loads(command("create", "--json", "--policy", "open", "--env",
                                         f"API_KEY={KEY}", "--firewall", '{"deny": ["*"]}')),
                      server.admin)
    assert key_in(session) == KEY and not reaches(session, site)
    command("firewall", session.id, "--allow", "a.test")
    assert reaches(session, site)
    assert "MEMORY" in command("usage", session.id).upper()
    command("delete", session.id)
