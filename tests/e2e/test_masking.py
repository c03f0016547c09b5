"""Masking keeps a secret out of the guest, and changes neither a file nor a site's data."""

import csv
import http.client
import io
import urllib.parse

import pytest
from harness.proxy import finish, read_all, rules
from harness.sites import Raw, Response

KEY = "canary-key-4417"
SECRETS = {
    "wiki-user": {"value": "billing", "host": "wiki.test", "path": "/login", "field": "user"},
    "wiki-pass": {"value": "sunshine", "host": "wiki.test", "path": "/login", "field": "password"},
    "wiki-key": {"value": KEY, "host": "wiki.test", "header": "Key"},
}
POLICY = rules(("allow", "wiki.test", {"release": True}), secrets=list(SECRETS))
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
SIGN_IN = "user=DESKBOX_SECRET_WIKI_USER&password=DESKBOX_SECRET_WIKI_PASS"
PAGE = "Send billing questions in the sunshine"


def test_a_word_is_masked_only_in_the_answer_to_the_request_that_carried_it(proxy, sites):
    wiki = sites.add("wiki.test", {
        "/login": Response("Welcome billing, whose password is sunshine", headers={
            "Set-Cookie": "name=billing", "Location": "/~billing", "Echo": "billing sunshine"}),
        "/page": PAGE, "/list.csv": Response("billing@x.test,1\n", type="text/csv")})
    gate = proxy(POLICY, secrets=SECRETS)
    answer = gate.fetch(wiki.https("/login"), "POST", SIGN_IN, FORM)
    assert answer.text == "Welcome *******, whose password is ********"
    assert [answer.headers[name] for name in ("Set-Cookie", "Location", "Echo")] == [
        "name=billing", "/~billing", "******* ********"]
    assert sorted(gate.wait_for("secret.masked")["secrets"]) == ["wiki-pass", "wiki-user"]

    assert gate.fetch(wiki.https("/list.csv")).text == "billing@x.test,1\n"
    page = gate.fetch(wiki.https("/page")).text
    gate.fetch(wiki.https("/page"), "POST", urllib.parse.urlencode({"text": page}), FORM)
    assert wiki.requests[-1].form == {"text": PAGE} and len(gate.events("secret.masked")) == 1


def test_a_password_in_a_cookie_neither_arrives_nor_goes_back_masked(proxy, sites):
    wiki = sites.add("wiki.test", {"*": Response(headers={"Set-Cookie": "saved=sunshine"})})
    answer = proxy(POLICY, secrets=SECRETS).fetch(wiki.https("/login"), "POST", SIGN_IN, FORM)
    assert answer.headers["Set-Cookie"] == ""


@pytest.mark.parametrize("path, options", [
    ("/export", {"type": "text/csv"}), ("/export", {"attachment": "export.html"}),
    ("/settings.json", {"type": "application/json"}), ("/notes.txt", {"type": "text/plain"})])
def test_a_file_that_holds_a_key_is_refused_and_never_changed(proxy, sites, path, options):
    wiki = sites.add("wiki.test", {path: Response(f"key,{KEY}", **options)})
    gate = proxy(POLICY, secrets=SECRETS)
    reply = gate.fetch(wiki.https(path))
    assert reply.status == 403 and "wiki-key" in reply.text and KEY not in reply.text

    wiki.pages[path] = Response(b"x" * 1_000_000 + KEY.encode(), **options)
    with pytest.raises(http.client.IncompleteRead) as cut:
        gate.fetch(wiki.https(path))
    assert set(cut.value.partial) == set(b"x")
    assert "would change the file" in gate.wait_for("egress.denied", 2)["message"]


def test_a_mask_never_goes_back_to_the_site(proxy, sites):
    frames = []

    def talk(reader, writer):
        writer.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
        frames.append(reader.read())

    wiki = sites.add("wiki.test", {"*": f"The key is **{KEY}**.", "/ws": Raw(talk)})
    gate = proxy(POLICY, secrets=SECRETS)
    row = "*" * (len(KEY) + 4)
    assert gate.fetch(wiki.https("/save"), "POST", row).status == 200
    page = gate.fetch(wiki.https()).text
    assert page == f"The key is {row}."

    before = len(wiki.requests)
    for target, body in [("/save", page), ("/save", urllib.parse.urlencode({"text": page})),
                         (f"/save?text={row}", ""),
                         ("/save", iter([row[:5].encode()] * 3 + [b"****"]))]:
        reply = gate.fetch(wiki.https(target), "POST", body)
        assert reply.status == 403 and "asterisks" in reply.text
    assert len(wiki.requests) == before
    assert gate.fetch(wiki.https("/save"), "POST", f"***** and {row}*").status == 200

    connection = gate.tls("wiki.test")
    connection.sendall(b"GET /ws HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
    connection.recv(4096)
    connection.sendall(bytes([0x81, 0x80 + len(page), 1, 2, 3, 4])
                       + bytes(byte ^ (at % 4 + 1) for at, byte in enumerate(page.encode())))
    read_all(connection)
    assert "asterisks" in gate.wait_for("egress.denied", 5)["message"] and not any(frames)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_upload_to_a_secrets_host_streams_whole(proxy, sites, chunked):
    wiki = sites.add("wiki.test", {"*": "stored"})
    body = bytes(range(256)) * 40_000
    connection = proxy(POLICY, secrets=SECRETS).send(
        wiki.https("/upload"), "PUT", iter([body]) if chunked else body)
    assert finish(connection).text == "stored" and wiki.wait_for().body == body


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
def test_a_key_is_found_in_a_spreadsheets_file(proxy, sites, encoding):
    key, text = 'k9$Grüß,"Welt"', io.StringIO()
    csv.writer(text).writerow(["key", key])
    wiki = sites.add("wiki.test", {
        "/": Response(text.getvalue().encode(encoding), type="text/csv")})
    gate = proxy(POLICY, secrets={**SECRETS, "wiki-key": {**SECRETS["wiki-key"], "value": key}})
    reply = gate.fetch(wiki.https())
    assert reply.status == 403 and "wiki-key" in reply.text
