"""The control plane's checks have a server with a pool, which they also restart."""

import signal

from harness.server import wait_until

FLAGS = ["--pool", "1"]
GRANTS = {"policies": ["open"]}


def prepare(world):
    world.server.admin.put("/v1/policies/open", {"ports": "allow", "egress": {
        "default": "allow",
        "rules": [{"action": "deny", "host": "denied.test"},
                  {"action": "ask", "host": "asks.test"}],
    }})


def spares(world):
    """The ids of the desktops that wait in the pool."""
    wait_until(lambda: world.server.admin.get("/v1/info")["pool"]["ready"])
    owned = {record["id"] for record in world.server.admin.items("/v1/sessions")}
    return [path.name for path in (world.server.data / "sessions").iterdir()
            if path.name not in owned]


def restart(world):
    world.server.stop(signal.SIGTERM)
    world.server.start()


def open_sites(world, *names):
    world.sites = {name: world.fixture("sites").add(name, {"*": "here"}) for name in names}
    return {name: site.address for name, site in world.sites.items()}


def was_asked(world, name, path):
    return bool(world.sites[name].received(path))
