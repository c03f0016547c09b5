"""Search finds what the agent saw and sent, however it was written."""

import urllib.parse

from harness.pages import MIDDLE, delayed, open_page


def hits(server, session, words):
    return [hit for replay in server.auditor.items("/v1/replays", q=words)
            if replay["id"] == session.id for hit in replay["hits"]]


def test_text_that_came_late_or_stood_in_a_field_is_found(server, new_session, sites):
    session = new_session(labels={"name": "Quibbleton audit"})
    open_page(session, sites, """<body style="height: 100vh"><input value="Prefilledname"><p id=p>
        <script>onclick = async () => p.innerText = await (await fetch("/name")).text()</script>""",
              **{"/name": delayed("Latecomername", 0.3)})
    session.call("click", **MIDDLE, observe=True)
    session.call("navigate", url="about:blank")
    for words in "Prefilledname", "Latecomername":
        assert "page.text" in [hit["type"] for hit in hits(server, session, words)]
    assert hits(server, session, "quibbleton")


def test_erasing_every_hit_leaves_no_encoded_copy(server, sites):
    site = sites.add("bank.test", {"/": "paid"})
    session = server.admin.create(policy={"egress": {"rules": [
        {"action": "ask", "host": "bank.test", "methods": ["POST"]}]}})
    secrets = {"password": "Tr0ub4dor@Horse77", "name": "José Núñez"}
    session.write("form", urllib.parse.urlencode(secrets).encode())
    with session.control() as control:
        call = control.send("exec", argv=["curl", "-d", "@form", site.url()])
        server.decide(*server.pending(session), "deny", note="Not our supplier")
        assert "Not our supplier" in control.result(call)["stdout"]
    server.admin.delete(session.path)

    path = f"/v1/replays/{session.id}"
    seqs = {hit["seq"] for hit in hits(server, session, secrets["password"])}
    assert len(seqs) == 2 and seqs == {hit["seq"] for hit in hits(server, session, '"José Núñez"')}
    for seq in seqs:
        server.admin.post(f"{path}/erase", seq=seq)
    assert "Horse77" not in server.auditor.checked("GET", f"{path}/export?format=jsonl").text
