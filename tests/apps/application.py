"""What the applications share: fresh data, confined processes, and a name on the mock web."""

import contextlib
import pathlib
import socket
import subprocess
import tempfile

import requests
from harness.front import Front
from harness.server import WAIT_S, wait_until

INSTALLED = pathlib.Path.home() / ".cache/deskbox-tests/apps"
PASSWORD = "tea-at-four-o-clock"
START_S = 180
# Gitea, JupyterLab and Dovecot each object to root, so every application runs as this user.
UID = 1000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Application(contextlib.ExitStack):
    """Runs for the length of a `with`. `folder` holds its data and its `log`.

    A subclass has a NAME, which is its folder under INSTALLED and the first label of its host, and
    a `start()` that leaves it serving HTTP on `port`.
    """

    NAME = None

    def __init__(self, sites, seed=0):
        super().__init__()
        self.sites, self.seed = sites, seed
        self.installed = INSTALLED / self.NAME
        self.host = f"{self.NAME}.test"

    def __enter__(self):
        assert self.installed.is_dir(), f"{self.NAME} is missing; run scripts/setup --apps"
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.folder = pathlib.Path(
                self.enter_context(tempfile.TemporaryDirectory(prefix=f"{self.NAME}-")))
            self.port = free_port()
            self.start()
            self.site = self.sites.add(self.host, {"*": Front(self.port, self.seed)})
            self.callback(self.site.close)
            on_failure.pop_all()
        return self

    def url(self, path="/"):
        return f"https://{self.host}{path}"

    def view(self):
        """Bubblewrap's options for the files that the application sees: by default, the host's."""
        return ["--ro-bind", "/", "/", "--tmpfs", "/tmp",
                "--ro-bind", self.installed, self.installed, "--bind", self.folder, self.folder,
                "--chdir", self.folder, "--setenv", "HOME", self.folder,
                "--setenv", "PATH", f"{self.installed}/bin:/usr/bin:/bin"]

    def run(self, *command):
        """The output of one of the application's commands, which must succeed."""
        done = subprocess.run(self._confined(command), text=True, capture_output=True,
                              stdin=subprocess.DEVNULL, timeout=START_S)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def serve(self, port, *command):
        """Starts a daemon, and returns once it listens."""
        log = self.folder / "log"
        with log.open("ab") as output:
            process = subprocess.Popen(self._confined(command), stdin=subprocess.DEVNULL,
                                       stdout=output, stderr=output)
        self.callback(process.wait, WAIT_S)
        self.callback(process.kill)
        wait_until(lambda: process.poll() is not None or _listens(port), START_S)
        assert process.poll() is None, f"{command[0]} did not start:\n{log.read_text()}"

    def request(self, verb, path, **options):
        """Asks the application directly, with no delay."""
        response = requests.request(
            verb, f"http://127.0.0.1:{self.port}{path}", timeout=WAIT_S, **options)
        assert response.ok, f"{verb} {path}: {response.status_code} {response.text[:500]}"
        return response

    def _confined(self, command):
        # With a process namespace of its own, all that a daemon started ends with it.
        return [str(word) for word in (
            "bwrap", "--unshare-user", "--uid", UID, "--gid", UID, "--unshare-pid",
            "--die-with-parent", "--clearenv", "--setenv", "USER", "application",
            "--setenv", "LANG", "C.UTF-8", *self.view(), "--dev", "/dev", "--proc", "/proc",
            *command)]


class PhpApplication(Application):
    """One from Debian. It sees its unpacked packages as the root folder, and `folder` as /data."""

    def view(self):
        return ["--ro-bind", self.installed, "/", "--tmpfs", "/tmp", "--bind", self.folder, "/data",
                "--setenv", "PATH", "/usr/bin:/usr/sbin", "--setenv", "PHP_CLI_SERVER_WORKERS", 4]

    def serve_php(self, documents, *extensions):
        settings = [f"-dextension={name}" for name in (
            "ctype", "fileinfo", "iconv", "mbstring", "xml", "dom", *extensions)]
        self.serve(self.port, "php.default", "-dzend_extension=opcache", "-ddisplay_errors=0",
                   "-dlog_errors=1", "-dsession.save_path=/tmp", *settings,
                   "-S", f"127.0.0.1:{self.port}", "-t", documents)
