"""Volumes, as the tests of several features use them."""

import contextlib


def make(client, name, **fields):
    return client.post("/v1/volumes", name=name, **fields)


def end(client, session):
    """Deletes a session that has one volume, and returns what became of its save."""
    [mount] = client.delete(session.path)["volumes"]
    return mount["save"]


@contextlib.contextmanager
def mounted(client, volumes, **fields):
    """A session whose volumes must be saved at the end, unless they are read-only."""
    session = client.create(volumes=volumes, **fields)
    try:
        yield session
    finally:
        mounts = client.delete(session.path)["volumes"]
    assert all(mount["read_only"] or mount["save"]["saved"] for mount in mounts), mounts


def read(client, name, command="cat *", **fields):
    """The output of a command that is run in a volume, as it was last saved."""
    with mounted(client, f"{name}:/data:ro", **fields) as session:
        return session.run(command, cwd="/data")
