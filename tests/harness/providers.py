"""Providers of single sign-on, on loopback: a real one, and one that says what a test wants."""

import base64
import contextlib
import http.server
import json
import subprocess
import threading
import time
import urllib.parse

import requests
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .server import ROOT, WAIT_S, Client

ACCESS = [
    {"group": "support", "roles": ["operator"], "policies": ["offline"]},
    {"group": "audit", "roles": ["auditor"]},
    {"group": "lab", "roles": ["viewer"], "project": "lab"},
    {"group": "owners", "roles": ["admin"]},
    {"group": "developers", "roles": ["agent"], "policies": ["offline"]},
    {"email": "Named@corp.test", "roles": ["viewer"]},
]


def settings_file(folder, issuer, **more):
    """For --oidc."""
    (folder / "secret").write_text("se:cr&et +%\n")
    (folder / "oidc.json").write_text(json.dumps({
        "issuer": issuer, "client_id": "deskbox", "client_secret_file": str(folder / "secret"),
        "name": "Corp", "access": ACCESS, **more}))
    return folder / "oidc.json"


def anonymous(url):
    client = Client(url, None)
    del client.http.headers["Authorization"]
    return client


def query_of(url):
    return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(url).query))


class RealProvider(contextlib.AbstractContextManager):
    """npm's oidc-provider. tests/node/provider.js has its accounts."""

    def __init__(self, public_url):
        self.process = subprocess.Popen(["node", ROOT / "tests/node/provider.js", "0", public_url],
                                        stdout=subprocess.PIPE, text=True)
        self.issuer = self.process.stdout.readline().strip()
        assert self.issuer.startswith("http"), "the provider did not start"

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def visit(self, url, account):
        """Signs in as a browser would, and gives the query with which it is sent back."""
        browser = requests.Session()
        browser.trust_env = False
        for _ in range(10):
            response = browser.get(url, allow_redirects=False, timeout=WAIT_S)
            if response.status_code == 200:
                response = browser.post(url, {"account": account}, allow_redirects=False,
                                        timeout=WAIT_S)
            assert response.is_redirect, response.text
            url = urllib.parse.urljoin(url, response.headers["Location"])
            if not url.startswith(f"{self.issuer}/"):
                return query_of(url)
        raise AssertionError("the provider went round in a circle")


def encode(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def new_key():
    return rsa.generate_private_key(65537, 2048)


def public_key(key):
    return {"kty": "RSA", "e": "AQAB",
            "n": encode(key.public_key().public_numbers().n.to_bytes(256, "big"))}


class ScriptedProvider(contextlib.AbstractContextManager):
    """Its ID token is whatever code it is given. `answers` replace its own, by path."""

    def __init__(self):
        self.keys, self.answers = {"first": new_key()}, {}
        provider = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, answer = provider.answers.get(self.path) or (
                    200, provider.answer(self.path, dict(urllib.parse.parse_qsl(form))))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.issuer = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, path, form):
        if path == "/keys":
            return {"keys": [{"kid": name, **public_key(key)} for name, key in self.keys.items()]}
        if path == "/token":
            return {"id_token": form["code"], "access_token": "opaque"}
        if path == "/user":
            return {"sub": "one"}
        return {"issuer": self.issuer, "authorization_endpoint": f"{self.issuer}/auth",
                "token_endpoint": f"{self.issuer}/token", "jwks_uri": f"{self.issuer}/keys",
                "userinfo_endpoint": f"{self.issuer}/user"}

    def token(self, aud, header=None, key=None, **claims):
        """A claim that is None is left out."""
        header = {"alg": "RS256", "kid": "first", **(header or {})}
        claims = {"iss": self.issuer, "aud": aud, "sub": "one", "exp": time.time() + 600,
                  "name": "Some One", "groups": ["owners"], **claims}
        text = f"{encode(header)}.{encode({k: v for k, v in claims.items() if v is not None})}"
        key = key or self.keys[header["kid"]]
        return f"{text}.{encode(key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}"
