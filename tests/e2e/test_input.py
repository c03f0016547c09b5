"""Keys, buttons and the wheel, as a real page receives them."""

import pytest
from harness.probe import focused, program
from harness.server import refused, wait_until


def test_the_pointer_goes_to_the_pixel(page):
    page.call("move", x=701, y=333)
    page.expect("pointer", [701, 333])
    assert page.call("cursor") == {"x": 701, "y": 333}


def test_all_five_buttons(page):
    page.call("move", **page.at("pad"))
    for button in ("left", "middle", "right", "back", "forward"):
        page.call("click", button=button)
    page.expect_events("mouseup", ["0", "1", "2", "3", "4"])


def test_a_double_click_selects_a_word_and_a_triple_click_the_line(page):
    page.evaluate("area.value = ('one '.repeat(7) + '\\n').repeat(20)")
    selected = "area.value.slice(area.selectionStart, area.selectionEnd).trim()"
    at = page.at("area")
    page.call("click", x=at["x"] - 128, y=at["y"], count=2)
    page.expect(selected, "one")
    page.call("click", **at, count=3)
    page.expect(selected, "one one one one one one one")


def test_modifiers_last_for_one_action(page):
    page.call("click", **page.at("pad"), modifiers=["ctrl", "SHIFT"])
    page.call("scroll", dy=1, modifiers="shift")
    page.call("click")
    page.expect_events("mouseup", ["ctrl+shift+0", "0"])
    page.expect_events("wheel", ["shift+0"])


def test_scrolling_in_four_directions(page):
    page.call("scroll", **page.at("pane"), dy=5)
    page.expect("[pane.scrollLeft, pane.scrollTop]", [0, 600])
    page.call("scroll", dx=3)
    page.expect("[pane.scrollLeft, pane.scrollTop]", [360, 600])
    page.call("scroll", dx=-1, dy=-2)
    page.expect("[pane.scrollLeft, pane.scrollTop]", [240, 360])


def drag_at_once(page):
    page.call("drag", path=[page.pair("source"), page.pair("target")])


def drag_after_a_click(page):
    page.call("click", **page.at("source"))
    page.call("drag", path=[page.pair("target")])


def drag_in_three_calls(page):
    page.call("mouse_down", **page.at("source"))
    page.call("move", **page.at("target"))
    page.call("mouse_up")


@pytest.mark.parametrize("drag", [drag_at_once, drag_after_a_click, drag_in_three_calls])
def test_html_drag_and_drop(page, drag):
    drag(page)
    page.expect("dropped", "parcel")


def test_a_drag_moves_a_window(session):
    with program(session, "mousepad") as window:
        x, y, width, height = window["rect"]
        session.call("drag", path=[[x + 150, y - 12], [x + 190, y + 18]])
        wait_until(lambda: focused(session)["rect"] == [x + 40, y + 30, width, height])


def test_keys_in_every_spelling(page):
    page.call("click", **page.at("area"))
    names = {"ENTER": "Enter", "Return": "Enter", "esc": "Escape", "Page_Down": "PageDown",
             "PAGEUP": "PageUp", "ARROWLEFT": "ArrowLeft", "BackSpace": "Backspace", "f2": "F2",
             "semicolon": ";", "equals": "=", "multiply": "*", "SPACE": " ", "é": "é", "/": "/"}
    for name in names:
        page.call("key", keys=name)
    page.call("key", keys="CTRL+A ?")
    page.call("key", keys="x", repeat=3)
    page.expect_events("keydown", [*names.values(), "ctrl+Control", "ctrl+a", "shift+Shift",
                                   "shift+?", "x", "x", "x"])
    page.expect("area.value", "?xxx")


def test_bad_input_is_named_and_nothing_is_pressed(page):
    page.call("click", **page.at("area"))
    for method, params, named in [
        ("key", {"keys": "a ctrl+banana"}, "banana"),
        ("key_down", {"keys": "shift+38"}, "38"),
        ("click", {"modifiers": ["hyperdrive"]}, "hyperdrive"),
        ("click", {"x": 1280, "y": 5}, "1280"),
        ("drag", {"path": [[5, 5], [5, -1]]}, "-1"),
        ("type", {"text": "ab\x1b"}, "U+001B"),
    ]:
        with refused("bad_request", named):
            page.call(method, **params)
    page.call("key", keys="z")
    page.expect_events("keydown", ["z"])
    page.expect_events("mousedown", ["0"])


def test_held_keys_last_between_calls(page):
    page.call("click", **page.at("area"))
    page.call("key_down", keys="shift")
    page.call("key", keys="a")
    page.call("type", text="b")
    page.call("key", keys="? c")
    page.call("key_up", keys="shift")
    page.call("key", keys="d")
    page.expect("area.value", "Ab?Cd")


def test_what_a_client_held_is_released_when_it_dies(page):
    with page.session.control() as control:
        control.call("mouse_down", **page.at("pad"))
        control.call("key_down", keys="ctrl")
        page.expect_events("keydown", ["ctrl+Control"])
        page.expect_events("mouseup", [])
    page.expect_events("keyup", ["Control"])
    page.expect_events("mouseup", ["ctrl+0"])


def test_cancelling_ends_a_hold(page):
    with page.session.control() as control:
        hold = control.send("key", keys="shift", hold_ms=200_000)
        page.expect_events("keydown", ["shift+Shift"])
        page.expect_events("keyup", [])
        control.call("cancel", id=hold)
        page.expect_events("keyup", ["Shift"])
