"""Mock sites on the test network, served over HTTP and HTTPS by threads of the test's process.

    def test_form(sites):
        shop = sites.add("shop.test", {
            "/": "<form method=post action=/buy>...</form>",
            "/buy": lambda request: f"Thanks, {request.form['name']}",
            "/list.csv": Response(b"a,b", type="text/csv", attachment="list.csv"),
        })
        ...open shop.url("/")...
        assert shop.wait_for("/buy").form == {"name": "Ada"}

Start the server with `--upstream-ca site_authority.file` so that it trusts them.
"""

import contextlib
import dataclasses
import datetime
import email.message
import fcntl
import http.server
import io
import ipaddress
import json
import pathlib
import socket
import ssl
import threading
import urllib.parse

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from . import network

WAIT_S = 30


class Authority:
    """The CA that signs the sites' certificates. `file` is its own certificate.

    It is kept from run to run, because guests trust it and so a new one means a new VM template.
    """

    def __init__(self, folder):
        self._folder = folder
        kept = pathlib.Path.home() / ".cache/deskbox-tests/sites-ca.pem"
        kept.parent.mkdir(0o700, parents=True, exist_ok=True)
        with kept.open("ab+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if file.seek(0, io.SEEK_END) == 0:
                self._key = ec.generate_private_key(ec.SECP256R1())
                file.write(self._issue("Mock web CA", self._key, x509.BasicConstraints(True, 0)))
            file.seek(0)
            pem = file.read()
        self._key = serialization.load_pem_private_key(pem, None)
        self.file = folder / "sites-ca.pem"
        self.file.write_bytes(
            x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.PEM))

    def _issue(self, name, key, extension):
        """The certificate and the key, as PEM."""
        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        is_ca = isinstance(extension, x509.BasicConstraints)
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer_name=named("Mock web CA"), subject_name=named(name), public_key=key.public_key(),
            serial_number=x509.random_serial_number(), not_valid_before=now - day,
            not_valid_after=now + (7300 if is_ca else 90) * day,
        ).add_extension(extension, critical=is_ca)
        pem = serialization.Encoding.PEM
        return builder.sign(self._key, hashes.SHA256()).public_bytes(pem) + key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    def context(self, name, address):
        """A TLS server context with a certificate for `name` and `address`."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address(address))]
        path = self._folder / f"{name}.pem"
        path.write_bytes(self._issue(name, key, x509.SubjectAlternativeName(names)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context


@dataclasses.dataclass
class Request:
    method: str
    target: str  # as it was sent, with the query
    headers: email.message.Message
    body: bytes
    secure: bool

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self):
        return dict(urllib.parse.parse_qsl(self.text, keep_blank_values=True))

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


@dataclasses.dataclass
class Response:
    """`body` is text, bytes, or an iterable of bytes, which is sent in chunks as it comes."""

    body: object = b""
    status: int = 200
    type: str = "text/html; charset=utf-8"
    headers: dict = dataclasses.field(default_factory=dict)
    attachment: str = None  # a file name


@dataclasses.dataclass
class Raw:
    """Takes over the connection after the request: `talk(reader, writer)` gets binary files."""

    talk: object


@dataclasses.dataclass
class Relayed:
    """Another server's response. `headers` are pairs, and none is added but for the framing."""

    status: int
    headers: list
    body: object  # an iterable of bytes


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self):
        secure = isinstance(self.connection, ssl.SSLSocket)
        target = self.requestline.split()[1]  # self.path has its leading slashes merged
        request = Request(self.command, target, self.headers, self._read_body(), secure)
        response = self.server.respond(request)
        if isinstance(response, Raw):
            self.close_connection = True
            response.talk(self.rfile, self.wfile)
        elif isinstance(response, Relayed):
            self.send_response_only(response.status)
            self._finish(response.headers, response.body, response.status in (204, 304))
        else:
            self._send(response if isinstance(response, Response) else Response(response or b""))

    def _send(self, response):
        body = response.body.encode() if isinstance(response.body, str) else response.body
        headers = {"Content-Type": response.type, "Cache-Control": "no-store", **response.headers}
        if response.attachment:
            headers["Content-Disposition"] = f'attachment; filename="{response.attachment}"'
        if isinstance(body, bytes):
            headers["Content-Length"], body = len(body), [body]
        self.send_response(response.status)
        self._finish(headers.items(), body)

    def _finish(self, headers, body, bodiless=False):
        chunked = not bodiless and all(name.lower() != "content-length" for name, _ in headers)
        for name, value in headers:
            self.send_header(name, value)
        if chunked:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in filter(None, body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")


class Site:
    """One name with an address of its own.

    `pages` maps a path, or "*" for all others, to text (HTML), bytes, a Response, a Relayed, a Raw,
    or a function from a Request to one of those. It may be changed while the site runs.
    """

    def __init__(self, authority, name, pages=None, *, ipv6=False, address=None, http_port=80,
                 https_port=443, certificate_for=None):
        """With `address` the site is on this host (127.0.0.1, say), where port 0 picks a port."""
        self.name = name
        self.pages = dict(pages or {})
        self.address = address or network.new_address(ipv6)
        self.requests = []
        self.connections = 0
        self._changed = threading.Condition()
        self._open = set()
        tls = authority.context(certificate_for or name, self.address)
        self.http_port = self._listen(bool(address), http_port, None)
        self.https_port = self._listen(bool(address), https_port, tls)
        network.publish(name, self.address)

    def url(self, path="/", scheme="http"):
        port, usual = (self.https_port, 443) if scheme == "https" else (self.http_port, 80)
        return f"{scheme}://{self.name}{'' if port == usual else f':{port}'}{path}"

    def https(self, path="/"):
        return self.url(path, "https")

    def received(self, path=None, method=None, where=None):
        """The requests so far that match."""
        return [request for request in self.requests
                if path in (None, request.path) and method in (None, request.method)
                and (where is None or where(request))]

    def wait_for(self, path=None, method=None, where=None, count=1, timeout=WAIT_S):
        """The `count`th matching request, whether it came before this call or comes after."""
        with self._changed:
            arrived = self._changed.wait_for(
                lambda: len(self.received(path, method, where)) >= count, timeout)
        assert arrived, (f"{self.name} waited {timeout} s for {method or ''} {path or 'a request'};"
                         f" it got {[(r.method, r.target) for r in self.requests[-20:]]}")
        return self.received(path, method, where)[count - 1]

    def respond(self, request):
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
        page = self.pages.get(request.path, self.pages.get("*", Response("Not found", 404)))
        return page(request) if callable(page) else page

    def close(self):
        network.publish(self.name)
        for each in list(self._open):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # wakes its thread, which closes it

    def _listen(self, local, port, tls):
        listener = (socket.create_server if local else lambda at: network.listen(*at))(
            (self.address, port))
        self._open.add(listener)
        threading.Thread(target=self._accept, args=(listener, tls), daemon=True).start()
        return listener.getsockname()[1]

    def _accept(self, listener, tls):
        with listener, contextlib.suppress(OSError):
            while True:
                connection, peer = listener.accept()
                self.connections += 1
                if tls:
                    connection = tls.wrap_socket(connection, True, do_handshake_on_connect=False)
                self._open.add(connection)
                threading.Thread(target=self._serve, args=(connection, peer), daemon=True).start()

    def _serve(self, connection, peer):
        with connection, contextlib.suppress(OSError):
            _Handler(connection, peer, self)
        self._open.discard(connection)


class Sites(contextlib.ExitStack):
    """Makes sites, and closes them all at the end of a `with`."""

    def __init__(self, authority):
        super().__init__()
        self.authority = authority

    def add(self, name, pages=None, **options):
        return self.enter_context(contextlib.closing(Site(self.authority, name, pages, **options)))


@pytest.fixture(scope="session")
def site_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("sites"))


@pytest.fixture
def sites(site_authority):
    with Sites(site_authority) as made:
        yield made
