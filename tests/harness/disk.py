"""A disk that a test can fill, and an /etc that it can change."""

import contextlib
import os
import subprocess

import pytest


@contextlib.contextmanager
def restarted_on_small_disk(server, folder, mib):
    """The server starts again with `folder` empty, and on a disk of that size."""
    if os.geteuid():
        pytest.skip("mounting a small disk needs root")
    server.stop()
    options = f"size={mib}m,uid={folder.stat().st_uid},mode=700"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    try:
        server.start()
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def private_etc(folder):
    """Changes to /etc go to `folder`, and are seen only in the test network's mount namespace."""
    if os.geteuid():
        pytest.skip("mounting over /etc needs root")
    with contextlib.ExitStack() as stack:
        def mount(kind, options, path):
            subprocess.run(["mount", "-t", kind, "-o", options, kind, path], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", path], check=True)

        mount("tmpfs", "size=1m", folder)
        for name in "upper", "work":
            (folder / name).mkdir(0o755)
        mount("overlay", f"lowerdir=/etc,upperdir={folder}/upper,workdir={folder}/work", "/etc")
        yield
