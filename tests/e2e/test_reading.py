"""A page as an outline, as Markdown and as text, and what `find` makes of it."""

import re

import pytest
from harness.elements import Browser
from harness.server import refused

FAR = "<div style='height: 3000px'></div>"
HIDDEN = """<p hidden>unseen</p><p style='visibility: hidden'>unseen</p>
  <p style='opacity: 0'>unseen</p><div style='height: 0; overflow: hidden'>unseen</div>
  <p style='position: absolute; left: -9999px'>unseen</p><template>unseen</template>
  <noscript>unseen</noscript><style>/* unseen */</style>"""


@pytest.fixture
def browser(session, sites):
    return Browser(session, sites)


def without_refs(text):
    return re.sub(r" \[ref_\d+\]", "", text)


def test_the_outline_has_the_whole_page_in_few_lines(browser):
    frame = browser.frame("<button>Pay</button>", foreign=True)
    refs = browser.open(f"""<nav aria-label=Site><ul><li><a href=/home>Home</a>
      <li><a href=http://frame.test/>Away</a></ul></nav>{HIDDEN}{FAR}
      <main><h1>Shop</h1><div><p>Some <b>bold</b> te<i>xt</i>.</div>{frame}
      <x-card><template shadowrootmode=closed><h2>Card</h2><slot></slot></template>Slotted</x-card>
      <table><tr><th>Item<th>Price<tr><td><a href=#mug>Mug</a><td></table>
      <label>Name <input value=Ada required></label><input type=password value=secret title=Key>
      <label><input type=checkbox checked>Agree</label><div style='cursor: pointer'>More</div>
      <select aria-label=Size><option>S<option selected>M</select></main>""")
    assert without_refs(browser.outline(scope="page")) == """\
navigation "Site"
  list
    link "Home" /home
    link "Away" http://frame.test/
main
  heading "Shop" h1
  text "Some bold text."
  Iframe
    button "Pay"
  heading "Card" h2
  text "Slotted"
  table
    row
      columnheader "Item"
      columnheader "Price"
    row
      link "Mug" #mug
      cell
  textbox "Name" value="Ada" required
  textbox "Key" value="••••••"
  checkbox "Agree" checked
  generic "More" clickable
  combobox "Size" value="M"
    option "S"
    option "M" selected"""
    assert without_refs(browser.outline()) == (
        'navigation "Site"\n  link "Home" /home\n  link "Away" http://frame.test/')
    assert without_refs(browser.outline(scope="page", depth=1)) == (
        'navigation "Site" (3 more inside)\nmain (19 more inside)')
    assert re.findall(r'"(\w+)" \[', browser.outline(scope="page", filter="interactive")) == [
        "Home", "Away", "Pay", "Mug", "Name", "Key", "Agree", "More", "Size", "S", "M"]
    assert browser.outline(ref=refs["Pay"]) == f'button "Pay" [{refs["Pay"]}]'
    with refused("bad_request", "for web pages"):
        browser.outline(source="desktop", depth=1)


def test_read_gives_markdown_or_text(browser):
    frame = browser.frame("<p>In a frame</p>", foreign=True)
    refs = browser.open(f"""<title>Guide</title><nav>Menu</nav>{HIDDEN}<main>
      <h2>Set  up</h2><p>Run <code>a*b</code>, <b>then </b>see <a href='/a(1)'>the [docs]</a>.<br>
      2*3 &lt;b&gt; snake_case</p>
      <ol start=3><li>One<ul><li>Inner</ul><li><p>Two</ol><blockquote><p>Said</p></blockquote>
      <pre><code class=language-sh>if x; then\n  echo ```\nfi</code></pre>{FAR}
      <table><tr><th>A<th>B<tr><td rowspan=2>x|y<td>1<tr><td>2</table>{frame}
      <div><template shadowrootmode=closed>In a shadow</template></div>
      <details><summary>More</summary>unseen</details></main>""")
    page = browser.call("read")
    assert (page["title"], page["truncated"]) == ("Guide", False)
    assert page["text"] == f"""\
Menu

## Set up

Run `a*b`, **then** see [the \\[docs\\]]({browser.site.url("/a%281%29")}).
2\\*3 \\<b> snake_case

3. One
   - Inner
4. Two

> Said

````sh
if x; then
  echo ```
fi
````

| A | B |
| --- | --- |
| x\\|y | 1 |
|  | 2 |

In a frame

In a shadow

More"""
    text = browser.call("read", format="text", scope="main")["text"]
    assert text.startswith("Set up\n\nRun a*b, then see the [docs].\n2*3 <b> snake_case\n")
    assert "A\tB\nx|y\t1\n\t2\n\nIn a frame" in text
    section = browser.call("read", ref=refs["Set up"])["text"]
    assert section.startswith("## Set up\n\nRun ") and "In a frame" in section


@pytest.mark.parametrize("method, params", [
    ("read", {}), ("accessibility", {"scope": "page", "format": "outline"})])
def test_a_long_page_is_read_in_parts_with_nothing_lost(browser, method, params):
    def lines(first):
        return "".join(f"<p>Line {number} 🙂 é" for number in range(first, first + 150))
    framed = browser.frame(lines(150), foreign=True)
    browser.open(f"<ul><li><section>{lines(0)}{framed}{lines(300)}{lines(450)}{lines(600)}"
                 "</section><li>End</ul>")
    parts = [{"next": 0}]
    while "next" in parts[-1] and len(parts) < 40:
        parts.append(browser.call(method, max_chars=3000, offset=parts[-1]["next"], **params))
    assert all(len(part["text"]) <= 3000 for part in parts[1:]) and len(parts) > 4
    assert all(f"offset {part['next']}" in part["text"].splitlines()[-1] for part in parts[1:-1])
    found = re.findall(r"Line (\d+) 🙂 é", "".join(part["text"] for part in parts[1:]))
    assert found == [str(number) for number in range(750)] and not parts[-1]["truncated"]


def test_find_takes_queries_as_models_write_them(browser):
    cards = "".join(f"<div><div><h3>{name}</h3><p>${price}</div><div><button>Add to basket</button>"
                    "</div></div>" for name, price in [("Red mug", 5), ("Blue mug", 7)])
    browser.open(f"""<header><a href=/>Home</a><input name=q placeholder='Search products'>
      <button>Search</button><a href=/login>Sign in</a><a href=/help>Help</a></header>{FAR}{cards}
      <p>Search our catalogue, and add whatever you like to your cart.</p>
      <div>Télephone</div><input><select aria-label=Country></select><button>×</button>
      <label><input type=checkbox>I accept the terms</label><a href=/2>Next</a>
      <input type=file hidden><label><input type=checkbox>Overwrite existing file</label>
      {browser.frame("<input aria-label='Card number'><button>購入する</button>", foreign=True)}
      <footer><a href=/support>Help</a></footer>""")
    for query, expected in {
        "search box": 'textbox "Search products"',
        "the search bar at the top": 'textbox "Search products"',
        "search button": 'button "Search"',
        "login link": 'link "Sign in" /login',
        "add to cart button": 'button "Add to basket" in "Red mug',
        "add to cart button for the blue mug": 'button "Add to basket" in "Blue mug',
        "telephone field": "textbox",
        "country dropdown": 'combobox "Country"',
        "terms checkbox": 'checkbox "I accept the terms"',
        "file input": 'button "Choose File"',
        "next page link": 'link "Next"',
        "help link in the footer": 'link "Help" /support',
        "credit card number input": 'textbox "Card number"',
        "× button": 'button "×"',
        "購入": 'button "購入する"',
    }.items():
        found = browser.call("find", query=query)
        assert without_refs(found["text"]).startswith(expected), (query, found["text"])
        assert f'[{found["items"][0]["ref"]}]' in found["text"].splitlines()[0]
    assert browser.call("find", query="telephone field")["items"][0]["name"] == ""
    assert browser.call("find", query="zebra")["items"] == []
    browser.open("<a href=#>Item</a>" * 50)
    assert len(browser.call("find", query="links")["items"]) == 20


def readings(browser):
    """All that the page reads as. References are left out, because each page has its own."""
    found = browser.call("find", query="Pay button")["items"]
    views = [browser.call("accessibility", scope=scope)["items"] for scope in ("view", "page")]
    return [[{**item, "ref": None} for item in items] for items in (found, *views)] + [
        browser.call("read", format=kind)["text"] for kind in ("markdown", "text")]


def test_a_form_may_name_its_fields_like_members_of_the_dom(browser):
    """A field hides the form's member of the same name, as an image does the document's."""
    page = f"""<form aria-label=Order style='position: relative; overflow: auto; height: 300px'>
      <h2>Basket</h2><label>Count <input></label><button type=button id=pay>Pay</button>{FAR}
      </form><form role=button id=press style='cursor: pointer'>Press</form>
      <button aria-labelledby=press></button><table><tr><td><form>Cell</form><tr><td>Row</table>
      <div>{'<p>Line</p>' * 40}<form style='display: inline'>Among</form> many{'<br>' * 80}</div>
      {FAR}<form style='position: fixed; top: 0; right: 0; background: white'>Bar</form>"""
    fields = """<script>
      const names = "labels href position required open control type value data".split(" ");
      for (const name in document.createElement("form")) names.push(name);
      const named = (tag, name) =>
        Object.assign(document.createElement(tag), { name, hidden: true });
      for (const form of document.forms) form.append(...names.map((name) => named("input", name)));
      const images = [];
      for (const name in document) images.push(named("img", name));
      document.body.append(...images);
    </script>"""
    browser.open(page)
    plain = readings(browser)
    refs = browser.open(page + fields)
    assert readings(browser) == plain

    assert browser.call("fill", ref=refs["Count"], text="3")["value"] == "3"
    assert "Count 3" in browser.call("read", ref=refs["Order"])["text"]
    browser.run("""window.pressed = [];
      addEventListener("click", (event) => pressed.push(event.y), true)""")
    browser.call("click", ref=refs["Pay"])
    browser.call("click", ref=refs["Press"])
    above, below = browser.run("pressed")
    assert above < 300 < below


@pytest.mark.slow
def test_a_heading_stands_for_its_section(browser):
    refs = browser.open("""<h2>Tea</h2>Green<h3>Pots</h3><p>Clay</p><h2 hidden>No</h2><p>Iron</p>
      <div><h2>Coffee</h2><a href=#>edit</a></div><p>Black</p>
      <section><h2>Milk</h2><p>Oat</p></section><p>Footer""")
    for name, words in {"Tea": "Tea Green Pots Clay Iron", "Pots": "Pots Clay Iron",
                        "Coffee": "Coffee edit Black", "Milk": "Milk Oat"}.items():
        assert browser.call("read", ref=refs[name], format="text")["text"].split() == words.split()
    assert "past the end" in browser.call("read", offset=5000)["text"]


@pytest.mark.slow
def test_find_tells_controls_apart_by_their_headings_and_labels(browser):
    section = f"<p>{'Words. ' * 50}<div><button>Edit</button></div>"
    browser.open(f"""<h2>Orders</h2>{section}<h2>Returns</h2>{section}
      <label for=country>Country</label>
      <select id=country aria-hidden=true style='position: absolute; clip: rect(0 0 0 0)'></select>
      <span role=combobox aria-labelledby=chosen><span id=chosen>France</span></span>""")
    edits = browser.call("find", query="edit button for returns")["items"]
    assert [item["context"] for item in edits if item["name"] == "Edit"] == ["Returns", "Orders"]
    assert 'text "Country"' in browser.outline(scope="page")
    assert browser.call("find", query="country dropdown")["items"][0]["name"] == "France"
