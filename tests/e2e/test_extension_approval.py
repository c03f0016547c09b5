"""Approving extensions: their hash, what is refused, and what is kept."""

import contextlib
import json
import os
import stat
import subprocess
import zipfile

import pytest
from harness.extensions import approve, files_of, zip_of
from harness.nodes import MockNomad, Node
from harness.server import refused

FILES = files_of(content="", permissions=["tabs"], optional_permissions=["storage", "tabs"],
                 host_permissions=["https://a.test/*"]) | {"lib/é 1.js": "1", "lib.js": ""}


def link(name: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


def packages(server) -> set[str]:
    return {path.stem for path in server.data.glob("extensions/*")}


@pytest.fixture
def folder(tmp_path):
    for path, content in FILES.items():
        (tmp_path / "probe" / path).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "probe" / path).write_text(content)
    return tmp_path / "probe"


def test_a_folder_and_its_zip_files_have_the_hash_that_the_manual_gives(server, folder, tmp_path):
    expected = subprocess.run(
        "find . -type f -printf '%P\\0' | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum",
        shell=True, cwd=folder, capture_output=True, text=True, check=True).stdout[:64]
    (folder / ".git").mkdir()
    (folder / ".git/HEAD").write_text("main")
    (tmp_path / "plain.zip").write_bytes(zip_of(dict(reversed(FILES.items()))))
    (tmp_path / "wrapped.zip").write_bytes(zip_of(
        {"probe/": "", "__MACOSX/probe/._lib.js": "x"}
        | {f"probe/{path}": content for path, content in FILES.items()}))
    (tmp_path / "deep.zip").write_bytes(zip_of(
        {f"dist/probe/{path}": content for path, content in FILES.items()}))
    approved = []
    for source in folder, *(tmp_path / f"{name}.zip" for name in ("plain", "wrapped", "deep")):
        done = server.command("extension", "approve", "same", source, "--json")
        assert done.returncode == 0, done.stderr
        approved.append(json.loads(done.stdout))
    assert approved == [server.admin.get("/v1/extensions/same")] * 4
    assert approved[0].items() >= {
        "hash": expected, "title": "Probe", "version": "1.0", "permissions": ["tabs", "storage"],
        "hosts": ["https://a.test/*", "<all_urls>"], "files": len(FILES)}.items()
    assert all(word in server.command("extension", "list").stdout
               for word in ("same", "Probe", "1.0", "storage", expected))
    assert approve(server.admin, "other", FILES | {"lib.js": " "})["hash"] != expected


def test_replacing_and_deleting_leave_no_file(server):
    before = packages(server)
    approve(server.admin, "passing", files_of())
    second = approve(server.admin, "passing", files_of(version="2"))
    assert packages(server) == before | {second["id"]}
    assert server.command("extension", "delete", "passing").returncode == 0
    assert packages(server) == before
    with refused("not_found", 'no extension named "passing"; an admin approves'):
        server.admin.create(policy={"extensions": ["passing"]})


def test_another_project_does_not_have_it(server):
    approve(server.admin, "ours", files_of())
    other = server.admin.mint("admin", project="without-extensions")
    assert other.items("/v1/extensions") == []
    with refused("not_found", 'no extension named "ours"'):
        other.create(policy={"extensions": ["ours"]})


def test_a_manifest_as_people_write_it(server):
    manifest = ('\ufeff{ // "a"\r\n"manifest_version": 3, /* b */ "name": "__MSG_Name__",\r\n'
                '"version": "1", "default_locale": "de", "host_permissions": ["*://*/*"]}')
    approved = approve(server.admin, "written", {
        "manifest.json": manifest, "_locales/de/messages.json": '{"name": {"message": "Prüfer"}}'})
    assert (approved["title"], approved["hosts"]) == ("Prüfer", ["*://*/*"])


@pytest.mark.parametrize("files, saying", [
    *[(files_of(**{member: [permission]}), f'the permission "{permission}" cannot be approved')
      for member in ("permissions", "optional_permissions")
      for permission in ("proxy", "downloads", "nativeMessaging", "management", "unheardOf")],
    (files_of(permissions=[{"socket": []}]), '"permissions" must be a list'),
    (files_of(devtools_page="page.html"), '"devtools_page" cannot be approved'),
    (files_of(manifest_version=2), '"manifest_version" must be 3'),
    (files_of(version="1'/><a"), '"version" must be'),
    ({"a.js": "", "b/manifest.json": "{}"}, 'give the folder "b" alone'),
    ({"a.js": ""}, "it needs a manifest.json"),
    (files_of(permissions=["proxy", "tabs", "history", "tts"]), '; nor can "history", "tts"'),
    (files_of(background={"service_worker": "/js/a.js"}), '"js/a.js", which is not among'),
    (files_of(content_scripts=[{"js": ["./worker.js"], "css": ["a.css"]}]), '"a.css", which is'),
    ({"manifest.json": '{"permissions": [], "permissions": []}'}, "manifest.json: "),
    ({"empty/": ""}, "it has no files"),
    (FILES | {"../a.js": ""}, "does not stay inside"),
    (FILES | {"a/../../a.js": ""}, "does not stay inside"),
    (FILES | {"/a.js": ""}, "does not stay inside"),
    (FILES | {"a\n.js": ""}, "printable UTF-8"),
    (FILES | {link("a.js"): "worker.js"}, '"a.js" is a link'),
    (FILES | {"./lib.js": ""}, 'it has "lib.js" twice'),
    (FILES | {"lib": ""}, 'it has "lib" twice'),
])
def test_what_cannot_be_held_is_refused(server, files, saying):
    before = packages(server)
    with refused("bad_request", saying):
        approve(server.admin, "refused", files)
    assert packages(server) == before


def test_what_is_no_extension_is_refused(server, folder):
    with refused("bad_request", "cannot be read as a zip file"):
        server.admin.checked("PUT", "/v1/extensions/refused", data=zip_of(FILES)[:-30])
    with refused("bad_request", "a name starts with"):
        approve(server.admin, "Probe", FILES)
    (folder / "more.js").symlink_to("worker.js")
    assert "more.js is a link" in server.command("extension", "approve", "refused", folder).stderr


@pytest.mark.slow
def test_the_limits(server):
    for files in {"zeros": bytes(128 << 20)}, {f"{number}.js": "" for number in range(10000)}:
        with refused("too_large", "10000 files and 128 MiB at most"):
            approve(server.admin, "large", FILES | files)
    with refused("too_large", "32 MiB at most"):
        approve(server.admin, "large", FILES | {"noise": os.urandom(32 << 20)})
    with refused("too_large", "8 extensions at most"):
        server.admin.create(policy={"extensions": [f"e{number}" for number in range(9)]})


@pytest.mark.slow
def test_a_backup_has_it(server, tmp_path):
    package = f"extensions/{approve(server.admin, 'saved', FILES)['id']}.crx"
    done = server.command("backup", "create", tmp_path / "backup", "--data-dir", server.data)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "backup/data" / package).read_bytes() == (server.data / package).read_bytes()


@pytest.mark.slow
def test_a_fleet_says_that_it_cannot_share_one(tmp_path):
    with contextlib.closing(MockNomad()) as nomad:
        node = Node(tmp_path, nomad, "a", "--pool", 0)
        try:
            with refused("unsupported", "the nodes of a fleet cannot share extensions"):
                approve(node.admin, "probe", FILES)
        finally:
            node.stop()
