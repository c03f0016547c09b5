"""The image `workbench`, as an agent uses its commands and as a person uses its servers. The person
is Chromium outside the guest, which tests/node/workbench.js drives."""

import base64
import json
import subprocess

import pytest
from harness.ports import Port
from harness.server import ROOT, decode, wait_until

EDITOR, JUPYTERLAB, VITE = 13337, 8888, 5173

SITE = {
    "package.json": '{"type": "module", "devDependencies": {"vite": "*", "left-pad": "*"}}',
    "index.html": '<title>Shop</title><h1></h1><input><script type=module src="main.js"></script>',
    "main.js": 'document.querySelector("h1").textContent = "Closed for lunch";\n'
               "import.meta.hot.accept();\n",
}

CHART = """
import jupyter_client
manager, client = jupyter_client.manager.start_new_kernel()
client.execute_interactive(
    "import pandas; pandas.Series([3, 1, 2]).plot.bar(color='#ff0000');",
    output_hook=lambda message: print(message["content"].get("data", {}).get("image/png", "")))
manager.shutdown_kernel()
"""


@pytest.fixture
def workbench(server, new_session):
    """Whatever a test did in it, nothing in it may have tried to leave."""
    session = new_session(image="workbench", labels={"name": "Workbench"})
    yield session
    assert [event for event in server.events(session)
            if event["type"].startswith(("egress.", "approval."))] == []


@pytest.fixture
def person(server, workbench):
    def run(name, **more):
        arguments = {"url": server.url, "token": server.operator.token, "session": workbench.id}
        subprocess.run(["node", ROOT / "tests/node/workbench.js", name], check=True, text=True,
                       input=json.dumps(arguments | more), timeout=500)
    return run


def test_commands_are_the_workbenchs(workbench):
    check = ("python -c 'import sys; print(sys.prefix)' && python3 -m pip -V && pip -V && "
             "node -p process.execPath && npm prefix --global")
    for method in "exec", "shell":
        python, module, pip, node, prefix = workbench.call(method, command=check)[
            "stdout"].splitlines()
        assert (python, node, prefix) == (
            "/opt/workbench", "/opt/workbench/bin/node", "/home/user/.local")
        assert module == pip and "/opt/workbench/" in pip
    assert workbench.run("command -v openssl tput").split() == ["/usr/bin/openssl", "/usr/bin/tput"]


def test_the_user_installs_packages_without_root(workbench):
    workbench.write("tool/package.json", json.dumps(
        {"name": "hello-node", "version": "1.0.0", "bin": "cli.js"}))
    workbench.write("tool/cli.js", "#!/usr/bin/env node\nconsole.log(process.versions.node)")
    workbench.run("npm install --global --offline ./tool")
    assert workbench.run("hello-node").startswith("24.")

    for name, text in {
        "hello.py": "def main(): import pandas; print(pandas.__file__)",
        "hello-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
        "hello-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "hello-1.dist-info/RECORD": "",
        "hello-1.dist-info/entry_points.txt": "[console_scripts]\nhello-python = hello:main\n",
    }.items():
        workbench.write(f"wheel/{name}", text)
    workbench.run("cd wheel && zip -qr ../hello-1-py3-none-any.whl .")
    assert workbench.run("pip install --no-index *.whl >&2 && hello-python").startswith(
        "/opt/workbench/")
    workbench.run("python -m venv env && env/bin/pip install --no-index *.whl && "
                  "test -x env/bin/hello-python", timeout_ms=120_000)


def test_a_kernel_draws_a_chart(workbench):
    workbench.write("chart.py", CHART)
    chart = decode(base64.b64decode(workbench.run("python chart.py", timeout_ms=120_000)))
    colours = {colour: count for count, colour in chart.getcolors(1 << 16)}
    assert colours[255, 0, 0] > chart.width * chart.height / 10


def test_an_edit_in_the_editor_is_hot_reloaded_by_vite(workbench, person):
    workbench.write("modules.tar", subprocess.run(
        ["tar", "-cC", ROOT / "tests/vite", "node_modules"], check=True,
        stdout=subprocess.PIPE).stdout)
    for name, text in SITE.items():
        workbench.write(f"shop/{name}", text)
    workbench.run("tar -xf modules.tar -C shop && rm modules.tar")
    workbench.call("exec", command="cd shop && npx vite", background=True)
    wait_until(lambda: workbench.run(f"ss -Hltn sport = {VITE}"))

    person("hotReload", port=VITE)
    assert b"Open all day" in workbench.read("shop/main.js")
    assert workbench.read("where").split() == [b"/opt/workbench/bin/node", b"/opt/workbench"]


def test_jupyterlab_runs_a_pandas_cell(workbench, person):
    workbench.write("sales.csv", "region,amount\nnorth,1200\nsouth,40\nnorth,34\n")
    person("pandasCell")
    wait_until(lambda: b"<td>1234</td>" in workbench.read("totals.ipynb"))


def test_a_server_starts_when_it_is_reached_and_again_after_it_dies(workbench):
    lab = Port(workbench, JUPYTERLAB)
    assert workbench.run(f"ss -Hltn sport = {JUPYTERLAB} or sport = {EDITOR}") == ""
    first = lab.get("api/status").json()["started"]
    assert lab.get("api/status").json()["started"] == first
    workbench.run("pid=$(pgrep -x jupyter-lab) && kill -9 $pid && tail --pid $pid -f /dev/null")
    assert lab.get("api/status").json()["started"] > first


def test_no_server_starts_under_a_policy_without_the_shell(new_session):
    session = new_session(image="workbench", policy={"shell": False, "ports": "allow"})
    assert "nothing in the guest listens" in Port(session, JUPYTERLAB).get().text
