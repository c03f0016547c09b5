"""A server of the last release is stopped with SIGTERM, and this one takes over all that it had."""

import os
import signal
import unittest.mock

import pytest
from harness import processes
from harness.server import VM, Session, refused

RELEASED = os.environ.get("DESKBOX_RELEASED")
LOGIN = "<script>document.cookie = 'login=ada; max-age=86400'</script>"

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(not RELEASED, reason="scripts/test-upgrade builds the release")]


def login_of(session, site, path):
    session.call("navigate", url=site.url(path))
    return site.wait_for(path).headers.get("Cookie")


def test_an_upgrade_keeps_a_session_a_profile_a_snapshot_and_a_held_replay(start_server, sites):
    site = sites.add("mail.test", {"/login": LOGIN, "/before": "Inbox", "/after": "Inbox",
                                   "/running": "Inbox"})
    with unittest.mock.patch("harness.server.DESKBOX", RELEASED):
        server = start_server("--isolation", f"container,{VM}")
    admin = server.admin
    signed_in = admin.create(profile="mail", url=site.url("/login"))
    assert login_of(signed_in, site, "/before") == "login=ada"
    assert admin.delete(signed_in.path)["profile_save"]["saved"]
    admin.put(f"/v1/replays/{signed_in.id}/hold", {"reason": "an audit"})
    vm = admin.create(isolation=VM)
    vm.write("note", b"from the snapshot")
    snapshot = vm.call("snapshot")
    admin.delete(vm.path)
    running = admin.create(profile="later", url=site.url("/login"))
    running.write("note", b"still here")
    worker = processes.named(server, running, "deskbox-worker")

    server.stop(signal.SIGTERM)
    server.start()
    admin = server.admin

    running = Session(admin.get(running.path), admin)
    assert processes.alive(worker) and running.describe()["state"] == "running"
    assert running.read("note") == b"still here"
    assert login_of(running, site, "/running") == "login=ada"
    assert running.call("extend", ttl_s=600)["expires_at"] == running.describe()["expires_at"]
    admin.put(f"{running.path}/policy", {"shell": False})
    with refused("policy_denied"):
        running.run("true")
    assert admin.delete(running.path)["profile_save"]["saved"]
    assert not processes.alive(worker)

    assert login_of(admin.create(profile="mail"), site, "/after") == "login=ada"
    assert admin.create(snapshot=snapshot["id"]).read("note") == b"from the snapshot"
    with refused("conflict"):
        admin.delete(f"/v1/replays/{signed_in.id}")
    for session in signed_in, vm, running:
        assert admin.get(f"/v1/replays/{session.id}/verify")["verdict"] == "intact"
