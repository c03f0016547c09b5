"""The workbench's `run-code`, through `exec`. tests/agents/e2b/code.mjs has E2B's SDK use it."""

import base64
import concurrent.futures
import json
import textwrap

import pytest
from harness.server import decode, wait_until

LOST = "The kernel had ended"


class Cell:
    def __init__(self, printed):
        self.messages = [json.loads(line) for line in printed.split("\n")[:-1]]
        self.stdout = "".join(each["text"] for each in self.of("stdout"))
        self.stderr = "".join(each["text"] for each in self.of("stderr"))
        self.results = self.of("result")
        self.error = next(iter(self.of("error")), None)

    def of(self, type):
        return [message for message in self.messages if message["type"] == type]

    @property
    def text(self):
        assert not self.error, self.error
        return next(result["text"] for result in self.results if result["is_main_result"])


class Context:
    def __init__(self, session, language, *options):
        self.session = session
        self.id = json.loads(self.command("--create", "--language", language, *options))["id"]

    def command(self, *arguments, **params):
        result = self.session.call("exec", argv=["run-code", *arguments], scope="group",
                                   **{"timeout_ms": 120_000} | params)
        assert result["exit_code"] == 0 or result["timed_out"], result
        return result["stdout"]

    def __call__(self, code, **params):
        return Cell(self.command("--context", self.id, stdin=textwrap.dedent(code), **params))

    def abandon(self, code):
        """Kills the call once the code, which must not end, has made the file `begun`."""
        self.session.run("rm -f begun")
        process = self.session.call("exec", argv=["run-code", "--context", self.id], stdin=code,
                                    background=True)["process"]
        wait_until(lambda: self.session.run("ls").split().count("begun"))
        self.session.call("process", process=process, action="kill")


@pytest.fixture(scope="module")
def workbench(server):
    session = server.admin.create(image="workbench")
    yield session
    server.admin.delete(session.path)


@pytest.fixture
def new_context(workbench):
    made = []
    yield lambda *arguments: made.append(Context(workbench, *arguments)) or made[-1]
    for context in made:
        context.command("--remove", context.id)


@pytest.fixture(scope="module")
def python(workbench):
    return Context(workbench, "python")


def test_output_comes_whole_and_in_order(python):
    cell = python("""
        import os, sys
        print("one", 1); os.system("echo two"); print("é", end=""); display(3)
        !echo four; echo five >&2
        os.write(1, b"\\xff\\0"); print("six", end="")
        "seven\\n"
    """)
    assert (cell.stdout, cell.stderr) == ("one 1\ntwo\néfour\n\ufffd\0six", "five\n")
    assert [(each["text"], each["is_main_result"]) for each in cell.results] == [
        ("3", False), ("seven\n", True)]
    texts = [message.get("text", "") for message in cell.messages]
    assert "".join(texts[:texts.index("3")]).endswith("é")


def test_large_output_is_not_cut(python, workbench):
    workbench.run(f"run-code --context {python.id} >large",
                  stdin="print('é' * 5_000_000, end=''); 'y' * 9_000_000")
    cell = Cell(workbench.read("large").decode())
    assert cell.stdout == "é" * 5_000_000 and cell.text == "y" * 9_000_000


@pytest.mark.parametrize("code, name, saying", [
    ("def f():\n    return 1 / 0\nf()", "ZeroDivisionError", "return 1 / 0"),
    ("1 +", "SyntaxError", "1 +"),
    ("input('Name? ')", "EOFError", "input("),
    ("import sys; sys.exit(3)", "SystemExit", "3"),
    ("exit()", "SystemExit", ""),
    ("%no_such_magic", "UsageError", "no_such_magic"),
    ("raise ExceptionGroup('many', [KeyError('inner')])", "ExceptionGroup", "inner"),
    ("import sys; sys.stdout.close(); print(1)", "ValueError", "closed file"),
])
def test_an_error_leaves_the_kernel_as_it_was(python, code, name, saying):
    python("kept = 'yes'")
    errors = python(code).of("error")
    assert [error["name"] for error in errors] == [name]
    assert saying in errors[0]["traceback"] and "\x1b" not in errors[0]["traceback"]
    assert python("print(kept)").stdout == "yes\n"


def test_formats(python):
    frame, record, svg, picture, custom = python("""
        import numpy, pandas, PIL.Image
        from IPython.display import SVG
        display(pandas.DataFrame({
            "n": [1.5, None], 7: ["a", None], "on": pandas.to_datetime(["2024-05-01", None])}))
        display({"a": [numpy.int64(1), float("inf")]})
        display(SVG('<svg xmlns="http://www.w3.org/2000/svg"/>'))
        PIL.Image.new("RGB", (3, 2), "red").show()
        display({"text/x-own": "mine"}, raw=True)
    """).results
    assert frame["data"] == {
        "n": [1.5, None], "7": ["a", None], "on": ["2024-05-01T00:00:00", None]}
    assert "<table" in frame["html"] and record["json"] == {"a": [1, None]} and "<svg" in svg["svg"]
    assert decode(base64.b64decode(picture["png"])).getcolors() == [(6, (255, 0, 0))]
    assert custom["extra"] == {"text/x-own": "mine"}

    assert "json" not in python("[object()]").results[0]
    huge = python("pandas.DataFrame(numpy.zeros((600_000, 2)))")
    assert "data" not in huge.results[0] and "more than 1,000,000 values" in huge.stderr


def test_an_image_that_is_saved_under_a_name_is_a_result(python, workbench):
    cell = python("""
        import io, matplotlib.pyplot as plt, PIL.Image
        PIL.Image.new("RGB", (3, 2), "blue").save("blue.png")
        PIL.Image.new("RGB", (1, 1)).save(io.BytesIO(), "png")
        plt.figure(figsize=(2, 1)); plt.savefig("figure.png", dpi=50); plt.close()
    """)
    blue, figure = [decode(base64.b64decode(result["png"])) for result in cell.results]
    assert blue.getcolors() == [(6, (0, 0, 255))] and figure.size == (100, 50)
    assert decode(workbench.read("figure.png")).size == (100, 50)


def test_what_models_write_for_data_work_runs(python):
    cell = python("""
        import matplotlib.pyplot as plt, pandas, plotly, scipy.stats, seaborn, sympy
        from sklearn.linear_model import LinearRegression
        pandas.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7]}).to_excel("sheet.xlsx")
        sheet = pandas.read_excel("sheet.xlsx")
        seaborn.scatterplot(sheet, x="x", y="y"); plt.title("売上 销售 판매"); plt.show()
        plt.boxplot([sheet.y], labels=["y"]); plt.show()
        round(LinearRegression().fit(sheet[["x"]], sheet.y).coef_.item())
    """)
    assert cell.text == "2" and "missing from font" not in cell.stderr
    assert [each["chart"]["type"] for each in cell.results[:2]] == ["scatter", "box_and_whisker"]


def test_cells_await_and_fork(python):
    assert python("import asyncio; asyncio.run(asyncio.sleep(0, 'run'))").text == "run"
    python("async def later(): await asyncio.sleep(0.3); open('later', 'w')\n"
           "task = asyncio.ensure_future(later()); await asyncio.sleep(0)")
    wait_until(lambda: "later" in python.session.run("ls").split())
    assert python("""
        import multiprocessing
        def square(n): return n * n
        with multiprocessing.Pool(2) as pool: squares = pool.map(square, [2, 3])
        squares
    """).text == "[4, 9]"


def test_what_pip_installs_can_be_imported_at_once(python, workbench):
    for name, text in {
        "fresh.py": "WORD = 'here'", "fresh-1.dist-info/RECORD": "",
        "fresh-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: fresh\nVersion: 1",
        "fresh-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
    }.items():
        workbench.write(f"wheel/{name}", text)
    workbench.run("cd wheel && zip -qr ../fresh-1-py3-none-any.whl .")
    assert python("import fresh").error["name"] == "ModuleNotFoundError"
    assert python("%pip install --no-index fresh-1*.whl\nimport fresh; fresh.WORD").text == "here"


def chart(python, code):
    cell = python("import datetime, pandas, matplotlib.pyplot as plt\n"
                  f"{textwrap.dedent(code)}\nplt.show()")
    assert not cell.error and not cell.stderr and len(cell.results) == 1, cell.messages
    assert cell.results[0]["png"]
    return cell.results[0]["chart"]


def test_line_and_scatter_charts(python):
    line = chart(python, """
        plt.plot([1, 2], [10, float("nan")], label="a"); plt.errorbar([1], [5], 1, capsize=2)
        plt.axhline(3); plt.yscale("log"); plt.xlabel("Time (s)"); plt.title("T")
    """)
    assert line["elements"] == [{"label": "a", "points": [[1, 10], [2, None]]},
                                {"label": "Line 1", "points": [[1, 5]]}]
    assert [line[key] for key in "type title x_label x_unit y_label y_scale".split()] == [
        "line", "T", "Time (s)", "s", None, "log"]
    assert len(line["x_ticks"]) == len(line["x_tick_labels"]) > 0

    scatter = chart(
        python, "plt.scatter([datetime.date(2024, 5, 1)], ['cat'], c=[1]); plt.colorbar()")
    assert [scatter[key] for key in ("type", "x_scale", "y_scale", "y_ticks")] == [
        "scatter", "datetime", "categorical", ["cat"]]
    assert scatter["elements"][0]["points"] == [["2024-05-01T00:00:00", "cat"]]

    months = chart(
        python, "pandas.Series([4, 5], pandas.date_range('2024-01', periods=2, freq='MS')).plot()")
    assert months["elements"][0]["points"] == [
        ["2024-01-01T00:00:00", 4], ["2024-02-01T00:00:00", 5]]
    spans = chart(python, "pandas.Series([4, 5, 6], pandas.to_timedelta([1, 2, 3], 's')).plot()")
    assert spans["x_scale"] == "linear"


@pytest.mark.parametrize("code, bars", [
    ("plt.bar(['a', 'b'], [3, -1], label='g')", [("a", "g", 3), ("b", "g", -1)]),
    ("plt.barh(['a', 'b'], [3, 1], left=5)", [("a", "Group 0", 3), ("b", "Group 0", 1)]),
    ("plt.bar([2020, 2022], [3, 1])", [("2020", "Group 0", 3), ("2022", "Group 0", 1)]),
    ("pandas.DataFrame({'g': [1, 2], 'h': [3, 4]}, ['a', 'b']).plot.bar()",
     [("a", "g", 1), ("b", "g", 2), ("a", "h", 3), ("b", "h", 4)]),
    ("plt.bar([-2, 8], [1, 2], 4); plt.bar([2, 12], [3, 4], 4); plt.xticks([0, 10], ['a', 'b'])",
     [("a", "Group 0", 1), ("b", "Group 0", 2), ("a", "Group 1", 3), ("b", "Group 1", 4)]),
    ("plt.bar(['a'], [3], yerr=1, capsize=3); plt.plot([0, 0], [2, 4])", [("a", "Group 0", 3)]),
    ("plt.hist([0, 1, 4], 2, label='n')", [("1", "n", 2), ("3", "n", 1)]),
])
def test_bar_charts(python, code, bars):
    found = chart(python, code)
    assert found["type"] == "bar"
    assert [(bar["label"], bar["group"], bar["value"]) for bar in found["elements"]] == bars


@pytest.mark.parametrize("options", [
    "", "patch_artist=True, showmeans=True", "notch=True, showcaps=False",
    "orientation='horizontal', meanline=True, showmeans=True"])
def test_box_charts(python, options):
    found = chart(python, f"plt.boxplot([[1, 2, 3, 4, 50], [7]], tick_labels='ab', {options})")
    assert found["type"] == "box_and_whisker"
    assert [list(box.values()) for box in found["elements"]] == [
        ["a", 1, 2, 3, 4, 4, [50]], ["b", 7, 7, 7, 7, 7, []]]


def test_a_figure_of_several_charts(python):
    found = chart(python, """
        figure, (pie, picture, square, mixed) = plt.subplots(1, 4); figure.suptitle("All")
        pie.pie([1, 3], labels=["a", "b"], shadow=True); picture.imshow([[1]])
        square.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0]); mixed.bar([0, 1], 1); mixed.plot([2, 3])
    """)
    assert (found["type"], found["title"]) == ("superchart", "All")
    assert [each["type"] for each in found["elements"]] == ["pie", "unknown", "line", "unknown"]
    assert found["elements"][0]["elements"] == [
        {"label": "a", "angle": 90, "radius": 1}, {"label": "b", "angle": 270, "radius": 1}]


SET_AND_SHOW = {
    "python": ("import os; os.environ['OWN'] = 'own'; kept = 'kept'",
               "print(kept, os.environ['OWN'], os.environ.get('GIVEN', 'unset'), os.getcwd())"),
    "javascript": ("process.env.OWN = 'own'; const kept = 'kept'",
                   "const {OWN, GIVEN = 'unset'} = process.env;"
                   "console.log(kept, OWN, GIVEN, process.cwd())"),
    "bash": ("export OWN=own; declare kept=kept", 'echo "$kept $OWN ${GIVEN-unset} $PWD"'),
}


@pytest.mark.parametrize("language", SET_AND_SHOW)
def test_a_calls_environment_is_for_its_cell_alone(new_context, language):
    context = new_context(language, "--cwd", "new/folder")
    set_up, show = SET_AND_SHOW[language]
    context(set_up)
    given = context(show, env={"GIVEN": "a='b'\n", "PWD": "/"})
    assert given.stdout == "kept own a='b'\n /home/user/new/folder\n"
    assert context(show).stdout == "kept own unset /home/user/new/folder\n"
    context.command("--restart", context.id)
    fresh = context(show)
    assert "kept" not in fresh.stdout and LOST not in fresh.stderr


@pytest.mark.parametrize("language, endless", [
    ("python", "open('begun', 'w')\nwhile True: print('noise')"),
    ("python", "import asyncio; open('begun', 'w'); await asyncio.sleep(600)"),
    ("python", "!touch begun; sleep 600"),
    ("javascript", "require('fs').writeFileSync('begun', ''); for (;;);"),
    ("javascript", "require('fs').writeFileSync('begun', ''); await new Promise(() => {})"),
    ("bash", "f() { touch begun; sleep 600; }; f; f"),
    ("bash", "touch begun; while :; do :; done"),
])
def test_a_cell_is_interrupted_when_its_call_ends(new_context, workbench, language, endless):
    context = new_context(language)
    set_up, show = SET_AND_SHOW[language]
    context(set_up)
    context.abandon(endless)
    assert context(show).stdout == "kept own unset /home/user\n"
    assert workbench.run("pgrep -fx 'sleep 600' || true") == ""


def test_an_interrupt_spares_what_earlier_cells_started(python):
    python("import subprocess, time; server = subprocess.Popen(['sleep', '500']); time.sleep(0.02)")
    python.abandon("open('begun', 'w'); time.sleep(600)")
    assert python("server.poll() is None").text == "True"


def test_a_kernel_outlives_the_timeout_of_the_call_that_started_it(python):
    first = python.command(stdin="first = 1; import time; time.sleep(600)", timeout_ms=10_000)
    assert not Cell(first).of("end_of_execution")
    assert Cell(python.command(stdin="first")).text == "1"


def test_a_kernel_that_does_not_obey_is_replaced(new_context):
    context = new_context("python")
    context.abandon("import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
                    "open('begun', 'w'); time.sleep(600)")
    cell = context("1 + 1")
    assert cell.text == "2" and LOST in cell.stderr


@pytest.mark.parametrize("code, saying", [
    ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
    ("import os; os._exit(7)", "status 7"),
    ("import os, time; os.kill(os.getppid(), 9); time.sleep(600)", "killed"),
    ("blocks = [b'x' * (1 << 27) for _ in range(48)]", "memory"),
])
def test_a_kernel_that_dies_is_reported_and_replaced(new_context, code, saying):
    context = new_context("python")
    last = context(f"print('last words')\n{code}")
    assert last.error["name"] == "KernelDied" and saying in last.error["value"]
    cell = context("1 + 1")
    assert cell.text == "2" and LOST in cell.stderr
    assert context("1").stderr == ""


def test_cells_take_turns_in_one_context_and_not_in_two(new_context, workbench):
    one, other = new_context("python"), new_context("bash")
    one("import time; count = 0")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        counts = pool.map(one, ["seen = count; time.sleep(0.1); count = seen + 1; count"] * 4)
        assert sorted(cell.text for cell in counts) == ["1", "2", "3", "4"]
        workbench.run("mkfifo meeting")
        reader = pool.submit(one, "open('meeting').read()")
        other("printf hello >meeting")
        assert reader.result().text == "hello"


def test_a_restart_ends_the_running_cell(new_context, workbench):
    context = new_context("bash")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(context, "sleep 601")
        wait_until(lambda: workbench.run("pgrep -fx 'sleep 601' || true"))
        context.command("--restart", context.id)
        assert running.result().error["name"] == "ContextRestarting"
    assert workbench.run("pgrep -fx 'sleep 601' || true") == ""


def test_bash(new_context):
    bash = new_context("bash")
    failed = bash("kept=yes; set -e; echo out; echo err >&2; (exit 4); echo never")
    assert (failed.stdout, failed.stderr, failed.error["value"]) == ("out\n", "err\n", "4")
    assert bash('echo "$(').error and bash("read line").error["value"] == "1"
    assert bash("false; echo $kept!").stdout == "yes!\n"
    assert bash("set -u; sleep 0 & wait").stderr == "" and bash("echo $nothing").error
    assert not bash("exit").error and LOST in bash(":").stderr


def test_javascript_and_typescript(new_context, workbench):
    node = new_context("js")
    workbench.write("node_modules/own/index.js", "exports.word = 'own'")
    cell = node("""
        import path, {basename as base} from "node:path"; import * as own from "own"
        const text = `
        import x from "nowhere"`; // import y from "nowhere"
        const value = await Promise.resolve({a: [base("/b/c"), path.sep, own.word, text]});
        value
    """)
    assert not cell.error
    assert cell.results[0]["json"] == {"a": ["c", "/", "own", '\nimport x from "nowhere"']}
    assert node("(await import('os')).EOL + 'import(1)'").text == "\nimport(1)"
    assert node("const value = 2n; value * 2n").text == "4n"
    assert len(node("console.log('x'.repeat(500_000))").stdout) == 500_001
    error = node("\nnull.x").error
    assert error["name"] == "TypeError" and error["traceback"].endswith("cell:2:6")
    assert node("1 +").error["name"] == "SyntaxError" and node("throw 5").error["value"] == "5"

    typed = new_context("ts")
    typed("enum Size { Big = 7 }; const twice = (n: number): number => 2 * n")
    assert typed("import os from 'os'; await twice(Size.Big) + os.EOL").text == "14\n"


@pytest.mark.parametrize("arguments, status, saying", [
    (["--language", "r"], 2, "no kernel for 'r'"),
    (["--create", "--cwd", "/etc/passwd/x"], 2, "cannot enter"),
    (["--context", "0" * 32], 3, "no context"),
    (["--remove", ".."], 3, "no context"),
    (["--restart", ""], 3, "no context"),
])
def test_refusals(workbench, arguments, status, saying):
    result = workbench.call("exec", argv=["run-code", *arguments])
    assert (result["exit_code"], result["stdout"]) == (status, "") and saying in result["stderr"]
