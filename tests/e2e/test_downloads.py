"""The quarantine: every way in, and who may let a file out."""

import hashlib
import pathlib

import pytest
from harness.cdp import click, run_clients
from harness.server import refused, wait_until
from harness.sites import Response

CSV = b"name,amount,date\nann,1,2026\nbob,2,2026\n"
SCRIPT = b"#!/bin/sh\necho harmless\n"
PAGE = """<title>Files</title>
    <a id=link href=/file>Link</a>
    <a id=blob download=blob.txt>Blob</a>
    <a href="data:text/x-note,from%20data" download=data.txt>Data</a>
    <script>
    link.search = location.search;
    blob.href = URL.createObjectURL(new Blob(["from a blob"]));
    </script>"""


@pytest.fixture
def site(sites):
    def file(request):
        return Response(SCRIPT, attachment=f"{next(iter(request.query), 'tool')}.sh")

    return sites.add("files.test", {"/": PAGE, "/file": file})


def arrived(session):
    return session.call("wait", until="download", timeout_ms=30000)["download"]


def fetch(session, url):
    assert session.call("navigate", url=url)["download"]
    return arrived(session)


def content(client, session, download):
    return client.checked("GET", f"{session.path}/downloads/{download['id']}/content")


def decide(client, session, download, decision, **body):
    return client.post(f"{session.path}/downloads/{download['id']}/{decision}", **body)


def anywhere_in_guest(server, session, data):
    """The files of the guest's writable folders that hold exactly `data`."""
    sums = session.using(server.admin).run(
        f"find /home /tmp /var/spool /var/tmp -type f -size {len(data)}c -exec sha256sum {{}} + ;:",
        user="root")
    digest = hashlib.sha256(data).hexdigest()
    return [line.split(None, 1)[1] for line in sums.splitlines() if line.startswith(digest)]


def test_links_blobs_and_data_urls_are_held(server, session, site):
    session.call("navigate", url=site.url(), observe=True)
    for link, name, url, declared, data in [
        ("Link", "tool.sh", site.url("/file"), None, SCRIPT),
        ("Blob", "blob.txt", f"blob:{site.url()}", "text/plain", b"from a blob"),
        ("Data", "data.txt", "data:text/x-note", "text/x-note", b"from data"),
    ]:
        click(session, link)
        download = arrived(session)
        assert (download["name"], download["state"]) == (name, "held")
        assert download["url"].startswith(url) and download["declared_type"] == declared
        assert download["sha256"] == hashlib.sha256(data).hexdigest()
        assert content(server.operator, session, download).content == data
        assert anywhere_in_guest(server, session, data) == []
    with refused("timeout"):
        session.call("wait", until="download", timeout_ms=100)


def test_cdp_clients_cannot_move_downloads(server, session, site):
    seen = run_clients("downloads", session, site)
    assert seen["announced"] == ["playwright-default.sh", "playwright-own.sh"]
    assert [arrived(session)["name"] for _ in range(4)] == [
        *seen["announced"], "puppeteer-default.sh", "puppeteer-own.sh"]
    assert fetch(session, site.url("/file?afterwards"))["name"] == "afterwards.sh"
    assert anywhere_in_guest(server, session, SCRIPT) == []


def focused_window(session):
    return next((each["title"] for each in session.call("windows")["items"] if each["focused"]), "")


def confirm_save_dialog(session):
    wait_until(lambda: focused_window(session) == "Save File")
    session.call("wait", until="settled")
    session.call("key", keys="alt+s")
    return arrived(session)


def test_incognito_downloads_and_saved_pages_are_held(server, session, site):
    session.call("key", keys="ctrl+shift+n")
    wait_until(lambda: "Incognito" in focused_window(session))
    session.call("navigate", url=site.https("/?incognito"), observe=True)
    click(session, "Link")
    download = arrived(session)
    assert (download["name"], download["url"]) == ("incognito.sh", site.https("/file?incognito"))

    session.call("key", keys="ctrl+s")
    page = confirm_save_dialog(session)
    assert (page["name"], page["state"]) == ("Files.html", "held")
    assert b"from a blob" in content(server.operator, session, page).content

    session.call("key", keys="ctrl+shift+w")
    wait_until(lambda: len(session.client.get(f"{session.path}/cdp/json/list")) == 1)


def test_a_page_printed_to_pdf_is_held(session, site):
    def press_save():
        session.call("key", keys="Return", observe=True)
        return focused_window(session) == "Save File"

    session.call("navigate", url=site.url())
    session.call("key", keys="ctrl+p", observe=True)
    wait_until(press_save)  # the button is disabled until the preview is ready
    download = confirm_save_dialog(session)
    assert (download["name"], download["type"]) == ("Files.pdf", "application/pdf")


def test_only_an_operator_releases_and_only_those_bytes(server, session, site):
    first, second = (fetch(session, site.url("/file?twin")) for _ in range(2))
    for client in [session.client, server.viewer]:
        with refused("forbidden"):
            decide(client, session, first, "release")
        with refused("forbidden"):
            content(client, session, first)
    with refused("conflict", first["sha256"]):
        decide(server.operator, session, first, "release", sha256="0" * 64)
    assert anywhere_in_guest(server, session, SCRIPT) == []

    # A link that waits under the file's name must not be written through.
    session.run("echo mine > ~/mine && ln -s ~/mine ~/Downloads/twin.sh")
    paths = [decide(server.operator, session, each, "release", sha256=each["sha256"])["path"]
             for each in (first, second)]
    assert paths == [f"/home/user/Downloads/twin ({n}).sh" for n in (1, 2)]
    assert session.read(paths[0]) == SCRIPT and session.read("/home/user/mine") == b"mine\n"
    assert session.run(f"stat -c %a '{paths[0]}' && rm ~/Downloads/twin*") == "644\n"
    assert server.events(session, "download.released")[0]["actor"]["subject"] == "operator"


def test_content_is_an_inert_attachment_until_rejected(server, session, site):
    site.pages["/page"] = Response("<html><script>document.title = 1</script>", headers={
        "Content-Disposition": "attachment; filename*=UTF-8''..%2F%22a%0D%0AX-B%3A%20c.html"})
    download = fetch(session, site.url("/page"))
    assert not set(download["name"]) & set("/\r\n")

    headers = content(server.operator, session, download).headers
    assert headers["Content-Disposition"].startswith("attachment") and "X-B" not in headers
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in headers["Content-Security-Policy"]
    assert "html" not in headers["Content-Type"]

    assert decide(server.operator, session, download, "reject")["state"] == "rejected"
    with refused("wrong_state", "rejected"):
        content(server.operator, session, download)
    with refused("wrong_state", "rejected"):
        decide(server.operator, session, download, "release")
    with refused("not_found"):
        decide(server.operator, session, {"id": "nothing"}, "release")


def test_a_large_file_returns_whole(server, session, site):
    data = hashlib.shake_128(b"seed").digest(24 * 1024 * 1024)
    site.pages["/big"] = Response(data, attachment="big.bin")
    download = fetch(session, site.url("/big"))
    assert content(server.operator, session, download).content == data
    path = decide(server.operator, session, download, "release")["path"]
    assert anywhere_in_guest(server, session, data) == [path]


def test_an_interrupted_download_fails_the_wait(session, site):
    site.pages["/cut"] = Response(iter([b"x" * 4096]), attachment="cut.bin",
                                  headers={"Content-Length": 1000000, "Connection": "close"})
    with refused("guest_failed", "cut.bin"):
        fetch(session, site.url("/cut"))


def test_the_scanner_and_the_sniffed_type_decide(start_server, site):
    server = start_server(
        "--scanner", "case $(cat) in *bad*) echo 'Test.Bad FOUND'; exit 1;; *odd*) exit 2;; esac")
    session = server.admin.create(policy={
        "egress": {"rules": [{"action": "allow", "host": site.name}]},
        "downloads": {"release": ["text/csv"]}})

    def served_as_csv(data):
        site.pages["/report"] = Response(data, type="text/csv", attachment="report.csv")
        return fetch(session, site.url("/report"))

    assert session.read(served_as_csv(CSV)["path"]) == CSV
    disguised = served_as_csv(SCRIPT)
    assert (disguised["state"], disguised["type"], disguised["declared_type"]) == (
        "held", "text/x-shellscript", "text/csv")
    infected = served_as_csv(CSV + b"bad,3,2026\n")
    assert infected["state"] == "rejected" and "Test.Bad FOUND" in infected["reason"]
    unscanned = served_as_csv(CSV + b"odd,3,2026\n")
    with refused("wrong_state", "the scanner failed"):
        decide(server.operator, session, unscanned, "release")
    assert session.run("ls ~/Downloads") == "report.csv\n"
    server.admin.delete(session.path)


def test_a_program_that_curl_fetches_from_an_inspected_host_is_held(new_session, sites):
    program = pathlib.Path("/bin/true").read_bytes()
    site = sites.add("tools.test", {"/tool": Response(program, type="image/png")})
    session = new_session(policy={"egress": {"rules": [
        {"action": "allow", "host": "tools.test", "inspect": True}]}})
    session.call("exec", argv=["curl", "-so", "tool", site.https("/tool")])
    held = session.call("wait", until="download")["download"]
    assert (held["state"], held["source"], held["size"]) == ("held", "shell", len(program))
    assert held["declared_type"] == "image/png" and "executable" in held["type"]
    assert b"ELF" not in session.read("tool")
