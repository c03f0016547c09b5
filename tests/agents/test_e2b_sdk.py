"""E2B's SDKs, with only their three variables set. e2b/harness.mjs says how to add a check.

Choose checks by file, release or call, as in -k "git and newest". With WRITE_TABLE=1, a run in
which no check has failed writes the support table in docs/coming-from.md.
"""

import contextlib
import os
import re

import pytest
from harness.server import ROOT

from .e2b.world import FILES, FOLDER, NEWEST, OLDER, World, declared_checks

CHECKS = declared_checks()
PAGE = ROOT / "docs/coming-from.md"
TABLE = re.compile(r"(?<=<!-- support table: start -->\n).*(?=<!-- support table: end -->)", re.S)

# For each class, what checks call its static methods and its instances' methods. None is for those
# that never reach a server.
CORE = {
    "Sandbox": ("Sandbox", "sandbox"), "SandboxApi": ("Sandbox", None),
    "SandboxPaginator": (None, "SandboxPaginator"),
    "SnapshotPaginator": (None, "SnapshotPaginator"),
    "Commands": (None, "commands"), "CommandHandle": (None, "CommandHandle"),
    "CommandInputHandle": (None, "CommandInputHandle"), "Pty": (None, "pty"),
    "Filesystem": (None, "files"), "WatchHandle": (None, "WatchHandle"), "Git": (None, "git"),
    "Volume": ("Volume", "volume"), "TemplateBase": ("Template", None),
    "Secret": ("Secret", None), "SecretPaginator": (None, "SecretPaginator"),
    **dict.fromkeys(["ConnectionConfig", "VolumeConnectionConfig", "ReadyCmd", "LogEntry"],
                    (None, None)),
}
CLASSES = {
    NEWEST: CORE,
    OLDER: CORE,
    "@e2b/desktop": {"Sandbox": ("Desktop", "desktop"), "VNCServer": (None, "stream")},
    "@e2b/code-interpreter": {"Sandbox": (None, "interpreter"),
                              **dict.fromkeys(["OutputMessage", "Result", "Execution"],
                                              (None, None))},
}


def cases():
    for file in FILES:
        for release, label in (NEWEST, "newest"), (OLDER, "older"):
            for number, check in enumerate(each for each in CHECKS if each["file"] == file):
                if release == NEWEST or not check["newest"]:
                    words = "_".join(re.findall(r"[\w.]+", f"{check['calls'][0]} {check['text']}"))
                    yield pytest.param(file, release, number, id=f"{file}-{label}-{words[:70]}")


@pytest.fixture(scope="module")
def world_of():
    """Keeps one file's world at a time."""
    with contextlib.ExitStack() as stack:
        current = None

        def find(file, request):
            nonlocal current
            if not current or current.file != file:
                current = None
                stack.close()
                world = stack.enter_context(World(file))
                world.open(request)
                current = world
            return current
        yield find


@pytest.mark.parametrize("file, release, number", list(cases()))
def test_check(request, world_of, file, release, number):
    if errors := world_of(file, request).run(request, release, number):
        pytest.fail("\n".join(errors), pytrace=False)


def public_methods(package):
    """From its type declarations, which mark the others `private` or `protected`."""
    text = (FOLDER.parent / "node_modules" / package / "dist/index.d.ts").read_text()
    for name, body in re.findall(r"^declare class (\w+)(.*?)^}", text, re.M | re.S):
        for static, method in re.findall(r"^ {2,4}(static )?(\w+)[(<]", body, re.M):
            if method != "constructor" and (prefix := CLASSES[package][name][not static]):
                yield f"{prefix}.{method}"


def method_of(call):
    return call.partition("(")[0]


@pytest.mark.parametrize("package", CLASSES)
def test_every_public_method_has_a_check(package):
    checked = {method_of(call) for check in CHECKS for call in check["calls"]
               if package != OLDER or not check["newest"]}
    methods = set(public_methods(package))
    assert methods and sorted(methods - checked) == []


def test_every_check_names_public_methods():
    methods = {method for package in CLASSES for method in public_methods(package)}
    assert {method_of(call) for check in CHECKS for call in check["calls"]} - methods == set()


def support_table():
    def listed(calls):
        return ", ".join(f"`{call}`" for call in dict.fromkeys(calls)).replace("|", "\\|")

    notes, supported = {}, {}
    for check in sorted(CHECKS, key=lambda check: check["verdict"]):
        if check["verdict"] != "supported":
            notes.setdefault((check["verdict"], check["text"]), []).extend(check["calls"])
    noted = {call for calls in notes.values() for call in calls}
    for call in sorted({call for check in CHECKS for call in check["calls"]} - noted):
        supported.setdefault(call.partition(".")[0].lower(), []).append(call)
    rows = [("Calls", "Support", "In Deskbox"),
            *((listed(calls), "Supported", "") for _, calls in sorted(supported.items())),
            *((listed(calls), verdict.title(), text) for (verdict, text), calls in notes.items())]
    lines = [f"| {' | '.join(row)} |\n".replace("|  |", "| |") for row in rows]
    return "".join([lines[0], "|---|---|---|\n", *lines[1:]])


def test_the_support_table_is_that_of_the_checks(request):
    if os.environ.get("WRITE_TABLE"):
        assert not request.session.testsfailed, "the table would claim what a check has refuted"
        PAGE.write_text(TABLE.sub(lambda _: support_table(), PAGE.read_text()))
    assert TABLE.search(PAGE.read_text())[0] == support_table(), "run this file with WRITE_TABLE=1"
