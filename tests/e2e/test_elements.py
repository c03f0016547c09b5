"""References to elements, and the input that goes to them."""

import json
import re

import pytest
from harness.elements import Browser
from harness.server import VM, refused, wait_until

OPEN = {"egress": {"rules": [{"action": "allow", "host": "*"}]}}
FAR = "<div style='height: 3000px'></div>"
# As React does it: the field shows the state, and an event counts only if the value differs from
# the last one that a script of the page has set.
CONTROLLED = """<script>
  const state = {};
  for (const field of document.querySelectorAll("[data-controlled]")) {
    const {get, set} = Object.getOwnPropertyDescriptor(field.constructor.prototype, "value");
    let known = state[field.id] = field.value;
    Object.defineProperty(field, "value", {get, set: (value) => set.call(field, known = value)});
    field.addEventListener("input", (event) => {
      if (event.isTrusted && field.value !== known) state[field.id] = field.value;
      field.value = state[field.id];
    });
  }
</script>"""


def shadow(mode, content):
    return f"<x-box><template shadowrootmode={mode}>{content}</template></x-box>"


@pytest.fixture
def browser(session, sites):
    return Browser(session, sites)


# References

def test_an_element_keeps_its_reference_and_is_clicked_wherever_it_is(browser):
    inner = browser.frame(FAR + "<button id=inner>Inner</button>", "height: 80px")
    refs = browser.open(
        "<button id=top>Top</button>" + FAR
        + shadow("closed", "<button onclick='tell(event.isTrusted)'>Closed</button>")
        + browser.frame(FAR + inner, "transform: scale(.8); border: 9px solid", foreign=True))
    browser.run("document.body.prepend(Object.assign(document.createElement('a'), "
                "{href: '#', text: 'New'}))")
    assert refs.items() < browser.refs().items()
    [top] = [item for item in browser.call("accessibility")["items"] if item["name"] == "Top"]
    assert top["ref"] == refs["Top"] and len(top["rect"]) == 4

    clicked = browser.call("click", ref=refs["Inner"])["element"]
    assert (clicked["role"], clicked["name"]) == ("button", "Inner")
    assert clicked["url"].startswith(browser.site.url())
    browser.hears("click", "inner")
    browser.call("click", ref=refs["Closed"])
    browser.hears(True)


def test_a_stale_reference_says_so_and_hits_nothing(browser):
    page = "<button id=one>One</button><button id=two>Two</button>"
    refs = browser.open(page + browser.frame("<button id=in>In</button>", foreign=True))
    browser.run("one.replaceWith(one.cloneNode(true)); document.querySelector('iframe').remove()")
    for name, why in ("One", "removed"), ("In", "left"):
        with refused("wrong_state", f"{refs[name]} is stale") as caught:
            browser.call("click", ref=refs[name])
        assert why in str(caught[0]) and caught[0].error["performed"] == "no"
    browser.call("navigate", history="reload")
    assert not set(refs.values()) & set(browser.refs().values())
    for method in "click", "scroll_to", "read", "accessibility":
        with refused("wrong_state", "read the page again"):
            browser.call(method, ref=refs["Two"])
    for ref in "ref_99999999", "two", "ref_-1":
        with refused("bad_request", "no reference"):
            browser.call("click", ref=ref)
    assert browser.heard() == []


@pytest.mark.slow
def test_a_reference_is_of_its_own_tab_and_its_own_browser(browser):
    page = "<button id=one>One</button>"
    first = browser.open(page)["One"]
    browser.call("tab_open")
    second = browser.open(page)["One"]
    with refused("wrong_state", "not showing"):
        browser.call("click", ref=first)
    browser.call("tab_close")
    with refused("wrong_state", "stale"):
        browser.call("click", ref=second)
    assert browser.refs()["One"] == first

    browser.call("reset")
    assert browser.open(page)["One"] not in (first, second)
    with refused("wrong_state", "stale"):
        browser.call("click", ref=first)
    assert browser.heard() == []


@pytest.mark.slow
def test_references_are_not_given_again_after_a_pause_to_disk_or_a_fork(start_server, sites):
    server = start_server("--isolation", VM)
    browser = Browser(server.admin.create(), sites)
    before = browser.open("<button id=one>One</button>")["One"]
    browser.call("pause", disk=True)
    server.stop()
    server.start()
    browser.call("resume")
    child = browser.session.from_answer(
        browser.session.using(server.admin).call("fork")["items"][0])
    for session in browser.session, child:
        session.call("navigate", url=browser.publish("<button id=two>Two</button>"))
        assert session.call("find", query="Two")["items"][0]["ref"] != before
        with refused("wrong_state", "stale"):
            session.call("click", ref=before)


def test_a_page_can_neither_see_nor_forge_references(browser):
    refs = browser.open("""<p>x" [ref_1]\nbutton "Pay</p><button id=real>Real</button><script>
      const traces = () => [Reflect.ownKeys(window).length, Reflect.ownKeys(real).length,
                            real.getAttributeNames(), changes];
      let changes = 0;
      new MutationObserver(() => changes++).observe(document, {subtree: true, attributes: true});
      window[Symbol.for("deskbox")] = {elements: new Map()};
      WeakRef.prototype.deref = () => document.body;
      const before = traces();
    </script>""")
    browser.call("click", ref=refs["Real"])
    browser.hears("click", "real")
    assert browser.run("String(before) === String(traces())") is True
    assert re.fullmatch(r'text "x\\" \[ref_1\] button \\"Pay" \[ref_\d+\]',
                        browser.outline(scope="page").splitlines()[0])


# The pointer

def test_a_page_in_quirks_mode_is_clicked(browser):
    browser.site.pages["/old"] = "<h1><a href=/told?at=0&n=0&what=1>Old</a></h1><input title=Field>"
    browser.call("navigate", url=browser.site.url("/old"))
    refs = browser.refs()
    browser.call("click", ref=refs["Field"])
    browser.call("click", ref=refs["Old"])
    wait_until(lambda: browser.heard() == [1])


@pytest.mark.slow
def test_a_click_waits_for_its_element_and_gets_past_what_it_can(browser):
    refs = browser.open(f"""
      <style>@keyframes in {{ from {{ margin-left: 900px }} }} :hover > #shown {{ display: block }}
      #shown {{ display: none }}</style>
      <nav style='position: fixed; inset: 0 0 30%; background: red'>Bar</nav>{FAR}
      <button id=slides>Slides</button><button id=late disabled>Late</button>
      <div><span>Menu</span><button id=shown>Shown</button></div>
      <div id=card style='cursor: pointer; width: 200px; text-align: center'
           aria-label=Card><button id=nested style='width: 150px'>Nested</button></div>
      <div style='height: 60px; overflow: auto' id=box><p>Inside</p>{FAR}</div>{FAR}""")
    browser.run("slides.style.animation = 'in 1s'")
    browser.call("click", ref=refs["Slides"])
    browser.run("setTimeout(() => late.disabled = false, 500)")
    browser.call("click", ref=refs["Late"])
    browser.call("move", ref=refs["Menu"])
    browser.call("click", ref=browser.refs()["Shown"])
    browser.call("click", ref=refs["Card"])
    wait_until(lambda: browser.heard() == [["click", name]
                                           for name in ("slides", "late", "shown", "card")])
    browser.call("scroll", ref=refs["Inside"], dy=2)
    wait_until(lambda: browser.run("box.scrollTop") > 0)
    browser.call("scroll_to", ref=browser.open(FAR + "<h1>End</h1>" + FAR)["End"])
    assert 'heading "End"' in browser.outline()


@pytest.mark.slow
@pytest.mark.parametrize("framed", [False, True])
def test_a_click_that_cannot_arrive_says_what_is_in_the_way(browser, framed):
    button = "<button id=buy>Buy</button><button disabled>Off</button>"
    refs = browser.open((browser.frame(button, foreign=True) if framed else button) + """
      <div role=dialog aria-label='Cookie notice' id=notice style='position: fixed; inset: 0'>
      <div style='height: 100%'></div></div>""")
    with refused("wrong_state", f'{refs["Buy"]} (button "Buy") is covered by '
                 f'{refs["Cookie notice"]} (dialog "Cookie notice")') as caught:
        browser.call("click", ref=refs["Buy"])
    assert caught[0].error["performed"] == "no"
    with refused("wrong_state", "is disabled"):
        browser.call("click", ref=refs["Off"])
    browser.run("notice.style.left = '30px'")
    browser.call("click", ref=refs["Buy"])
    wait_until(browser.heard)
    assert browser.heard() == [["click", "buy"]]


@pytest.mark.slow
def test_another_window_over_the_page_is_not_clicked(new_session, sites):
    browser = Browser(new_session(), sites)
    refs = browser.open("<button id=under style='margin: 300px 600px'>Under</button>")
    browser.call("exec", command="xfce4-terminal --maximize", background=True)
    wait_until(lambda: "terminal" in browser.call("windows")["items"][0]["class"].lower())
    with refused("wrong_state", "cannot be reached"):
        browser.call("click", ref=refs["Under"])


@pytest.mark.slow
def test_input_reaches_a_zoomed_page_and_may_open_a_dialog(new_session, sites):
    browser = Browser(new_session(), sites)
    tiny = "<button id=tiny title=Tiny style='margin: 90px; width: 5px; height: 5px; padding: 0'>"
    refs = browser.open(FAR + browser.frame(FAR + tiny, foreign=True)
                        + "<input type=checkbox title=Ask onclick='confirm(1)'>")
    browser.call("key", keys="ctrl+equal", repeat=3, observe=True)
    browser.call("click", ref=refs["Tiny"])
    browser.hears("click", "tiny")
    assert "value" not in browser.call("fill", ref=refs["Ask"], text="true")
    with refused("wrong_state", "dialog"):
        browser.call("click", ref=refs["Tiny"])


# Forms

def test_fill_replaces_text(browser):
    refs = browser.open("""<input id=a aria-label=Name value=old data-controlled>
      <textarea id=b aria-label=Notes data-controlled>old\nlines</textarea>
      <div id=c contenteditable aria-label=Editor
           onkeydown="event.key === 'Enter' && tell('sent')"><p>old <b>rich</b></p></div>"""
                        + CONTROLLED)
    assert browser.call("fill", ref=refs["Name"], text="Zoë")["value"] == "Zoë"
    browser.call("fill", ref=refs["Notes"], text="one\n\ttwo")
    browser.call("fill", ref=refs["Editor"], text="new\nline")
    assert browser.run("[state.a, state.b, c.innerText.split(/\\n+/)]") == [
        "Zoë", "one\n\ttwo", ["new", "line"]]
    with refused("bad_request", "one line"):
        browser.call("fill", ref=refs["Name"], text="a\n")
    assert ["sent"] not in browser.heard()


@pytest.mark.slow
@pytest.mark.parametrize("framed", [False, True])
def test_fill_sets_every_kind_of_control_in_one_trusted_change(browser, framed):
    cases = [("type=date value=2020-02-29", "2026-03-31"), ("type=date", "1999-01-01"),
             ("type=date min=2026-03-01 max=2026-03-31", "2026-03-01"), ("type=time", "00:05"),
             ("type=datetime-local", "2026-12-31T23:59"), ("type=month", "2026-01"),
             ("type=week", "2026-W14"), ("type=date value=2020-02-29", ""),
             ("type=range", "0"), ("type=range", "100"), ("type=range max=1 step=.01", "0.37")]
    form = "".join(f"<p><input id=f{i} aria-label=f{i} {attributes} data-controlled>"
                   for i, (attributes, _) in enumerate(cases)) + CONTROLLED
    refs = browser.open(browser.frame(form, "height: 300px", True) if framed else form)
    browser.call("key", keys="ctrl+l")
    for i, (_, value) in enumerate(cases):
        assert browser.call("fill", ref=refs[f"f{i}"], text=value)["value"] == value
    expected = [["change", f"f{i}", value] for i, (_, value) in enumerate(cases)]
    wait_until(lambda: len(browser.heard()) >= len(expected))
    assert browser.heard() == expected


@pytest.mark.slow
def test_fill_checks_boxes_and_refuses_what_cannot_be(browser):
    refs = browser.open("""<label><input type=checkbox id=box hidden>Agree</label>
      <label><input type=radio id=red name=r>Red</label>
      <b role=switch aria-checked=false onclick="this.ariaChecked = 'true'">Dark</b>
      <input type=checkbox aria-label=Stuck onclick='return false'><input type=color title=Tint>
      <input type=date aria-label=Day max=2026-01-01><input type=number aria-label=Count value=3>
      <input readonly aria-label=Fixed value=kept><input maxlength=2 aria-label=Short>
      <input aria-label=Decoy onfocus='other.focus()'><input id=other aria-label=Other><h1>Head""")
    for name, text, value in [("Agree", "true", "checked"), ("Agree", "true", "checked"),
                              ("Agree", "false", "unchecked"), ("Red", "true", "checked"),
                              ("Dark", "true", "checked"), ("Tint", "#ff8800", "#ff8800"),
                              ("Count", "-1.5", "-1.5"), ("Count", "", ""), ("Short", "abc", "ab")]:
        assert browser.call("fill", ref=refs[name], text=text)["value"] == value
    wait_until(lambda: browser.heard()[:3] == [["change", "box", True], ["change", "box", False],
                                               ["change", "red", True]])
    for name, text, code, why in [
            ("Red", "false", "bad_request", "another of its group"),
            ("Agree", "maybe", "bad_request", '"true" or "false"'),
            ("Day", "3/4/2025", "bad_request", "2026-03-31"),
            ("Day", "2027-01-01", "bad_request", "max 2026-01-01"),
            ("Count", "many", "bad_request", "12.5"), ("Head", "x", "bad_request", "not a field"),
            ("Short", "a\x07", "bad_request", "character 2"),
            ("Stuck", "true", "wrong_state", "did not take the value"),
            ("Fixed", "x", "wrong_state", "read-only"),
            ("Decoy", "x", "wrong_state", f'focus to {refs["Other"]}')]:
        with refused(code, why):
            browser.call("fill", ref=refs[name], text=text)
    assert browser.run("other.value") == ""


def test_select_chooses_by_value_or_label(browser):
    refs = browser.open("""<select id=one aria-label=One data-controlled><option value=a>Ant
      <option disabled>Bee<optgroup label=Big><option value=c>Cat<option value=d>Dog</select>
      <select id=many aria-label=Many multiple size=2><option selected>Red<option>Green
      <option>Blue<option value=y>Yellow</select>""" + CONTROLLED)
    assert browser.call("select", ref=refs["One"], values=["cat"])["values"] == ["Cat"]
    assert browser.call("select", ref=refs["Many"], values=["y", "Green"])["values"] == [
        "Green", "Yellow"]
    assert browser.run("[state.one, [...many.selectedOptions].map((o) => o.value)]") == [
        "c", ["Green", "y"]]
    browser.hears("change", "one", "c")
    assert [event for event in browser.heard() if event[1] == "one"] == [["change", "one", "c"]]
    for values, why in (["Emu"], '"Ant", "Cat", "Dog"'), (["Bee"], "chosen"), ([], "exactly one"):
        with refused("bad_request", why):
            browser.call("select", ref=refs["One"], values=values)


@pytest.mark.slow
def test_select_in_other_lists(browser):
    refs = browser.open(
        "<style>#own, #own::picker(select) { appearance: base-select }</style>"
        "<select id=own aria-label=Own><option>A<option>B</select>"
        "<select id=many aria-label=Many multiple><option selected>C<option selected>D</select>"
        "<select id=open aria-label=Open><option>G<option>H</select>"
        + shadow("closed", "<select aria-label=Shut onchange='tell(event.isTrusted, this.value)'>"
                 "<option>E<option selected>F</select>"))
    browser.call("select", ref=refs["Own"], values=["B"])
    browser.hears("change", "own", "B")
    assert browser.call("select", ref=refs["Many"], values=[])["values"] == []
    browser.call("fill", ref=refs["Shut"], text="E")
    browser.hears(True, "E")
    with refused("bad_request", "use select"):
        browser.call("click", ref=refs["H"])
    browser.call("click", ref=refs["Open"])
    browser.call("select", ref=refs["Open"], values=["H"])
    browser.hears("change", "open", "H")


@pytest.mark.parametrize("framed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_upload_gives_files_to_a_hidden_input_and_to_a_chooser(browser, framed):
    one, two = "/home/user/Uploads/one.txt", "/home/user/Uploads/twö.txt"
    browser.session.write(one, b"first")
    browser.session.write(two, b"")
    form = """<input type=file hidden multiple aria-label=Files><button>Attach</button>
      <input type=checkbox id=box title=Box><script>
      const report = async ({isTrusted, target}) => tell(isTrusted, ...await Promise.all(
        [...target.files].map(async (file) => `${file.name}:${await file.text()}`)));
      document.querySelector("input").onchange = report;
      document.querySelector("button").onclick = () =>
        Object.assign(document.createElement("input"), {type: "file", onchange: report}).click();
    </script>"""
    refs = browser.open(browser.frame(form, foreign=True) if framed else form)
    for path, code in [("/etc/passwd", "forbidden"), (f"{one}/../../.bashrc", "forbidden"),
                       (f"{one}.missing", "not_found"), ("/home/user/Uploads/.", "not_found")]:
        with refused(code):
            browser.call("upload", ref=refs["Files"], paths=[path])
    with refused("bad_request", "takes no files"):
        browser.call("upload", ref=refs["Box"], paths=[one])
    assert browser.heard() == []
    browser.call("upload", ref=refs["Files"], paths=[one, two])
    browser.hears(True, "one.txt:first", "twö.txt:")
    browser.call("upload", ref=refs["Attach"], paths=[one])
    browser.hears(True, "one.txt:first")
    assert not any(window["dialog"] for window in browser.call("windows")["items"])


# The gate

def test_an_approval_names_the_element_and_holds_only_for_it(server, new_session, sites):
    browser = Browser(new_session(policy={**OPEN, "confirm": ["click"]}), sites)
    refs = browser.open("""<ul><li><span id=who>Ada</span> <button id=drop>Delete</button></ul>
      <input type=checkbox id=box aria-label=Box><select aria-label=List></select>
      <input type=file aria-label=File>""")
    with browser.session.control() as agent:
        for method, name, params in [("fill", "Box", {"text": "true"}),
                                     ("select", "List", {"values": ["a"]}),
                                     ("upload", "File", {"paths": ["/home/user/Uploads/a"]})]:
            call = agent.send(method, ref=refs[name], **params)
            [approval] = server.pending(browser.session)
            assert (approval["method"], approval["element"]["name"]) == (method, name)
            server.decide(approval, "deny")
            with refused("policy_denied"):
                agent.result(call)

        call = agent.send("click", ref=refs["Delete"])
        [approval] = server.pending(browser.session)
        assert approval["element"]["context"] == "Ada Delete"
        server.decide(approval, "allow")
        element = agent.result(call)["element"]
    browser.hears("click", "drop")
    assert browser.heard() == [["click", "drop"]]
    assert server.events(browser.session, "call")[-1]["data"]["element"] == element


@pytest.mark.slow
def test_an_element_that_changes_while_a_person_decides_is_not_clicked(server, new_session, sites):
    browser = Browser(new_session(policy={**OPEN, "confirm": ["click", "type"]}), sites)
    browser.site.pages["/who"] = "Ada"
    refs = browser.open("""<ul><li><span id=who>Ada</span> <button id=drop>Delete</button></ul>
      <script>setInterval(async () => {
        const name = await (await fetch("/who")).text();
        if (name !== who.textContent) tell(who.textContent = name);
      }, 200)</script>""")
    with browser.session.control() as agent:
        call = agent.send("click", ref=refs["Delete"])
        [approval] = server.pending(browser.session)
        browser.site.pages["/who"] = "Grace"
        browser.hears("Grace")
        server.decide(approval, "allow")
        with refused("wrong_state", "has changed since"):
            agent.result(call)
    assert browser.heard() == [["Grace"]]


@pytest.mark.slow
def test_secrets_are_filled_as_they_are_typed_and_never_read_back(server, new_session, sites):
    value = 'c*nary_"[pin]|'
    server.admin.put("/v1/secrets/pin", {"value": value, "host": "page.test", "typeable": True})
    browser = Browser(new_session(policy={**OPEN, "secrets": ["pin"]}), sites)
    form = ("<input name=pin aria-label=PIN value=old oninput='echo.textContent = this.value'>"
            f"<p>{'x' * 805}<table><tr><th>Echo<tr><td id=echo></table>")
    with refused("policy_denied", "https://page.test"):
        browser.call("fill", ref=browser.open(form)["PIN"], secret="pin")
    assert 'value="old"' in browser.outline()

    browser.call("navigate", url=browser.publish(form).replace("http:", "https:"))
    ref = browser.refs()["PIN"]
    results = [browser.call("fill", ref=ref, secret="pin"),
               browser.call("fill", ref=ref, text="DESKBOX_SECRET_PIN")]
    assert browser.run("echo.textContent.length") == len(value)
    results += [browser.call("read", max_chars=1000, offset=offset)
                for offset in (0, 835, 840, 850, 860)]
    results += [browser.outline(scope="page"), browser.call("find", query="PIN field")]
    assert "nary" not in json.dumps([results, server.events(browser.session)])
    assert 'value="**************"' in results[-2]


@pytest.mark.slow
def test_a_private_takeover_keeps_the_element_out_of_the_replay(server, browser):
    refs = browser.open("<input aria-label='Diagnosis'>")
    person = browser.session.using(server.operator)
    person.call("takeover", private=True)
    seen = len(server.events(browser.session))
    for method, params in [("fill", {"ref": refs["Diagnosis"], "text": "x"}), ("read", {}),
                           ("find", {"query": "field"})]:
        with refused("human_in_control"):
            browser.call(method, **params)
    assert person.call("fill", ref=refs["Diagnosis"], text="gout")["value"] == "gout"
    assert not re.search("Diagnosis|gout", json.dumps(server.events(browser.session)[seen:]))
    person.call("handback")


@pytest.mark.slow
def test_fill_reaches_a_field_by_its_label_s_text_and_a_code_editor(browser):
    """The editor is built as CodeMirror 5's is."""
    browser.open("""<label><span>Name</span> <input id=who></label>
      <div class=CodeMirror onclick="keys.focus()">
        <div style='overflow: hidden; height: 0'><textarea id=keys
          onkeydown="if (event.key == '(') this.value += ')'"
          oninput="line.textContent = this.value">old</textarea></div>
        <div class=CodeMirror-code><div>1</div><pre class=CodeMirror-line id=line>old</pre></div>
      </div>""")
    browser.call("fill", ref=re.search(r'text "Name" \[(\w+)', browser.outline())[1], text="Ada")
    editor = browser.call("find", query="editor that has old")["items"][0]
    assert (editor["role"], editor["value"]) == ("textbox", "old")
    assert browser.call("fill", ref=editor["ref"], text="f(1)")["value"] == "f(1)"
    assert browser.run("[who.value, keys.value]") == ["Ada", "f(1)"]
