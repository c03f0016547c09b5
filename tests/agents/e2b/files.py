"""What files.mjs asks."""

import types


def decide(world, session_id, decision):
    approval, = world.server.pending(types.SimpleNamespace(id=session_id))
    world.server.decide(approval, decision)
