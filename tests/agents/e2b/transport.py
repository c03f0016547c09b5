"""For transport.mjs: a second server, with TLS."""

from harness.e2b import api_key


def prepare(world):
    world.environment["NODE_EXTRA_CA_CERTS"] = str(world.fixture("site_authority").file)


def tls_options(world):
    server = world.fixture("start_server")()
    key = api_key(server.admin.mint("agent").token)
    server.restart_with_tls(world.fixture("site_authority"))
    return {"apiUrl": f"{server.url}/e2b", "sandboxUrl": f"{server.url}/e2b", "apiKey": key}
