"""For volumes.mjs."""

GRANTS = {"volumes": ["e2b-*"]}


def prepare(world):
    world.environment["E2B_VOLUME_API_URL"] = f"{world.server.url}/e2b"
    world.environment["E2B_ACCESS_TOKEN"] = "volume-api-url-is-set"
