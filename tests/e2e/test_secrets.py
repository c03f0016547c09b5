"""A real browser signs in to a mock portal with secrets that it never has."""

import array
import base64
import hmac
import json
import os
import pathlib
import time

import psutil
import pytest
from harness.proxy import rules
from harness.server import refused, wait_until

TOTP_KEY = b"canary-one-time-key!"
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
FORM = """<title>Sign in</title><form method=post action=/login>
    <input name=password type=password autofocus><input name=code><button>Sign in</button></form>
    <script>document.querySelector("input").focus()</script>"""


def recent_codes():
    def code(step):
        digest = hmac.digest(TOTP_KEY, step.to_bytes(8, "big"), "sha1")
        at = digest[-1] & 15
        return "%06d" % (int.from_bytes(digest[at:at + 4], "big") % 2**31 % 10**6)
    return [code(int(time.time()) // 30 - back) for back in (0, 1)]


def holds(data, text):
    return text.encode() in data or text.encode("utf-16-le") in data


def written_memory(qemu):
    """The runs of guest RAM that this clone has touched. The rest is older than the secret."""
    lines = pathlib.Path(f"/proc/{qemu.pid}/maps").read_text().splitlines()
    spans = [[int(edge, 16) for edge in line.split()[0].split("-")] for line in lines
             if "memfd:" in line]
    start, end = max(spans, key=lambda span: span[1] - span[0])
    with open(f"/proc/{qemu.pid}/pagemap", "rb", 0) as pagemap:
        pagemap.seek(start // PAGE_SIZE * 8)
        entries = array.array("Q", pagemap.read((end - start) // PAGE_SIZE * 8))
    assert len(entries) * PAGE_SIZE == end - start >= 1 << 30
    with open(f"/proc/{qemu.pid}/mem", "rb") as memory:
        return b"".join(os.pread(memory.fileno(), PAGE_SIZE, start + number * PAGE_SIZE)
                        for number, entry in enumerate(entries) if entry >> 62)  # in RAM or swap


def qemu_of(server, session):
    qemu, = [process for process in psutil.Process(server.process.pid).children(recursive=True)
             if process.name().startswith("qemu")
             and session.id in pathlib.Path(f"/proc/{process.pid}/mountinfo").read_text()]
    return qemu


@pytest.mark.parametrize("isolation", ["container", "emulated"])
def test_portal_gets_a_password_that_is_found_nowhere_else(request, new_session, sites, isolation):
    server = request.getfixturevalue("vm_server" if isolation == "emulated" else "server")
    password, witness = "canary" + os.urandom(8).hex(), "witness" + os.urandom(8).hex()

    def login(request):
        good = request.form["password"] == password and request.form["code"] in recent_codes()
        return f"<title>{'Welcome' if good else 'Wrong'} {witness} {password}</title>"

    portal = sites.add("portal.test", {"/": FORM, "/login": login, "/me": f"{witness} {password}"})
    where = {"host": "portal.test", "path": "/login"}
    replies = [
        server.admin.put("/v1/secrets/portal", {"value": password, "field": "password", **where}),
        server.admin.put("/v1/secrets/portal-code", {
            "totp": base64.b32encode(TOTP_KEY).decode(), "field": "code", **where}),
        server.admin.get("/v1/secrets")]
    session = new_session(isolation=isolation,
                          policy=rules(("allow", "portal.test"), secrets=["portal", "portal-code"]))
    replies += [session.info, session.call("navigate", url=portal.https(), timeout_ms=240000),
                session.call("wait", until="settled"),
                session.call("type", text="DESKBOX_SECRET_PORTAL\tDESKBOX_SECRET_PORTAL_CODE\n")]
    assert portal.wait_for("/login", timeout=120).form["password"] == password
    masked = f"{witness} {'*' * len(password)}"
    wait_until(lambda: f"Welcome {masked}" in json.dumps(session.call("windows")), 120)
    # In base64, to see the guest's own copy and not a result that was masked on its way out.
    fetched = session.run(f"curl -fsS {portal.https('/me')} | tee ~/me | base64; sync",
                          timeout_ms=240000)
    assert base64.b64decode(fetched).decode() == masked

    events = server.events(session)
    assert ["portal", "portal-code"] in [sorted(e["data"].get("secrets", [])) for e in events]
    places = {"replies": json.dumps(replies).encode(), "events": json.dumps(events).encode(),
              "log": server.log.read_bytes(),
              "argv": str([each.info for each in psutil.process_iter(["cmdline"])]).encode()}
    if isolation == "emulated":
        qemu = qemu_of(server, session)
        places["RAM"] = written_memory(qemu)
        places["disk"] = pathlib.Path(f"/proc/{qemu.pid}/root/vm/overlay.qcow2").read_bytes()
        assert holds(places["RAM"], witness) and holds(places["disk"], witness)
    else:
        places.update({path: path.read_bytes() for path in server.data.rglob("*")
                       if path.is_file() and path.stat().st_size < 1 << 28})
    assert [name for name, data in places.items() if holds(data, password)] == []


def test_typeable_secret_is_typed_on_its_own_site_only(server, new_session, sites):
    portal, other = (sites.add(name, {"*": FORM}) for name in ("pin.test", "lookalike.test"))
    server.admin.put("/v1/secrets/pin",
                     {"value": "canary-pin", "host": "pin.test", "typeable": True})
    session = new_session(policy=rules(("allow", "*"), secrets=["pin"]))
    for url in other.https(), portal.url():
        session.call("navigate", url=url)
        with refused("policy_denied", "https://pin.test"):
            session.call("type", secret="pin")
    session.call("navigate", url=portal.https())
    session.call("type", secret="pin")
    session.call("key", keys="Return")
    assert portal.wait_for("/login").form["password"] == "canary-pin"
    assert "canary-pin" not in json.dumps(server.events(session))
