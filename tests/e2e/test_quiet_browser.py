"""Chromium makes no request of its own."""

import time

import pytest
from harness.server import wait_until
from harness.sites import Response

FORMS = {
    "login": [("username", "text", "ada@shop.test"), ("current-password", "password", "password1")],
    "signup": [("username", "text", "ada"), ("new-password", "password", "qwerty123")],
    "card": [("cc-name", "text", "Ada King"), ("cc-number", "text", "4111111111111111"),
             ("cc-exp", "text", "12/30"), ("cc-csc", "text", "123")],
    "address": [("name", "text", "Ada King"), ("street-address", "text", "1 Mian Stret"),
                ("address-level2", "text", "London"), ("postal-code", "text", "N1 9GU"),
                ("country", "text", "GB")],
}


def page_of(fields):
    return "<html lang=de><form method=post action=/done>" + "".join(
        f"<input name={name} autocomplete={name} type={type} autofocus>"
        for name, type, _ in fields) + "<button>Weiter</button></form>"


@pytest.mark.parametrize("idle_s", [0, pytest.param(600, marks=[pytest.mark.slow,
                                                                pytest.mark.timeout(900)])])
def test_forms_downloads_and_idling_reach_only_the_site(server, sites, idle_s):
    site = sites.add("shop.test", {
        "/done": "<html lang=de><p>Vielen Dank, Ihre Angaben wurden gespeichert.",
        "/mail": "<a href=mailto:ada@shop.test style='position: fixed; inset: 0'>Mail</a>",
        "/setup.exe": Response(b"MZ" + bytes(200), attachment="setup.exe"),
        **{f"/{name}": page_of(fields) for name, fields in FORMS.items()}})
    session = server.admin.create()
    for count, (name, fields) in enumerate(FORMS.items(), 1):
        session.call("navigate", url=site.https(f"/{name}"))
        for _, _, text in fields:
            session.call("type", text=f"{text}\t", observe=True)
        session.call("key", keys="Return", observe=True)
        assert list(site.wait_for("/done", count=count).form.values()) == [
            text for _, _, text in fields]
    session.call("navigate", url=site.https("/setup.exe"))
    session.call("wait", until="download")
    session.call("navigate", url=site.https("/mail"))
    session.call("click", x=600, y=500, observe=True)
    time.sleep(idle_s)  # the idling is what is tested
    server.admin.delete(session.path)
    assert {event["data"]["host"] for event in server.events(session)
            if event["type"].startswith("egress.")} == {"shop.test"}
    wait_until(lambda: server.admin.request("DELETE", f"/v1/replays/{session.id}").ok)
