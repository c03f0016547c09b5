"""What an operator relies on: logs, metrics, readiness and the certificate's renewal."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess

from apps.application import INSTALLED
from harness import processes
from harness.server import WAIT_S, refused, wait_until
from harness.sites import Response

PROMTOOL = INSTALLED / "prometheus/usr/bin/promtool"


def scrape(client):
    text = client.checked("GET", "/metrics").text
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(samples) == len(dict(samples))
    return {name: float(value) for name, value in samples}


def test_metrics_count_what_happened(start_server, sites):
    server = start_server()
    shop = sites.add("shop.test", {"/a.csv": Response(b"a,b", attachment="a.csv")})
    session = server.admin.create(policy={"confirm": ["key"], "approval_timeout_s": 1, "egress": {
        "rules": [{"action": "allow", "host": "shop.test"}]}})
    with session.control() as agent:
        agent.call("wait", ms=300)
        agent.send("navigate", url=shop.url("/a.csv"))
        agent.event("download.held")
        agent.call("exec", command="curl -s http://denied.test/")
    with refused("policy_denied"):
        session.call("key", keys="a")
    with refused("not_found"):
        server.admin.get("/no/such/route")

    watcher = server.admin.mint("viewer", project="monitoring")
    failed_key = 'deskbox_call_errors_total{method="key",code="policy_denied"}'
    metrics = wait_until(lambda: failed_key in (found := scrape(watcher)) and found)
    assert {
        'deskbox_sessions{phase="running",isolation="container"}': 1,
        'deskbox_sessions{phase="paused",isolation="container"}': 0,
        'deskbox_session_start_seconds_count{isolation="container"}': 1,
        'deskbox_call_seconds_bucket{method="wait",le="0.25"}': 0,
        'deskbox_call_seconds_bucket{method="wait",le="120"}': 1,
        failed_key: 1,
        'deskbox_http_requests_total{route="POST /v1/sessions",code="201"}': 1,
        'deskbox_http_requests_total{route="none",code="404"}': 1,
        'deskbox_approvals_total{state="expired"}': 1,
        'deskbox_approvals_total{state="allowed"}': 0,
        'deskbox_downloads_total{state="held"}': 1,
        'deskbox_waiting{kind="downloads"}': 1,
        'deskbox_waiting{kind="help"}': 0,
    }.items() <= metrics.items()
    assert metrics['deskbox_egress_total{verdict="allowed"}'] >= 1
    assert metrics['deskbox_egress_total{verdict="denied"}'] >= 1
    assert metrics['deskbox_disk_size_bytes{folder="data"}'] == shutil.disk_usage(server.data).total
    assert not any(word in name for name in metrics for word in (session.id, "shop.test"))
    with refused("forbidden", "one session"):
        server.admin.mint("viewer", session=session.id).get("/metrics")

    session.call("cursor")
    server.admin.delete(session.path)
    metrics = scrape(watcher)
    assert metrics['deskbox_call_seconds_count{method="cursor"}'] == 1
    assert metrics['deskbox_sessions_ended_total{state="ended"}'] == 1
    assert metrics['deskbox_sessions{phase="running",isolation="container"}'] == 0


def test_promtool_accepts_the_metrics(server, session):
    session.call("cursor")
    wait_until(lambda: 'deskbox_call_seconds_count{method="cursor"}' in scrape(server.admin))
    checked = subprocess.run([PROMTOOL, "check", "metrics"], capture_output=True, timeout=WAIT_S,
                             input=server.admin.checked("GET", "/metrics").content)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_every_process_logs_json_and_no_secret(start_server, monkeypatch):
    monkeypatch.setenv("DESKBOX_DEBUG", "1")
    server = start_server("--log-format", "json")
    server.admin.put("/v1/secrets/key", {"value": "log-canary", "host": "a.test", "header": "X"})
    session = server.admin.create(policy={"secrets": ["key"]})
    os.kill(processes.named(server, session, "deskbox-worker"), signal.SIGKILL)
    wait_until(lambda: server.admin.get(session.path)["state"] == "failed")

    text = server.log.read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    assert all(re.fullmatch(r"[-\d]+T[:.\d]+Z", entry["time"]) for entry in entries)
    about = [entry for entry in entries if entry.get("session") == session.id]
    assert {entry["process"] for entry in about} == {"server", "keeper", "worker"}
    assert "failed: its worker died" in [entry["message"] for entry in about]
    assert not any(secret in text for secret in ("log-canary", server.admin.token))


def test_the_service_manager_hears_when_it_is_ready(start_server, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0deskbox-test-{os.getpid()}")
        manager.settimeout(WAIT_S)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@deskbox-test-{os.getpid()}")
        start_server()
        assert manager.recv(100) == b"READY=1"


def make_certificate(folder, *kind):
    folder.mkdir()
    subprocess.run(["openssl", "req", "-x509", "-nodes", "-days", "3", "-subj", "/CN=deskbox",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-newkey", *kind,
                    "-keyout", folder / "key.pem", "-out", folder / "cert.pem"],
                   check=True, capture_output=True)
    (folder / "key.pem").chmod(0o644)
    return folder


def test_a_renewed_certificate_needs_no_restart(start_server, tmp_path, monkeypatch):
    old = make_certificate(tmp_path / "old", "rsa:2048")
    new = make_certificate(tmp_path / "new", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    live = shutil.copytree(old, tmp_path / "live")
    server = start_server()
    server.stop()
    wrong = server.command("serve", "--data-dir", server.data, "--isolation", "container",
                           "--tls-cert", old / "cert.pem", "--tls-key", new / "key.pem")
    assert wrong.returncode == 1 and f"cannot use {new}/key.pem" in wrong.stderr
    server.flags += ["--tls-cert", live / "cert.pem", "--tls-key", live / "key.pem"]
    server.start()

    def serves(folder):
        shown = ssl.get_server_certificate(("127.0.0.1", int(server.url.rsplit(":", 1)[1])))
        return shown == (folder / "cert.pem").read_text()

    shutil.copy(new / "cert.pem", live)
    wait_until(lambda: "keeping the old certificate" in server.log.read_text())
    assert serves(old)
    shutil.copy(new / "key.pem", live)
    wait_until(lambda: serves(new))

    untrusting = server.command("info")
    assert untrusting.returncode == 10 and "DESKBOX_CA_FILE" in untrusting.stderr
    monkeypatch.setenv("DESKBOX_CA_FILE", str(new / "cert.pem"))
    assert json.loads(server.command("info").stdout)["isolation"] == ["container"]
