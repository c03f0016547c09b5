"""A recipe's packages from conda-forge, with a mock channel on loopback."""

import base64
import hashlib
import io
import json
import os
import secrets
import shutil
import subprocess
import tarfile

import pytest
from harness.server import DESKBOX
from harness.sites import Response

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed"),
]

FILE = "greeter-1.0-0.tar.bz2"
PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
INDEX = {"name": "greeter", "version": "1.0", "build": "0", "build_number": 0, "depends": [],
         "subdir": "linux-64"}


def package(greeting):
    """Its one program says where it believes that it is installed."""
    files = {
        "bin/greet": f"#!/bin/sh\necho {greeting} {PLACEHOLDER}\n",
        "info/index.json": json.dumps(INDEX),
        "info/files": "bin/greet\n",
        "info/has_prefix": f"{PLACEHOLDER} text bin/greet\n",
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Recipe:
    def __init__(self, folder, sites):
        self.folder, self.name = folder, f"test-{secrets.token_hex(4)}"
        (folder / "conda").mkdir(parents=True)
        data = package("hello")
        sha256 = hashlib.sha256(data).hexdigest()
        self.pin = f"linux-64/{FILE}#{sha256}"
        listed = {FILE: {**INDEX, "sha256": sha256, "size": len(data)}}
        self.channel = sites.add("mirror.test", {
            f"/conda-forge/linux-64/{FILE}": Response(data),
            "/conda-forge/linux-64/repodata.json": json.dumps({"packages": listed}),
            "/conda-forge/noarch/repodata.json": json.dumps({"packages": {}}),
        })

    def build(self, text):
        # The comment keeps an earlier run's layer from being used.
        (self.folder / "conda/tools").write_text(f"# {self.name}\r\n{text}\r\n")
        mirror = self.channel.url("").replace("https:", "http:").replace("//", "//ada:hunter2@")
        return subprocess.run(
            [DESKBOX, "image", "build", "--name", self.name, "--recipe", self.folder], text=True,
            env={**os.environ, "CONDA_CHANNEL_ALIAS": mirror}, capture_output=True, timeout=600)


@pytest.fixture
def recipe(tmp_path, sites):
    made = Recipe(tmp_path / "recipe", sites)
    yield made
    subprocess.run([DESKBOX, "image", "remove", made.name], capture_output=True, timeout=60)


@pytest.mark.parametrize("pinned", [True, False])
def test_packages_are_installed_and_the_mirror_stays_unknown(recipe, new_session, pinned):
    build = recipe.build(recipe.pin if pinned else "greeter=1.0  # a specification")
    assert build.returncode == 0, build.stderr
    fetched = recipe.channel.wait_for(f"/conda-forge/linux-64/{FILE}")
    assert fetched.headers["Authorization"] == f"Basic {base64.b64encode(b'ada:hunter2').decode()}"
    session = new_session(image=recipe.name)
    assert session.run("/opt/tools/bin/greet") == "hello /opt/tools\n"
    session.run("! grep -r -e hunter2 -e mirror.test /opt")


def test_a_package_that_differs_from_its_pin_is_refused(recipe):
    recipe.channel.pages[f"/conda-forge/linux-64/{FILE}"] = Response(package("swapped"))
    build = recipe.build(recipe.pin)
    assert build.returncode == 1 and "SHA256" in build.stderr, build.stderr
    assert "hunter2" not in build.stderr


@pytest.mark.parametrize("text, saying", [
    ("", "names no package"),
    ("bioconda::samtools", "only conda-forge"),
    (f"linux-64/{FILE}", "this is not one"),
    (f"linux-64/{FILE}#{'0' * 64}\npandas", "this is not one: pandas"),
    (f"http://other.test/linux-64/{FILE}#{'0' * 64}", "this is not one"),
])
def test_a_bad_list_is_explained(recipe, text, saying):
    build = recipe.build(text)
    assert build.returncode == 1 and saying in build.stderr, build.stderr
    assert recipe.channel.received(f"/conda-forge/linux-64/{FILE}") == []
