"""`accessibility` on web pages. No CDP client is attached, except to ask Chromium's own opinion."""

import base64
import html
import concurrent.futures
import itertools
import re
import subprocess
import zlib

import pytest
from harness.cdp import showing
from harness.server import ROOT, wait_until
from harness.sites import Response
from PIL import ImageChops

# Every page tells its site what was pressed or chosen, by the nearest `data-name` or by the value.
REPORTER = """<!doctype html><meta charset=utf-8><script>
  const tell = (name) => fetch("/told?name=" + encodeURIComponent(name));
  addEventListener("pointerdown", (event) => {
    const named = event.composedPath().find((node) => node.dataset?.name);
    if (named) tell(named.dataset.name);
  }, true);
  addEventListener("change", (event) => tell(event.target.value));
</script>"""
STATES = {"focused", "disabled", "checked", "selected", "expanded", "pressed", "required",
          "readonly", "invalid"}


def button(name, style=""):
    """So small that a rectangle which is a little off misses it."""
    return (f"<button data-name={name} aria-label={name} "
            f"style='width: 10px; height: 10px; padding: 0; border: 0; {style}'></button>")


def at(x, y, width=None, height=None):
    size = f"width: {width}px; height: {height}px;" if width else ""
    return f"position: absolute; left: {x}px; top: {y}px; {size}"


class Browser:
    def __init__(self, session, sites):
        self.session = session
        self.site = sites.add("page.test", {"/told": ""})
        self.other = sites.add("frame.test", {"/told": ""})
        self.numbers = itertools.count()

    def publish(self, body, foreign=False):
        site, path = self.other if foreign else self.site, f"/{next(self.numbers)}"
        site.pages[path] = REPORTER + body if isinstance(body, str) else body
        return site.url(path)

    def frame(self, body, style="", foreign=False):
        return f"<iframe src={self.publish(body, foreign)} style='{style}'></iframe>"

    def open(self, body):
        self.session.call("navigate", url=self.publish(body), observe=True)

    def items(self):
        answer = self.session.call("accessibility")
        assert not answer["truncated"]
        return answer["items"]

    def names(self, role=None):
        return [item["name"] for item in self.items() if role in (None, item["role"])]

    def find(self, name):
        [item] = [item for item in self.items() if item["name"] == name]
        return item

    def click(self, name):
        x, y, width, height = self.find(name)["rect"]
        self.session.call("click", x=x + width // 2, y=y + height // 2, observe=True)

    def told(self):
        return [request.query["name"]
                for request in self.site.received("/told") + self.other.received("/told")]

    def assert_hits(self, *names):
        for name in names:
            before = self.told().count(name)
            self.click(name)
            wait_until(lambda: self.told().count(name) > before, timeout=10)


@pytest.fixture
def browser(session, sites):
    return Browser(session, sites)


@pytest.fixture
def zoom(browser):
    """Takes the number of steps, which is negative to zoom out."""
    def change(steps):
        for _ in range(abs(steps)):
            browser.session.call("key", keys="ctrl+equal" if steps > 0 else "ctrl+minus",
                                 observe=True)
    yield change
    browser.session.call("key", keys="ctrl+0", observe=True)


# Frames and clipping

@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("style", [
    "transform: scale(.6)",
    "rotate: 35deg; translate: 90px 70px",
    "border: 17px solid; padding: 9px 31px; transform: scale(-1, 1.2)",
    "zoom: 1.5; border: 6px solid",
    "transform: perspective(500px) rotateY(35deg)",
])
def test_frames_within_frames_are_hit_however_they_are_drawn(browser, style, foreign):
    inner = browser.frame(button("inner", at(90, 40)), at(20, 60, 150, 90) + "scale: .9", foreign)
    back = browser.frame(button("back", at(60, 30)), at(200, 60, 120, 90) + "zoom: .9")
    browser.open(browser.frame(button("outer", at(300, 20)) + inner + back,
                               at(150, 90, 360, 220) + style, foreign))
    browser.assert_hits("outer", "inner", "back")


@pytest.mark.parametrize("steps", [3, -2])
def test_the_browsers_zoom_moves_nothing(browser, zoom, steps):
    browser.open(button("top", at(600, 300)) + f"<div style='zoom: 1.3'>{button('zoomed')}</div>"
                 + browser.frame(button("near", at(200, 90)))
                 + browser.frame(button("far", at(200, 90)), "scale: .8", foreign=True))
    zoom(steps)
    browser.assert_hits("top", "zoomed", "near", "far")


def test_a_popup_window_is_read_where_it_is(browser):
    popup = browser.publish(button("inside", at(250, 150))
                            + "<button onclick='window.close()'>Close</button>")
    browser.open(f"""<button onclick="window.open('{popup}', '',
        'noopener,left=300,top=150,width=400,height=300')">Open</button>""")
    browser.click("Open")
    wait_until(lambda: "inside" in browser.names())
    browser.assert_hits("inside")
    browser.click("Close")
    wait_until(lambda: "Open" in browser.names())


def test_scrollers_clip_what_they_hold(browser):
    browser.open(f"""
        <div style="{at(50, 50, 200, 100)} overflow: auto; border: 5px solid">
          {button("half", at(0, 80, 60, 300))}{button("below", at(80, 200))}
          {button("escaped", "position: fixed; left: 400px; top: 50px")}
          {browser.frame(button("gone", at(0, 100)), at(100, 60, 60, 200))}</div>
        <div style="height: 0; overflow: hidden">Folded {button("loose", at(500, 50))}</div>
        <span style="{at(0, 0, 1, 1)} overflow: hidden">For screen readers</span>
        <details><summary>More</summary>Shut {button("shut")}</details>""")
    assert browser.names() == ["half", "escaped", "loose", "More"]
    assert browser.find("half")["rect"][2:] == [60, 20]
    browser.assert_hits("half", "escaped", "loose")


def test_links_of_any_shape_are_hit(browser):
    browser.open("""<p style="width: 30ch; font: 16px/3 monospace">aaaaaaaaaaaaaaaaaaaaaaaa
        <a href=# data-name="two ends">two ends</a> bbbbbbbbbbbbbbbbbbbbbbbb</p>
        <a href=# data-name=floated><span style="float: right">floated</span></a>
        <a href=# data-name=boxless style="display: contents"><b>boxless</b></a>
        <svg width=99 height=99><a href=# aria-label=ring data-name=ring>
          <circle cx=50 cy=50 r=35 fill=none stroke=red stroke-width=28 /></a></svg>""")
    browser.assert_hits("two ends", "floated", "boxless", "ring")


def test_shadow_trees_are_read_even_if_closed(browser):
    browser.open(f"""<div data-name=deep><template shadowrootmode=closed>
          <x-y><template shadowrootmode=closed>{button("deep")}</template></x-y>
          <button><slot></slot></button>{browser.frame(button("framed"))}
        </template>Slotted</div>
        <div><template shadowrootmode=open>{button("open")}</template>Not slotted</div>""")
    assert browser.names() == ["deep", "Slotted", "open", "framed"]
    browser.assert_hits("deep", "open", "framed")


def test_documents_of_other_kinds_are_read(browser):
    drawing = Response("<svg xmlns='http://www.w3.org/2000/svg'><text y='20'>Drawn</text></svg>",
                       type="image/svg+xml")
    frames = Response(f"<frameset><frame src={browser.publish('Framed')}></frameset>")
    browser.open("<iframe sandbox srcdoc='<button>Sandboxed</button>'></iframe>"
                 + browser.frame(drawing) + browser.frame(frames)
                 + browser.frame(Response("Plain", type="text/plain"))
                 + "<audio controls></audio>")
    assert {"play", "Sandboxed", "Drawn", "Framed", "Plain"} <= set(browser.names())


# Lists of options

def select(count, style="", chosen=0, attributes=""):
    options = "".join(f"<option {'selected' * (n == chosen)}>Option {n}" for n in range(count))
    return f"<select aria-label=Pick style='{style}' {attributes}>{options}</select>"


def assert_edges_can_be_chosen(browser):
    """The first and last rows show any error in the list's place or in its scrolling."""
    for end in (0, -1):
        browser.click("Pick")
        options = [item for item in browser.items() if item["role"] == "option"]
        browser.assert_hits([item for item in options if "selected" not in item][end]["name"])
        assert browser.names("option") == []


@pytest.mark.parametrize("count, chosen, style", [
    (5, 2, at(100, 100)),
    (300, 150, at(100, 100)),
    (8, 3, at(100, 620)),
    (300, 150, at(100, 400) + "font-size: 22px"),
    (5, 2, at(1240, 100, 30, 20)),
    (5, 2, at(300, 100, 30, 20) + "direction: rtl"),
    (5, 2, at(100, 100) + "appearance: base-select"),
])
def test_an_open_select_lists_its_options_where_they_are_drawn(browser, count, chosen, style):
    browser.open("<style>::picker(select) { appearance: base-select }</style>"
                 + select(count, style, chosen))
    assert browser.names() == ["Pick"]
    assert_edges_can_be_chosen(browser)


def test_a_select_works_in_a_foreign_frame_of_a_zoomed_page(browser, zoom):
    browser.open(browser.frame(select(40, at(30, 30), 30), at(99, 99), foreign=True))
    zoom(3)
    assert_edges_can_be_chosen(browser)


def test_an_open_list_has_groups_and_states_and_covers_the_page(browser):
    browser.open(f"""<select aria-label=Pick style="{at(0, 0, 200, 20)}">
        <optgroup label=Fruit><option>Apple<option hidden>Unseen<option disabled>Pear</optgroup>
        <hr><optgroup label=Nuts disabled><option>Pecan</optgroup><option selected>None</select>
        {button("under", at(50, 50))}{button("beside", at(300, 50))}""")
    browser.click("Pick")
    assert [(item["role"], item["name"], *sorted(STATES & set(item) - {"focused"}))
            for item in browser.items()] == [
        ("combobox", "Pick", "expanded"), ("button", "beside"), ("group", "Fruit"),
        ("option", "Apple"), ("option", "Pear", "disabled"), ("group", "Nuts", "disabled"),
        ("option", "Pecan", "disabled"), ("option", "None", "selected")]
    browser.assert_hits("Apple")


def test_a_long_list_is_followed_as_it_scrolls(browser):
    browser.open(select(4500, at(100, 50)))
    browser.click("Pick")
    x, y, *_ = browser.find("Option 5")["rect"]
    browser.session.call("scroll", x=x + 5, y=y + 5, dy=10, observe=True)
    options = browser.names("option")
    assert "Option 5" not in options and len(options) <= 21
    browser.assert_hits(options[1])


def test_a_long_list_is_found_while_another_call_is_reading_it(browser):
    """Each new call begins at another point of the work of those before it."""
    browser.open(select(4500, at(100, 50)))
    x, y, *_ = browser.find("Pick")["rect"]
    browser.session.call("click", x=x + 5, y=y + 5, observe=True)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = []
        for _ in range(8):
            answers.append(pool.submit(browser.names, "option"))
            concurrent.futures.wait(answers, timeout=0.1)
    assert all("Option 5" in answer.result() for answer in answers)


def test_a_list_box_gives_the_options_in_view(browser):
    browser.open(select(200, chosen=100, attributes="size=5"))
    options = browser.names("option")
    assert browser.find("Option 100")["selected"] and len(options) in (5, 6)
    browser.assert_hits(next(name for name in options if name != "Option 100"))


# Roles, names and states

def test_states_are_given_when_true(browser):
    browser.open("""<button>plain</button><button disabled>disabled</button>
        <fieldset disabled><button>disabled </button></fieldset>
        <div aria-disabled=true><a href=#>disabled</a></div>
        <button style="pointer-events: none" aria-disabled=true>disabled</button>
        <b role=tab aria-selected=true>selected</b><b role=tab aria-selected=false>plain</b>
        <button aria-expanded=true aria-pressed=true>expanded pressed</button>
        <details open><summary>expanded</summary></details>
        <label><input type=radio checked>checked</label>
        <b role=switch aria-checked=true>checked</b>
        <input aria-label="focused required" required autofocus>
        <input aria-label=readonly readonly><input aria-label=invalid type=email value=x>""")
    items = browser.items()
    assert len(items) == 14
    for item in items:
        assert {key: item[key] for key in STATES & set(item)} == dict.fromkeys(
            set(item["name"].split()) - {"plain"}, True)


NAMED = """<style>.new::before { content: "New " } .icon::after { content: "x" / "Close" }</style>
    <h2>A <em>heading</em></h2><nav aria-label=Main><a href=#>Home</a> <a>No link</a>
    <a href=# title=Tip><svg width=9 height=9 aria-hidden=true></svg></a>
    <a href=#><img alt=Logo width=20 height=20 src="data:image/svg+xml,<svg/>"> Site</a>
    <a href=# title=Ignored>Issues <span>3</span><span hidden>no</span></a></nav>
    <style>.wide::before { content: attr(id); visibility: hidden }</style>
    <a href=# class=wide id=Code>Code</a>
    <button class=new>file</button><button class=icon></button>
    <button><div>Two</div><div>blocks</div></button><button>in<b>li</b>ne<br>break</button>
    <button><svg width=9 height=9><title>Search</title></svg></button>
    <button><span aria-label=Star>*</span><span aria-hidden=true>no</span></button>
    <button id=self aria-labelledby="self what">Delete</button><span id=what hidden>it all</span>
    <button style="text-transform: uppercase">loud</button>
    <label for=user>User <b>name</b></label><input id=user value=ada placeholder=No>
    <label>Password <input type=password value=abc></label>
    <label><input type=checkbox> Remind in <input value=5 size=2 title=Days> days</label>
    <input placeholder=Find type=search><input title=Title placeholder=No>
    <input type=submit><input type=reset><input type=button value=Go><input type=file>
    <label>Report <input type=file></label><input type=image alt=Send width=20 height=20>
    <input type=number value=4 aria-label=Count><input type=range value=30 aria-label=Level>
    <input type=color aria-label=Colour><input type=date value=2020-02-03 aria-label=Day>
    <input type=time aria-label=Hour><progress value=3 max=4 aria-label=Done></progress>
    <input list=l aria-label=City><datalist id=l><option>Oslo</datalist>
    <label>Size <select><option>S<option selected>M</select></label>
    <select multiple aria-label=Many><optgroup label=Group><option>One</select>
    <textarea aria-label=Body>Dear\nall</textarea>
    <fieldset><legend>Address</legend><div role=textbox contenteditable title=Street>1</div>
    </fieldset><table><caption>Prices</caption><tr><th>Item<th>Cost<tr><th>Tea<td>2</table>
    <ul role=menubar aria-label=Menu><li role=menuitem>File<li role=none><a href=#>Help</a></ul>
    <div role=tablist><div role=tab>Notebook</div></div><div role=checkbox aria-checked=mixed>All
    </div><details><summary>More</summary></details><div role=img aria-label=Chart>x</div>"""


def test_roles_names_and_values_are_those_of_chromiums_own_tree(browser, zoom):
    browser.open(NAMED)
    zoom(-2)
    ours = {(item["role"], item["name"]): item.get("value") for item in browser.items()
            if item["role"] != "text"}
    with showing(browser.session) as client:
        nodes = client.call("Accessibility.getFullAXTree")["nodes"]
    unlisted = {"StaticText", "InlineTextBox", "RootWebArea", "ListMarker", "LineBreak"}
    # Chromium gives each part of a date or a time its name twice.
    theirs = {(node["role"]["value"], re.sub(r"^(.+) \1$", r"\1", node["name"]["value"].strip())):
              node.get("value", {})
              for node in nodes if not node["ignored"] and node["role"]["value"] not in unlisted
              and node.get("name", {}).get("value")}
    # These are in the list of a select that is shut.
    assert set(ours) == set(theirs) - {("option", "S"), ("option", "M")}
    for key, value in ours.items():
        if key[0] != "checkbox":
            assert (key, value or "") == (key, str(theirs[key].get("value") or ""))


def test_odd_text_is_mended_cut_or_masked(browser):
    browser.open("""<input aria-label=Pin value=123 style="-webkit-text-security: disc">
        <b id=secret hidden><input type=password value=abc></b><button aria-labelledby=secret>
        </button><button id=odd></button><form><input name=children><input name=id></form>
        <script>odd.textContent = "a\\ud800\\0" + "é".repeat(999)</script>""")
    pin, labelled, odd, *fields = browser.items()
    assert (pin["value"], labelled["name"], len(fields)) == ("•••", "•••", 2)
    assert odd["name"] == "a\ufffd\ufffd" + "é" * 246


# What covers what

BEHIND = f"<h1>Title</h1><p>Words</p>{button('behind')}"
FULL = "position: fixed; inset: 0;"


@pytest.mark.parametrize("cover", [
    "<dialog id=d>{}</dialog><script>d.showModal()</script>",
    "<dialog id=b>{}</dialog><dialog id=a style='width: 80%'>First</dialog>"
    "<script>a.showModal(); b.showModal()</script>",
    f"<div style='{FULL} background: #0008'>{{}}</div>",
    f"<div style='{FULL} background: #0008' aria-hidden=true></div><div style='{FULL}'>{{}}</div>",
    f"<style>body::after {{ content: ''; {FULL} background: white }}</style>"
    "<div style='position: fixed; top: 0; z-index: 1'>{}</div>",
    f"<p><template shadowrootmode=closed><b style='{FULL} background: red'></b></template></p>"
    "<div style='position: fixed; top: 0'>{}</div>",
])
def test_what_an_overlay_covers_is_left_out(browser, cover):
    browser.open(BEHIND + browser.frame(BEHIND) + browser.frame(BEHIND, foreign=True)
                 + cover.replace("{}", button("front")))
    assert browser.names() == ["front"]
    browser.assert_hits("front")


def test_what_is_partly_covered_is_hit_on_the_rest(browser):
    inside = button("hidden", at(10, 10)) + button("peeping", at(50, 0, 40, 90))
    browser.open(f"""<body style="margin: 0; height: 3000px">
        <header style="position: sticky; top: 0; height: 100px; background: gold; z-index: 1">
        </header>{button("under", at(10, 540))}{button("tall", at(50, 520, 40, 100))}
        {browser.frame(inside, at(200, 530), foreign=True)}
        {button("wide", at(0, 800, 300, 40))}
        <div style="{at(100, 770, 100, 100)} background: red; border-radius: 50%"></div>
        {button("corner", at(100, 770))}<script>scrollTo(0, 500)</script>""")
    assert browser.names() == ["tall", "wide", "corner", "peeping"]
    browser.assert_hits("tall", "wide", "corner", "peeping")


def test_what_only_seems_covered_stays(browser):
    browser.open(f"""
        <style>.stretched::after {{ content: ""; position: absolute; inset: 0 }}</style>
        <div style="{FULL} background: beige; z-index: -1"></div>
        <div style="position: relative"><input id=mail>
          <label for=mail style="position: absolute; inset: 0; background: white">Mail</label></div>
        <div style="position: relative"><h3>Card</h3><p>Words</p>
          <a href=# class=stretched data-name=Go>Go</a>
          {button("raised", "position: relative")}</div>
        <div style="position: relative">Tile
          <a href=# aria-label=Whole data-name=Whole style="position: absolute; inset: 0"></a>
        </div>
        <label><input type=checkbox value=Agree style="position: absolute; left: -999px">
          Agree</label>
        <div style="{FULL} background: #0004; pointer-events: none"></div>""")
    assert browser.names() == [
        "Mail", "Mail", "Card", "Words", "Go", "raised", "Tile", "Whole", "Agree"]
    browser.assert_hits("Go", "raised", "Whole", "Agree")
    assert browser.find("Agree")["value"] == "checked"


def test_a_control_that_no_click_can_reach_is_only_text(browser):
    browser.open(f"<button>Save</button><div style='{FULL}'></div>")
    assert [(item["role"], item["name"]) for item in browser.items()] == [("text", "Save")]


# Large pages

ROWS = 12000


@pytest.mark.parametrize("start, row", [
    ("<table style='border-spacing: 0'>", "<tr style='height: 40px'><td><a href=#{0}>Row {0}</a>"),
    ("", "<a href=#{0} style='display: block; height: 40px'>Row {0}</a>\n"),
    ("<div style='display: flex; flex-direction: column-reverse'>",
     "<a href=#{0} style='height: 40px'>Row {0}</a>"),
    ("<div style='display: grid; grid-auto-rows: 40px'>",
     "<div style='display: contents'><a href=#{0}>Row {0}</a></div>"),
    ("<div style='line-height: 40px'>", "Before <a href=#{0}>Row {0}</a><br>"),
    ("<style>html, body { height: 100% }</style>",
     "<p style='margin: 0; height: 40px'><a href=#{0}>Row {0}</a>"),
])
def test_a_large_page_gives_just_the_rows_in_view(browser, start, row):
    browser.open(f"<body style='margin: 0'>{start}{''.join(map(row.format, range(ROWS)))}"
                 f"<script>onload = () => scrollTo(0, {20 * ROWS})</script>")
    links = [item for item in browser.items() if item["role"] == "link"]
    numbers = [int(link["name"].split()[1]) for link in links]
    assert numbers == list(range(numbers[0], numbers[0] + 17))
    assert ROWS // 2 in (numbers[0], numbers[-1] + 1)


def test_a_large_page_gives_what_is_drawn_far_from_its_place(browser):
    rows = [f"<p>Row {n}</p>" for n in range(ROWS)]
    rows[3000] = f"<p>{button('inline', 'position: fixed; top: 9px; right: 9px')}</p>"
    rows[5000] = f"<p class=pinned>{button('ruled')}</p>"
    rows[7000] = f"<p class=foreign>{button('probed')}</p>"
    sheet = browser.publish(Response(".foreign { position: fixed; inset: 30% }", type="text/css"),
                            foreign=True)
    browser.open(f"<link rel=stylesheet href={sheet}><style>@media screen {{"
                 f".pinned {{ position: fixed; top: 50px; right: 9px }} }}</style>{''.join(rows)}")
    assert browser.names("button") == ["inline", "ruled", "probed"]


def test_a_long_text_begins_where_the_view_does(browser):
    lines = "".join(f"line {n}\n" for n in range(5000))
    browser.open(f"<body style='margin: 0'><pre style='margin: 0; line-height: 20px'>{lines}</pre>"
                 "<script>scrollTo(0, 20 * 3000)</script>")
    assert browser.names()[0].startswith("line 3000 line 3001")


def test_too_many_items_are_cut_off(browser):
    browser.open(button("one") * 1100)
    answer = browser.session.call("accessibility")
    assert (len(answer["items"]), answer["truncated"]) == (1000, True)


def test_a_page_that_keeps_replacing_itself_is_read(browser):
    browser.session.call("navigate", url=browser.publish(
        "<p>Moving on</p><script>onload = () => setTimeout(() => location.reload(), 150)</script>"))
    answers = [browser.session.call("accessibility")["items"] for _ in range(60)]
    assert {item["name"] for items in answers for item in items} == {"Moving on"}


def test_the_page_notices_nothing(browser):
    browser.open(f"""{NAMED}<button onclick="tell(seen.join() || 'nothing')"
        style="position: fixed; top: 0; right: 0">Ask</button><script>
        const seen = [], globals = Object.keys(window).length;
        new MutationObserver(() => seen.push("mutation")).observe(
          document.body, {{ attributes: true, subtree: true }});
        for (const type of ["scroll", "selectionchange", "error", "message"])
          addEventListener(type, (event) => window.asked || seen.push(type), type !== "error");
        addEventListener("pointerdown", () => {{
          if (Object.keys(window).length !== globals) seen.push("global");
          window.asked = true;
        }});
        Element.prototype.getBoundingClientRect = () => seen.push("measured");</script>""")
    browser.click("Ask")
    assert wait_until(browser.told) == ["nothing"]


# PDF

def pdf(*pages, rotate=0):
    """Each page is lines of red text in a standard font."""
    def stream(data, members=""):
        packed = zlib.compress(data.encode("cp1252"))
        return (f"<<{members}/Filter/FlateDecode/Length {len(packed)}>>stream\n".encode()
                + packed + b"\nendstream")

    count = len(pages)
    kids = " ".join(f"{4 + count + n} 0 R" for n in range(count))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>",
               f"<</Type/Pages/Count {count}/Kids[{kids}]/MediaBox[0 0 500 400]/Rotate {rotate}"
               "/Resources<</Font<</F 3 0 R>>>>>>".encode(),
               b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"]
    objects += [stream("1 0 0 rg BT /F 18 Tf 40 TL 50 380 Td "
                       + "".join(f"({line})'" for line in lines) + " ET") for lines in pages]
    objects += [f"<</Type/Page/Parent 2 0 R/Contents {4 + n} 0 R>>".encode() for n in range(count)]
    data, index = b"%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(data):010} 00000 n \n"
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    data += (f"xref\n0 {size}\n{index}trailer<</Root 1 0 R/Size {size}>>\n"
             f"startxref\n{len(data)}\n%%EOF").encode()
    return Response(data, type="application/pdf")


def test_the_pdf_readers_properties():
    subprocess.run(["node", "--test", ROOT / "tests/node/pdf.test.js"], check=True, timeout=120)


def assert_ink_fills(browser, name):
    """The red ink near an item's rectangle lies inside it, and comes close to every side."""
    wait_until(lambda: name in [item["name"]
                                for item in browser.session.call("accessibility")["items"]])

    def fills():
        x, y, width, height = browser.find(name)["rect"]
        red, green, _ = browser.session.screenshot().crop(
            (x - 6, y - 6, x + width + 6, y + height + 6)).split()
        ink = ImageChops.subtract(red, green).point(lambda level: level > 100).getbbox()
        return ink and all(4 <= gap <= 14 for gap in (
            ink[0], ink[1], width + 12 - ink[2], height + 12 - ink[3]))
    wait_until(fills, timeout=10)


@pytest.mark.parametrize("rotate", [0, 90])
def test_a_pdf_gives_the_text_in_view_and_the_viewers_controls(browser, rotate):
    pages = [[f"Page {n} begins", f"Café {n} (€5)"] for n in range(1, 31)]
    browser.open(pdf(*pages, rotate=rotate))
    assert_ink_fills(browser, "Café 1 (€5)")
    assert "Page 9 begins" not in browser.names()
    browser.click("Page number")
    browser.session.call("type", text="9\n", observe=True)
    assert_ink_fills(browser, "Page 9 begins")
    assert "Page 1 begins" not in browser.names()


@pytest.mark.slow
def test_a_pdf_is_read_as_far_as_it_is_in_view(browser):
    browser.open(pdf(["First line", "Second line"]))
    assert_ink_fills(browser, "First line")
    page = browser.session.call("read")
    assert page["text"].startswith("First line\nSecond line\n") and page["truncated"]
    outline = browser.session.call("accessibility", scope="page", format="outline")
    assert 'text "Second line"' in outline["text"] and outline["truncated"]


def test_a_pdf_that_cannot_be_opened_gives_the_viewers_complaint(browser):
    browser.open(Response(b"%PDF-1.4 and no more", type="application/pdf"))
    wait_until(lambda: "Reload" in [item["name"]
                                    for item in browser.session.call("accessibility")["items"]])


def test_a_pdf_with_embedded_fonts_is_read_within_a_page(browser):
    text = "Invoice № 42: Ærø, Привет <fi>"
    browser.open(f"<p style='color: red; font-size: 22px'>{html.escape(text)}</p>")
    with showing(browser.session) as client:
        printed = base64.b64decode(client.call("Page.printToPDF")["data"])
    address = browser.publish(Response(printed, type="application/pdf"))
    browser.open(f"<embed src={address} style='{at(130, 70, 900, 500)}'>")
    assert_ink_fills(browser, text)
