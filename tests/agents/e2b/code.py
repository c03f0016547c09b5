"""For code.mjs."""

import secrets


def prepare(world):
    world.secret = f'pa"ß-{secrets.token_hex(8)}'
    world.server.admin.put("/v1/secrets/cell", {
        "value": world.secret, "host": "shop.test", "path": "/login", "field": "password"})


def secret(world):
    return world.secret
