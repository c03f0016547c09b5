"""A guest's pages in a person's real Chromium, beside the console."""

import json
import subprocess

import pytest
from harness.e2b import Sandbox
from harness.ports import Port, serve
from harness.server import ROOT, WAIT_S


def pry(server, at_host_name=False):
    session = server.admin.create(width=640, height=480)
    try:
        session.write("page.html", b"<title>Served</title><body>")
        session.write("empty.js", b"// Nothing")
        for number in 8000, 8100:
            serve(session, number)
        hostile, neighbour = Port(session, 8000), Port(session, 8100)
        page = hostile.info
        if at_host_name:
            sandbox = Sandbox(server, server.admin.token, session.id)
            origin = f"https://8000-{sandbox.sandbox_id}.{sandbox.info['domain']}"
            page = {"origin": origin, "url": f"{origin}/"}
        arguments = {"api": server.url, "token": server.operator.token, "session": session.id,
                     "hostile": page, "neighbour": neighbour.info}
        got = json.loads(subprocess.check_output(
            ["node", ROOT / "tests/node/hostile_port.js"], input=json.dumps(arguments), text=True,
            timeout=3 * WAIT_S))

        assert got.pop("own") == {"path": "/v1/whoami", "socket": "echo", "frame": "Served",
                                  "worker": "registered"}
        assert got.pop("neighbourTitle") == "Served"
        assert got.pop("consoleCookies") == "gateway=signed-in"
        learnt = got.pop("held") + session.read("8000.log").decode()
        assert [word for word in (server.operator.token, "signed-in", "deskbox_port",
                                  hostile.key[-32:], neighbour.key[-32:]) if word in learnt] == []
        assert got.pop("wholeWorker") == ("registered" if at_host_name else "refused")
        assert got == dict.fromkeys(got, "refused") and len(got) == 9
        assert "hostile" not in session.read("8100.log").decode()
        assert session.describe()["controller"]["kind"] == "agent"
        return hostile
    finally:
        server.admin.delete(session.path)


def test_a_hostile_page_cannot_use_the_consoles_sign_in_or_another_port(server):
    assert pry(server).info["origin"].split(":")[1].endswith(".localhost")


@pytest.mark.slow
def test_nor_can_a_page_at_one_of_e2bs_host_names(server):
    pry(server, at_host_name=True)


@pytest.mark.slow
@pytest.mark.parametrize("scheme, at_host_name", [("https", False), ("http", False),
                                                  ("https", True)])
def test_nor_under_a_domain_where_all_ports_are_one_site(start_server, site_authority, scheme,
                                                         at_host_name):
    site_authority.context("*.ports.test", "127.0.0.1")
    pem = site_authority.file.with_name("*.ports.test.pem")
    tls = ["--ports-tls-cert", pem, "--ports-tls-key", pem] if scheme == "https" else []
    port = pry(start_server("--ports-url", f"{scheme}://ports.test:8813", "--ports-listen",
                            "127.0.0.1:8813", *tls), at_host_name)
    assert port.url.startswith(f"{scheme}://8000-{port.id}-{port.session.id}.ports.test:8813/")
