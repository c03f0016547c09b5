// getHost(), and the page at the desktop's stream URL, from Node and from Chromium.
// tests/e2e/test_sandbox_hosts.py has the policy, revoking and tokens.
import dns from "node:dns";
import { readFile } from "node:fs/promises";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { Sandbox as Desktop } from "@e2b/desktop";
import { chromium } from "playwright-core";

import {
  after,
  ask,
  assert,
  create,
  differs,
  duringTakeover,
  e2b,
  sessionId,
  supported,
  until,
} from "./harness.mjs";

// Stands in for a wildcard record, and for a resolver that knows .localhost.
const { lookup } = dns;
dns.lookup = (name, ...rest) =>
  lookup(/\.(sandbox\.localhost|ports\.test)$/.test(name) ? "127.0.0.1" : name, ...rest);

async function serve(sandbox, port) {
  const source = await readFile(new URL("../../harness/port_server.py", import.meta.url), "utf8");
  await sandbox.files.write("port_server.py", source);
  await sandbox.files.write("page.html", "<title>Served</title><body>");
  const command = `python3 port_server.py 127.0.0.1 ${port}`;
  await (await sandbox.commands.run(command, { background: true, timeoutMs: 0 })).disconnect();
  await sandbox.commands.run(`until test -e ${port}.log; do sleep 0.02; done`);
  return `https://${sandbox.getHost(port)}`;
}

/** It runs in pages too. */
function firstMessage([url, text]) {
  return new Promise((done) => {
    const socket = new WebSocket(url.replace("http", "ws"));
    socket.onopen = () => text && socket.send(text);
    socket.onmessage = async ({ data }) => {
      done(typeof data === "string" ? data : await data.text());
      socket.close();
    };
    socket.onerror = () => done("refused");
  });
}

async function newPage() {
  const browser = await chromium.launch({
    executablePath: "/usr/bin/chromium",
    args: ["--host-resolver-rules=MAP *.ports.test 127.0.0.1", "--no-proxy-server"],
  });
  after(() => browser.close());
  return browser.newPage({ ignoreHTTPSErrors: true, viewport: { width: 900, height: 640 } });
}

/** Another site's page, with `url` in a frame. */
async function framed(page, url) {
  await page.route("https://app.test/", (route) =>
    route.fulfill({
      contentType: "text/html",
      body: `<h1>An app</h1><iframe width="800" height="500" src="${url}"></iframe>`,
    }),
  );
  await page.context().grantPermissions(["local-network-access"]).catch(console.error);
  await page.goto("https://app.test/");
  return page.frames()[1];
}

async function reachesItsServer(sandbox) {
  const url = await serve(sandbox, 3000);
  const seen = await (await fetch(`${url}/a?b`, { method: "POST", body: "c" })).json();
  assert.deepEqual([seen.path, seen.headers.Host], ["/a?b", sandbox.getHost(3000)]);
  assert.equal(await firstMessage([`${url}/socket`, "from Node"]), "from Node");
  const frame = await framed(await newPage(), `${url}/files/page.html`);
  assert.equal(await frame.title(), "Served");
  assert.equal(await frame.evaluate(firstMessage, [`${url}/socket`, "a page"]), "a page");
  assert.equal((await fetch(`https://${sandbox.getHost(3100)}`)).status, 502);
  return url;
}

const NAMES = "It opens a [port](ports.md#e2bs-host-names) under the policy, at our own domain.";

differs("sandbox.getHost", NAMES, async () => {
  const url = await reachesItsServer(await create());
  assert.match(url, /^https:\/\/3000-\w+\.sandbox\.localhost:\d+$/);
  assert.ok((await fetch(url.replace("https", "http"))).ok);
});

differs("sandbox.getHost", NAMES, async () => {
  const url = await reachesItsServer(await create(await ask("server_with_domain")));
  assert.match(url, /^https:\/\/3000-\w+\.ports\.test:8814$/);
});

async function reachesNoShell() {
  const sandbox = await Interpreter.create();
  after(() => sandbox.kill());
  const path = `/v1/sessions/${sessionId(sandbox)}/ports`;
  for (const port of [8888, 13337]) {
    assert.ok((await fetch((await ask("api", "agent", "POST", path, { port })).url)).ok);
  }
  await sandbox.runCode("1");
  const { stdout } = await sandbox.commands.run("cat /proc/net/tcp /proc/net/tcp6");
  const listening = [...stdout.matchAll(/:(\w{4}) 0+:0000 0A /g)].map(([, n]) => parseInt(n, 16));
  assert.ok(listening.includes(8888) && listening.includes(13337));
  for (const port of listening) {
    assert.equal((await fetch(`https://${sandbox.getHost(port)}`)).status, 403, `port ${port}`);
  }
}

differs("sandbox.getHost", NAMES, reachesNoShell, { newest: true });

supported("Sandbox.create({ network: { allowPublicTraffic } })", "needs the token", async () => {
  const sandbox = await create({ network: { allowPublicTraffic: false } });
  const url = await serve(sandbox, 3000);
  const show = (token) => fetch(url, { headers: { "e2b-traffic-access-token": token } });
  assert.equal((await fetch(url)).status, 403);
  assert.equal((await show((await create()).trafficAccessToken)).status, 403);
  assert.deepEqual(await ask("events", sessionId(sandbox), "port.opened"), []);

  const again = await e2b.Sandbox.connect(sandbox.sandboxId);
  assert.equal((await fetch(url)).status, 403);
  const seen = await (await show(again.trafficAccessToken)).text();
  assert.ok(JSON.parse(seen).path === "/" && !seen.includes(again.trafficAccessToken));
});

supported("Sandbox.create({ network: { maskRequestHost } })", "is the Host", async () => {
  const sandbox = await create({ network: { maskRequestHost: "localhost:${PORT}" } });
  const url = await serve(sandbox, 3000);
  const { headers } = await (await fetch(url, { headers: { Origin: url } })).json();
  assert.deepEqual([headers.Host, headers.Origin], ["localhost:3000", "http://localhost:3000"]);
  const network = { maskRequestHost: "a\r\nb: c" };
  await assert.rejects(create({ network }), /maskRequestHost must be a host/);
});

// The stream

const WATCHING = "The stream is the live view. To use its mouse and keyboard, a person takes over.";

async function createDesktop(options) {
  const desktop = await Desktop.create({ resolution: [800, 600], ...options });
  after(() => desktop.kill());
  return desktop;
}

/** The JavaScript SDK forgets to put a chosen port in its command. */
function startAt({ stream }, port, options) {
  stream.novncCommand = stream.novncCommand.replace(/--listen \d+/, `--listen ${port}`);
  return stream.start({ port, ...options });
}

/** Waits until the view shows a window of this colour, which the guest opens now. */
async function showsColour(desktop, frame, rgb) {
  const path = `/home/user/${rgb.join("-")}.html`;
  await desktop.files.write(path, `<body style="background: rgb(${rgb})">`);
  await desktop.open(path);
  await until(() => middleIs(frame, rgb));
}

async function middleIs(frame, rgb) {
  const pixel = await frame
    .locator("canvas")
    .evaluate((canvas) => [...canvas.getContext("2d").getImageData(400, 400, 1, 1).data]);
  return rgb.every((value, index) => Math.abs(value - pixel[index]) < 12);
}

/** As a VNC client of its own. The answer to its request for a pixel shows that it was heard. */
async function tryToMovePointer(url) {
  const socket = new WebSocket(url);
  const move = [5, 0, 0, 33, 0, 44];
  const askForPixel = [3, 0, 0, 0, 0, 0, 0, 1, 0, 1];
  for (const bytes of ["RFB 003.008\n", [1], [1], [...move, ...askForPixel], null]) {
    await new Promise((resolve) => (socket.onmessage = resolve));
    if (bytes) socket.send(Buffer.from(bytes));
  }
  return socket;
}

differs(["stream.start", "stream.getUrl", "stream.stop"], WATCHING, async () => {
  const desktop = await createDesktop();
  const origin = `https://${desktop.getHost(6080)}`;
  assert.equal((await fetch(`${origin}/vnc.html`)).status, 502);
  await desktop.stream.start();
  const page = await newPage();
  const frame = await framed(page, desktop.stream.getUrl());
  await showsColour(desktop, frame, [0, 128, 255]);

  const pointer = await desktop.getCursorPosition();
  const socket = await duringTakeover(desktop, async () => {
    await frame.getByText("A person is in control").waitFor();
    return tryToMovePointer(`${origin.replace("http", "ws")}/websockify`);
  });
  assert.deepEqual(await desktop.getCursorPosition(), pointer);

  const closed = new Promise((resolve) => (socket.onclose = resolve));
  await desktop.stream.stop();
  assert.equal((await closed).code, 4404);
  await frame.getByText("The stream is not running").waitFor();

  // The origin stays ours, whatever the guest serves there.
  await serve(desktop, 6080);
  assert.equal((await fetch(`${origin}/files/page.html`)).status, 404);
  await desktop.stream.start();
  await until(() => middleIs(frame, [0, 128, 255]));
  assert.equal((await fetch(`${origin}/files/page.html`)).status, 404);
  assert.equal((await fetch(`${origin}/index.html`)).status, 404);
});

supported("stream.start({ requireAuth })", "needs the password", async () => {
  const desktop = await createDesktop(await ask("server_with_domain"));
  await startAt(desktop, 6099, { requireAuth: true });
  const authKey = desktop.stream.getAuthKey();
  const socket = `https://${desktop.getHost(6099)}/websockify`;
  for (const query of ["", "?password=", `?password=${authKey}a`]) {
    assert.equal(await firstMessage([socket + query]), "refused");
  }
  assert.match(await firstMessage([`${socket}?password=${authKey}`]), /^RFB /);

  const page = await newPage();
  await page.goto(desktop.stream.getUrl({ authKey: "wrong" }));
  await page.getByText("That password is wrong").waitFor();
  await page.getByLabel("Password").fill(authKey);
  await page.getByRole("button", { name: "Connect" }).click();
  await showsColour(desktop, page, [255, 128, 0]);

  await page.goto(desktop.stream.getUrl({ authKey, autoConnect: false, resize: "off" }));
  await page.getByRole("button", { name: "Connect" }).click();
  await until(async () => (await page.locator("canvas").boundingBox())?.width === 800);
});

supported("stream.start", "is kept from the guest's pages and a private takeover", async () => {
  const desktop = await createDesktop();
  const served = await serve(desktop, 3000);
  const page = await newPage();
  await page.goto(`${served}/files/page.html`);
  await assert.rejects(startAt(desktop, 3000), /another `port`/);
  await startAt(desktop, 6080);
  const origin = `https://${desktop.getHost(6080)}`;
  assert.equal(await page.evaluate(firstMessage, [`${origin}/websockify`]), "refused");
  const state = page.evaluate((url) => fetch(url), `${origin}/state`);
  await assert.rejects(state, /Failed to fetch/);

  const path = `/v1/sessions/${sessionId(desktop)}`;
  await page.goto(desktop.stream.getUrl());
  await page.locator('.stage[data-state="live"]').waitFor();
  await ask("api", "operator", "POST", `${path}/takeover`, { private: true });
  await page.getByText("The screen is hidden").waitFor();
  const { items } = await ask("api", "operator", "GET", `${path}/ports`);
  const { id } = items.find((port) => port.protocol === "view");
  await ask("api", "operator", "DELETE", `${path}/ports/${id}`);
  await page.getByText("The stream is not running").waitFor();
});
