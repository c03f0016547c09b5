"""Where the proxy puts a secret, and that it never comes back."""

import base64
import gzip
import html
import json
import urllib.parse

from harness.proxy import finish, read_all, rules
from harness.sites import Raw, Response

TOKEN, PASSWORD = "canary-token-4417", 'canary "pass" & wörd/9'
SECRETS = {
    "api-key": {"value": TOKEN, "host": "API.test.", "header": "authorization"},
    "login": {"value": PASSWORD, "host": "portal.test", "path": "/login", "field": "user.password"},
    "unlisted": {"value": "not for this session", "host": "api.test", "header": "Authorization"},
}
POLICY = rules(("allow", "*"), ("allow", "*", {"port": 8443}), secrets=["api-key", "login"])
KEY, LOGIN = "DESKBOX_SECRET_API_KEY", "DESKBOX_SECRET_LOGIN"
BEARER = {"Authorization": f"Bearer {KEY}"}
FORM = {"Content-Type": "application/x-www-form-urlencoded; charset=UTF-8"}
JSON = {"Content-Type": "application/json"}


def echo(request):
    return Response(f"{request.target} {request.headers} {request.text}",
                    headers={"Echo": request.headers["Authorization"]})


def test_header_gets_the_value_and_nothing_else_does(proxy, sites):
    api = sites.add("api.test", {"*": echo})
    gate = proxy(POLICY, secrets=SECRETS)
    reply = gate.fetch(api.https(f"/{KEY}?{KEY}"), "POST", KEY, {**BEARER, "Other": KEY})
    got = api.wait_for()
    assert got.headers["Authorization"] == f"Bearer {TOKEN}"
    assert (got.target, got.headers["Other"], got.text) == (f"/{KEY}?{KEY}", KEY, KEY)
    assert reply.headers["Echo"] == "Bearer " + "*" * len(TOKEN) and TOKEN not in reply.text
    assert gate.wait_for("egress.request")["secrets"] == ["api-key"]

    for text in f"{KEY}_2", f"X{KEY}", "DESKBOX_SECRET_UNLISTED", LOGIN:
        gate.fetch(api.https(), headers={"Authorization": text})
        assert api.requests[-1].headers["Authorization"] == text
    gate.fetch(api.https(), headers={**BEARER, "Connection": "Authorization"})
    assert "Authorization" not in api.requests[-1].headers
    assert gate.fetch(api.https(), "TRACE", headers=BEARER).status == 403
    assert not api.received(method="TRACE") and "canary" not in json.dumps(gate.reports())


def test_basic_authentication(proxy, sites):
    def basic(password):
        return "Basic " + base64.b64encode(f"git:{password}".encode()).decode()

    api = sites.add("api.test", {"*": echo})
    reply = proxy(POLICY, secrets=SECRETS).fetch(api.https(), headers={"Authorization": basic(KEY)})
    assert api.wait_for().headers["Authorization"] == basic(TOKEN)
    assert basic(TOKEN) not in reply.text + str(reply.headers)


def test_value_goes_to_no_other_host_port_or_scheme(proxy, sites):
    other = sites.add("portal.test", {"*": "hello"})
    moved = Response(status=307, headers={"Location": other.https()})
    api = sites.add("api.test", {"*": "hello", "/moved": moved})
    gate = proxy(POLICY, secrets=SECRETS)
    assert gate.fetch(api.https("/moved"), headers=BEARER).status == 307
    assert other.connections == 0
    gate.fetch(other.https(), headers=BEARER)
    gate.fetch(other.url(), headers={**BEARER, "Host": "api.test"})
    assert [request.headers["Authorization"] for request in other.requests] == [f"Bearer {KEY}"] * 2

    assert gate.fetch(api.url("/plain"), headers=BEARER).status == 403
    odd = sites.add("api.test", {"*": "hello"}, https_port=8443, http_port=443)
    for url in odd.https(), odd.url():
        assert "requests to https://api.test." in gate.fetch(url, headers=BEARER).text
    assert api.received("/plain") == odd.requests == []


def test_site_must_prove_who_it_is(proxy, sites):
    impostor = sites.add("api.test", {"*": "hello"}, certificate_for="other.test")
    portal = sites.add("portal.test", {"*": "hello"})
    reply = proxy(POLICY, secrets=SECRETS).fetch(impostor.https(), headers=BEARER)
    assert reply.status == 502 and "hostname mismatch" in reply.text
    reply = proxy(POLICY, secrets=SECRETS, upstream_ca=None).fetch(portal.https())
    assert reply.status == 502 and "--upstream-ca" in reply.text
    assert impostor.requests == portal.requests == []


def test_field_gets_the_value_in_a_form_and_in_json(proxy, sites):
    portal = sites.add("portal.test", {"*": echo})
    gate = proxy(POLICY, secrets=SECRETS)

    def post(path, body, headers):
        assert "canary" not in gate.fetch(portal.https(path), "POST", body, headers).text
        return portal.requests[-1]

    form = f"note={LOGIN}&user%2Epassword={LOGIN}&x=a+b&"
    assert post("/login?next=1", form, FORM).form == {
        "note": LOGIN, "user.password": PASSWORD, "x": "a b"}
    document = '{"n":1.10,"big": 12345678901234567890, "password": "%s", "user": {"password": %s}}'
    sent = document % (LOGIN, json.dumps(LOGIN))
    assert post("/login", iter([sent[:50].encode(), sent[50:].encode()]), JSON).text == document % (
        LOGIN, json.dumps(PASSWORD, ensure_ascii=False))

    twice = '{"user": {"password": "%s", "password": "x"}}' % LOGIN
    for path, body, headers in [("/comment", form, FORM), ("/login/x", form, FORM),
                                ("/login", form, {"Content-Type": "text/plain"}),
                                ("/login", form, JSON), ("/login", twice, JSON)]:
        before = len(portal.requests)
        reply = gate.fetch(portal.https(path), "POST", body, headers)
        assert reply.status == 403 and "the field user.password" in reply.text
        assert len(portal.requests) == before


def multipart(*parts, boundary="XyZ"):
    body = "".join(f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n{value}\r\n"
                   for head, value in parts) + f"--{boundary}--\r\n"
    return body.encode(), {"Content-Type": f"multipart/form-data; boundary={boundary}"}


def test_multipart_form_is_filled_in(proxy, sites):
    portal = sites.add("portal.test", {"*": "welcome"})
    gate = proxy(POLICY, secrets=SECRETS)
    others = [('name="note"', LOGIN), ('name="user.password"; filename="a.txt"', LOGIN)]
    gate.fetch(portal.https("/login"), "POST", *multipart(*others, ('name="user.password"', LOGIN)))
    assert portal.wait_for().body == multipart(*others, ('name="user.password"', PASSWORD))[0]

    for head in ['name="user.password"; name="note"',
                 'name="user.password"\r\nContent-Transfer-Encoding: base64',
                 'name="user.password"\r\nContent-Type: text/plain; charset=utf-16']:
        assert gate.fetch(portal.https("/login"), "POST", *multipart((head, LOGIN))).status == 403
    assert len(portal.requests) == 1


def test_placeholder_that_its_field_has_cut_short_is_filled_in(proxy, sites):
    portal = sites.add("portal.test", {"*": "welcome"})
    gate = proxy(POLICY, secrets=SECRETS)
    for length in 4, 6, 16:
        cut = LOGIN[:length]
        for body, headers in [(f"user.password={cut}&x={cut[:4]}", FORM),
                              (json.dumps({"a": cut[:4], "user": {"password": cut}}), JSON),
                              multipart(('name="user.password"', cut))]:
            assert gate.fetch(portal.https("/login"), "POST", body, headers).status == 200
            assert urllib.parse.unquote(portal.requests[-1].text).count("canary") == 1

    # It could be either account's, and another secret's whole placeholder is not a cut one.
    where = SECRETS["login"]
    gate = proxy(rules(("allow", "*"), secrets=["login", "login-b", "log"]), secrets={
        "login": where, "login-b": where, "log": {**where, "field": "other"}})
    for text in "DESKBOX_SECRET_", "DESKBOX_SECRET_LOG":
        reply = gate.fetch(portal.https("/login"), "POST", f"user.password={text}", FORM)
        assert reply.status == 403


def test_placeholder_in_the_wrong_field_is_explained_and_never_sent(proxy, sites):
    portal = sites.add("portal.test", {"*": "wrong password"})
    gate = proxy(POLICY, secrets=SECRETS)
    for text in LOGIN, LOGIN[:12]:
        reply = gate.fetch(portal.https("/login"), "POST", f"user=ada&passwd={text}", FORM)
        assert "its field passwd" in reply.text and "the field user.password" in reply.text
    assert "its URL" in gate.fetch(portal.https(f"/login?q=%22{LOGIN}%22")).text
    gate.wait_for("egress.denied", 3)
    assert portal.requests == [] and len(gate.events("egress.denied")) == 3


def test_echoes_are_masked_however_they_are_cut_or_escaped(proxy, sites):
    spellings = [PASSWORD, html.escape(PASSWORD), urllib.parse.quote_plus(PASSWORD),
                 json.dumps(PASSWORD, ensure_ascii=False)[1:-1], json.dumps(PASSWORD)[1:-1]]
    text = "|".join(spellings).encode() + b"|canary"

    def socket_echo(reader, writer):
        writer.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"
                     b"\x81\x7e%b%b" % (len(text).to_bytes(2, "big"), text))
        reader.read(6)

    portal = sites.add("portal.test", {
        "/": lambda request: Response(bytes([byte]) for byte in text), "/ws": Raw(socket_echo),
        "/zipped": Response(gzip.compress(text), headers={"Content-Encoding": "gzip"})})
    gate = proxy(POLICY, secrets=SECRETS)
    masked = b"|".join(b"*" * len(each.encode()) for each in spellings) + b"|canary"
    evasive = {"Accept-Encoding": "br", "Range": "bytes=3-"}
    for url in portal.https(), portal.url():
        assert gate.fetch(url, headers=evasive).body == masked
    asked = portal.wait_for().headers
    assert (asked["Accept-Encoding"], asked["Range"]) == ("identity", None)
    assert gate.fetch(portal.https("/zipped")).status == 502

    connection = gate.tls("portal.test")
    connection.sendall(b"GET /ws HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                       b"\x88\x80" + bytes(4))
    assert read_all(connection).endswith(masked)


def test_person_sees_the_placeholder_and_the_site_gets_the_value(proxy, sites):
    portal = sites.add("portal.test", {"*": "welcome"})
    gate = proxy(rules(("ask", "portal.test", {"methods": ["POST"]}), secrets=["login", "api-key"]),
                 secrets=SECRETS)
    connection = gate.send(portal.https(f"/login?typed={TOKEN}"), "POST",
                           f"user.password={LOGIN}&typed={TOKEN}", FORM)
    question = gate.wait_for("ask")
    assert question["body"] == f"user.password={LOGIN}&typed=" + "*" * len(TOKEN)
    gate.answer(question, "allow")
    assert finish(connection).text == "welcome"
    assert portal.wait_for().form["user.password"] == PASSWORD
    assert "canary" not in json.dumps(gate.reports())
