"""An HTTP server on loopback that follows a script, to stand in for a model or a bad network."""

import contextlib
import dataclasses
import http.server
import json
import threading
import time

HANG_UP = object()


@dataclasses.dataclass
class Heard:
    verb: str
    path: str
    headers: dict
    body: object
    time: float


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_json = self.headers.get("Content-Type") == "application/json"
        heard = Heard(self.command, self.path, self.headers, json.loads(data) if is_json else data,
                      time.monotonic())
        self.server.heard.append(heard)
        step = self.server.steps.pop(0)
        step = step(heard) if callable(step) else step
        if step is HANG_UP:
            return
        status, body, headers = (*step, {})[:3] if isinstance(step, tuple) else (200, step, {})
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data),
                            **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def scripted(*steps):
    """Gives the server, which has `url` and `heard`. Every step must be used, and no more.

    A step is a JSON body, (status, body[, headers]) or HANG_UP; or a function that takes what was
    heard and gives one of those.
    """
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.steps, server.heard = list(steps), []
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
    assert len(server.heard) == len(steps)
