"""A disk that a test can fill."""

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
