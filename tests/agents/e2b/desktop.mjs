// @e2b/desktop, on a real page and in a real editor. The stream's page has checks of its own.
import { Sandbox as Desktop, E2B } from "@e2b/desktop";

import {
  after, ask, assert, differs, duringTakeover, e2b, fails, refused, sessionId, shared, supported, until,
} from "./harness.mjs";

const { CommandExitError, InvalidArgumentError, SandboxError } = e2b;

// The chunks of 25 cut the first emoji in two.
const TEXT = `It's "$HOME" & \`pwd\`; é 😀🇨🇭 漢字 Ünï ñ الع -- \\n ＠ end`;
const PAGE = `<!doctype html><meta charset=utf-8><title>Pad</title>
<body style="margin: 0; height: 5000px; background: white">
<style>body > * { position: fixed; top: 0; width: 200px; height: 200px }</style>
<textarea id=field style="left: 0"></textarea>
<button style="left: 250px" onclick="setTimeout(async () => {
  await fetch('/'); document.body.style.background = 'lime' })"></button>
<div draggable=true style="left: 500px; background: gold"></div>
<div style="left: 750px; background: teal" ondragover="return false" ondrop="seen.push('drop')"></div>
<script>
  seen = [];
  for (const type of ["mousedown", "mouseup", "dblclick"])
    addEventListener(type, (event) => seen.push(type + event.button));
  oncontextmenu = () => false;
</script>`;

const createShared = () => Desktop.create({ timeoutMs: 1_800_000 });

async function create(...args) {
  const desktop = await Desktop.create(...args);
  after(() => desktop.kill());
  return desktop;
}

const call = (desktop, method, params = {}) =>
  ask("api", "agent", "POST", `/v1/sessions/${sessionId(desktop)}/${method}`, params);
const inPage = async (desktop, script) => (await call(desktop, "evaluate", { script })).value;
const events = (desktop, type) => ask("events", sessionId(desktop), type);
const run = async (desktop, line) => (await desktop.commands.run(line)).stdout.trim();
const title = async (desktop) => desktop.getWindowTitle(await desktop.getCurrentWindowId());
const pixel = (png, x, y) => ask("pixel", Buffer.from(png).toString("base64"), x, y);

async function showingPage() {
  const desktop = await shared(createShared);
  await desktop.open(await ask("site", "pad.test", { "/": PAGE }));
  return desktop;
}

supported(["Desktop.create", "desktop.getScreenSize"], "has one X server, at 1024x768", async () => {
  const desktop = await shared(createShared);
  assert.deepEqual(await desktop.getScreenSize(), { width: 1024, height: 768 });
  assert.equal(await run(desktop, "pgrep -cx Xvfb; pgrep -cx xfwm4"), "1\n1");
});

supported("Desktop.create({ resolution })", "sizes the screen and the browser", async () => {
  const { Sandbox } = new E2B();
  const desktop = await Sandbox.create({ resolution: [1600, 900], dpi: 96 });
  after(() => desktop.kill());
  assert.deepEqual(await desktop.getScreenSize(), { width: 1600, height: 900 });
  assert.deepEqual((await pixel(await desktop.screenshot(), 0, 0)).size, [1600, 900]);
  assert.equal(await inPage(desktop, "innerWidth"), 1600);
  await fails(() => Desktop.create({ resolution: [320, 200] }), InvalidArgumentError, /width.*640/);
});

refused(
  ["Desktop.create({ dpi })", "Desktop.create({ display })"],
  "There is one display, `:0`, with 96 dots per inch.",
  async () => {
    await fails(() => Desktop.create({ dpi: 144 }), SandboxError, /96 dots per inch/);
    await fails(() => Desktop.create("desktop", { display: ":1" }), SandboxError, /one display/);
  },
);

supported("commands.run", "leaves xdotool alone where it has another display", async () => {
  const sandbox = await e2b.Sandbox.create({ envs: { DISPLAY: ":7" } });
  after(() => sandbox.kill());
  const { stderr } = await fails(() => sandbox.commands.run("xdotool click 1"), CommandExitError, /1/);
  assert.match(stderr, /Can't open display/);
});

supported("desktop.screenshot", "shows the effect of the click before it", async () => {
  const desktop = await showingPage();
  assert.deepEqual((await pixel(await desktop.screenshot(), 600, 600)).colour, [255, 255, 255]);
  await desktop.leftClick(350, 200);
  assert.deepEqual((await pixel(await desktop.screenshot(), 600, 600)).colour, [0, 255, 0]);
  for (const format of ["blob", "stream"]) {
    const png = await new Response(await desktop.screenshot(format)).arrayBuffer();
    assert.deepEqual(await pixel(png, 600, 600), { size: [1024, 768], colour: [0, 255, 0] });
  }
});

supported(
  ["leftClick", "rightClick", "middleClick", "doubleClick", "mousePress", "mouseRelease"].map(
    (name) => `desktop.${name}`,
  ),
  "reach the page, and are clicks in the replay",
  async () => {
    const desktop = await showingPage();
    await desktop.leftClick(100, 500);
    await desktop.rightClick(200, 500);
    await desktop.middleClick(300, 500);
    await desktop.doubleClick(400, 500);
    await desktop.mousePress("right");
    await desktop.mouseRelease("right");
    const press = (button) => [`mousedown${button}`, `mouseup${button}`];
    assert.deepEqual(await inPage(desktop, "seen"), [
      ...[0, 2, 1, 0, 0].flatMap(press), "dblclick0", ...press(2),
    ]);
    const click = (await events(desktop, "call")).findLast(({ data }) => data.method === "click");
    assert.deepEqual([click.actor.subject, click.data.params.count], ["e2b-program", 2]);
  },
);

supported(["desktop.moveMouse", "desktop.getCursorPosition"], "also to where it is", async () => {
  const desktop = await shared(createShared);
  for (let again = 0; again < 2; again++) await desktop.moveMouse(321.5, 400);
  assert.deepEqual(await desktop.getCursorPosition(), { x: 321, y: 400 });
  // xdotool would wait 15 s for the pointer to move.
  await desktop.commands.run("xdotool mousemove --sync 321 400", { timeoutMs: 10_000 });
  await fails(() => desktop.moveMouse(2000, 10), InvalidArgumentError, /off the screen/);
});

supported(["desktop.scroll", "desktop.drag"], "move the page, and drop an element", async () => {
  const desktop = await showingPage();
  await desktop.moveMouse(500, 500);
  await desktop.scroll("down", 5);
  await desktop.scroll("up");
  assert.equal(await inPage(desktop, "scrollY"), 480);
  await desktop.drag([600, 200], [850, 200]);
  assert.ok((await inPage(desktop, "seen")).includes("drop"));
});

supported("desktop.scroll", "goes hundreds of notches", async () => {
  const desktop = await showingPage();
  await inPage(desktop, "document.body.style.height = '99999px'");
  await desktop.moveMouse(500, 500);
  await desktop.scroll("down", 350);
  // Farther than one call goes. On a busy machine Chromium does not follow every notch.
  await until(async () => (await inPage(desktop, "scrollY")) > 100 * 120);
  await desktop.scroll("up", 101);
  const scrolls = (await events(desktop, "call")).filter(({ data }) => data.method === "scroll");
  assert.deepEqual(scrolls.slice(-6).map(({ data }) => data.params.dy), [100, 100, 100, 50, -100, -1]);
});

supported(["desktop.write", "desktop.press"], "type any text into a page", async () => {
  const desktop = await showingPage();
  await desktop.leftClick(100, 200);
  await desktop.write("gone");
  await desktop.press(["ctrl", "a"]);
  await desktop.press("Backspace");
  await desktop.write(TEXT);
  for (const key of ["enter", ";", " ", ["shift", "x"]]) await desktop.press(key);
  assert.equal(await inPage(desktop, "field.value"), `${TEXT}\n; X`);
  await fails(() => desktop.press("nokey"), InvalidArgumentError, /unknown key "nokey"/);
});

differs("desktop.write({ delayInMs })", "Typing goes at the pace of the program.", async () => {
  const desktop = await showingPage();
  await desktop.leftClick(100, 200);
  await desktop.write("no hour", { chunkSize: 3, delayInMs: 3_600_000 });
  assert.equal(await inPage(desktop, "field.value"), "no hour");
});

supported(
  ["launch", "getCurrentWindowId", "getApplicationWindows", "getWindowTitle"].map(
    (name) => `desktop.${name}`,
  ),
  "start an editor, which takes any text",
  async () => {
    const desktop = await create();
    await fails(() => desktop.getApplicationWindows("mousepad"), CommandExitError, /exit status 1/);
    await desktop.files.write("note.txt", "");
    await desktop.launch("mousepad", "~/note.txt");
    const editor = await desktop.getCurrentWindowId();
    assert.deepEqual(await desktop.getApplicationWindows("mousepad"), [editor]);
    assert.match(await desktop.getWindowTitle(editor), /note\.txt - Mousepad/);
    await desktop.write(TEXT);
    await desktop.press(["ctrl", "s"]);
    await until(async () => (await desktop.files.read("note.txt")) === TEXT);
    await desktop.launch("xfce4-terminal");
    assert.match(await title(desktop), /Terminal/);
    await fails(() => desktop.launch("vscode"), InvalidArgumentError, /no application "vscode"/);
  },
);

differs("desktop.launch(browser)", "Chrome and Firefox are a new tab in Chromium.", async () => {
  const desktop = await shared(createShared);
  const url = await ask("site", "launch.test", { "/1": "<title>1st</title>", "/2": "<title>2nd</title>" });
  for (const browser of ["google-chrome", "firefox"]) {
    await desktop.launch("thunar");
    await desktop.launch(browser);
    await desktop.write(`${url}1`);
    await desktop.press("enter");
    assert.match(await title(desktop), /^1st/);
    await desktop.launch("thunar");
    await desktop.launch(browser, `${url}2`);
    assert.match(await title(desktop), /^2nd/);
    assert.deepEqual(await desktop.getApplicationWindows(browser), [await desktop.getCurrentWindowId()]);
  }
});

supported("desktop.open", "shows a page with its whole query, or a file", async () => {
  const desktop = await create();
  const url = await ask("site", "open.test", { "/": "<title>Opened</title>" });
  await desktop.open("open.test:80");
  await until(async () => /^Opened/.test(await title(desktop)));
  await desktop.files.write("opened.txt", "text");
  await desktop.open("/home/user/opened.txt");
  assert.match(await title(desktop), /opened\.txt - Mousepad/);
  await desktop.open(`${url}?a=1&b=2`);
  assert.match(await title(desktop), /^Opened/);
  assert.equal(await inPage(desktop, "location.search"), "?a=1&b=2");
  await fails(() => desktop.open("missing.pdf"), InvalidArgumentError, /missing\.pdf/);
});

supported(["desktop.wait", "desktop.waitAndVerify"], "let a command finish", async () => {
  const desktop = await shared(createShared);
  const began = Date.now();
  await desktop.wait(300);
  assert.ok(Date.now() - began >= 300);
  await desktop.commands.run("sleep 0.3; touch later", { background: true });
  assert.ok(await desktop.waitAndVerify("ls later", ({ stdout }) => stdout === "later\n"));
});

supported("desktop.write", "types a secret for its placeholder, on its own site only", async () => {
  const secret = { value: "canary-pin", host: "pin.test", typeable: true };
  await ask("api", "admin", "PUT", "/v1/secrets/the-long-named-pin", secret);
  const policy = { secrets: ["the-long-named-pin"], egress: { rules: [{ action: "allow", host: "*" }] } };
  const desktop = await create({ apiKey: await ask("key_for_policy", "pin", policy) });
  const placeholder = "DESKBOX_SECRET_THE_LONG_NAMED_PIN";
  const form = { "/": "<input autofocus oninput=\"document.title = btoa(value) + ' '\">" };
  await desktop.open(await ask("secure_site", "pin.test", form));
  await desktop.write(placeholder);
  // This one is cut after DESK.
  await desktop.write(` and then once again ${placeholder}`);
  assert.equal(atob((await title(desktop)).split(" ")[0]), "canary-pin and then once again canary-pin");
  await desktop.open(await ask("secure_site", "lookalike.test", form));
  await fails(() => desktop.write(placeholder), SandboxError, /https:\/\/pin\.test/);
  assert.doesNotMatch(JSON.stringify(await events(desktop)), /canary-pin/);
});

supported("desktop.leftClick", "waits for a person if the policy confirms it", async () => {
  const policy = { confirm: ["click", "type"], egress: { rules: [{ action: "allow", host: "*" }] } };
  const desktop = await create({ apiKey: await ask("key_for_policy", "confirming", policy) });
  const page = `<textarea style="width: 90vw; height: 90vh" oninput="document.title = value"></textarea>`;
  await desktop.open(await ask("site", "confirm.test", { "/": page }));
  const decided = async (action, decision) =>
    (await Promise.all([action, ask("decide", sessionId(desktop), decision)]))[1];
  assert.equal((await decided(desktop.leftClick(300, 300), "allow")).method, "click");
  await decided(fails(() => desktop.write("denied"), SandboxError, /denied/), "deny");
  assert.equal((await decided(desktop.write("allowed"), "allow")).params.text, "allowed");
  assert.match(await title(desktop), /^allowed/);
});

supported("Desktop.create", "works under a policy that confirms commands", async () => {
  const apiKey = await ask("key_for_policy", "confirming-commands", { confirm: ["exec"] });
  const metadata = { purpose: "confirmed" };
  const creating = create({ apiKey, metadata });
  const listed = () => Desktop.list({ apiKey, query: { metadata } }).nextItems();
  await until(async () => (await listed()).length === 1);
  const approval = await ask("decide", sessionId((await listed())[0]), "allow");
  assert.match(approval.params.argv.at(-1), /^xdpyinfo/);
  await (await creating).leftClick(300, 300);
  await fails(() => create({ apiKey, envs: { BASH_ENV: "a" } }), SandboxError, /would not see/);
});

supported("desktop.leftClick", "is refused during a takeover, as is all that acts", async () => {
  const desktop = await showingPage();
  await desktop.leftClick(100, 200);
  await inPage(desktop, "seen = []");
  await duringTakeover(desktop, async () => {
    for (const action of [
      () => desktop.leftClick(), () => desktop.moveMouse(5, 5), () => desktop.mousePress(),
      () => desktop.scroll(), () => desktop.write("a"), () => desktop.press("a"),
      () => desktop.open("http://pad.test/"), () => desktop.launch("mousepad"),
      () => desktop.screenshot(), () => desktop.stream.start(),
    ])
      await fails(action, SandboxError, /control/);
  });
  assert.deepEqual(await inPage(desktop, "[seen, field.value]"), [[], ""]);
});

differs(
  ["stream.start", "stream.stop", "stream.getUrl", "stream.getAuthKey"],
  "The stream is the live view. To use its mouse and keyboard, a person takes over.",
  async () => {
    const desktop = await shared(createShared);
    const listening = (port) => desktop.commands.run(`netstat -tuln | grep ":${port} "`);
    for (const requireAuth of [false, true]) {
      await desktop.stream.start({ requireAuth });
      assert.match(desktop.stream.getUrl(), /^https:\/\/6080-.*\/vnc\.html/);
      await fails(() => desktop.stream.start(), Error, /already running/);
      assert.equal(await run(desktop, "ps -eo comm= | grep -ci vnc; ss -Htl sport 6080"), "0");
      await fails(() => listening(6081), CommandExitError, /exit status 1/);
      await desktop.stream.stop();
      await fails(() => listening(6080), CommandExitError, /exit status 1/);
    }
    assert.ok(!JSON.stringify(await events(desktop)).includes(desktop.stream.getAuthKey()));

    await desktop.stream.start();
    assert.ok(await desktop.stream.novncHandle.kill());
    await fails(() => listening(6080), CommandExitError, /exit status 1/);
  },
);

refused("stream.start({ windowId })", "The live view shows the whole screen.", async () => {
  const desktop = await shared(createShared);
  const windowId = await desktop.getCurrentWindowId();
  await fails(() => desktop.stream.start({ windowId }), SandboxError, /not one window/);
});

refused(
  "stream.start({ port })",
  "The JavaScript SDK asks for 6080 regardless, and then waits for the other port in vain.",
  async () => {
    const desktop = await create();
    await fails(() => desktop.stream.start({ port: 6081 }), Error, /Could not start noVNC/);
  },
);

supported("commands.run", "takes the desktop's lines as the Python SDK writes them", async () => {
  const desktop = await create();
  const path = `/tmp/screenshot-${crypto.randomUUID()}.png`;
  await run(desktop, `scrot --pointer ${path}`);
  assert.equal((await events(desktop, "screenshot")).length, 1);
  assert.match(await run(desktop, `file ${path}`), /PNG image data, 1024 x 768/);
  await run(desktop, "x11vnc -bg -display :0 -forever -wait 50 -shared -rfbport 5901 -nopw " +
    "2>/tmp/x11vnc_stderr.log ");
  await desktop.commands.run("cd /opt/noVNC/utils && ./novnc_proxy --vnc localhost:5901 " +
    "--listen 6081 --web /opt/noVNC > /tmp/novnc.log 2>&1", { background: true });
  assert.match(await run(desktop, 'netstat -tuln | grep ":6081 "'), /:6081 .*LISTEN/);
});
