"""A second server, with an operator's wildcard name and certificate."""

from harness.e2b import api_key
from harness.server import serving

DOMAIN = "ports.test:8814"


def prepare(world):
    authority = world.fixture("site_authority")
    trusted = authority.file.with_name("hosts-trusted.pem")
    trusted.write_text(authority.file.read_text()
                       + (world.server.data / "localhost.pem").read_text())
    world.environment["NODE_EXTRA_CA_CERTS"] = str(trusted)
    world.with_domain = None


def server_with_domain(world):
    """The options that lead an SDK to it."""
    if not world.with_domain:
        authority = world.fixture("site_authority")
        authority.context("*.ports.test", "127.0.0.1")
        pem = authority.file.with_name("*.ports.test.pem")
        world.with_domain = world.enter_context(serving(
            world.fixture("tmp_path_factory"), authority, "--ports-url", f"https://{DOMAIN}",
            "--ports-listen", "127.0.0.1:8814", "--ports-tls-cert", pem, "--ports-tls-key", pem))
    url = f"{world.with_domain.url}/e2b"
    token = world.with_domain.admin.mint("agent").token
    return {"apiUrl": url, "sandboxUrl": url, "apiKey": api_key(token)}
