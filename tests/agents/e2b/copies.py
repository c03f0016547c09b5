"""Snapshots and forks need a VM."""

from .control import GRANTS, prepare  # noqa: F401

SERVER = "vm_server"
