"""The test network: two network namespaces joined by a veth pair, with no way out.

    the command and all it starts          the web
    127.0.0.1, OWN_ADDRESS, OWN_ADDRESS6   203.0.113.0/24, 2001:db8::/64, the resolver

scripts/in-test-network runs this file as root to build it. A daemon stays behind in the web's
namespace: it is the resolver, and it hands out listening sockets, so that a test can serve a site
from its own process without any privilege. The functions at the top are its clients.
"""

import ctypes
import ipaddress
import itertools
import json
import os
import pwd
import selectors
import signal
import socket
import struct
import subprocess
import sys
import tempfile

OWN_ADDRESS = "198.51.100.1"
OWN_ADDRESS6 = "2001:db8:ffff::1"
RESOLVER = "203.0.113.2"

_MARKER = "DESKBOX_TEST_NETWORK"
_CONTROL = "\0deskbox-test-network"  # abstract, so each network namespace has its own
_MESSAGE_MAX = 1 << 20
_CLONE_NEWNET = 0x40000000
_TYPE_A, _TYPE_AAAA = 1, 28

_HOST_SETUP = f"""
link set lo up
link add name web0 type veth peer name host0 netns {{pid}}
address add {OWN_ADDRESS}/30 dev web0
address add {OWN_ADDRESS6}/64 dev web0 nodad
link set web0 up
route add 203.0.113.0/24 via 198.51.100.2
route add 2001:db8::/32 via 2001:db8:ffff::2
"""
_WEB_SETUP = """
link set lo up
address add 198.51.100.2/30 dev host0
address add 2001:db8:ffff::2/64 dev host0 nodad
link set host0 up
route add local 203.0.113.0/24 dev lo
route add local 2001:db8::/64 dev lo
"""


def inside():
    """Whether this process runs under scripts/in-test-network."""
    return _MARKER in os.environ


def new_address(ipv6=False):
    """An address on the mock web that no recent caller was given."""
    return _call("new_address", ipv6)[0]


def listen(address, port):
    """A listening socket on the mock web."""
    return socket.socket(fileno=_call("listen", address, port)[1][0])


def publish(name, *answers):
    """Makes `name` resolve, and forgets its queries.

    An answer is an address or a list of them. Each lookup gets the next answer, and the last one
    repeats. With no answer the name stops existing.
    """
    assert name.endswith(".test"), "mock sites have names under .test"
    _call("publish", name, [[each] if isinstance(each, str) else each for each in answers])


def queries(name=None):
    """The names asked for so far, one per A or AAAA query: all, or those equal to `name`."""
    return _call("queries", name)[0]


def _call(*request):
    assert inside(), "run this under scripts/in-test-network"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        control.connect(_CONTROL)
        control.send(json.dumps(request).encode())
        message, descriptors, _, _ = socket.recv_fds(control, _MESSAGE_MAX, 1)
    reply = json.loads(message)
    if "error" in reply:
        raise OSError(f"{request}: {reply['error']}")
    return reply["result"], descriptors


class _Web:
    """The daemon. Each op_ method answers one of the functions above."""

    def __init__(self):
        self.numbers = itertools.cycle(range(10, 255))
        self.answers = {}
        self.asked = []

    def op_new_address(self, ipv6):
        return ("2001:db8::%d" if ipv6 else "203.0.113.%d") % next(self.numbers)

    def op_listen(self, address, port):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family, backlog=512)

    def op_publish(self, name, answers):
        self.answers[name] = answers
        self.asked = [query for query in self.asked if query[0] != name]

    def op_queries(self, wanted):
        return [name for name, _ in self.asked if wanted in (None, name)][-1000:]

    def on_control(self, listener):
        with listener.accept()[0] as client:
            op, *arguments = json.loads(client.recv(_MESSAGE_MAX))
            try:
                result = getattr(self, "op_" + op)(*arguments)
            except OSError as error:
                client.send(json.dumps({"error": str(error)}).encode())
                return
            if isinstance(result, socket.socket):
                with result:
                    socket.send_fds(client, [b'{"result": null}'], [result.fileno()])
            else:
                client.send(json.dumps({"result": result}).encode())

    def on_query(self, resolver):
        packet, peer = resolver.recvfrom(512)
        labels, at = [], 12
        while packet[at]:
            labels.append(packet[at + 1:at + 1 + packet[at]].decode("latin-1").lower())
            at += 1 + packet[at]
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", packet, at + 1)

        answers = self.answers.get(name)
        records = []
        if answers:
            turn = min(self.asked.count((name, kind)), len(answers) - 1)
            for address in map(ipaddress.ip_address, answers[turn]):
                if kind == (_TYPE_A if address.version == 4 else _TYPE_AAAA):
                    fields = struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(address.packed))
                    records.append(fields + address.packed)
        self.asked.append((name, kind))
        flags = 0x8580 if answers else 0x8583  # an authoritative answer, or no such name
        head = packet[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        resolver.sendto(head + packet[12:at + 5] + b"".join(records), peer)

    def run(self, control, resolver, command):
        selector = selectors.DefaultSelector()
        selector.register(control, selectors.EVENT_READ, self.on_control)
        selector.register(resolver, selectors.EVENT_READ, self.on_query)
        selector.register(command, selectors.EVENT_READ, sys.exit)
        while True:
            for key, _ in selector.select():
                try:
                    key.data(key.fileobj)
                except (OSError, ValueError, IndexError, struct.error) as error:
                    print(f"test network: {error!r}", file=sys.stderr)


def _ip(commands):
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True, env={"PATH": path})


def _sysctl(name, value):
    with open("/proc/sys/" + name, "w", encoding="ascii") as file:
        file.write(value)


def _be_the_web(control, command, parent):
    os.setsid()  # Ctrl-C is for the command, whose teardown still needs the web
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    _sysctl("net/ipv6/conf/default/accept_dad", "0")
    _sysctl("net/ipv6/ip_nonlocal_bind", "1")
    parent.send(str(os.getpid()).encode())
    parent.recv(1)
    _ip(_WEB_SETUP)
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind((RESOLVER, 53))
    parent.send(b"ready")
    _Web().run(control, resolver, command)


def _start_web():
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    control.bind(_CONTROL)
    control.listen(64)
    command = os.pidfd_open(os.getpid())  # this process becomes the command
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        if os.fork() == 0:  # so that the command has no child that it did not start
            _be_the_web(control, command, theirs)
        os._exit(0)
    os.wait()
    theirs.close()
    _sysctl("net/ipv6/conf/default/accept_dad", "0")
    _ip(_HOST_SETUP.format(pid=int(ours.recv(16))))
    ours.send(b"!")
    if ours.recv(16) != b"ready":
        sys.exit("the mock web did not start")


def _replace_resolv_conf():
    # On a tmpfs, because a file that was deleted cannot be mounted again, as a worker's jail does.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
        path = os.path.join(folder, "resolv.conf")
        with open(path, "w", encoding="ascii") as file:
            file.write(f"nameserver {RESOLVER}\nsearch .\n")
        os.chmod(path, 0o644)
        subprocess.run(["mount", "--bind", path, "/etc/resolv.conf"], check=True)
        subprocess.run(["umount", folder], check=True)


def _main(uid, *command):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl", "web"))]:
        sys.exit("this is not a fresh network namespace; use scripts/in-test-network")
    _start_web()
    _replace_resolv_conf()

    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment[_MARKER] = "1"
    if int(uid) != 0:
        user = pwd.getpwuid(int(uid))
        environment.update(USER=user.pw_name, LOGNAME=user.pw_name)
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
