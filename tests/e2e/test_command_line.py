"""The commands that are clients of the API."""

import json

import pytest


@pytest.mark.parametrize(
    "command", ["serve", "doctor", "image", "session", "approval", "replay", "token", "policy",
                "secret"])
def test_every_command_has_help(server, command):
    assert command in server.command("--help").stdout
    helped = server.command(command, "--help")
    assert helped.returncode == 0 and f"deskbox {command}" in helped.stdout
    assert server.command(command, "--nonsense").returncode == 2


def test_a_session_from_start_to_end(server):
    created = server.command("session", "create", "--width=800", "--height", "600", "--labels",
                             "job=a=b", "--json")
    session = json.loads(created.stdout)
    assert (session["width"], session["labels"]) == (800, {"job": "a=b"})
    called = server.command("session", "call", session["id"], "exec", '{"argv": ["hostname"]}')
    assert json.loads(called.stdout)["stdout"].strip() == session["id"]
    assert session["id"] in server.command("session", "list", "--state", "running").stdout
    assert "deleted" in server.command("session", "delete", session["id"]).stdout
    late = server.command("session", "call", session["id"], "cursor")
    assert late.returncode == 8 and "has ended" in late.stderr


def test_tokens_and_text_that_stays_text(server):
    token = json.loads(server.command("token", "create", "--role", "Viewer", "--subject",
                                      "a\x1b[2Jb", "--json").stdout)
    listed = server.command("token", "list").stdout
    assert "a?[2Jb" in listed and token["token"] not in listed
    assert server.command("session", "list", token=token["token"]).returncode == 0
    assert server.command("token", "revoke", token["id"]).returncode == 0
    assert "revoked" in server.command("session", "list", token=token["token"]).stderr


def test_a_secret_is_stored_sealed_and_never_shown(server):
    stored = server.command("secret", "put", "api-key", "--host", "api.test", "--header",
                            "Authorization", input="stored-canary\n")
    assert "DESKBOX_SECRET_API_KEY" in stored.stdout, stored.stderr
    shown = server.command("secret", "list", "--json").stdout
    assert "api-key" in shown and "stored-canary" not in shown
    assert not any(b"stored-canary" in path.read_bytes() for path in server.data.glob("*.db*"))
    assert server.command("secret", "delete", "api-key").returncode == 0


def test_policy_files(server, tmp_path):
    file = tmp_path / "policy.json"
    file.write_bytes(b'\xef\xbb\xbf{"egress": {"rules": [\r\n'
                     b'{"action": "allow", "host": "CRM.test."}]}}\r\n')
    checked = server.command("policy", "check", file, "https://crm.test/", "--json")
    assert checked.returncode == 0
    assert {verdict["action"] for verdict in json.loads(checked.stdout)["verdicts"]} == {"allow"}
    assert server.command("policy", "put", "crm", file).returncode == 0
    assert "crm.test" in server.command("policy", "show", "crm").stdout

    file.write_text('{\n"confirm": ["exce"]}')
    checked = server.command("policy", "check", file)
    assert checked.returncode == 1 and f"{file}:2: error: confirm" in checked.stdout


def test_the_configuration_file(start_server, server, tmp_path):
    file = tmp_path / "deskbox.json"
    file.write_bytes(b'\xef\xbb\xbf{"max_sessions": 3,\r\n"isolation": "kvm"}\r\n')
    info = start_server("--config", file).admin.get("/v1/info")
    assert (info["limits"]["sessions"], info["isolation"]) == (3, ["container"])

    file.write_text('{"max_session": 3}')
    refusal = server.command("serve", "--config", file)
    assert refusal.returncode == 2 and str(file) in refusal.stderr
    assert "max_session" in refusal.stderr
