"""The clipboard, the list of windows and the accessibility tree."""

from harness.probe import expect, focused, program
from harness.server import refused, wait_until

TEXT = "Grüße, 世界 👋🏽\nsecond line"


def centre(item):
    x, y, width, height = item["rect"]
    return {"x": x + width // 2, "y": y + height // 2}


def find(session, **fields):
    return wait_until(lambda: next((item for item in session.call("accessibility")["items"]
                                    if fields.items() <= item.items()), None))


def test_the_clipboard_goes_into_a_page_and_comes_back(page):
    page.call("clipboard_set", text=TEXT)
    assert page.call("clipboard_get")["text"] == TEXT
    page.call("click", **page.at("area"))
    page.call("key", keys="ctrl+v")
    page.expect("area.value", TEXT)
    page.call("key", keys="x ctrl+a ctrl+c")
    assert page.call("clipboard_get")["text"] == TEXT + "x"


def test_a_large_clipboard_and_one_over_the_limit(page):
    text = "0123456789" * 100_000
    page.call("clipboard_set", text=text)
    page.call("click", **page.at("password"))
    page.call("key", keys="ctrl+v")
    page.expect("pasted == '0123456789'.repeat(100000)", True)

    def copy(expression):
        page.evaluate("area.oncopy = event => {"
                      f"event.clipboardData.setData('text/plain', {expression}); return false; }}")
        page.call("click", **page.at("area"))
        page.call("key", keys="ctrl+c")
        return page.call("clipboard_get")["text"]

    assert copy("'é'.repeat(512 * 1024)") == "é" * 512 * 1024
    with refused("too_large", "1024 KiB"):
        copy("'é'.repeat(512 * 1024) + 'x'")


def test_windows_follow_the_focus_and_the_stack(page):
    def classes():
        return [item["class"].lower() for item in page.call("windows")["items"]][:2]

    page.session.write("/home/user/naïve 文.txt", b"")
    with program(page.session, "mousepad", "/home/user/naïve 文.txt") as editor:
        assert classes() == ["mousepad", "chromium"]
        wait_until(lambda: "naïve 文.txt" in focused(page.session)["title"])
        assert page.at("area")["x"] < editor["rect"][0]

        # The keys must not overtake the click that moves the focus.
        page.call("batch", calls=[{"method": "click", "params": page.at("area")},
                                  {"method": "type", "params": {"text": "here"}}])
        page.expect("area.value", "here")
        assert classes() == ["chromium", "mousepad"]
        assert focused(page.session)["title"].startswith("Probe")


def test_a_programs_widgets_can_be_read_and_clicked(session):
    with program(session, "mousepad"):
        session.call("type", text=TEXT)
        assert find(session, role="text", value=TEXT)["focused"]
        assert "Select All" not in [item["name"] for item in session.call("accessibility")["items"]]

        session.call("click", **centre(find(session, role="menu", name="Edit")))
        session.call("click", **centre(find(session, name="Select All")), observe=True)
        session.call("key", keys="ctrl+c")
        assert session.call("clipboard_get")["text"] == TEXT


def test_a_pages_widgets_can_be_read_and_clicked(page):
    page.evaluate("go.onclick = () => go.textContent = 'Sent'")
    page.call("click", **centre(find(page.session, role="button", name="Send it")))
    expect(lambda: page.evaluate("go.textContent"), "Sent")
