"""What the checks of commands need beside the SDK."""

import signal
import types

FLAGS = []  # a server of its own, to restart


def decide(world, session_id, decision):
    """Decides the session's one pending approval, and gives its parameters."""
    [approval] = world.server.pending(types.SimpleNamespace(id=session_id))
    world.server.decide(approval, decision)
    return approval["params"]


def restart(world):
    world.server.stop(signal.SIGKILL)
    world.server.start()


def bytes_written(world, session_id, pid):
    """How much a process of the guest has written so far."""
    result = world.api("admin", "POST", f"/v1/sessions/{session_id}/exec",
                       {"command": f"awk '/^wchar/ {{ print $2 }}' /proc/{pid}/io"})
    return int(result["stdout"])
