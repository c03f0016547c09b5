"""Clients that stop halfway: each function gives the TCP connection of one."""

import ctypes
import json
import pathlib
import socket
import struct

from . import mcp, rfb
from .capped import KIB, MIB, connect, request_head
from .server import Client

SO_ATTACH_FILTER, BPF_RETURN = 26, 6
SMALL_BUFFER = 4 * KIB
# Each of these bytes takes six as JSON.
LONG_RESULT = {"command": f"head -c {MIB} /dev/zero | tr '\\0' '\\1'"}


def server_ends(server):
    """{client's port: bytes that wait for it}, for the connections that the server has open."""
    port, ends = int(server.url.rpartition(":")[2]), {}
    for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, remote, _, queues, *_, inode = line.split()[:10]
        if int(local[-4:], 16) == port and int(inode):
            ends[int(remote[-4:], 16)] = int(queues[:8], 16)
    return ends


def port_of(connection):
    return connection.getsockname()[1]


def pull_the_plug(connection):
    """From now on this end drops every packet, and so acknowledges and resets nothing."""
    program = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                          struct.pack("HP", 1, ctypes.addressof(program)))


def sending(server, data):
    connection = connect(server, SMALL_BUFFER)
    connection.sendall(data)
    return connection


def asking(server, client, verb, path, body=None, **headers):
    data = json.dumps(body).encode() if body else b""
    return sending(server, request_head(client, verb, path, len(data), **headers) + data)


def _shrunk(websocket):
    websocket.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_BUFFER)
    return websocket.sock


def senders(server, session):
    """By name, clients that never finish what they send."""
    def half(client, verb, path):
        return sending(server, request_head(client, verb, path, MIB) + b" " * 1000)

    control = session.control().socket.sock
    control.sendall(b"\x81\xfe\xff\xff" + bytes(100))
    return {
        "nothing": sending(server, b""),
        "half a head": sending(server, b"GET /v1/info HTTP/1.1\r\nHost: local"),
        "no second request": asking(server, session.client, "GET", "/v1/info"),
        "half a call": half(session.client, "POST", f"{session.path}/move"),
        "half a file": half(session.client, "PUT", f"{session.path}/files?path=half"),
        "half an MCP message": half(session.client, "POST", "/mcp"),
        "half a public body": half(session.client, "GET", "/healthz"),
        "half a refused body": half(Client(server.url, "dbx_wrong"), "POST", "/v1/tokens"),
        "half a frame": control,
    }


def readers(server, session):
    """By name, clients that ask for far more than a socket holds and read none of it."""
    client, path = session.client, session.path
    session.run("truncate -s 1G big")
    stalled = {"events": _shrunk(server.operator.socket("/v1/events"))}

    control = session.control()
    control.send("exec", command="yes", stream=True, timeout_ms=600000)
    stalled["control"] = _shrunk(control.socket)

    terminal = client.socket(f"{path}/pty")
    terminal.send_binary(b"yes terminal\n")
    stalled["pty"] = _shrunk(terminal)

    viewer = rfb.Viewer(server.viewer, session)
    for _ in range(100):
        viewer.ask(incremental=False)
    stalled["vnc"] = _shrunk(viewer.socket)

    tab = client.socket(f"{path}/cdp/page/{client.get(f'{path}/cdp/json/list')[0]['id']}")
    tab.send(json.dumps({"id": 1, "method": "Runtime.evaluate",
                         "params": {"expression": f"'x'.repeat({8 * MIB})"}}))
    stalled["cdp"] = _shrunk(tab)

    peer = mcp.Http(client, session=session.id)
    stalled["mcp"] = asking(server, client, "POST", "/mcp", peer.message(
        "tools/call", name="exec", arguments=LONG_RESULT), **peer.headers)
    stalled["result"] = asking(server, client, "POST", f"{path}/exec", LONG_RESULT)
    stalled["file"] = asking(server, client, "GET", f"{path}/files?path=big")
    stalled["replay"] = asking(server, server.auditor, "GET", f"/v1/replays/{session.id}/file")
    return stalled
