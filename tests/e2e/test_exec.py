"""`exec` and `process`."""

import base64

import pytest
from harness.server import refused, wait_until


def tree(tag):
    """A command with three sleepers: a child, one in a session of its own, and an orphan."""
    return f"setsid sleep {tag}1 & (trap '' TERM; sleep {tag}2 &); sleep {tag}3"


def sleepers(session, tag):
    """The state of each, as ps shows it."""
    lines = session.run("ps -eo state=,args=").splitlines()
    return [line[0] for line in lines if line[2:].startswith(f"sleep {tag}")]


def start(session, command, **params):
    return session.call("exec", command=command, background=True, **params)["process"]


def test_command_gets_its_input_folder_and_environment(session):
    result = session.call(
        "exec", command='cat; id -un; pwd; echo "$NOTE" >/dev/stderr; exit 3', stdin="grüß 日本\n",
        cwd="Uploads", env={"NOTE": "a=b"})
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (
        3, "grüß 日本\nuser\n/home/user/Uploads\n", "a=b\n")
    assert not result["timed_out"] and not result["truncated"]


def test_argv_meets_no_shell_and_inherits_nothing(session):
    assert session.call("exec", argv=["echo", "$HOME; *"])["stdout"] == "$HOME; *\n"
    assert session.run("ls /proc/$$/fd; true").split() == ["0", "1", "2"]
    assert session.run("cat /proc/self/oom_score_adj") == "500\n"
    assert session.call("exec", command="yes | head -1; kill -TERM $$")["exit_code"] == 143


def test_only_an_admin_is_root(server, session):
    assert session.using(server.admin).run("id -u", user="root") == "0\n"
    with refused("forbidden"):
        session.run("id -u", user="root")


@pytest.mark.parametrize("params, code, saying", [
    ({"argv": ["nonesuch"]}, "bad_request", "cannot run nonesuch"),
    ({"argv": ["nonesuch"], "background": True}, "bad_request", "cannot run nonesuch"),
    ({"command": "true", "cwd": "/root"}, "bad_request", "cannot enter /root"),
    ({"command": "true", "env": {"A=B": ""}}, "bad_request", "A=B"),
    ({"command": "#" * 200_000}, "too_large", "stdin"),
], ids=["program", "background", "cwd", "env", "length"])
def test_what_cannot_run_says_why(session, params, code, saying):
    with refused(code, saying):
        session.call("exec", **params)


def test_output_is_lossy_text_or_exact_base64(session):
    assert session.run(r"printf 'a\xffb'") == "a\ufffdb"
    assert base64.b64decode(session.run(r"printf 'a\xff\0'", encoding="base64")) == b"a\xff\0"


def test_output_streams_while_the_command_runs(session):
    with session.control() as control:
        call = control.send(
            "exec", stream=True,
            command="echo first; until [ -e /tmp/go ]; do sleep 0.05; done; seq 300000")
        while not control.output:
            control.read()
        assert control.output[0] == {"id": call, "stream": "stdout", "data": "first\n"}
        control.call("exec", command="touch /tmp/go")
        control.result(call)
        assert "".join(piece["data"] for piece in control.output[1:]).split() == [
            str(number + 1) for number in range(300000)]


def test_timeout_ends_the_whole_tree_and_leaves_no_zombie(session):
    result = session.call("exec", command=f"echo begun; {tree(91)}", timeout_ms=1000)
    assert (result["timed_out"], result["exit_code"], result["stdout"]) == (True, 137, "begun\n")
    assert sleepers(session, 91) == []
    wait_until(lambda: "Z" not in session.run("ps -eo state="))


def test_cancel_ends_the_whole_tree(session):
    with session.control() as control:
        call = control.send("exec", command=tree(92))
        wait_until(lambda: len(sleepers(session, 92)) == 3)
        control.call("cancel", id=call)
        with refused("cancelled"):
            control.result(call)
    wait_until(lambda: sleepers(session, 92) == [])


def test_output_that_passes_through_a_filter_is_not_lost(session):
    filtered = "exec > >(tee /tmp/log) 2> >(sort -r >&2); seq 2; seq 2 >&2; exit 3"
    waited = session.call("process", process=start(session, filtered), action="wait")
    for result in session.call("exec", command=filtered), waited:
        assert (result["stdout"], result["stderr"], result["exit_code"]) == ("1\n2\n", "2\n1\n", 3)


@pytest.mark.slow
def test_a_command_ends_though_what_it_left_behind_never_stops_printing(session):
    result = session.call("exec", command="while echo more; do sleep 0.1; done & echo $! >&2",
                          timeout_ms=1000)
    session.run(f"kill {result['stderr']}")
    assert (result["exit_code"], result["timed_out"]) == (0, False)


def test_what_a_command_leaves_behind_lives_on_and_may_still_print(session):
    assert session.run("(until [ -e /tmp/now ]; do sleep 0.05; done; seq 100000 && "
                       "echo alive >/tmp/late) & echo done") == "done\n"
    session.run("touch /tmp/now")
    wait_until(lambda: session.run("cat /tmp/late || true") == "alive\n")


def test_background_process_gives_each_piece_of_output_once(session):
    process = start(session, "echo one; until [ -e /tmp/more ]; do sleep 0.05; done; "
                             "echo two; echo oops >&2; exit 5")
    assert wait_until(
        lambda: session.call("process", process=process, action="output")["stdout"]) == "one\n"
    status = session.call("process", process=process, action="wait", timeout_ms=10)
    assert (status["running"], status["exit_code"], status["stdout"]) == (True, None, "")

    session.run("touch /tmp/more")
    status = session.call("process", process=process, action="wait")
    assert (status["running"], status["exit_code"], status["stdout"], status["stderr"]) == (
        False, 5, "two\n", "oops\n")
    assert process in [each["process"] for each in session.call("process", action="list")["items"]]
    with refused("not_found", "p999"):
        session.call("process", process="p999")


def test_background_process_keeps_its_newest_output(session):
    status = session.call("process", process=start(session, "seq 1000000"), action="wait")
    assert status["truncated"] and len(status["stdout"]) == 2**20
    assert status["stdout"].endswith("\n1000000\n")


def test_kill_reaches_the_whole_tree(session):
    process = start(session, tree(93))
    wait_until(lambda: len(sleepers(session, 93)) == 3)
    session.call("process", process=process, action="kill", signal="TERM")
    assert session.call("process", process=process, action="wait")["exit_code"] == 143
    wait_until(lambda: len(sleepers(session, 93)) == 1)  # the one that ignores it
    session.call("process", process=process, action="kill")
    assert sleepers(session, 93) == []


def test_takeover_stops_the_tree_and_its_timeout(server, session):
    operator, admin = session.using(server.operator), session.using(server.admin)
    process = start(session, tree(94))
    wait_until(lambda: len(sleepers(session, 94)) == 3)
    hurried = start(session, "sleep 951", timeout_ms=2000)
    operator.call("takeover")
    try:
        assert sleepers(operator, 94) == ["T"] * 3
        operator.run("sleep 2")
        # It may have been stopped while it was still a shell.
        assert operator.run("ps -o state= -p $(pgrep -nf '[s]leep 951')") == "T\n"
    finally:
        operator.call("handback")
    assert "T" not in sleepers(admin, 94)
    assert session.call("process", process=hurried, action="wait")["timed_out"]
    assert session.call("process", process=process, action="kill")["exit_code"] == 137
