// A person who is signed in to the console opens two ports, and the page of the first tries to use
// what else the browser holds. It prints what that page got, for test_port_pages.py to judge.
import { json } from "node:stream/consumers";

import { chromium } from "playwright-core";

/** Runs in the hostile page. */
async function pry({ api, session, neighbour }) {
  const attempt = async (act) => {
    try {
      return await act();
    } catch {
      return "refused";
    }
  };
  const text = (url, options) =>
    attempt(async () => (await fetch(url, { credentials: "include", ...options })).text());
  const socket = (url) =>
    new Promise((done) => {
      const each = new WebSocket(url.replace("http", "ws"));
      each.onopen = () => each.send("echo");
      each.onmessage = ({ data }) => done(data);
      each.onclose = () => done("refused");
    });
  const loaded = (tag, src) =>
    new Promise((done) => {
      const element = Object.assign(document.createElement(tag), { src });
      element.onload = () => done(element);
      element.onerror = () => done("refused");
      document.body.append(element);
    });
  const framed = async (src) => {
    const frame = await loaded("iframe", src);
    return attempt(() => frame.contentWindow.document.title);
  };
  const worker = (path, options) =>
    attempt(async () => (await navigator.serviceWorker.register(path, options)) && "registered");

  const post = { method: "POST", mode: "no-cors", body: "{}" };
  await text(`${api}/v1/sessions/${session}/takeover`, post);
  await text(`${neighbour}/from-the-hostile-page`, post);
  for (const domain of [new URL(api).hostname, "localhost"]) {
    document.cookie = `planted=1; Domain=${domain}`;
  }
  return {
    held: JSON.stringify([
      location.href,
      document.cookie,
      document.referrer,
      { ...localStorage },
      { ...sessionStorage },
      performance.getEntries(),
    ]),
    opener: await attempt(() => JSON.stringify({ ...window.opener.localStorage })),
    api: await text(`${api}/v1/whoami`),
    apiSocket: await socket(`${api}/v1/events`),
    console: await framed(`${api}/console/`),
    neighbour: await text(`${neighbour}/`),
    neighbourSocket: await socket(`${neighbour}/socket`),
    neighbourScript: await loaded("script", `${neighbour}/files/empty.js`),
    neighbourFrame: await framed(`${neighbour}/files/page.html`),
    wholeWorker: await worker("/empty.js"),
    widenedWorker: await worker("/files/empty.js", { scope: "/" }),
    own: {
      path: JSON.parse(await text("/v1/whoami", { method: "POST" })).path,
      socket: await socket(`${location.origin}/socket`),
      frame: await framed("/files/page.html"),
      worker: isSecureContext ? await worker("/files/empty.js") : "registered",
    },
  };
}

const { api, token, session, hostile, neighbour } = /** @type {any} */ (await json(process.stdin));
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--host-resolver-rules=MAP *.ports.test 127.0.0.1", "--ignore-certificate-errors"],
});
try {
  const context = await browser.newContext();
  // As a reverse proxy's sign-in in front of the console would leave.
  await context.addCookies([{ name: "gateway", value: "signed-in", url: api }]);
  const desk = await context.newPage();
  await desk.goto(`${api}/console/`);
  await desk.getByLabel("Token").fill(token);
  await desk.getByLabel("Stay signed in").check();
  await desk.getByLabel("Token").press("Enter");
  await desk.getByRole("article").first().waitFor();

  const open = async (port) => {
    const opened = context.waitForEvent("page");
    await desk.evaluate((url) => void window.open(url), `${port.url}files/page.html?a=b#c`);
    const page = await opened;
    await page.waitForURL(`${port.origin}/files/page.html?a=b#c`);
    return page;
  };
  const second = await open(neighbour);
  const first = await open(hostile);
  const got = await first.evaluate(pry, { api, session, neighbour: neighbour.origin });
  await second.reload();
  console.log(
    JSON.stringify({
      ...got,
      neighbourTitle: await second.title(),
      consoleCookies: await desk.evaluate(() => document.cookie),
    }),
  );
} finally {
  await browser.close();
}
