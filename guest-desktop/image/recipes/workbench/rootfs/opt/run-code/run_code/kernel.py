"""A kernel's process, as its supervisor sees it.

For each cell the supervisor writes two files in the context's folder, and a request on a pipe.
`cell` is the code. `environment` has a NAME=VALUE to set or a NAME to unset before each zero byte.
The kernel answers on another pipe with results and errors as messages.py has them, and then END. It
also says END once it has started. Its stdout and stderr are the cell's, and SIGINT interrupts it.
"""

import codecs
import contextlib
import fcntl
import os
import pathlib
import subprocess
import sys
import threading
import time

from . import messages

HERE = pathlib.Path(__file__).parent
LINE_MAX = 1 << 20
SET_BY_SHELLS = ("PWD", "OLDPWD", "SHLVL", "_")
NODE = [f"{sys.prefix}/bin/node", "--disable-warning=ExperimentalWarning",
        f"{HERE}/node_kernel.mjs"]
# Each is also given the context's folder, and the descriptors for requests and for answers.
COMMANDS = {
    "python": [sys.executable, "-P", "-u", "-m", "run_code.python_kernel"],
    "javascript": [*NODE, "javascript"],
    "typescript": [*NODE, "typescript"],
    "bash": ["/bin/bash", f"{HERE}/bash_kernel.sh"],
}
# An interrupt abandons the rest of a line, so the answer has a line of its own.
BASH_REQUEST = (b'__cell_begin; \\builtin source "$__cell_folder/cell" </dev/null >&252 2>&253'
                b" 252>&- 253>&- 254>&-\n__cell_status=$?\n)\n__cell_end\n")


class Pipe:
    """Holds what has been read until its line is whole."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self.held = bytearray()
        self.held_since = 0.0

    def fileno(self) -> int:
        return self.reading

    def read_lines(self) -> bytes:
        """One read takes all that a pipe has, so a busy writer cannot keep the caller here."""
        try:
            data = os.read(self.reading, fcntl.fcntl(self.reading, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return b""
        whole, newline, rest = data.rpartition(b"\n")
        lines = self.take() + whole + newline if newline else b""
        if not self.held:
            self.held_since = time.monotonic()
        self.held += rest
        return lines

    def take(self) -> bytes:
        held, self.held = self.held, bytearray()
        return bytes(held)


class Output(Pipe):
    """Text is sent in whole lines where it can be, since the worker cannot mask a secret that is
    cut between two messages."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read_message(self, wait_s: float) -> bytes:
        """An unfinished line is part of it once it has been held for `wait_s`."""
        data = self.read_lines()
        if len(self.held) >= LINE_MAX or time.monotonic() - self.held_since >= wait_s:
            data += self.take()
        text = self.decoder.decode(data)
        return messages.output(self.name, text) if text else b""


class Kernel:
    def __init__(self, language: str, folder: str, cwd: str) -> None:
        self.folder = pathlib.Path(folder)
        self.request = BASH_REQUEST if language == "bash" else b"\n"
        self.environment = dict(os.environ)
        self.outputs = [Output("stdout"), Output("stderr")]
        self.answers = Pipe()
        self.cell_started = 0.0
        requests, self.requests = os.pipe()
        self.process = subprocess.Popen(
            ["/usr/bin/setpriv", "--pdeathsig=KILL", *COMMANDS[language], folder, str(requests),
             str(self.answers.writing)],
            stdin=subprocess.DEVNULL, stdout=self.outputs[0].writing,
            stderr=self.outputs[1].writing, pass_fds=[requests, self.answers.writing], cwd=cwd,
            start_new_session=True)
        # The kernel's children may keep its pipes open, so its end has a descriptor of its own.
        self.ended, alive = os.pipe()
        threading.Thread(target=self._watch, args=[alive], daemon=True).start()

    def _watch(self, alive: int) -> None:
        self.process.wait()
        os.close(alive)

    def begin(self, code: str, environment: dict[str, str]) -> None:
        """Only what differs from the last call's environment is changed, so what cells have set
        stays, and what one call has added does not reach the next."""
        changes = [*(self.environment.keys() - environment.keys()),
                   *map("=".join, environment.items() - self.environment.items())]
        text = "".join(f"{each}\0" for each in changes if each.split("=")[0] not in SET_BY_SHELLS)
        (self.folder / "environment").write_bytes(os.fsencode(text))
        (self.folder / "cell").write_bytes(code.encode())
        self.environment = environment
        self.cell_started = time.clock_gettime(time.CLOCK_BOOTTIME)
        os.write(self.requests, self.request)

    def signal(self, number: int, since: float = 0) -> None:
        """Signals the kernel, and the processes of its session that started at `since` or later."""
        self.process.send_signal(number)
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if pid != self.process.pid and os.getsid(pid) == self.process.pid:
                    if _started_by(pid) > since:
                        os.kill(pid, number)


def _started_by(pid: int) -> float:
    """On CLOCK_BOOTTIME, which unlike the time of day is not set after a pause."""
    ticks = pathlib.Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
    return (int(ticks) + 1) / os.sysconf("SC_CLK_TCK")
