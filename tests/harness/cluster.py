"""A fleet as deploy/fleet/ describes it, on three hosts made of namespaces.

    front   the test's own network: Nomad's server and a client, which runs Traefik
    a, b    a network each, on a bridge in the first: a Nomad client, which runs a node

Each host has mounts and pids of its own, so killing its first process is like pulling its plug.
This machine's cgroups are read-only there and out of Nomad's sight, so Nomad runs without any.
"""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess

import requests

from . import processes
from .server import DESKBOX, ROOT, Client, wait_until

JOBS = ROOT / "deploy/fleet"
ADDRESSES = {"front": "192.0.2.1", "a": "192.0.2.11", "b": "192.0.2.12"}
FRONT = ADDRESSES["front"]
START_S = 240

_BOOT = """
mount --rbind /sys/fs/cgroup "$3"
umount --recursive /sys/fs/cgroup
findmnt --submounts --raw --noheadings --output TARGET "$3" | xargs -n 1 mount -o remount,bind,ro
if findmnt --types cgroup,cgroup2 --output VFS-OPTIONS,TARGET | grep ^rw; then exit 1; fi
read -r _
nomad agent -config "$1" -config "$2" &
wait
"""
# runc wants to see cgroups, though it uses none.
_LAUNCHER = ["unshare", "--mount", "sh", "-ec", 'mount --rbind "$0" /sys/fs/cgroup; exec "$@"']


def _ip(commands, within=()):
    subprocess.run([*within, "ip", "-batch", "-"], input=commands, text=True, check=True)


class Host:
    def __init__(self, folder, name):
        self.name, self.address, self.folder = name, ADDRESSES[name], folder / name
        self.folder.mkdir()
        front = name == "front"
        (self.folder / "nomad.json").write_text(json.dumps({
            "name": name, "data_dir": str(self.folder), "bind_addr": self.address,
            "advertise": dict.fromkeys(["http", "rpc", "serf"], self.address),
            "server": {"enabled": front, "bootstrap_expect": int(front)},
            "client": {"enabled": True, "servers": [FRONT], "cpu_total_compute": 4000,
                       "network_interface": "fleet0", "gc_disk_usage_threshold": 100,
                       "meta": {"deskbox_front": "yes"} if front else {"deskbox_node": name}}}))
        self.start()

    def start(self):
        own_network = [] if self.name == "front" else ["--net"]
        with (self.folder / "nomad.log").open("ab") as log:
            self.process = subprocess.Popen(
                ["unshare", *own_network, "--mount", "--propagation", "private", "--pid", "--fork",
                 "--kill-child", "--mount-proc", "bash", "-ec", _BOOT, "boot", JOBS / "agent.hcl",
                 self.folder / "nomad.json", self.folder.parent / "cgroups"],
                stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
        [first] = wait_until(lambda: processes.children(self.process.pid))
        self.first = os.pidfd_open(first)
        if own_network:
            _ip(f"link add to-{self.name} up master fleet0"
                f" type veth peer name fleet0 netns {first}")
            _ip(f"link set lo up\naddress add {self.address}/24 dev fleet0\nlink set fleet0 up",
                ["nsenter", f"--target={first}", "--net"])
        self.process.stdin.write(b"go\n")
        self.process.stdin.close()

    def kill(self):
        if self.process.poll() is None:
            if self.name != "front":
                _ip(f"link delete to-{self.name}")
            signal.pidfd_send_signal(self.first, signal.SIGKILL)
            os.close(self.first)
            self.process.wait(60)

    def logs(self):
        """Of its tasks."""
        return "".join(path.read_text(errors="replace")
                       for path in sorted(self.folder.glob("alloc/*/alloc/logs/*.std*.[0-9]")))


class Cluster(contextlib.ExitStack):
    """`admin` is a client of the front door."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.hosts, self.nomad_token = folder, {}, ""
        self.url = f"http://{FRONT}:8080"
        self.admin = Client(self.url, "dbx_" + secrets.token_hex(20))
        (folder / "cgroups").mkdir()
        _ip(f"link add fleet0 up type bridge\naddress add {FRONT}/24 dev fleet0")

    def nomad(self, *arguments, check=True):
        ran = subprocess.run(
            ["nomad", *map(str, arguments)], text=True, capture_output=True, timeout=60,
            env={"PATH": os.environ["PATH"], "NOMAD_ADDR": f"http://{FRONT}:4646",
                 "NOMAD_TOKEN": self.nomad_token, "CHECKPOINT_DISABLE": "1"})
        assert ran.returncode == 0 or not check, ran.stdout + ran.stderr
        return ran.stdout if ran.returncode == 0 else ""

    def run_job(self, name, **variables):
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(variables))
        self.nomad("job", "run", "-detach", f"-var-file={path}", JOBS / f"{name}.nomad.hcl")

    def run_nodes(self, *flags):
        self.run_job("deskbox", **self.node_variables, flags=[*self.flags, *map(str, flags)])

    def add_host(self, name):
        self.hosts[name] = Host(self.folder, name)
        self.callback(self.hosts[name].kill)

    def start(self, store, *flags):
        """The steps of docs/deploy.md."""
        self.add_host("front")
        self.nomad_token = json.loads(wait_until(
            lambda: self.nomad("acl", "bootstrap", "-json", check=False), START_S))["SecretID"]
        self.nomad("acl", "policy", "apply", "-namespace", "default", "-job", "deskbox", "deskbox",
                   JOBS / "variables.policy.hcl")
        wait_until(lambda: self.nomad(
            "var", "put", "nomad/jobs/deskbox", f"key={secrets.token_hex(32)}",
            f"admin_token={self.admin.token}", f"archive_key_id={store['key_id']}",
            f"archive_secret={store['secret']}", check=False))
        self.add_host("a")
        self.add_host("b")
        self.flags = [str(flag) for flag in flags]
        self.node_variables = {
            "public_url": self.url, "ports_url": "http://ports.test:8080",
            "program": str(DESKBOX),
            "launcher": [*_LAUNCHER, f"{self.folder}/cgroups"],
            "data_dir": f"{self.folder}/data-${{meta.deskbox_node}}", "archive": store["archive"]}
        self.run_nodes()
        self.run_job("front", program=shutil.which("traefik"), port=8080, tls={})
        self.wait_for("a", "b")

    def answers(self, route):
        with contextlib.suppress(requests.RequestException):
            return self.admin.request("GET", route, timeout=10).ok

    def wait_for(self, *nodes):
        """Until the front door reaches them, and they each other."""
        def ready(node):
            route = f"/nodes/{node}/v1/nodes"
            return self.answers(route) and set(nodes) <= {
                each["name"] for each in self.admin.request("GET", route).json().get("items", [])
                if each["state"] == "ready"}
        wait_until(lambda: all(map(ready, nodes)) and self.answers("/v1/whoami"), START_S)

    def node(self, name, client=None):
        """A client of one node, through the front door."""
        return Client(f"{self.url}/nodes/{name}", (client or self.admin).token)
