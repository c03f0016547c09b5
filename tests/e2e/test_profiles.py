"""Named browser profiles: what one session logs in to, the next is still logged in to."""

import io
import json
import re
import shutil
import signal
import sqlite3
import tarfile
import time

import pytest
from harness.cdp import Cdp, showing
from harness.machine import Workshop
from harness.server import ROOT, VM, refused, wait_until
from harness.sites import Response

FIXTURE = ROOT / "tests/fixtures/profile-1"
# Stores ?name= if there is one, then reports what is stored.
PAGE = """<h1>Mail</h1><script>
const name = new URLSearchParams(location.search).get("name");
const opening = indexedDB.open("mail");
opening.onupgradeneeded = () => opening.result.createObjectStore("users");
opening.onsuccess = () => {
  const transaction = opening.result.transaction("users", "readwrite");
  if (name) transaction.objectStore("users").put(localStorage.user = name, "user");
  const reading = transaction.objectStore("users").get("user");
  transaction.oncomplete = () => fetch("/report", {
    method: "POST", body: JSON.stringify([localStorage.user, reading.result])});
};
onbeforeunload = (event) => event.preventDefault();
</script>"""


class Mail:
    """A site that knows its user by two kinds of cookie and two kinds of storage."""

    def __init__(self, sites):
        self.site = sites.add("mail.test", {"/": PAGE, "/report": "", "/login": self.login})
        self.reports = 0

    def login(self, request):
        name = request.query["name"]
        # Two spellings, for two headers.
        return Response(PAGE, headers={"Set-Cookie": f"session={name}; HttpOnly",
                                       "set-cookie": f"lasting={name}; Max-Age=34000000"})

    def visit(self, client, name=None, **fields):
        """A new session whose first page is the site. Its `known` is what the site saw in it."""
        session = client.create(url=self.site.url(f"/login?name={name}" if name else "/"), **fields)
        session.known = self.next_report()
        return session

    def log_in(self, session, name):
        with showing(session) as page:
            page.evaluate(f"onbeforeunload = null; location = '/login?name={name}'")
        assert self.next_report() == [name] * 4

    def next_report(self):
        self.reports += 1
        report = self.site.wait_for("/report", count=self.reports, timeout=180)
        cookies = dict(re.findall(r"(\w+)=([^;]*)", report.headers.get("Cookie", "")))
        return [cookies.get("session"), cookies.get("lasting"), *report.json]


@pytest.fixture
def mail(sites):
    return Mail(sites)


def ended(server, session):
    return wait_until(lambda: (record := server.admin.get(session.path))["ended_at"] and record)


@pytest.mark.parametrize("level", ["container", pytest.param(VM, marks=pytest.mark.slow)])
def test_a_pooled_browser_takes_a_profile_and_a_time_zone_as_it_runs(start_server, level, mail):
    server = start_server("--isolation", level, "--pool", 1)
    server.admin.delete(mail.visit(server.admin, "ada", profile="pooled").path)
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"])
    asked = time.monotonic()
    session = mail.visit(server.admin, profile="pooled", timezone="Europe/Bratislava")
    assert session.known == ["ada"] * 4
    with showing(session) as page:
        assert page.evaluate("new Date(0).getTimezoneOffset()") == -60
    waited = time.monotonic() - asked
    ticks, uptime = session.run(
        "cut -d ' ' -f 22 /proc/$(pgrep -o -u browser)/stat; cut -d ' ' -f 1 /proc/uptime").split()
    assert float(uptime) - int(ticks) / 100 > waited, "Chromium is older than the session"

    # What it stores from then on is saved too.
    mail.log_in(session, "grace")
    server.admin.delete(session.path)
    assert mail.visit(server.admin, profile="pooled").known == ["grace"] * 4


def test_a_browser_that_has_opened_its_cookies_is_restarted_for_a_profile(tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as files:
        files.addfile(tarfile.TarInfo("IndexedDB/mark"))
    with Workshop(tmp_path) as workshop:
        machine = workshop.start(workshop.prepare("container"))
        look = "until [ -e ~browser/profile/Default/{} ]; do sleep 0.1; done; pgrep -ou browser"
        machine.run("deskbox-browser http://any.test/")
        before = machine.run(look.format("Cookies"), user="root")
        loading = machine.link.open("profile", time_ms=int(time.time() * 1000))
        loading.write(archive.getvalue())
        loading.end()
        loading.result()
        machine.hello()
        assert machine.run(look.format("IndexedDB/mark"), user="root") != before


@pytest.mark.parametrize("level", ["container", pytest.param("emulated", marks=pytest.mark.slow)])
def test_log_in_end_the_session_and_start_another(request, level, mail):
    server = request.getfixturevalue("vm_server" if level == "emulated" else "server")
    admin = server.admin
    first = mail.visit(admin, "ada-lovelace", profile="mail")
    first.call("click", x=300, y=300)  # now the page may ask before it is left
    if level == "emulated":
        [child] = admin.post(f"{first.path}/fork")["items"]
        assert admin.delete(f"/v1/sessions/{child['id']}")["profile_save"] is None
        assert admin.items("/v1/profiles") == []
        first.call("pause", disk=True)
    save = admin.delete(first.path)["profile_save"]
    assert save["saved"], save
    assert [event["data"] for event in server.events(first, "profile.saved")] == [
        {"name": "mail", "bytes": save["bytes"]}]
    assert b"ada-lovelace" not in (server.data / "profiles/default/mail").read_bytes()

    second = mail.visit(admin, profile="mail", profile_read_only=True)
    assert second.known == ["ada-lovelace"] * 4
    with Cdp(second) as cdp:
        assert [page["url"] for page in cdp.pages()] == [mail.site.url()]
    assert "Permission denied" in second.call("exec", command="ls /home/browser/profile")["stderr"]
    types = [event["type"] for event in server.events(second)]
    assert "profile.restored" in types and "browser.restarted" not in types
    assert admin.delete(second.path)["profile_save"] is None
    admin.delete("/v1/profiles/mail")


def test_a_pooled_desktop_takes_profile_and_locale(start_server, mail):
    server = start_server("--pool", 1)
    install_fixture(server)
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"])
    [spare] = (server.data / "sessions").iterdir()
    session = mail.visit(server.admin, profile="mail", locale="fr-CA", timezone="America/Toronto")
    assert session.id == spare.name and session.known[0] == "fixture"
    with showing(session) as page:
        assert page.evaluate("new Date(0).toLocaleString()") == "1969-12-31 19 h 00 min 00 s"
    assert not server.events(session, "browser.restarted")
    assert server.admin.delete(session.path)["profile_save"]["saved"]


def test_one_writer_and_any_number_of_readers(server, mail):
    admin = server.admin
    with refused("not_found", '"shared"'):
        admin.create(profile="shared", profile_read_only=True)
    first = mail.visit(admin, "ada", profile="shared")
    with showing(first) as page:
        page.evaluate("onbeforeunload = null")
    first.call("key", keys="ctrl+w")  # closing the last tab must not log out
    wait_until(lambda: server.events(first, "browser.restarted"))
    with refused("conflict", first.id):
        admin.create(profile="shared")
    with refused("conflict", first.id):
        admin.delete("/v1/profiles/shared")
    admin.delete(first.path)
    created = admin.get("/v1/profiles/shared")

    writer = mail.visit(admin, "grace", profile="shared")
    reader = mail.visit(admin, profile="shared", profile_read_only=True)
    assert reader.known == ["ada"] * 4
    [listed] = admin.items("/v1/profiles")
    assert listed["sessions"] == [{"id": writer.id, "read_only": False},
                                  {"id": reader.id, "read_only": True}]
    admin.delete(writer.path)
    with refused("conflict", reader.id):
        admin.delete("/v1/profiles/shared")
    file = server.data / "profiles/default/shared"
    saved = file.read_bytes()
    admin.delete(reader.path)
    assert file.read_bytes() == saved

    deleted = admin.delete("/v1/profiles/shared")
    assert (deleted["saved_by"], deleted["created_at"]) == (writer.id, created["created_at"])
    assert not file.exists() and admin.items("/v1/profiles") == []


def test_reset_restores_and_a_paused_session_saves(server, mail):
    admin = server.admin
    admin.delete(mail.visit(admin, "ada", profile="resting").path)
    session = mail.visit(admin, profile="resting")
    mail.log_in(session, "discarded")
    session.call("reset")
    assert mail.next_report() == ["ada"] * 4
    mail.log_in(session, "grace")
    folder = "/home/browser/profile/Default/IndexedDB"
    session.using(admin).run(f"cd {folder}; ln -s /tmp link; mkfifo pipe; install -o browser"
                             " /dev/null plain", user="root")
    session.call("pause")
    assert admin.delete(session.path)["profile_save"]["saved"]
    reader = mail.visit(admin, profile="resting", profile_read_only=True)
    assert reader.known == ["grace"] * 4
    assert reader.using(admin).run(f"ls {folder} | grep -v mail", user="root") == "plain\n"
    admin.delete(reader.path)
    admin.delete("/v1/profiles/resting")


@pytest.mark.slow
def test_every_way_to_end_saves(start_server, mail):
    server = start_server()
    session = mail.visit(server.admin, "idle", profile="mail", idle_timeout_s=3)
    assert ended(server, session)["end_reason"] == "idle timeout"

    def next_user(name, **fields):
        session = mail.visit(server.admin, profile="mail", **fields)
        mail.log_in(session, name)
        return session

    assert next_user("interrupted").known == ["idle"] * 4
    server.stop(signal.SIGINT)
    server.start()

    session = next_user("unwatched", ttl_s=6)
    assert session.known == ["interrupted"] * 4
    server.stop(signal.SIGKILL)
    outcome = server.data / "sessions" / session.id / "outcome"
    assert "time to live" in wait_until(outcome.read_text)
    assert b"unwatched" not in (outcome.parent / "work/profile").read_bytes()
    server.start()
    assert ended(server, session)["profile_save"]["saved"]
    assert mail.visit(server.admin, profile="mail").known == ["unwatched"] * 4


def install_fixture(server):
    server.stop()
    shutil.copytree(FIXTURE, server.data, dirs_exist_ok=True)
    for path in server.data.rglob("*"):
        shutil.chown(path, (server.data / "deskbox.db").owner())
    with sqlite3.connect(server.data / "deskbox.db") as database:
        database.execute("INSERT INTO profiles VALUES ('default', 'mail', ?)",
                         [json.dumps({"name": "mail", "project": "default"})])
    server.start()
    return server.data / "profiles/default/mail"


def test_a_failed_save_keeps_the_stored_profile(start_server, mail):
    """The fixture has version 1, and a session cookie that was last used a year before it was made.
    """
    server = start_server()
    admin, file = server.admin, install_fixture(server)
    stored = file.read_bytes()
    session = mail.visit(admin, profile="mail")
    assert session.known[0] == "fixture" and session.known[2:] == ["fixture"] * 2
    session.using(admin).run("cd /home/browser/profile/Default/IndexedDB; truncate -s 300M huge;"
                             "chown browser huge", user="root")
    save = admin.delete(session.path)["profile_save"]
    assert save == {"saved": False, "error": "the browser's storage is over 256 MiB"}
    assert server.events(session, "profile.failed")[0]["data"]["message"] == save["error"]
    assert file.read_bytes() == stored

    # A session that could not restore it must not replace it with an empty one.
    damaged = stored[:1000] + bytes([stored[1000] ^ 1]) + stored[1001:]
    file.write_bytes(damaged)
    with refused("guest_failed", 'restoring the profile "mail": its file is damaged'):
        admin.create(profile="mail")
    assert file.read_bytes() == damaged


def test_grants_and_projects(start_server):
    server = start_server()
    install_fixture(server)
    admin = server.admin
    for grants, reaches in ([], 0), (["mai", "mail-*"], 0), (["ma*"], 1), (["mail"], 1):
        agent = admin.mint("agent", profiles=grants)
        assert len(agent.items("/v1/profiles")) == reaches
        if reaches:
            assert agent.get("/v1/profiles/mail")["name"] == "mail"
            continue
        for attempt in (lambda: agent.create(profile="mail"),
                        lambda: agent.get("/v1/profiles/mail"),
                        lambda: agent.delete("/v1/profiles/mail")):
            with refused("forbidden", "no grant for the profile"):
                attempt()

    other = admin.mint("admin", project="other")
    assert other.items("/v1/profiles") == []
    with refused("not_found"):
        other.delete("/v1/profiles/mail")
    with refused("not_found"):
        other.create(profile="mail", profile_read_only=True)
    assert (server.data / "profiles/default/mail").exists()

    for name in "../default/mail", "Mail", "a b", ".":
        with refused("bad_request", "a-z, 0-9"):
            other.create(profile=name)
    for pattern in "", "*a", "a?", "[a]":
        with refused("bad_request", "profiles[0]"):
            admin.mint("agent", profiles=[pattern])
    with refused("bad_request", "needs a profile"):
        admin.create(profile_read_only=True)


@pytest.mark.parametrize("policy", ["offline", {"shell": False}], ids=["named", "inline"])
def test_a_profile_keeps_the_policy_that_it_was_saved_under(server, policy):
    name = f"strict-{type(policy).__name__}"
    first = server.admin.create(profile=name, policy=policy)
    strict = server.admin.get(f"{first.path}/policy")
    server.admin.delete(first.path)
    with refused("forbidden", "policy"):
        server.admin.mint("agent", profiles=[name]).create(profile=name)
    second = server.admin.create(profile=name)
    assert server.admin.get(f"{second.path}/policy") == strict
    server.admin.delete(second.path)
    assert server.admin.get(f"/v1/profiles/{name}")["policy"] in (policy, strict)
    server.admin.delete(server.admin.create(profile=name, policy="web").path)
    with refused("bad_request", "more than one policy"):
        server.admin.create(profile=name)
    server.admin.delete(f"/v1/profiles/{name}")


def test_a_full_disk_never_saves_an_old_cookie_as_new(server, mail):
    session = mail.visit(server.admin, "ada", profile="full", disk_mib=256)
    session.call("exec", command="cat /dev/zero > filler; cat /dev/zero > /tmp/filler")
    session.call("navigate", url=mail.site.url("/login?name=bob"))
    mail.site.pages["/"] = "Welcome"
    if server.admin.delete(session.path)["profile_save"]["saved"]:
        later = server.admin.create(profile="full", url=mail.site.url("/"))
        assert "lasting=bob" in mail.site.wait_for("/").headers["Cookie"]
        server.admin.delete(later.path)
