"""What `deskbox connect` does with a server that is not what it should be. The server is a mock."""

import base64
import contextlib
import copy
import hashlib
import json
import queue
import threading
import types

import pytest
import websocket
from cryptography.hazmat.primitives.asymmetric import ec
from harness import network
from harness.bridge import Bridge, BridgedCdp
from harness.server import WAIT_S, close_reason, wait_until
from harness.sites import Authority, Raw, Response, Site

SESSION = "/v1/sessions/s"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
DOWNLOAD = {"id": "d", "name": "a.txt", "state": "released",
            "sha256": hashlib.sha256(b"whole").hexdigest()}


class Worker:
    """The far end of the bridge's CDP socket."""

    def __init__(self) -> None:
        self.commands: queue.Queue[dict] = queue.Queue()

    def __call__(self, request) -> Raw:
        def talk(reader, writer) -> None:
            key = hashlib.sha1((request.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
            writer.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                         b"Sec-WebSocket-Accept: %b\r\n\r\n" % base64.b64encode(key.digest()))
            self.writer = writer
            while (head := reader.read(2)) and head[0] & 15 == websocket.ABNF.OPCODE_TEXT:
                size = head[1] & 127
                size = int.from_bytes(reader.read(2), "big") if size == 126 else size
                self.commands.put(
                    json.loads(websocket.ABNF.mask(reader.read(4), reader.read(size))))
        return Raw(talk)

    def next(self) -> dict:
        return self.commands.get(timeout=WAIT_S)

    def send(self, **message: object) -> None:
        text = json.dumps(message, separators=(",", ":")).encode()
        self.writer.write(websocket.ABNF(1, 0, 0, 0, websocket.ABNF.OPCODE_TEXT, 0, text).format())

    def release(self, download: dict = DOWNLOAD, **more: str) -> None:
        self.send(method="Deskbox.downloadChanged",
                  params={"guid": "abc", "download": download, **more})


@pytest.fixture
def mock(sites):
    return sites.add("box.test", {SESSION: '{"state": "running"}', f"{SESSION}/cdp": Worker(),
                                  f"{SESSION}/downloads/d/content": b"whole"})


def bridge_to(url: str, authority: Authority, home) -> Bridge:
    server = types.SimpleNamespace(url=url, admin=types.SimpleNamespace(token="dbx_mock"))
    return Bridge(server, "--session", "s", home=home, DESKBOX_CA_FILE=str(authority.file))


def test_the_server_chooses_no_local_path(mock, site_authority, tmp_path):
    worker = mock.pages[f"{SESSION}/cdp"]
    (tmp_path / "private").write_text("mine")
    with bridge_to(mock.https(""), site_authority, tmp_path) as bridge, \
            BridgedCdp(bridge.address) as client:
        assert worker.next()["method"] == "Deskbox.carryDownloads"
        for download, more, why in [
            (DOWNLOAD, {"downloadPath": str(tmp_path)}, "no such folder"),
            (DOWNLOAD, {"behavior": "allowAndName", "guid": "a/../../a"}, "its name"),
            (DOWNLOAD | {"name": f"{tmp_path}/a"}, {}, "its name"),
            (DOWNLOAD | {"name": ".profile"}, {}, "its name"),
            (DOWNLOAD | {"sha256": "0" * 64}, {}, "SHA-256"),
        ]:
            worker.release(download, **more)
            assert why in worker.next()["params"]["error"]
        worker.send(id=1, method="DOM.setFileInputFiles", params={"files": [f"{tmp_path}/private"]})
        client.socket.recv()
        for _ in range(2):
            worker.release()
            assert worker.next()["params"]["filePath"] == f"{tmp_path}/Downloads/a.txt"
    assert mock.received(method="PUT") == []
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["Downloads", "a.txt", "private"]


def test_stopping_leaves_no_part_of_a_file(mock, site_authority, tmp_path):
    worker, stopped = mock.pages[f"{SESSION}/cdp"], threading.Event()

    def stall():
        yield b"who"
        stopped.wait(2 * WAIT_S)

    mock.pages[f"{SESSION}/downloads/d/content"] = Response(stall())
    with bridge_to(mock.https(""), site_authority, tmp_path) as bridge:
        client = BridgedCdp(bridge.address)
        worker.next()
        worker.release()
        wait_until(lambda: list(tmp_path.glob("Downloads/*.crdownload")))
    stopped.set()
    client.socket.shutdown()
    assert list(tmp_path.glob("Downloads/*")) == []


def test_a_session_that_cannot_carry_files_is_refused(mock, site_authority, tmp_path):
    worker = mock.pages[f"{SESSION}/cdp"]
    with bridge_to(mock.https(""), site_authority, tmp_path) as bridge, \
            BridgedCdp(bridge.address) as client:
        worker.send(id=worker.next()["id"], error={"code": -32000, "message": "Refused"})
        assert "upgrade the server" in close_reason(client.socket)[1]


@pytest.mark.parametrize("flaw", ["name", "issuer"])
def test_the_socket_checks_the_certificate_too(mock, site_authority, tmp_path, flaw):
    """The requests reach the real server, and the WebSocket that follows them an impostor."""
    signer = copy.copy(site_authority)
    if flaw == "issuer":
        signer._key = ec.generate_private_key(ec.SECP256R1())

    def hand_over(request) -> str:
        network.publish(mock.name, impostor.address)
        return '{"state": "running"}'

    with contextlib.closing(Site(signer, "impostor.test", {"*": Worker()},
                                 certificate_for=mock.name if flaw == "issuer" else None)
                            ) as impostor, \
            bridge_to(mock.https(""), site_authority, tmp_path) as bridge:
        mock.pages[SESSION] = hand_over
        with BridgedCdp(bridge.address) as client:
            assert "did not open" in close_reason(client.socket)[1]
    assert impostor.connections > 0 and impostor.requests == []
