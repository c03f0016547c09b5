"""Deciding a session's approvals one after another."""

from .server import wait_until


def decide_next(server, session, decided, decision, **more):
    """Decides the first pending approval whose id is not in the set `decided`, and adds it."""
    approval, *_ = wait_until(
        lambda: [item for item in server.pending(session) if item["id"] not in decided])
    decided.add(approval["id"])
    server.decide(approval, decision, **more)
    return approval
