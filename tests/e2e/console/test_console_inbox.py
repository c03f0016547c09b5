"""The inbox, and the activity that a session's page lists."""

import io
import signal
import subprocess

import pytest
from harness.console import COLOUR, FLOWS, MARKUP, recorded
from harness.server import wait_until
from harness.sites import Response
from PIL import Image

PAYMENTS = [{"action": "ask", "host": "desk.test", "methods": ["POST"], "path": "/pay"},
            {"action": "allow", "host": "desk.test", "inspect": True}]


@pytest.fixture
def flow(flow, server):
    """The inbox starts empty, though files that an earlier test left held outlast their session."""
    for each in server.admin.items("/v1/quarantine"):
        server.admin.post(f"/v1/sessions/{each['session']}/downloads/{each['id']}/reject")
    return flow


def test_what_needs_no_browser():
    subprocess.run(["node", "--test", *FLOWS.glob("*.test.js")], check=True, timeout=60)


@pytest.mark.slow
def test_viewer_sees_the_pointer_and_the_feed(flow, desk, sites):
    blocked = sites.add("blocked.test", {"/": "Hello"})
    session = desk(policy={"egress": {"rules": [{"action": "allow", "host": "desk.test"}]}})
    flow("feed", session, blocked=blocked.url())


def test_markup_from_a_guest_stays_text(flow, desk, site):
    site.pages["/hostile"] = f"<title>{MARKUP}</title>"
    site.pages["/hostile.bin"] = Response(b"\0\1", type="application/zip", attachment=MARKUP)
    rules = [{"action": "allow", "host": "desk.test", "inspect": True}]
    flow("hostileText", desk(name=MARKUP, policy={"egress": {"rules": rules}}), markup=MARKUP)


def test_approvals(flow, desk, site, sites, server):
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
    *_, command, upload = [event["data"] for event in recorded(server, session, type="call")]
    assert (command["params"], command["performed"]) == ({"command": "touch never"}, "no")
    assert upload["method"] == "file_put" and "performed" not in upload


@pytest.mark.parametrize("seed, steps, outlast", [
    (1, 9, 0),
    pytest.param(2, 150, 11_000, marks=pytest.mark.slow),
])
def test_no_click_lands_on_a_card_that_has_just_moved(flow, new_session, site, server, seed, steps,
                                                      outlast):
    site.pages["/pay"] = "paid"
    site.pages["/run.sh"] = Response("#!/bin/sh\n", attachment="run.sh")
    session = new_session(policy={"egress": {"rules": PAYMENTS}})
    hasty = new_session(policy={"egress": {"rules": PAYMENTS}, "approval_timeout_s": 2})
    made = flow("movingCards", session, hasty=hasty.id, seed=seed, steps=steps, outlast=outlast)
    clicks, meant = made["clicks"], set(made["meant"])
    assert [click for click in clicks if click["sent"] and click["age"] < 700] == []

    def refs(items, state):
        return {each["url"].split("ref=")[1] for each in items if each["state"] == state}

    def decided():
        """What the server says was allowed and released, once it has all of the last clicks."""
        approvals = [each for where in (session, hasty)
                     for each in server.admin.items("/v1/approvals", session=where.id)]
        done = refs(approvals, "allowed"), refs(session.downloads(), "released")
        paid = {request.query["ref"] for request in site.received("/pay")}
        return meant <= done[0] | done[1] and paid == done[0] and done

    allowed, released = wait_until(decided)
    assert allowed | released <= {click["ref"] for click in clicks if click["sent"]}
    print(f"{len(clicks)} clicks, {sum(click['age'] < 700 for click in clicks)} of them early;",
          f"{len(allowed)} payments and {len(released)} releases")


@pytest.mark.slow
def test_requests_over_inspected_https_are_decoded_and_end_in_an_outcome(flow, desk, site, server):
    def restart(_):
        server.stop(signal.SIGTERM)
        server.start()

    site.pages |= {
        "/pay": lambda request: "<title>Paid</title>" if b"payee" in request.body else "paid",
        "/restart": restart,
        "/form": """<meta charset=utf-8><form method=post action=/pay>
                    <input type=hidden name=payee value="José \u202eNúñez">
                    <input type=hidden name=amount value="€1,250.00">
                    <button style="position: fixed; inset: 0">Pay</button></form>""",
    }
    session = desk(policy={"egress": {"rules": [{**PAYMENTS[0], "port": 81}, *PAYMENTS]}})
    flow("inspectedRequests", session, secure=site.https(""))
    order, form = site.received("/pay")
    assert order.secure and order.json["total"] == 9007199254740993
    assert form.secure and form.form == {"payee": "José \u202eNúñez", "amount": "€1,250.00"}
    [failed] = [event["data"] for event in recorded(server, session, type="approval.failed")]
    assert (failed["port"], failed["state"], failed["decided_by"]) == (81, "allowed", "ada")


def png(mode, edge, colour):
    Image.new(mode, (edge, edge), colour).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


@pytest.mark.slow
def test_previews_are_inert_and_bounded(flow, new_session, site):
    files = {
        "list.csv": f'name;sum\n"a; ""b"" {MARKUP}";1,50\n' + "Ada;2\n" * 200_000,
        "photo.png": png("RGB", 2000, tuple(COLOUR)),
        "vast.png": png("1", 20_000, 0),
        "page.html": f"<!doctype html><html><script>alert(1)</script>{MARKUP}</html>",
        "logo.svg": f'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)">{MARKUP}</svg>',
        "tool.bin": bytes(range(256)),
    }
    for name, body in files.items():
        claim = "text/csv" if name == "list.csv" else "image/png"
        site.pages[f"/{name}"] = Response(body, type=claim, attachment=name)
    session = new_session(policy={"egress": {"rules": PAYMENTS}})
    flow("previews", session, markup=MARKUP)
    assert [each["state"] for each in session.downloads()] == ["held"] * 5 + ["rejected"]


def test_downloads(flow, desk, site):
    site.pages["/report.csv"] = Response("a,b\n1,2\n", type="text/csv", attachment="report.csv")
    site.pages["/setup.sh"] = Response("#!/bin/sh\n", type="text/x-sh", attachment="setup.sh")
    session = desk()
    flow("downloads", session)
    assert session.run("cd ~/Downloads; ls; cat *") == "report.csv\na,b\n1,2\n"


@pytest.mark.slow
def test_a_warning_and_a_download_that_outlasts_its_session(flow, desk, site, server):
    site.pages["/kept.sh"] = Response("#!/bin/sh\n", attachment="kept.sh")
    session = desk()
    session.call("navigate", url=site.url("/kept.sh"))
    session.call("wait", until="download")
    flow("keptDownloads", session)
    assert [each["state"] for each in session.using(server.admin).downloads()] == ["rejected"]
