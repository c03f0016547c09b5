"""The pages that a chat's links open."""

import pytest
from harness.mcp import Http, links_in, messages_in, status_in, text_of
from harness.sites import Response


@pytest.mark.slow
def test_a_link_leads_through_signing_in_to_its_item(flow, server, proxy, desk, sites):
    files = sites.add("files.test", {
        f"/{name}": Response(b"item,amount\nlamp,7\n", type="text/csv", attachment=name)
        for name in ("other.csv", "wanted.csv")})
    session = desk(policy={"confirm": ["type"], "egress": {"default": "allow"}})
    peer = Http(session.client)
    for name in ("other.csv", "wanted.csv"):
        told = peer.text("navigate", url=files.url(f"/{name}"))
        told += peer.text("wait", until="download")
    links = {"download": links_in(told, "download")[0]}
    session.write("Q&A #1 é.txt", b"for you\r\n")
    links["file"], = links_in(peer.text("share_file", path="Q&A #1 é.txt"), "file")
    typing = messages_in(peer.begin(peer.message(
        "tools/call", name="type", arguments={"text": "echo from the chat\necho again"},
        _meta={"progressToken": 1})))
    links["approval"], = links_in(status_in(typing), "approval")

    saved = flow("chatLinks", session, url=proxy.url, links=links)
    assert saved == {"name": "Q&A #1 é.txt", "text": "for you\r\n"}
    assert "ada denied it" in text_of(list(typing)[-1]["result"])
    assert {each["name"]: each["state"] for each in session.downloads()} == {
        "other.csv": "held", "wanted.csv": "released"}
