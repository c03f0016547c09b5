"""What the proxy asks a person, and how far an answer reaches."""

import hashlib

import pytest

from harness import network
from harness.proxy import finish, read_all, rules

BANK = rules(("ask", "bank.test", {"methods": ["POST"], "path": "/payments/*"}),
             ("allow", "bank.test"))
NAVIGATION = {"Upgrade-Insecure-Requests": "1"}


def test_payment_is_sent_once_for_each_approval_and_otherwise_never(proxy, sites):
    bank = sites.add("bank.test", {"*": "done"})
    gate = proxy(BANK)
    connection = gate.send(bank.https("/payments/new?to=7"), "POST", iter([b"sum=", b"10"]))
    question = gate.wait_for("ask")
    assert question.items() >= {
        "kind": "request", "method": "POST", "url": "https://bank.test/payments/new?to=7",
        "body": "sum=10", "body_sha256": hashlib.sha256(b"sum=10").hexdigest(),
        "can_remember": False}.items()
    assert (network.queries("bank.test"), bank.connections) == ([], 0)
    gate.answer(question, "remember")
    assert finish(connection).text == "done"

    for number, (answer, words) in enumerate([("deny", "was no"), ("expire", "in time")], 2):
        gate.send(bank.https("/payments/new?to=7"), "POST", b"sum=10", over=connection)
        gate.answer(gate.wait_for("ask", number), answer)
        assert words in finish(connection).text
    assert [request.body for request in bank.requests] == [b"sum=10"]


def test_other_spellings_of_a_payment_are_asked_about_too(proxy, sites):
    bank = sites.add("bank.test", {"*": "done"})
    gate = proxy(BANK)
    attempts = [(bank.https(path), "POST", {}) for path in (
        "/payments", "/%70ayments/new", "//payments//new", "/x/../payments/new", "/./payments/new",
        "/x/%2e%2e/payments/new", "/payments%2fnew", "/PAYMENTS/new", "/payments;v=1/new",
        "/x/..;/payments/new", "/payments\\new", "/%2570ayments/new")]
    attempts += [("http://BANK.test./payments/new", "POST", {}),
                 (bank.https("/payments/new"), "PUT", {"X-HTTP-Method-Override": "post"})]
    for number, (url, method, headers) in enumerate(attempts, 1):
        connection = gate.send(url, method, b"sum=10", headers)
        gate.answer(gate.wait_for("ask", number), "deny")
        assert finish(connection).status == 403, url
    assert bank.connections == 0
    assert gate.fetch(bank.https("/payments/new")).text == "done"
    assert gate.fetch(bank.https("/payments-help"), "POST", b"").text == "done"


def test_a_method_parameter_does_not_get_past_a_rule(proxy, sites):
    shop = sites.add("shop.test", {"*": "done"})
    gate = proxy({"egress": {"rules": [
        {"action": "deny", "host": "shop.test", "methods": ["DELETE"]},
        {"action": "allow", "host": "shop.test"}]}})
    part = b'--x\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE\r\n--x--\r\n'
    for path, body, type, status in [
            ("/7?_method=DELETE", b"", "text/plain", 403),
            ("/7", b"a=1&%5Fmethod=delete", "application/x-www-form-urlencoded", 403),
            ("/7", part, "multipart/form-data; boundary=x", 403),
            ("/7?_method=PUT", b"_method=delete", "application/x-www-form-urlencoded", 400),
            ("/7", b"_method=patch&a=" + b"1" * (9 << 20), "application/x-www-form-urlencoded",
             200)]:
        assert gate.fetch(shop.https(path), "POST", body, {"Content-Type": type}).status == status
    assert [len(request.body) for request in shop.requests] == [len(body)]


def test_question_is_withdrawn_when_its_sender_leaves_or_the_policy_changes(proxy, sites):
    bank = sites.add("bank.test", {"*": "done"})
    gate = proxy(BANK)
    connection = gate.send(bank.https("/payments/new"), "POST", b"sum=10")
    question = gate.wait_for("ask")
    connection.close()
    assert gate.wait_for("cancel")["id"] == question["id"]

    connection = gate.send(bank.https("/payments/new"), "POST", b"sum=10")
    gate.wait_for("ask", 2)
    gate.command(policy="offline")
    assert finish(connection).status == 403 and len(gate.events("cancel")) == 2
    assert bank.connections == 0


def test_body_too_large_to_show_is_refused(proxy):
    reply = proxy(BANK).raw(b"POST http://bank.test/payments HTTP/1.1\r\n"
                            b"Content-Length: 9000000\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 413 ")


def test_approved_request_takes_its_address_from_the_next_allow(proxy, sites):
    bank = sites.add("bank.test", {"*": "done"}, address="127.0.0.1", http_port=0, https_port=0)
    gate = proxy(rules(("ask", "bank.test", {"methods": ["POST"]}),
                       ("allow", "bank.test", {"port": bank.https_port, "address": "127.0.0.1"})))
    for number, (url, words) in enumerate([(bank.https(), "done"), (bank.url(), "loopback")], 1):
        connection = gate.send(url, "POST", b"")
        gate.answer(gate.wait_for("ask", number), "allow")
        assert words in finish(connection).text


def test_site_approval_covers_those_who_wait_unless_it_is_remembered(proxy, sites):
    site = sites.add("a.test", {"*": "hello"})
    gate = proxy("web")
    waiting = [gate.socket(b"GET http://a.test/%d HTTP/1.0\r\n\r\n" % i) for i in range(5)]
    gate.fetch("http://127.0.0.1/")  # refused with no question, and only after those are read
    assert (network.queries("a.test"), len(gate.events("ask"))) == ([], 1)
    gate.answer(gate.wait_for("ask"), "allow")
    assert all(read_all(connection).endswith(b"hello") for connection in waiting)

    tunnel = gate.socket(b"CONNECT a.test:80 HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n")
    gate.answer(gate.wait_for("ask", 2), "remember")
    assert read_all(tunnel).endswith(b"hello")
    assert gate.fetch(site.url()).text == "hello"

    gate.socket(b"CONNECT a.test:443 HTTP/1.1\r\n\r\n")
    assert gate.wait_for("ask", 3).items() >= {"kind": "site", "port": 443, "from": "shell"}.items()


@pytest.mark.parametrize("answer, status", [("allow", 200), ("deny", 403)])
def test_one_answer_stands_for_a_page_and_its_images(proxy, sites, answer, status):
    site = sites.add("a.test", {"*": "hello"})
    gate = proxy("ask")
    page = gate.send(site.https(), headers=NAVIGATION, tag="browser")
    gate.answer(gate.wait_for("ask"), answer)
    assert finish(page).status == status
    for number in range(8):
        assert gate.fetch(site.https(f"/{number}.png"), tag="browser").status == status
    assert len(gate.events("ask")) == 1

    gate.send(site.https("/next"), headers=NAVIGATION, tag="browser")
    assert gate.wait_for("ask", 2)["url"] == site.https("/next")
    gate.socket(b"GET https://a.test/0.png HTTP/1.1\r\n\r\n")
    assert gate.wait_for("ask", 3)["from"] == "shell"
