"""The command line."""

import argparse
import contextlib
import os
import socket
import sys

from . import messages
from .context import LANGUAGES, Context, Refusal, create, created, language_named

ATTEMPTS = 3
LOST = "[The kernel had ended. This is a new one, without the earlier cells' state.]\n"


def emit(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def join_queue(context: Context) -> tuple[socket.socket, bool]:
    """Also says whether a kernel that had died was replaced."""
    if connection := context.connect():
        return connection, False
    with context.lock() as lock:
        if connection := context.connect():
            return connection, False
        died = context.has_died()
        context.start(lock)
    if connection := context.connect():
        return connection, died
    raise Refusal("the kernel ended as it started")


def relay(connection: socket.socket, request: bytes) -> bool:
    """Prints the cell's messages. False if the kernel ended before the cell's turn came."""
    last = b""
    with connection, contextlib.suppress(ConnectionError):
        connection.sendall(request)
        for line in connection.makefile("rb"):
            if line.endswith(b"\n"):
                emit(last := line)
    if last not in (b"", messages.END):
        emit(messages.error("KernelDied", "the kernel was killed, and its state is lost"))
        emit(messages.END)
    return bool(last)


def run(context: Context) -> None:
    context.describe()
    code = sys.stdin.buffer.read().decode(errors="replace")
    request = messages.line({"code": code, "environment": dict(os.environ)})
    for attempt in range(ATTEMPTS):
        connection, replaced = join_queue(context)
        if attempt == 0:
            emit(messages.START)
        if replaced:
            emit(messages.output("stderr", LOST))
        if relay(connection, request):
            return
    raise Refusal("the kernel keeps ending")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run-code", description="Runs the code on its standard input in a kernel that keeps "
        "its state, and prints what happens as lines of JSON.",
        # Without a width, argparse imports shutil and three compressors to find one.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100))
    parser.add_argument("--language", default="python", help=", ".join(LANGUAGES))
    parser.add_argument("--cwd", default=".", help="where the kernel of a new context starts")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--context", metavar="ID", help="run it there, not in the language's own")
    action.add_argument("--create", action="store_true", help="make a context")
    action.add_argument("--list", action="store_true", help="list the contexts")
    action.add_argument("--restart", metavar="ID", help="give a context a new kernel")
    action.add_argument("--remove", metavar="ID", help="end a context")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    try:
        language = language_named(arguments.language)
        if arguments.create:
            emit(messages.line(create(language, arguments.cwd).describe()))
        elif arguments.list:
            contexts = [*map(Context, LANGUAGES), *created()]
            emit(messages.line([context.describe() for context in contexts]))
        elif arguments.restart is not None:
            Context(arguments.restart).restart()
        elif arguments.remove is not None:
            Context(arguments.remove).remove()
        else:
            run(Context(language if arguments.context is None else arguments.context))
    except (Refusal, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(error.status if isinstance(error, Refusal) else Refusal.status)
