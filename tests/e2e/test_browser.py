"""Chromium behaves as it does on a desktop. No CDP client is attached: pages report to their site."""

import pytest
from harness.server import wait_until

PICKERS = """<title>Pickers</title><style>input { display: block; height: 150px }</style>
<input type=file><input type=file multiple><input type=file webkitdirectory><script>
const report = value => fetch("/report", {method: "POST", body: JSON.stringify(value)});
for (const input of document.querySelectorAll("input")) {
    input.oncancel = () => report("cancelled");
    input.onchange = async () => report(Object.fromEntries(await Promise.all([...input.files].map(
        async file => [file.webkitRelativePath || file.name, await file.text().catch(String)]))));
}
</script>"""
ONE, SEVERAL, FOLDER = 105, 255, 405  # how far down the screen each picker is
HOME, FIRST_ROW, SECOND_ROW = {"x": 296, "y": 240}, {"x": 450, "y": 265}, {"x": 450, "y": 290}


def focused_title(session):
    return next((each["title"] for each in session.call("windows")["items"] if each["focused"]), "")


@pytest.fixture(scope="module")
def files(session):
    session.write("papers/a.txt", b"first")
    session.write("papers/grüß 日本.txt", b"second")
    session.run("printf home >note.txt; printf desk >Desktop/d.txt; printf temporary >/tmp/t.txt;"
                "printf mine >private.txt; chmod 600 private.txt;"
                "ln -s /home/browser/profile to-profile; ln -s /var/spool/deskbox to-spool;"
                "ln -s /proc/self to-proc; ln -s papers/a.txt to-paper.txt")


@pytest.fixture
def pick(session, sites, files):
    """Opens a picker's dialog, and gives a function that waits for what the page gets."""
    site = sites.add("pickers.test", {"/": PICKERS, "/report": ""})

    def open_dialog(y):
        session.call("navigate", url=site.url())
        session.call("click", x=40, y=y)
        wait_until(lambda: focused_title(session).startswith(("Open File", "Select Folder")))
        session.call("wait", until="settled")
        return lambda: site.wait_for("/report").json
    return open_dialog


@pytest.mark.parametrize("picker, keys, path, got", [
    (ONE, None, "/home/user/papers/grüß 日本.txt", {"grüß 日本.txt": "second"}),
    (ONE, None, "~/note.txt", {"note.txt": "home"}),
    (ONE, "ctrl+l", "~/Desktop/d.txt", {"d.txt": "desk"}),
    (SEVERAL, None, "/tmp/t.txt", {"t.txt": "temporary"})])
def test_a_typed_path_and_enter_choose_the_file(session, pick, picker, keys, path, got):
    chosen = pick(picker)
    if keys:
        session.call("key", keys=keys)
    session.call("type", text=f"{path}\n")
    assert chosen() == got


def test_enter_opens_a_folder_and_chooses_what_is_selected(session, pick):
    chosen = pick(SEVERAL)
    session.call("type", text="~/papers\n", observe=True)
    session.call("click", **FIRST_ROW, observe=True)
    session.call("key", keys="shift+Down", observe=True)
    session.call("key", keys="Return")
    assert chosen() == {"a.txt": "first", "grüß 日本.txt": "second"}


def test_home_is_the_agents_and_a_double_click_chooses(session, pick):
    chosen = pick(ONE)
    session.call("click", **HOME, observe=True)
    session.call("click", **FIRST_ROW, count=2, observe=True)  # Desktop
    session.call("click", **FIRST_ROW, count=2)
    assert chosen() == {"d.txt": "desk"}


def test_a_typed_folder_is_uploaded(session, pick):
    chosen = pick(FOLDER)
    session.call("type", text="~/papers\n")
    wait_until(lambda: focused_title(session).startswith("Pickers"))

    def confirm():
        """Chromium's question ignores a click that comes as soon as it appears."""
        session.call("click", x=802, y=217, observe=True)
        return session.screenshot().getpixel((100, 700)) == (255, 255, 255)

    wait_until(lambda: session.screenshot().getpixel((100, 700)) != (255, 255, 255))
    wait_until(confirm)
    assert chosen() == {"papers/a.txt": "first", "papers/grüß 日本.txt": "second"}


@pytest.mark.parametrize("picker", [ONE, FOLDER])
def test_enter_alone_gives_a_page_nothing(session, pick, picker):
    chosen = pick(ONE)
    session.call("type", text="~/papers/a.txt\n")  # the next dialog opens among files
    assert chosen()
    pick(picker)
    for keys in "Return", "space", "shift+Return", "KP_Enter", "Return":
        session.call("key", keys=keys, observe=True)
    assert not focused_title(session).startswith("Pickers")
    session.call("key", keys="Escape")
    wait_until(lambda: focused_title(session).startswith("Pickers"))


@pytest.mark.parametrize("path", ["~/missing.txt", "~/private.txt", "/proc/self/environ",
                                  "/home/browser/profile/Default/Preferences",
                                  "~/to-profile/Default/Preferences"])
def test_the_dialog_says_why_a_file_cannot_be_had(session, pick, path):
    def has_red_text():
        foot = session.screenshot().crop((240, 500, 800, 575))
        return any(red > 170 and green < 70 for red, green, _ in foot.getdata())

    chosen = pick(ONE)
    assert not has_red_text()
    session.call("type", text=f"{path}\n")
    wait_until(has_red_text)
    session.call("key", keys="ctrl+a")
    session.call("type", text="~/note.txt\n")
    assert chosen() == {"note.txt": "home"}
