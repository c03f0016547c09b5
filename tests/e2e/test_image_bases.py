"""Bases that are refused before anything is installed. tests/images has those that work."""

import json
import os
import shutil
import subprocess

import pytest
from harness import oci
from harness.server import ROOT

NAME = "test-refused"
FIXTURE = ROOT / "tests/fixtures/base-1"


def release(name, number):
    text = f'PRETTY_NAME="{name} {number}"\nID={name.lower()}\nVERSION_ID="{number}"\n'
    return {"usr/lib/os-release": text, "etc/os-release": oci.link("/usr/lib/os-release")}


def refusal(*arguments, **options):
    result = oci.image("build", "--name", NAME, *arguments, **options)
    assert result.returncode == 2 and "installing" not in result.stderr, result.stderr
    assert NAME not in oci.image("list").stdout
    return result.stderr.splitlines()[-1]


slow = pytest.mark.slow


@pytest.mark.parametrize("files, architecture, saying", [
    (release("Alpine", "3.20"), "amd64", "need glibc and apt"),
    (release("Ubuntu", "24.04"), "amd64", "Ubuntu 24.04, whose Chromium is a snap"),
    (release("Debian", 12), "amd64", "no /usr/bin/apt-get, like a distroless image"),
    (release("Debian", 12), "arm64", "linux/amd64"),
    # The host's file says Debian, and must not be taken for the image's.
    ({"etc/os-release": oci.link("/usr/lib/os-release")}, "amd64", "no /etc/os-release"),
    pytest.param(release("Debian", 11), "amd64", "libraries are too old", marks=slow),
    pytest.param(release("Debian", 14), "amd64", "is not made for", marks=slow),
    pytest.param(release("Fedora\x1b[2J", 41), "amd64", "is Fedora[2J 41", marks=slow),
    pytest.param({"usr": oci.link("/usr"), "etc/os-release": "ID=debian\nVERSION_ID=12\n"},
                 "amd64", "no /usr/bin/apt-get", marks=slow),
])
def test_a_base_that_cannot_take_the_desktop(files, architecture, saying, tmp_path):
    layout = oci.write_layout(tmp_path / "image", [oci.layer(files)], architecture)
    assert saying in refusal("--from", oci.archive(layout))


@pytest.mark.parametrize("text, saying", [
    ("\ufeffFROM scratch\r\nCOPY --link \\\r\n  Dockerfile /\r\n".encode(), "no /etc/os-release"),
    pytest.param("FROM scratch\n".encode("utf-16"), "save it as UTF-8", marks=slow),
    pytest.param(b"FROM scratch\nCOPY missing /\n", "missing", marks=slow),
    pytest.param(b"FROM scratch\nCOPY ignored /\n", "ignored", marks=slow),
    pytest.param(b"FROM scratch\nCOPY outside/note /\n", "outside/note", marks=slow),
])
def test_a_dockerfile_that_gives_no_base(text, saying, tmp_path):
    context = tmp_path / "a, context"
    context.mkdir()
    (context / "Dockerfile").write_bytes(text)
    (context / ".dockerignore").write_text("ignored\n", encoding="utf-8-sig", newline="\r\n")
    (context / "ignored").touch()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/note").touch()
    (context / "outside").symlink_to(tmp_path / "elsewhere")
    assert saying in refusal("--dockerfile", "Dockerfile", cwd=context)


@slow
def test_a_here_document_is_built_or_refused(tmp_path):
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Dockerfile").write_text(
        "FROM scratch\nCOPY <<END /etc/os-release\nID=alpine\nEND\n")
    old = " 1.28." in subprocess.check_output(["buildah", "--version"], text=True)
    saying = "line 2 of the Dockerfile has a here-document" if old else "need glibc"
    assert saying in refusal("--dockerfile", tmp_path / "context")


@slow
def test_one_of_several_images_is_chosen_by_its_tag(tmp_path):
    both = tmp_path / "both"
    for name in "Alpine", "Ubuntu":
        layout = oci.write_layout(tmp_path / name, [oci.layer(release(name, 1))])
        subprocess.check_call(["skopeo", "copy", f"oci:{layout}", f"oci:{both}:{name.lower()}"])
    packed = oci.archive(both)
    subprocess.run(["gzip", "--keep", packed], check=True)
    assert "is Ubuntu 1" in refusal("--from", "both:ubuntu", cwd=tmp_path)
    assert "is Alpine 1" in refusal("--from", f"oci-archive:{packed}:alpine")
    assert "is Ubuntu 1" in refusal("--from", "both.tar.gz:ubuntu", cwd=tmp_path)
    assert "PATH:TAG" in refusal("--from", both)


@slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root builds as another user")
def test_a_context_that_only_root_can_read(tmp_path):
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    (tmp_path / "context/private").touch(0o600)
    assert "copies private, let" in refusal("--dockerfile", tmp_path / "context")


@pytest.mark.parametrize("arguments, saying", [
    (["--from", "a", "--dockerfile", "."], "either --from or --dockerfile"),
    (["--from", "a", "--target", "b"], "go with --dockerfile"),
    (["--from", "missing.tar"], "missing.tar: No such file"),
    (["--from", "."], "not an OCI folder"),
    (["--from", "-v /:/host"], "an image's name"),
    (["--from", "docker-daemon:mine"], "docker save"),
    (["--from", "Dockerfile"], "neither an OCI archive nor"),
    (["--dockerfile", "missing"], "missing: No such file"),
    (["--dockerfile", ".", "--context", "Dockerfile"], "Not a directory"),
    (["--dockerfile", ".", "--build-arg", "NOT_SET_HERE"], "NAME=VALUE"),
    (["--dockerfile", ".", "--secret", "id=a,src=b"], "ID=PATH"),
])
def test_bad_options_are_explained(arguments, saying, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\n")
    assert saying in refusal(*arguments, cwd=tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can unpack files with their owners")
def test_a_stored_base_opens(tmp_path):
    subprocess.run([ROOT / "guest-desktop/image/steps/base-system", tmp_path, FIXTURE], check=True)
    assert (tmp_path / "root/etc/motd").read_text() == "stored\n"
    files = subprocess.check_output(["tar", "-xOf", FIXTURE / "files.tar.zst", "./app/note"])
    assert files == b"kept\n"
    settings = json.loads((FIXTURE / "base.json").read_text())
    assert (settings["version"], settings["suite"], settings["workdir"]) == (1, "bookworm", "/app")


def test_a_later_base_is_not_read(tmp_path):
    cache = tmp_path / "cache"
    environment = {**os.environ, "DESKBOX_CACHE_DIR": str(cache)}
    assert oci.image("list", env=environment).returncode == 0
    base = shutil.copytree(FIXTURE, cache / "recipes/later/base")
    (base / "base.json").write_text('{"version": 2}')
    result = oci.image("build", "--name", "later", env=environment)
    assert result.returncode == 2 and "newer Deskbox" in result.stderr, result.stderr
