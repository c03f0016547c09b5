"""The kernel for Python, which is IPython without a terminal; kernel.py has its protocol."""

import asyncio
import contextlib
import functools
import importlib
import io
import os
import pathlib
import signal
import site
import subprocess
import sys
import threading
import traceback
from collections.abc import Coroutine
from typing import Any

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from PIL import Image, ImageShow
from traitlets.config import Config

from . import messages, results


class Answers:
    def __init__(self, fd: int) -> None:
        self.file = open(fd, "wb")
        self.lock = threading.RLock()
        self.writer: threading.Thread | None = None
        self.interruptible = False
        self.failed = False

    def send(self, line: bytes) -> None:
        with self.lock:
            self.writer = threading.current_thread()
            self.file.write(line)
            self.file.flush()
            self.writer = None

    def send_error(self, error: BaseException, trace: str) -> None:
        self.failed = True
        try:
            value = str(error)
        except Exception:
            value = object.__repr__(error)
        self.send(messages.error(type(error).__name__, value, trace))

    def on_interrupt(self, *_: object) -> None:
        # It must not leave half a line. The supervisor repeats an interrupt that is missed.
        if self.interruptible and self.writer is not threading.current_thread():
            raise KeyboardInterrupt


class MainResult(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        self.shell.answers.send(results.message(format_dict, is_main=True))

    def log_output(self, format_dict: dict[str, Any]) -> None:
        pass


class OtherResults(DisplayPublisher):
    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        self.shell.answers.send(results.message(data, is_main=False))

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):
    answers: Answers

    def init_display_formatter(self) -> None:
        self.display_formatter = results.Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def ask_exit(self) -> None:
        raise SystemExit

    def system(self, command: str) -> None:
        """`!command`. IPython's own uses a terminal, which joins stderr to stdout and adds CRs."""
        command = self.var_expand(command, depth=1)
        self.user_ns["_exit_code"] = subprocess.call(["/bin/bash", "-c", command])
        importlib.invalidate_caches()

    def _showtraceback(self, etype: type, evalue: BaseException, stb: list[str]) -> None:
        self.answers.send_error(evalue, self.InteractiveTB.stb2text(stb))

    def _tee(self, channel: str) -> contextlib.AbstractContextManager[None]:
        """IPython's own keeps all that is ever printed."""
        return contextlib.nullcontext()


def run_awaiting(cell: Coroutine[Any, Any, Any]) -> Any:
    """An interrupted cell must not go on when the loop next runs."""
    loop = get_asyncio_loop()
    task = loop.create_task(cell)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task]))


def wait_for_request(requests: int) -> bool:
    """Tasks that cells have left behind run meanwhile."""
    loop = get_asyncio_loop()
    asyncio.set_event_loop(loop)
    arrived = asyncio.Event()
    loop.add_reader(requests, arrived.set)
    while not arrived.is_set():
        with contextlib.suppress(RuntimeError, SystemExit):  # A task may stop the loop, or exit.
            loop.run_until_complete(arrived.wait())
    loop.remove_reader(requests)
    return bool(os.read(requests, 1))


def apply_environment(changes: bytes) -> None:
    for change in changes.split(b"\0")[:-1]:
        name, is_set, value = change.partition(b"=")
        if is_set:
            os.environb[name] = value
        else:
            os.environb.pop(name, None)


def reopen_streams() -> None:
    """One cell that closes them, as dropping a wrapper of their buffer does, must not fail all."""
    for fd, name in (1, "stdout"), (2, "stderr"):
        if getattr(getattr(sys, name), "closed", False):
            stream = io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), write_through=True)
            setattr(sys, name, stream)


def run_cell(shell: Shell, code: str) -> None:
    answers = shell.answers
    answers.failed = False
    reopen_streams()
    importlib.invalidate_caches()
    try:
        answers.interruptible = True
        outcome = shell.run_cell(code, store_history=True)
        answers.interruptible = False
        error = outcome.error_before_exec or outcome.error_in_exec
    except KeyboardInterrupt as interrupt:
        answers.interruptible = False
        error = interrupt
    # Some errors, such as an unknown magic, do not reach _showtraceback().
    if error is not None and not answers.failed:
        answers.send_error(error, "".join(traceback.format_exception(error)))
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()


def show_saved_images() -> None:
    """As on E2B, where programs find in their results what `savefig("a.png")` has written."""
    save, kernel = Image.Image.save, os.getpid()

    @functools.wraps(save)
    def save_and_show(image: Image.Image, fp: Any, *arguments: Any, **options: Any) -> None:
        save(image, fp, *arguments, **options)
        # The lines of a pool's workers would run into each other.
        if isinstance(fp, (str, os.PathLike)) and os.getpid() == kernel:
            display(image, include=["text/plain", "image/png"])

    Image.Image.save = save_and_show


def new_shell(folder: pathlib.Path) -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    config.PlainTextFormatter.max_seq_length = 0
    shell = Shell.instance(
        config=config, ipython_dir=str(folder), colors="nocolor", display_page=True,
        displayhook_class=MainResult, display_pub_class=OtherResults, loop_runner=run_awaiting)
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    ImageShow.register(ImageShow.IPythonViewer(), 0)
    show_saved_images()
    # Python leaves out the folder that `pip install` uses, if that does not exist yet.
    if site.getusersitepackages() not in sys.path:
        sys.path.insert(sys.path.index(site.getsitepackages()[0]), site.getusersitepackages())
    sys.path.insert(0, "")
    sys.argv = [""]
    return shell


def main(folder: pathlib.Path, requests: int, answers: int) -> None:
    for fd in requests, answers:
        os.set_inheritable(fd, False)
    pid = os.getpid()
    shell = new_shell(folder)
    shell.answers = Answers(answers)
    signal.signal(signal.SIGINT, shell.answers.on_interrupt)
    shell.answers.send(messages.END)
    while wait_for_request(requests):
        apply_environment((folder / "environment").read_bytes())
        run_cell(shell, (folder / "cell").read_bytes().decode())
        if os.getpid() != pid:  # The cell forked, and this is its child.
            os._exit(0)
        shell.answers.send(messages.END)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
