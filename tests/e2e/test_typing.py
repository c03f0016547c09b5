"""Typed text arrives exactly: any Unicode, in every kind of program, on a busy machine."""

import contextlib
import random
import struct

import pytest
from harness.probe import Page, expect, program
from harness.server import refused, wait_until

BLOCKS = [
    (0x20, 0x7E), (0xA0, 0x24F), (0x300, 0x3FF), (0x400, 0x4FF), (0x5D0, 0x6FF), (0x900, 0x97F),
    (0xE01, 0xE5B), (0x2000, 0x22FF), (0x3041, 0x30FF), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3),
    (0xFE00, 0xFFEE), (0x1D400, 0x1D7FF), (0x1F300, 0x1F64F), (0x20000, 0x206FF),
]
# The space keeps combining marks off the flag: Chromium would put its caret between the two.
PIECES = [
    "\n", "ÀÉÎÕÜ", "ẞİıſ", "👩‍👩‍👧‍👦", "🏳️‍🌈", "🇯🇵 ", "👍🏽", "1️⃣",
    "aaa", "ééé", "<(|)>", "＠ﺍޮ",
]


def random_texts(seed, count):
    """Of up to about 60 characters, which is three times the number of spare keys."""
    generator = random.Random(seed)

    def piece():
        if generator.random() < 0.1:
            return generator.choice(PIECES)
        return chr(generator.randint(*generator.choice(BLOCKS)))

    return ["".join(piece() for _ in range(generator.randint(1, 45))) for _ in range(count)]


@contextlib.contextmanager
def busy(session):
    """Keeps every core of the guest busy."""
    process = session.call("exec", background=True, timeout_ms=600_000, command=(
        "for core in $(seq $(nproc)); do while :; do :; done & done; wait"))["process"]
    try:
        yield
        assert session.call("process", process=process)["running"]
    finally:
        session.call("process", process=process, action="kill")


def check_text_area(page, texts):
    page.call("click", **page.at("area"))
    for text in texts:
        page.call("type", text=text)
        page.expect("area.value", text)
        page.evaluate("area.value = ''")


def test_random_text_in_chromium(page):
    page.call("clipboard_set", text="untouched")
    check_text_area(page, random_texts(1, 10))
    assert page.call("clipboard_get")["text"] == "untouched"


@pytest.mark.slow
def test_random_text_in_chromium_with_every_core_busy(page):
    with busy(page.session):
        check_text_area(page, random_texts(1, 200))


def test_far_more_characters_than_spare_keys(page):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 400)))
    check_text_area(page, [text])
    page.expect_events("keydown", list(text))


def test_tab_moves_on_to_a_password_field(page):
    text = "＠Éж😀＠"
    page.call("click", **page.at("area"))
    page.call("type", text=f"{text}\r\n\t{text}")
    page.expect("[area.value, password.value]", [text + "\n", text])


def test_caps_lock_does_not_change_the_text_and_stays_on(page):
    page.call("click", **page.at("area"))
    page.call("key", keys="CapsLock")
    page.call("type", text="aBéЖ")
    page.call("key", keys="c CapsLock d")
    page.expect("area.value", "aBéЖCd")


def test_random_text_in_the_editor(session):
    text = "\n".join(random_texts(2, 20)) + "\U000207AE"
    session.write("/home/user/typed.txt", b"")
    with program(session, "mousepad", "/home/user/typed.txt"), busy(session):
        session.call("type", text=text)
        session.call("key", keys="ctrl+s")
        expect(lambda: session.read("/home/user/typed.txt").decode(), text)


def test_random_text_in_the_terminal(session):
    text = "\n".join(random_texts(3, 20)) + "\t"
    reader = "stty -icanon; exec cat > /tmp/typed"
    with program(session, "xfce4-terminal", "--disable-server", "-x", "sh", "-c", reader):
        wait_until(lambda: session.call("exec", command="test -e /tmp/typed")["exit_code"] == 0)
        with busy(session):
            session.call("type", text=text)
        expect(lambda: session.read("/tmp/typed").decode(errors="replace"), text)


def test_typing_waits_for_a_program_that_has_stopped(session):
    text = "".join(map(chr, range(0x430, 0x460)))
    with program(session, "mousepad"), session.control() as control:
        session.run("kill -STOP $(pidof mousepad)")
        typing = control.send("type", text=text)
        # Many times longer than the whole text takes, were it sent by the clock.
        control.call("exec", command="sleep 1")
        assert typing not in control.answers
        session.run("kill -CONT $(pidof mousepad)")
        control.result(typing)
        session.call("key", keys="ctrl+a ctrl+c")
        assert session.call("clipboard_get")["text"] == text


def test_cancelling_stops_a_long_text(session):
    text = "word " * 2000
    with program(session, "mousepad"), session.control() as control:
        typing = control.send("type", text=text)
        wait_until(lambda: session.call("exec", argv=[
            "xdotool", "getactivewindow", "getwindowname"])["stdout"].startswith("*"))
        control.call("cancel", id=typing)
        with refused("cancelled"):
            control.result(typing)
        session.call("key", keys="ctrl+a ctrl+c")
        typed = session.call("clipboard_get")["text"]
        assert typed and typed != text and text.startswith(typed)


SHIFT, ALT_GR, CAPS_LOCK = 0xFFE1, 0xFE03, 0xFFE5


def test_a_persons_own_layout(server, page):
    """The keysyms that French, German and Russian keyboards send, with their own modifiers."""
    strokes = [("&", []), ("1", [SHIFT]), ("/", [SHIFT]), ("@", [ALT_GR]), ("É", [SHIFT]),
               ("A", [CAPS_LOCK]), ("B", [SHIFT]), ("c", []), ("€", [ALT_GR]), ("ж", [])]
    keysyms = {"€": 0x20AC, "ж": 0x6D6}
    page.call("click", **page.at("area"))
    person = page.session.using(server.operator)
    person.call("takeover")
    with contextlib.closing(server.operator.socket(f"{person.path}/vnc")) as viewer:
        for reply in (b"RFB 003.008\n", b"\x01", b"\x01"):
            viewer.recv()
            viewer.send_binary(reply)
        viewer.recv()
        for character, modifiers in strokes:
            chord = [*modifiers, keysyms.get(character, ord(character))]
            for down, keys in ((1, chord), (0, chord[::-1])):
                viewer.send_binary(b"".join(struct.pack(">BBxxI", 4, down, key) for key in keys))
        try:
            expect(lambda: [item.get("value") for item in person.call("accessibility")["items"]
                            if item["role"] == "textbox"][0], "&1/@ÉABc€ж")
        finally:
            person.call("handback")


@pytest.mark.timeout(1800)
@pytest.mark.slow
def test_random_text_on_emulated(new_session, sites):
    with Page(new_session(isolation="emulated"), sites) as page:
        check_text_area(page, random_texts(4, 4))
