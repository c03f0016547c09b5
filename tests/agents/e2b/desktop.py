"""What the checks of @e2b/desktop cannot do in Node."""

import base64
import types

from harness.server import decode


def pixel(world, png, x, y):
    """The size of a picture in base64, and its colour at a point."""
    picture = decode(base64.b64decode(png))
    return {"size": picture.size, "colour": picture.getpixel((x, y))}


def secure_site(world, host, pages):
    return world.fixture("sites").add(host, pages).https()


def decide(world, session_id, decision):
    """Answers the session's next approval, and gives it."""
    approval, = world.server.pending(types.SimpleNamespace(id=session_id))
    world.server.decide(approval, decision)
    return approval
