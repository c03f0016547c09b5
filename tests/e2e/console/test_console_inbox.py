"""The inbox, and the activity that a session's page lists."""

import subprocess

from harness.console import FLOWS, MARKUP
from harness.sites import Response


def test_what_needs_no_browser():
    subprocess.run(["node", "--test", *FLOWS.glob("*.test.js")], check=True, timeout=60)


def test_viewer_sees_the_pointer_and_the_feed(flow, desk, sites):
    blocked = sites.add("blocked.test", {"/": "Hello"})
    session = desk(policy={"egress": {"rules": [{"action": "allow", "host": "desk.test"}]}})
    flow("feed", session, blocked=blocked.url())


def test_markup_from_a_guest_stays_text(flow, desk, site):
    site.pages["/hostile"] = f"<title>{MARKUP}</title>"
    site.pages["/hostile.bin"] = Response(b"\0\1", type="application/zip", attachment=MARKUP)
    rules = [{"action": "allow", "host": "desk.test", "inspect": True}]
    flow("hostileText", desk(name=MARKUP, policy={"egress": {"rules": rules}}), markup=MARKUP)


def test_approvals(flow, desk, site, sites):
    site.pages["/pay"] = "paid"
    other = sites.add("other.test", {"/": "other"})
    session = desk(policy={"egress": {"rules": [
        {"action": "ask", "host": "desk.test", "methods": ["POST"], "path": "/pay"},
        {"action": "allow", "host": "desk.test"},
        {"action": "ask", "host": "other.test"},
    ]}})
    flow("approvals", session, other=other.url())
    assert [request.form for request in site.received("/pay")] == [{"amount": "10"}]
    assert len(other.received()) == 2


def test_downloads(flow, desk, site):
    site.pages["/report.csv"] = Response("a,b\n1,2\n", type="text/csv", attachment="report.csv")
    site.pages["/setup.sh"] = Response("#!/bin/sh\n", type="text/x-sh", attachment="setup.sh")
    session = desk()
    flow("downloads", session)
    assert session.run("cd ~/Downloads; ls; cat *") == "report.csv\na,b\n1,2\n"


def test_a_warning_and_a_download_that_outlasts_its_session(flow, desk, site, server):
    site.pages["/kept.sh"] = Response("#!/bin/sh\n", attachment="kept.sh")
    session = desk()
    session.call("navigate", url=site.url("/kept.sh"))
    session.call("wait", until="download")
    flow("keptDownloads", session)
    assert [each["state"] for each in session.using(server.admin).downloads()] == ["rejected"]
