"""The front door: what the server makes of requests, before any session is involved."""

import json
import socket
import subprocess

import pytest
import requests
import websocket
from harness.server import Client, refused


def exchange(server, request):
    """Sends raw bytes, and returns all that comes back before the server hangs up."""
    host, port = server.url.split("//")[1].split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(request.encode())
        return connection.makefile("rb").read().decode()


def head(server, line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", "Connection: close",
                        f"Authorization: Bearer {server.admin.token}", *headers, "", ""])


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def test_only_health_and_the_console_need_no_token(server):
    nobody = Client(server.url, "")
    del nobody.http.headers["Authorization"]
    assert nobody.get("/healthz") == {"ok": True}
    page = nobody.request("GET", "/")
    assert page.url.endswith("/console/") and "<html" in page.text
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert error_of(nobody.request("GET", "/v1/sessions")) == (401, "unauthorized")
    in_url = nobody.request("GET", "/v1/sessions", params={"token": server.admin.token})
    assert error_of(in_url) == (401, "unauthorized")


def test_a_wrong_token(server):
    assert error_of(Client(server.url, "dbx_wrong").request("GET", "/v1/info")) == (
        401, "unauthorized")


def test_the_admin_token_is_private(server):
    assert (server.data / "admin.token").stat().st_mode & 0o777 == 0o600
    stored = b"".join(path.read_bytes() for path in server.data.glob("deskbox.db*"))
    assert b"operator" in stored and server.admin.token.encode() not in stored


@pytest.mark.parametrize("body, saying", [
    (b'{"width": ', "line 1"),
    (b"[]", "object"),
    (b'{"width": 800, "width": 900}', "duplicate"),
    (b'{"url": "\xff"}', "line 1"),
    (b'{"widht": 800}', '"widht"'),
    (b'{"width": "wide"}', "width must be of type integer"),
    (b'{"width": 99999}', "width must be from 640 to 3840"),
    (b'{"labels": {"a": 1}}', "labels"),
    (b'\xef\xbb\xbf{\r\n"size": "huge"}\r\n', "small, medium, large"),
    (b'{"policy": {"confirm": ["exce"]}}', "exce"),
    (b'{"policy": {"secrets": ["missing"]}}', "missing"),
])
def test_a_bad_body_is_named(server, body, saying):
    response = server.admin.request("POST", "/v1/sessions", data=body)
    assert error_of(response) == (400, "bad_request")
    assert saying in response.json()["error"]["message"]


def test_what_does_not_exist(server):
    for route in ("/v1/sessions/nope", "/v1/sessions/nope/screenshot", "/v1/sessions/%ff", "/v2",
                  "/v1/approvals/nope", "/console/../deskbox.db", "/console/%2e%2e/admin.token"):
        assert error_of(server.admin.request("GET", route)) == (404, "not_found"), route
    with refused("not_found", "nope"):
        server.admin.post("/v1/sessions/nope/click", x=1, y=1)
    with refused("not_found", "nope"):
        server.admin.post("/v1/sessions", policy="nope")
    with refused("not_found", "nope"):
        server.admin.post("/v1/sessions", image="nope")
    with refused("unsupported", "--isolation"):
        server.admin.post("/v1/sessions", isolation="kvm")


@pytest.mark.parametrize("rest", ["%0Ab", "%0Ab:c", "%0D%0Ab:c", "%0A"])
def test_an_escaped_line_break_does_not_cut_an_address_short(server, rest):
    server.admin.put("/v1/policies/uncut", {})
    with refused("bad_request", "line break"):
        server.admin.checked("DELETE", f"/v1/policies/uncut{rest}")
    with refused("bad_request", "line break"):
        server.admin.checked("GET", f"/v1/sessions?state=running{rest}")
    server.admin.delete("/v1/policies/uncut")


@pytest.mark.parametrize("route, headers, advice", [
    ("/json/version", {}, "connects to /v1/connect"),
    ("/v1/v1/info", {}, "without /v1"),
    ("/v1/sessions", {"X-BB-API-Key": "a"}, "followed by /browserbase"),
    ("/v1/contexts/a", {"X-BB-API-Key": "a"}, "followed by /browserbase"),
    ("/browserbase/v1/v1/sessions", {"X-BB-API-Key": "a"}, "leave /v1 out"),
])
def test_a_wrong_base_address_is_put_right(server, route, headers, advice):
    assert advice in server.admin.request(
        "GET", route, headers={"Authorization": None, **headers}).text


def test_a_socket_at_the_top_is_shown_the_way(server):
    assert "connects to /v1/connect" in exchange(server, head(
        server, "GET /", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="))


def test_bodies(server):
    assert " 400 " in exchange(server, head(server, "POST /v1/tokens", "Content-Length: 1e3"))
    assert " 201 " in exchange(server, head(server, "POST /v1/tickets"))


def test_an_answer_says_when_it_is_the_last_on_its_connection(server):
    assert "\r\nConnection: close\r\n" in exchange(server, head(server, "GET /healthz"))


def test_curl_is_invited_to_send_its_body(server):
    curl = subprocess.run(
        ["curl", "-sv", "--noproxy", "*", "--expect100-timeout", "60", "-H", "Expect: 100-continue",
         "-H", f"Authorization: Bearer {server.admin.token}", "-d", '{"role": "viewer"}',
         f"{server.url}/v1/tokens"], capture_output=True, text=True, timeout=30)
    assert "100 Continue" in curl.stderr and json.loads(curl.stdout)["role"] == "viewer"


def test_connect_gives_no_tunnel(server):
    assert "200" not in exchange(server, head(server, "CONNECT localhost:80"))
    assert server.admin.get("/healthz")


@pytest.mark.parametrize("header, value", [
    ("Origin", "http://evil.test"), ("Origin", "null"), ("Origin", "http://127.0.0.1:1"),
    ("Host", "rebound.test"),
])
def test_web_pages_are_kept_out(server, header, value):
    response = server.admin.request("GET", "/v1/info", headers={header: value})
    assert error_of(response) == (403, "forbidden") and header in response.text
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        websocket.create_connection(f"ws{server.url[4:]}/v1/events?token={server.admin.token}",
                                    **{header.lower(): value})


def test_the_servers_own_names(start_server):
    server = start_server("--public-url", "https://desk.test/box/", "--allow-host", "Node-1.test")
    for headers in ({"Host": "node-1.test:7700"}, {"Origin": server.url},
                    {"Host": "desk.test", "Origin": "https://desk.test"}):
        assert server.admin.request("GET", "/v1/info", headers=headers).ok, headers


def test_tls(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key],
                   check=True, capture_output=True)
    server = start_server()
    server.stop()
    server.flags += ["--tls-cert", cert, "--tls-key", key]
    server.start()
    assert server.url.startswith("https://")
    assert requests.get(f"{server.url}/healthz", verify=cert, timeout=30).json() == {"ok": True}


def test_lists_come_in_pages(server):
    admin = server.admin.mint("admin", project="paging")
    made = [admin.mint("viewer").token_id for _ in range(4)]
    assert len(admin.get("/v1/tokens", limit=2)["items"]) == 2
    assert [item["id"] for item in admin.items("/v1/tokens", limit=2)] == [
        *reversed(made), admin.token_id]


def test_a_second_server_on_one_folder_is_refused(server):
    second = server.command("serve", "--data-dir", server.data, "--listen", "127.0.0.1:0",
                            "--isolation", "container")
    assert second.returncode == 1 and "another server" in second.stderr


def test_a_port_in_use_is_named(server, tmp_path):
    second = server.command("serve", "--data-dir", tmp_path / "data", "--listen",
                            server.url.split("//")[1], "--isolation", "container")
    assert second.returncode == 1 and "--listen" in second.stderr, second.stderr
    assert "Sanitizer" not in second.stderr
