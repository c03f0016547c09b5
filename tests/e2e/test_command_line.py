"""The commands that are clients of the API."""

import concurrent.futures
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from harness.server import DESKBOX, ROOT, WAIT_S, decode


def environment(server):
    return {**os.environ, "DESKBOX_URL": server.url, "DESKBOX_TOKEN": server.admin.token,
            "TERM": "xterm", "no_proxy": "*"}


def on_terminal(server, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        subprocess.run([DESKBOX, *arguments], env=environment(server), stdout=terminal,
                       stderr=terminal, timeout=WAIT_S, check=True)
        os.write(theirs, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += screen.read(4096)
    return shown[:-1].decode()


def completions(server, line):
    script = f"""source {ROOT}/server/cli/bash/deskbox
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _deskbox "$1"; echo "${{COMPREPLY[@]}}" """
    return subprocess.run(["bash", "-c", script, "bash", DESKBOX, *line.split(" ")], text=True,
                          env=environment(server), capture_output=True, check=True).stdout.split()


def test_help_the_manual_and_completion_agree(server):
    page = server.command("help", "--man").stdout
    manual = subprocess.run(["man", "--warnings", "-l", "-"], input=page, text=True, check=True,
                            capture_output=True, env={**os.environ, "MANWIDTH": "200"})
    assert manual.stderr == ""
    commands = completions(server, "")
    assert {"serve", "session", "replay", "backup"} <= set(commands)
    assert "supervisor" not in commands
    overview = server.command("--help").stdout
    for command in commands:
        helped = server.command(command, "--help")
        assert helped.returncode == 0 and f"\n  {command} " in overview
        assert re.search(r"Example:\n  (.*)", helped.stdout)[1] in manual.stdout
        assert server.command(command, "--nonsense").returncode == 2
        for verb in completions(server, f"help {command} "):
            assert f"\n  {verb} " in helped.stdout
            assert f"$ deskbox {command} {verb}" in manual.stdout


@pytest.mark.parametrize("line, status, saying", [
    ("sesion list", 2, 'did you mean "session"?'),
    ("screenshot", 2, 'did you mean "session screenshot"?'),
    ("session ls", 2, 'did you mean "list"?'),
    ("session create --widht 800", 2, "did you mean --width?"),
    ("session create --width 3", 2, "--width must be from 640"),
    ("session show", 2, "ID is missing"),
    ("session show ", 2, "is empty"),
    ("session show a b", 2, '"b" is one argument too many'),
    ("session show none", 6, "no session"),
    ("session exec none true", 125, "no session"),
])
def test_mistakes(server, line, status, saying):
    result = server.command(*line.split(" "))
    assert (result.returncode, result.stdout) == (status, "") and saying in result.stderr


def test_the_status_says_why(server):
    assert server.command("token", "list", token=server.viewer.token).returncode == 7
    for settings, status in ({"DESKBOX_TOKEN": ""}, 7), ({"DESKBOX_URL": "http://127.0.0.1:1"}, 10):
        assert subprocess.run([DESKBOX, "info"], env={**environment(server), **settings},
                              capture_output=True).returncode == status
    with open("/dev/full", "w") as full:
        assert subprocess.run([DESKBOX, "info"], env=environment(server), stdout=full,
                              stderr=subprocess.DEVNULL).returncode == 1


def test_completion_knows_options_values_and_ids(server, session):
    assert completions(server, "session create --wi") == ["--width"]
    assert completions(server, "token create --role = a") == ["agent", "auditor", "admin"]
    assert completions(server, "session create --policy off") == ["offline"]
    assert completions(server, f"session exec --cwd / {session.id[:8]}") == [session.id]
    assert completions(server, "session call x clipboard_g") == ["clipboard_get"]
    assert completions(server, "policy check ") == []


def test_commands_and_files(server, session, tmp_path):
    data = bytes(range(256)) * 5000
    (tmp_path / "in").write_bytes(data)
    server.command("session", "put", session.id, tmp_path / "in", "a b&c", check=True)
    assert session.read("a b&c") == data
    server.command("session", "get", session.id, "a b&c", "--output", tmp_path / "out", check=True)
    missing = server.command("session", "get", session.id, "none", "--output", tmp_path / "out")
    assert missing.returncode == 6 and (tmp_path / "out").read_bytes() == data

    ran = server.command("session", "exec", session.id, "--env=A=b",
                         "echo $A; echo no >&2; exit 42")
    assert (ran.returncode, ran.stdout, ran.stderr) == (42, "b\n", "no\n")
    assert server.command("session", "exec", session.id, "--", "echo", "--json", "$A").stdout == (
        "--json $A\n")
    assert server.command("session", "exec", session.id, "--timeout-ms", 50,
                          "sleep 60").returncode == 124
    server.command("session", "screenshot", session.id, "--output", tmp_path / "png", check=True)
    assert decode((tmp_path / "png").read_bytes()).size == (1280, 800)


@pytest.mark.slow
def test_a_question_shows_its_port_and_exec_says_why_it_was_refused(server, session):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(server.command, "session", "exec", session.id, "nc -z db.test 5432")
        [approval] = server.pending(session)
        listed = server.command("approval", "list", "--session", session.id).stdout
        server.command("approval", "deny", approval["id"], "--note", "Not that one", check=True)
        ran = running.result()
    row = dict(zip(*map(str.split, listed.splitlines())))
    assert (row["host"], row["port"]) == ("db.test", "5432")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "db.test:5432" in ran.stderr and "Not that one" in ran.stderr


def test_only_a_terminal_gets_progress_and_it_gets_no_escapes(server, session):
    slow = ["session", "exec", session.id, r"sleep 2; printf 'a\033]0;title\007b\n'"]
    assert re.fullmatch(r"(\r\x1b\[KWaiting for the server +\d+ s *)+\r\x1b\[Ka\?]0;title\?b\r\n",
                        on_terminal(server, *slow))
    piped = server.command(*slow)
    assert (piped.stdout, piped.stderr) == ("a\033]0;title\007b\n", "")
    shown = on_terminal(server, "session", "show", session.id)
    assert re.search(r"\ncontroller.kind +agent\r", shown)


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
                            "Authorization", "--totp=false", input="stored-canary\n")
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


@pytest.mark.parametrize("text, saying", [
    ('{"# why": "a note", "Max-Sessions": "3", "allow_host": "a.test"}', None),
    ('{"max_session": 3}', "did you mean max_sessions?"),
    ('{"max_sessions": 3, "MAX_SESSIONS": 4}', "there twice"),
    ('{"max_sessions": 3,\n}', "line 2"),
    ('{"config": "other.json"}', "cannot name another"),
    ('[]', "JSON object"),
])
def test_checking_the_configuration(server, tmp_path, text, saying):
    file = tmp_path / "deskbox.json"
    file.write_text(text)
    checked = server.command("serve", "--config", file, "--check")
    assert checked.returncode == (2 if saying else 0)
    assert not saying or saying in checked.stderr and str(file) in checked.stderr


def test_quotas_change_one_at_a_time(server):
    def quota(*arguments):
        return json.loads(server.command("quota", *arguments, "--json", check=True).stdout)["quota"]

    quota("set", "sales", "--sessions", 0, "--snapshots", 5)
    assert quota("set", "sales", "--profiles", 2).items() >= {"sessions": 0, "profiles": 2}.items()
    agent = server.admin.mint("agent", project="sales")
    full = server.command("session", "create", token=agent.token)
    assert full.returncode == 9 and "quota" in full.stderr
    quota("lift", "sales", "sessions")
    table = [line.split() for line in server.command("quota", "show", "sales").stdout.splitlines()]
    assert ["sessions", "0", "-"] in table and ["snapshots", "0", "5"] in table


def test_pausing_and_draining(start_server):
    server = start_server()
    session = server.admin.create(profile="crm")
    server.command("session", "pause", session.id, check=True)
    assert session.id in server.command("session", "list", "--state", "paused").stdout
    server.command("session", "resume", session.id, check=True)
    server.command("session", "extend", session.id, "--idle-timeout-s", 77, check=True)
    assert session.describe().items() >= {"state": "running", "idle_timeout_s": 77}.items()

    assert server.command("drain", "start", "--wait-s", 0).returncode == 9
    assert server.command("session", "create").returncode == 9
    with subprocess.Popen([DESKBOX, "drain", "start", "--wait-s", str(WAIT_S), "--json"],
                          env=environment(server), stdout=subprocess.PIPE) as waiting:
        server.admin.delete(session.path)
        assert json.load(waiting.stdout) == {"draining": True, "sessions": 0, "sleeping": 0}
    server.command("drain", "stop", check=True)
    assert not server.admin.get("/v1/drain")["draining"]

    assert session.id in server.command("profile", "list").stdout
    server.command("profile", "delete", "crm", check=True)
    assert server.command("profile", "show", "crm").returncode == 6
