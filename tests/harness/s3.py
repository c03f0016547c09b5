"""S3-compatible stores on loopback: a small mock, and SeaweedFS.

    with MockS3(tmp_path) as store:
        server = start_server(*store.flags)
        assert "replays/ID.replay" in store.objects()

Both check signatures. Names are relative to PREFIX.
"""

import base64
import contextlib
import datetime
import hashlib
import hmac
import http.server
import json
import socket
import subprocess
import threading
import urllib.parse
from xml.etree import ElementTree

import requests

from harness.server import wait_until

BUCKET, PREFIX, REGION = "audit", "fleet/one/", "eu-test-1"
ACCESS_KEY, SECRET_KEY = "DESKBOXTEST", "a+secret/with:punctuation"


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _md5(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


def _signature(verb, url, headers):
    """AWS Signature Version 4. `headers` are the signed ones, in lower case."""
    address, time = urllib.parse.urlsplit(url), headers["x-amz-date"]
    query = urllib.parse.urlencode(
        sorted(urllib.parse.parse_qsl(address.query, keep_blank_values=True)),
        quote_via=urllib.parse.quote)
    names = ";".join(sorted(headers))
    request = [verb, address.path, query, *(f"{name}:{headers[name]}" for name in sorted(headers)),
               "", names, headers["x-amz-content-sha256"]]
    scope, key = [time[:8], REGION, "s3", "aws4_request"], f"AWS4{SECRET_KEY}".encode()
    text = ["AWS4-HMAC-SHA256", time, "/".join(scope), _sha256("\n".join(request).encode())]
    for part in [*scope, "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return (f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{'/'.join(scope)}, "
            f"SignedHeaders={names}, Signature={key.hex()}")


class Store(contextlib.AbstractContextManager):
    """`flags` are for `deskbox serve`."""

    def __init__(self, folder, url):
        self.url, credentials = url, folder / "s3-credentials"
        credentials.write_text(
            f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n")
        self.flags = ["--archive-endpoint", url, "--archive-bucket", BUCKET, "--archive-prefix",
                      PREFIX, "--archive-region", REGION, "--archive-credentials", str(credentials)]

    def request(self, verb, path, body=b""):
        url = f"{self.url}/{BUCKET}{path}"
        headers = {"host": self.url.split("//")[1], "x-amz-content-sha256": _sha256(body),
                   "x-amz-date": f"{datetime.datetime.now(datetime.timezone.utc):%Y%m%dT%H%M%SZ}"}
        with requests.Session() as client:
            client.trust_env = False
            response = client.request(verb, url, data=body, timeout=60, headers={
                **headers, "authorization": _signature(verb, url, headers),
                "content-md5": _md5(body)})
        response.raise_for_status()
        return response.content

    def get(self, name):
        return self.request("GET", f"/{PREFIX}{name}")

    def put(self, name, data):
        self.request("PUT", f"/{PREFIX}{name}", data)

    def objects(self):
        names, query = [], "?list-type=2"
        while True:
            page = ElementTree.fromstring(self.request("GET", query))
            names += [key.text.removeprefix(PREFIX) for key in page.iterfind(".//{*}Key")]
            if page.findtext("{*}IsTruncated") != "true":
                return names
            token = urllib.parse.quote(page.findtext("{*}NextContinuationToken"), safe="")
            query = f"?continuation-token={token}&list-type=2"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.store.lock:
            status, content = self.server.store.serve(self.command, self.path, self.headers, body)
        if isinstance(content, str):
            content = f"<Error><Code>{content}</Code><Message>No.</Message></Error>".encode()
        self.send_response(status)
        self.send_header("ETag", f'"{_sha256(content)}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_DELETE = answer


class MockS3(Store):
    """It answers 503 to a request for which `refuses(verb, name)` is true, and takes only requests
    with the session token `token`. Like a bucket with Object Lock, it takes no object without a
    checksum. As S3 may, it gives an empty page between any two of a listing."""

    PAGE = 3

    def __init__(self, folder, tls=None):
        self.stored, self.lock = {}, threading.Lock()
        self.refuses, self.largest = lambda verb, name: False, 1 << 30
        self.token = None
        self.http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.store, self.http.handle_error = self, lambda *request: None
        if tls:
            self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
        super().__init__(folder, f"http{'s' if tls else ''}://127.0.0.1:{self.http.server_port}")
        threading.Thread(target=self.http.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.http.shutdown()
        self.http.socket.close()

    def serve(self, verb, target, headers, body):
        """The status, and the content or an error's code."""
        given = headers.get("Authorization", "")
        signed = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        if given != _signature(verb, target, {name: headers[name] for name in signed}):
            return 403, "SignatureDoesNotMatch"
        if headers["x-amz-content-sha256"] != _sha256(body):
            return 400, "XAmzContentSHA256Mismatch"
        if headers["x-amz-security-token"] != self.token:
            return 400, "ExpiredToken"
        if verb == "PUT" and headers["Content-MD5"] != _md5(body):
            return 400, "BadDigest" if headers["Content-MD5"] else "InvalidRequest"
        address = urllib.parse.urlsplit(target)
        bucket, _, key = address.path[1:].partition("/")
        if self.refuses(verb, key.removeprefix(PREFIX)):
            return 503, "SlowDown"
        if len(body) > self.largest:
            return 400, "EntityTooLarge"
        if bucket != BUCKET:
            return 404, "NoSuchBucket"
        if not key:
            return 200, self.list(dict(urllib.parse.parse_qsl(address.query)))
        if verb == "GET":
            return (200, self.stored[key]) if key in self.stored else (404, "NoSuchKey")
        if verb == "DELETE":
            self.stored.pop(key, None)
            return 204, b""
        etag = f'"{_sha256(self.stored[key])}"' if key in self.stored else None
        if headers.get("If-Match", etag) != etag or (etag and "If-None-Match" in headers):
            return 412, "PreconditionFailed"
        self.stored[key] = body
        return 200, b""

    def list(self, query):
        token = query.get("continuation-token", f"keys+={query.get('start-after', '')}")
        kind, _, after = token.partition("+=")
        keys = [key for key in sorted(self.stored)
                if key.startswith(query.get("prefix", "")) and key > after]
        page = keys[:self.PAGE] if kind == "keys" else []
        token = f"empty+={page[-1]}" if page else f"keys+={after}"
        return (f"<ListBucketResult><IsTruncated>{json.dumps(page != keys)}</IsTruncated>"
                + f"<NextContinuationToken>{token}</NextContinuationToken>" * (page != keys)
                + "".join(f"<Contents><Key>{key}</Key></Contents>" for key in page)
                + "</ListBucketResult>").encode()


class Seaweed(Store):
    """SeaweedFS's `weed`, with an empty bucket."""

    def __init__(self, folder, program="weed", address="127.0.0.1"):
        with contextlib.ExitStack() as stack:
            ports = {
                f"-{part}.{kind}": stack.enter_context(
                    socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for part in ("master", "volume", "filer", "s3") for kind in ("port", "port.grpc")}
        super().__init__(folder, f"http://{address}:{ports['-s3.port']}")
        data, config = folder / "seaweed", folder / "seaweed.json"
        data.mkdir()
        config.write_text(json.dumps({"identities": [{
            "name": "deskbox", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]}]}))
        with (folder / "seaweed.log").open("wb") as log:
            self.process = subprocess.Popen(
                [program, "server", "-s3", f"-dir={data}", f"-s3.config={config}",
                 f"-ip={address}", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64",
                 *(f"{flag}={port}" for flag, port in ports.items())],
                cwd=data, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            wait_until(self._make_bucket, timeout=180)
        except BaseException:
            self.__exit__()
            raise

    def _make_bucket(self):
        assert self.process.poll() is None, "weed has exited; see seaweed.log"
        with contextlib.suppress(requests.RequestException):
            self.request("PUT", "")
        with contextlib.suppress(requests.RequestException):
            self.put("probe", b"storable" * 1000)
            self.request("DELETE", f"/{PREFIX}probe")
            return True
        return False

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
