"""The programs that we ship carry the compiler's and the linker's defences."""

import re
import subprocess

import pytest
from harness.server import DESKBOX

ENDBR64 = bytes.fromhex("f30f1efa")
# sub $0x1000,%rsp, and then gcc's orq $0x0,(%rsp) or clang's movq $0x0,(%rsp)
STACK_PROBES = [bytes.fromhex("4881ec00100000" + touch) for touch in ("48830c2400", "48c7042400")]
# The C library's start-up code brings a few of its own.
FEW_LANDING_PADS = 20

DEFENCES = {"pie", "relro", "bind now", "no executable stack", "stack protector",
            "stack clash protection", "landing pads", "fortify"}


def readelf(program, *options):
    return subprocess.run(["readelf", "--wide", *options, program], check=True, text=True,
                          capture_output=True).stdout


def defences(program):
    code, headers = program.read_bytes(), readelf(program, "--segments", "--dynamic", "--dyn-syms")
    found = {
        "pie": re.search(r"FLAGS_1.* PIE", headers),
        "relro": "GNU_RELRO" in headers,
        "bind now": "BIND_NOW" in headers,
        "no executable stack": re.search(r"GNU_STACK.* RW ", headers),
        "stack protector": "__stack_chk_fail" in headers,
        "stack clash protection": any(probe in code for probe in STACK_PROBES),
        "landing pads": code.count(ENDBR64) > FEW_LANDING_PADS,
        "fortify": re.search(r"__\w*printf_chk", headers),
    }
    return {name for name, present in found.items() if present}


def test_a_program_built_without_them_has_none(tmp_path):
    (tmp_path / "soft.c").write_text("""
        #include <stdio.h>
        int main(int argc, char **argv) {
            char text[20000];
            sprintf(text, "%d", argc);
            return puts(text);
        }""")
    subprocess.run("gcc -O2 -o soft soft.c -no-pie -U_FORTIFY_SOURCE -fno-stack-protector "
                   "-fno-stack-clash-protection -fcf-protection=none "
                   "-Wl,-z,norelro,-z,lazy,-z,execstack".split(), cwd=tmp_path, check=True)
    assert defences(tmp_path / "soft") == set()


@pytest.fixture(params=["deskbox", "deskbox-worker"])
def program(request):
    """Of a build, or as it is installed."""
    return next(path for folder in (DESKBOX.parent, DESKBOX.parent.parent / "libexec/deskbox")
                if (path := folder / request.param).exists())


def test_the_server_is_hardened(program):
    assert DEFENCES - defences(program) <= {"fortify"}


def test_the_server_is_fortified(program):
    if "__asan_init" in readelf(program, "--dyn-syms"):
        pytest.skip("a build with sanitizers is not fortified; scripts/test-install runs this")
    assert "fortify" in defences(program)


def test_the_guest_agent_is_hardened(session, tmp_path):
    (tmp_path / "agent").write_bytes(session.read("/usr/sbin/deskbox-guest"))
    assert defences(tmp_path / "agent") == DEFENCES
