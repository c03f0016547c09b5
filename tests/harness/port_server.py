"""Runs in a guest, for the tests of ports: port_server.py HOST PORT serves HTTP and WebSockets
there, and an echo of plain TCP on the next port. It appends each request's head to PORT.log."""

import base64
import hashlib
import http.server
import json
import pathlib
import socket
import socketserver
import sys
import threading
import urllib.parse

HOST, PORT = sys.argv[1], int(sys.argv[2])
BLOCK = bytes(range(256)) * 4096


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    next_event = threading.Semaphore(0)
    blocks_sent = 0

    def log_message(self, *arguments):
        pass

    def pieces(self):
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(piece)
            yield piece

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, body, type="application/json", **headers):
        self.begin(Content_Type=type, Content_Length=len(body), **headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def serve(self):
        with open(f"{PORT}.log", "a") as log:
            log.write(f"{self.requestline}\n{self.headers}")
        path, _, query = self.path.partition("?")
        name = "files" if path.endswith(".js") else path.strip("/").partition("/")[0]
        getattr(self, f"at_{name}", self.describe)(urllib.parse.unquote(query, "latin-1"))

    do_GET = do_HEAD = do_POST = do_PUT = do_PROPFIND = serve

    def describe(self, query):
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        self.reply(json.dumps({
            "method": self.command, "path": self.path, "headers": dict(self.headers),
            "sha256": digest.hexdigest(), "peer": self.client_address[1]}).encode())

    def at_files(self, query):
        name = self.path.partition("?")[0].rpartition("/")[2]
        self.reply(pathlib.Path(name).read_bytes(),
                   "text/javascript" if name.endswith(".js") else "text/html",
                   Service_Worker_Allowed="/")

    def at_small(self, query):
        self.close_connection = query == "close"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: %s\r\n\r\nok"
                         % (b"close" if self.close_connection else b"keep-alive"))

    def at_raw(self, query):
        self.wfile.write(query.encode("latin-1"))
        self.close_connection = True

    def at_once(self, query):
        """Hangs up on a connection's second request, as a server does that has just closed it."""
        self.describe(query)
        self.rfile.readline()
        self.close_connection = True

    def at_blocks(self, query):
        Handler.blocks_sent = 0
        self.begin(Content_Length=int(query) * len(BLOCK))
        for _ in range(int(query)):
            self.wfile.write(BLOCK)
            Handler.blocks_sent += 1

    def at_progress(self, query):
        self.reply(b"%d" % self.blocks_sent)

    def at_events(self, query):
        """One event at once, and one for each request to /next."""
        self.begin(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        for number in range(int(query)):
            if number:
                self.next_event.acquire()
            self.chunk(b"data: %d\n\n" % number)
        self.chunk(b"")

    def at_next(self, query):
        self.next_event.release()
        self.reply(b"{}")

    def at_duplex(self, query):
        self.begin(Transfer_Encoding="chunked")
        for piece in self.pieces():
            self.chunk(piece.upper())
        self.chunk(b"")

    def at_socket(self, query):
        """Echoes each frame, and takes the last subprotocol that was offered."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        offered = self.headers.get("Sec-WebSocket-Protocol")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, Connection="Upgrade", Upgrade="websocket", Sec_WebSocket_Accept=accept,
                   **{"Sec_WebSocket_Protocol": offered.split(",")[-1].strip()} if offered else {})
        while head := self.rfile.read(2):
            short = head[1] & 127
            long = self.rfile.read({126: 2, 127: 8}.get(short, 0))
            mask = self.rfile.read(4)
            data = self.rfile.read(int.from_bytes(long, "big") if long else short)
            self.wfile.write(bytes([head[0], short]) + long
                             + bytes(byte ^ mask[at % 4] for at, byte in enumerate(data)))
        self.close_connection = True


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, and last."""

    def handle(self):
        self.request.sendall(b"hello\n")
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in HOST else socket.AF_INET
    allow_reuse_address = daemon_threads = True
    request_queue_size = 512

    def handle_error(self, request, address):
        pass


threading.Thread(target=Server((HOST, PORT + 1), Echo).serve_forever, daemon=True).start()
with Server((HOST, PORT), Handler) as server:
    pathlib.Path(f"{PORT}.log").touch()
    server.serve_forever()
