"""Both ends of HTTP/2 for tests of the proxy: one that a test steers frame by frame, and Node's."""

import collections
import contextlib
import dataclasses
import json
import pathlib
import ssl
import subprocess

import h2.config
import h2.connection
import h2.events
import h2.settings

from . import network
from .proxy import WAIT_S

NODE = pathlib.Path(__file__).parents[1] / "node"


@dataclasses.dataclass
class Stream:
    """What has arrived on a stream."""

    id: int = 0
    fields: list = None
    body: bytes = b""
    trailers: dict = None
    ended: bool = False
    reset: int = None

    @property
    def headers(self):
        return dict(self.fields or [])


class Peer:
    """One end of a connection. It reads only inside until(), and gives credit unless `stalled`."""

    def __init__(self, connection, host=None, settings=()):
        """With `host` it is the client."""
        self.socket, self.host = connection, host
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=bool(host), header_encoding="latin-1", validate_inbound_headers=False,
            validate_outbound_headers=False, normalize_outbound_headers=False,
            normalize_inbound_headers=False))
        self.h2.local_settings = h2.settings.Settings(bool(host), dict(settings))
        # After a GOAWAY, the library would refuse the frames that finish the open streams.
        step = self.h2.state_machine.process_input
        self.h2.state_machine.process_input = lambda event: (
            [] if event == h2.connection.ConnectionInputs.RECV_GOAWAY else step(event))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.streams = collections.defaultdict(Stream)
        self.requests = []
        self.stalled = set()
        self.goaway = None
        self.closed = False
        self._pongs = 0
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def _handle(self, event):
        stream = self.streams[getattr(event, "stream_id", 0)]
        stream.id = getattr(event, "stream_id", 0)
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            stream.fields = event.headers
            self.requests.append(stream)
        elif isinstance(event, h2.events.DataReceived):
            stream.body += event.data
            if stream.id not in self.stalled:
                self.h2.acknowledge_received_data(event.flow_controlled_length, stream.id)
        elif isinstance(event, h2.events.TrailersReceived):
            stream.trailers = dict(event.headers)
        elif isinstance(event, h2.events.StreamEnded):
            stream.ended = True
        elif isinstance(event, h2.events.StreamReset):
            stream.reset = event.error_code
        elif isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event
        elif isinstance(event, h2.events.PingAckReceived):
            self._pongs += 1

    def until(self, condition):
        while not condition():
            assert not self.closed, f"the connection ended, with {self.goaway}"
            data = self.socket.recv(1 << 16)
            self.closed = not data
            for event in self.h2.receive_data(data):
                self._handle(event)
            with contextlib.suppress(OSError):
                self.flush()

    def ping(self):
        """Returns once the other end has read all that was sent."""
        count = self._pongs
        self.h2.ping(b"12345678")
        self.flush()
        self.until(lambda: self._pongs > count)

    def head(self, stream, fields, end=False):
        self.h2.send_headers(stream.id, [(name.lower(), str(value)) for name, value in fields], end)
        self.flush()

    def send(self, stream, data, end=False):
        """Waits for credit where it must."""
        for at in range(0, len(data), 1 << 14):
            piece = data[at:at + (1 << 14)]
            self.until(lambda: self.h2.local_flow_control_window(stream.id) >= len(piece))
            self.h2.send_data(stream.id, piece)
            self.flush()
        if end:
            self.h2.end_stream(stream.id)
            self.flush()

    def reset(self, stream, code):
        self.h2.reset_stream(stream.id, code)
        self.flush()

    def request(self, path="/", method="GET", headers=(), end=True, more=()):
        """`headers` may replace pseudo-headers, and `more` are pairs that follow them."""
        number = self.h2.get_next_available_stream_id()
        stream = self.streams[number] = Stream(number)
        fields = {":method": method, ":scheme": "https", ":authority": self.host, ":path": path,
                  **dict(headers)}
        self.head(stream, [*fields.items(), *more], end)
        return stream

    def finish(self, stream):
        self.until(lambda: stream.ended or stream.reset is not None)
        return stream

    def fetch(self, *arguments, **options):
        return self.finish(self.request(*arguments, **options))

    def next_request(self):
        self.until(lambda: self.requests)
        return self.requests.pop(0)

    def reply(self, stream, body=None, headers=(), status=200):
        """Without a body, the reply stays open."""
        self.head(stream, [(":status", status), *dict(headers).items()])
        if body is not None:
            self.send(stream, body, end=True)


def connect(gate, host, tag="shell", port=443):
    """A client, through the proxy."""
    trust = ssl.create_default_context(cadata=gate.ports["ca"])
    trust.set_alpn_protocols(["h2", "http/1.1"])
    connection = trust.wrap_socket(gate.tunnel(f"{host}:{port}", tag), server_hostname=host)
    assert gate.enter_context(connection).selected_alpn_protocol() == "h2"
    return Peer(connection, host)


class SteeredSite:
    """A site whose connections the test accepts and answers itself."""

    def __init__(self, sites, name, port=443):
        self._sites = sites
        address = network.new_address()
        self._tls = sites.authority.context(name, address) if port == 443 else None
        if self._tls:
            self._tls.set_alpn_protocols(["h2", "http/1.1"])
        self._listener = sites.enter_context(network.listen(address, port))
        self._listener.settimeout(WAIT_S)
        network.publish(name, address)
        sites.callback(network.publish, name)

    def accept_socket(self):
        connection = self._listener.accept()[0]
        connection.settimeout(WAIT_S)
        return self._sites.enter_context(
            self._tls.wrap_socket(connection, True) if self._tls else connection)

    def accept(self, settings=()):
        return Peer(self.accept_socket(), settings=settings)


def certificate(sites, name, address):
    """The path of a PEM file with a site's certificate and key."""
    sites.authority.context(name, address)
    return sites.authority.file.with_name(f"{name}.pem")


class NodeSite:
    """Runs a script of tests/node as a site that speaks only HTTP/2."""

    def __init__(self, sites, name, script):
        address = network.new_address()
        with network.listen(address, 443) as listener:
            self._process = sites.enter_context(subprocess.Popen(
                ["node", NODE / script, str(listener.fileno()), certificate(sites, name, address)],
                pass_fds=[listener.fileno()], stdout=subprocess.PIPE))
        sites.callback(self._process.kill)
        network.publish(name, address)
        sites.callback(network.publish, name)

    def stop(self):
        """Returns what it has reported, which is an object for each request."""
        self._process.kill()
        return [json.loads(line) for line in self._process.stdout]
