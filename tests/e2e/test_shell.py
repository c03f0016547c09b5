"""The shell that keeps its state, given what models really send."""

import base64

import pytest
from harness.server import VM, refused, wait_until

# It says that it has begun, and ends when the file `go` appears.
GATED = "touch begun; until [ -e go ]; do sleep 0.02; done; rm begun go"


def bash(session, command, **params):
    result = session.call("shell", command=command, **params)
    return result["exit_code"], result["stdout"]


def begin(control, session, command, **params):
    number = control.send("shell", command=command, **params)
    session.run("until [ -e begun ]; do sleep 0.02; done")
    return number


def running(session, pattern):
    return session.call("exec", argv=["pgrep", "-fx", pattern])["exit_code"] == 0


@pytest.fixture
def shell(session):
    session.call("shell", restart=True, command="rm -f begun go rest; kept=yes")
    return session


def test_state_lasts_until_a_restart(shell):
    result = shell.call("shell", command="""mkdir -p 'a b' && cd 'a b'
        export ONE=1; declare -A map=([key]=value); greet() { echo "hi $1"; }; alias ll='echo long'
        exec 3> log; sleep 1001 & false""")
    assert result == {"exit_code": 1, "stdout": "", "stderr": "", "cwd": "/home/user/a b",
                      "truncated": False, "timed_out": False, "ended": False}
    assert bash(shell, "echo $?; printenv ONE; greet ${map[key]}; ll; echo x >&3; cat log") == (
        0, "1\n1\nhi value\nlong\nx\n")
    assert "sleep 1001" in bash(shell, "jobs")[1]

    shell.call("shell", restart=True)
    assert not running(shell, "sleep 1001")
    assert bash(shell, 'echo "$ONE$PWD"') == (0, "/home/user\n")
    with refused("bad_request", "command"):
        shell.call("shell")


@pytest.mark.slow
def test_a_virtualenv_stays_active(shell):
    bash(shell, "python3 -m venv --without-pip env && source env/bin/activate")
    assert bash(shell, "python -c 'import sys; print(sys.prefix)'") == (0, "/home/user/env\n")


@pytest.mark.parametrize("command, status, output", [
    ("cat <<'EOF'\n$kept `x` !\n\ttab\nEOF", 0, "$kept `x` !\n\ttab\n"),
    ("cat <<EOF\nnever ended, $kept", 0, "never ended, yes\n"),
    ("echo 'unclosed", 2, ""),
    ('echo "$(', 2, ""),
    ("if true; then", 2, ""),
    ("echo first\n)", 2, "first\n"),
    ('printf "no newline!" # comment', 0, "no newline!"),
    ("", 0, ""),
    ("cat; read line; echo $?; python3 -", 0, "1\n"),
    ("no-such-program", 127, ""),
    ("set -euo pipefail\nf() { (exit 4); echo no; }\nf\necho no", 4, ""),
    ("set -e; false || echo handled; (false; echo no) | cat; echo on", 0, "handled\non\n"),
    ("echo ${missing?}; echo no", 1, ""),
    ("return 5; echo no", 5, ""),
    ("exec >/dev/null 2>&1 </dev/zero; echo hidden", 0, ""),
    ("exec 9>lock 200>lock 250>lock 251>lock 254>lock", 0, ""),
    ("exec no-such-program", 127, ""),
    ("PS1=x PROMPT_COMMAND='echo x' PATH= IFS=e; printf() { :; }; set -xv", 0, ""),
    ("sleep 1002 & kill %1; wait $!", 143, ""),
    ("printf '0 /\\0\\377é'", 0, "0 /\ufffd\ufffdé"),
    pytest.param(f"wc -c <<EOF\n{'x' * 500_000}\nEOF", 0, "500001\n", id="long"),
])
def test_a_command_cannot_upset_the_next(shell, command, status, output):
    assert bash(shell, command) == (status, output)
    assert bash(shell, 'false; echo "$kept"') == (0, "yes\n")


@pytest.mark.parametrize("command, status", [
    ("echo bye; exit 3", 3), ("exec echo bye", 0), ("echo bye; kill -9 $$", 137)])
def test_a_shell_that_ends_is_replaced(shell, command, status):
    bash(shell, f"sleep 1003.{status} &")
    result = shell.call("shell", command=command)
    assert (result["exit_code"], result["stdout"], result["ended"]) == (status, "bye\n", True)
    assert bash(shell, 'echo "$kept"') == (0, "\n")
    wait_until(lambda: running(shell, f"sleep 1003.{status}"))


def test_a_shell_that_is_killed_between_commands_says_so(shell):
    pid = bash(shell, "echo $$")[1].strip()
    reaper = bash(shell, "echo $PPID")[1].strip()
    shell.run(f"kill -9 {pid}; while [ -e /proc/{reaper} ]; do sleep 0.02; done")
    assert "this is a new one" in shell.call("shell", command="true")["stderr"]


def test_long_output_keeps_its_start_and_its_end(shell):
    result = shell.call("shell", command="seq 500000; echo done >&2")
    assert result["truncated"] and result["stderr"] == "done\n"
    assert result["stdout"].startswith("1\n2\n") and result["stdout"].endswith("\n500000\n")
    assert "bytes left out" in result["stdout"] and len(result["stdout"]) < (1 << 20) + 100
    raw = bash(shell, "printf '\\0\\377'", encoding="base64")[1]
    assert base64.b64decode(raw) == b"\0\xff"


def test_a_background_jobs_output_comes_with_the_next_command(shell):
    bash(shell, f"({GATED}; seq 100000; touch written) &")
    shell.run("touch go; until [ -e written ]; do sleep 0.02; done; rm written")
    assert bash(shell, "echo next")[1].endswith("\n100000\nnext\n")


@pytest.mark.parametrize("command", [
    "sleep 1005", "while :; do :; done", "trap '' INT TERM; x=$(setsid sleep 1005 | cat)",
    "sleep 1005 & wait", "touch rest$(sleep 1005)", "yes"])
def test_a_timeout_stops_the_command_and_nothing_else(shell, command):
    bash(shell, "sleep 1004 &")
    result = shell.call("shell", command=f"{command}; touch rest\ntouch rest", timeout_ms=200)
    assert result["timed_out"] and not result["ended"]
    assert bash(shell, "echo $kept; ls rest") == (2, "yes\n")
    assert not running(shell, "sleep 1005")
    wait_until(lambda: running(shell, "sleep 1004"))


@pytest.mark.slow
def test_a_shell_that_will_not_stop_is_killed(shell):
    with shell.control() as control:
        number = begin(control, shell, "trap '' URG; touch begun; while :; do :; done")
        control.call("cancel", id=number)
    result = shell.call("shell", command='echo "$kept"')
    assert result["stdout"] == "\n" and "this is a new one" in result["stderr"]


def test_commands_take_turns_and_can_be_cancelled_or_restarted(shell):
    with shell.control() as control:
        first = begin(control, shell, "echo lost; touch begun; sleep 1006; kept=no")
        second = control.send("shell", command="rm begun; echo $kept")
        control.call("cancel", id=first)
        with refused("cancelled"):
            control.result(first)
        assert control.result(second)["stdout"] == "yes\n"
        assert not running(shell, "sleep 1006")

        stuck = begin(control, shell, GATED)
        assert bash(shell, 'echo "$kept"', restart=True) == (0, "\n")
        assert control.result(stuck)["ended"]


def test_a_takeover_freezes_it_and_gives_the_person_another(server, shell):
    person = shell.using(server.operator)
    pid = bash(shell, "echo $$")[1].strip()
    with shell.control() as control:
        number = begin(control, shell, f"{GATED}; echo $kept")
        person.call("takeover", private=True)
        try:
            with refused("human_in_control"):
                bash(shell, "true")
            bash(person, "touch go; mine=hunter2")
            assert bash(person, f'echo "$kept$mine"; ps -o state= {pid}') == (0, "hunter2\nT\n")
        finally:
            person.call("handback")
        assert control.result(number)["stdout"] == "yes\n"
    assert bash(shell, 'echo "$mine"') == (0, "\n")
    recorded = str(server.events(shell))
    assert "echo $kept" in recorded and "hunter2" not in recorded


def test_it_outlasts_a_pause_and_not_a_reset(shell):
    with shell.control() as control:
        number = begin(control, shell, f"{GATED}; echo $kept")
        shell.call("pause")
        with refused("wrong_state", "paused"):
            bash(shell, "true")
        shell.call("resume")
        shell.run("touch go")
        assert control.result(number)["stdout"] == "yes\n"
    shell.call("reset")
    assert bash(shell, 'echo "$kept"') == (0, "\n")


@pytest.mark.slow
def test_a_shell_that_only_waits_does_not_keep_its_session_alive(server, new_session):
    session = new_session()
    bash(session, "true")
    session.using(server.admin).call("extend", idle_timeout_s=1)
    wait_until(lambda: server.admin.get(session.path)["state"] == "ended")


@pytest.mark.slow
def test_a_fork_and_a_snapshot_have_the_shell_as_it_was(vm_server, new_session):
    parent = new_session(isolation=VM).using(vm_server.admin)
    bash(parent, "kept=yes")
    parent.call("edit", path="note", text="one")
    parent.call("edit", path="note", old_text="one", text="two")
    snapshot = parent.call("snapshot")
    with parent.control() as control:
        number = begin(control, parent, f"{GATED}; kept=parent")
        child = parent.from_answer(parent.call("fork")["items"][0])
        parent.run("touch go")
        assert control.result(number)["exit_code"] == 0
    assert bash(parent, "echo $kept") == (0, "parent\n")
    # The child has nobody waiting for that command, so it is stopped there.
    assert bash(child, "echo $kept") == (0, "yes\n")
    vm_server.admin.delete(child.path)

    restored = new_session(isolation=VM, snapshot=snapshot["id"])
    restored.call("edit", path="note", undo=True)
    assert bash(restored, "echo $kept; cat note") == (0, "yes\none")
