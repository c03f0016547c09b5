// Flows about the keyboard and the screen of the person in control.

import assert from "node:assert/strict";

import { submit, takeOver } from "../control.js";
import { press } from "../press.js";
import { button, liveCanvas, see, until } from "../visit.js";

const MAX_CHARACTERS = 500;
/** All the blocks in which X has older keysyms, and some in which it has none. */
const RANGES = [
  [0x20, 0x7e],
  [0xa0, 0x2ff],
  [0x370, 0x52f],
  [0x5d0, 0x5ea],
  [0x600, 0x670],
  [0xe01, 0xe5b],
  [0x2000, 0x2330],
  [0x2400, 0x2426],
  [0x2500, 0x2720],
  [0x27e8, 0x27e9],
  [0x3000, 0x30ff],
  [0x1f600, 0x1f60f],
];

export async function keyBar(visit, { operator, session, site }) {
  const page = await visit.watch(operator);
  const text = page.getByLabel("Text to type");
  await takeOver(page);
  await text.fill("one");
  await button(page, "Enter").click();
  await visit.typed("one\n");

  await press(button(page, "Pause"));
  await button(page, "Resume").waitFor();
  await text.fill("two");
  await text.press("Enter");
  await see(page, "The session is paused. Resume it first");
  await press(button(page, "Hand back"));
  await visit.inspect(page, "hand-back-unsent");
  await submit(page, "Cancel");
  await press(button(page, "Resume"));
  await page.locator(".stage.interactive").waitFor();
  await button(page, "Type").click();
  await visit.typed("one\ntwo");

  await visit.api(operator, "POST", `sessions/${session}/clipboard_set`, { text: " pasted" });
  await button(page, "Full screen").click();
  await page.locator(".desk:fullscreen").waitFor();
  await text.fill("x".repeat(MAX_CHARACTERS + 1));
  await button(page, "Type").click();
  await see(page.locator("#toasts:popover-open"), "characters through the clipboard");
  await text.fill(" three");
  await button(page, "Ctrl+V").click();
  await visit.typed("one\ntwo three pasted");

  await liveCanvas(page).focus();
  await page.keyboard.press("F8");
  await page.keyboard.press("Enter");
  await button(page, "Hand back").and(page.locator(":focus")).waitFor();

  // The guest needs a new key for each of these, so it is still typing at the handback.
  const slow = String.fromCodePoint(
    ...Array.from({ length: MAX_CHARACTERS }, (_, i) => 0x4e00 + i),
  );
  await text.fill(slow);
  await text.press("Enter");
  await until("it has begun", async () =>
    (await (await fetch(`${site}/typed`)).text()).includes(slow[0]),
  );
  await press(button(page, "Hand back"));
  await visit.typed(`one\ntwo three pasted${slow}`);
}

export async function everyCharacter(visit, { operator }) {
  const page = await visit.watch(operator);
  await takeOver(page);
  const all = RANGES.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, index) => String.fromCodePoint(first + index)),
  );
  let expected = "";
  while (all.length > 0) {
    const piece = all.splice(0, MAX_CHARACTERS).join("");
    await page.getByLabel("Text to type").fill(piece);
    await button(page, "Type").click();
    await visit.typed((expected += piece));
  }

  await liveCanvas(page).focus();
  const cdp = await page.context().newCDPSession(page);
  for (const key of "‰ǒ") {
    await cdp.send("Input.dispatchKeyEvent", { type: "keyDown", key, code: "KeyQ", text: key });
    await cdp.send("Input.dispatchKeyEvent", { type: "keyUp", key, code: "KeyQ" });
  }
  await visit.typed(`${expected}‰ǒ`);
}

/** Makes noVNC take the browser for a phone's, and keeps the live view's socket within reach. */
function asTouchScreen() {
  Object.defineProperty(navigator, "maxTouchPoints", { value: 1 });
  globalThis.WebSocket = new Proxy(WebSocket, {
    construct(Socket, [url]) {
      const socket = new Socket(url);
      if (url.includes("/vnc")) globalThis.liveSocket = socket;
      return socket;
    },
  });
}

export async function inControl(visit, { operator, admin, session }) {
  const page = await visit.watch(operator, asTouchScreen);
  await takeOver(page);
  await page.keyboard.type("before ");
  await visit.typed("before ");
  const canvas = await liveCanvas(page).elementHandle();
  await page.evaluate(() => globalThis.liveSocket.close());
  await canvas.waitForElementState("hidden");
  await liveCanvas(page).waitFor();
  await page.keyboard.type("after");
  await visit.typed("before after");

  await page.getByRole("tab", { name: "Files" }).click();
  const upload = (content) =>
    page
      .getByLabel("Upload files")
      .setInputFiles({ name: "report.csv", mimeType: "text/csv", buffer: Buffer.from(content) });
  await upload("first");
  await see(page, "Choose files");
  await upload("second");
  await visit.inspect(page, "upload-replace");
  await submit(page, "Replace");
  await see(page, "Choose files");

  await page.setViewportSize({ width: 1366, height: 625 });
  await button(page, "Open terminal").click();
  const terminal = page.getByRole("region", { name: "Terminal" });
  await see(terminal, "Connected");
  await until(
    "the screen is large",
    async () => (await liveCanvas(page).boundingBox()).width > 540,
  );
  const { y, height } = await terminal.boundingBox();
  assert.ok(y + height <= 625, "the terminal is in view");
  await button(page, "Close terminal").click();

  // The warning comes halfway through a short life.
  await visit.api(admin, "POST", `sessions/${session}/extend`, { ttl_s: 60 });
  await see(page.locator("#toasts"), /The session ends at .* unless it is extended/);
  await see(page.locator("[role=timer].urgent"), /^0:\d\d left$/);
  await button(page, "Extend").click();
  await submit(page, "Extend");
  await see(page.locator("[role=timer]:not(.urgent)"), /^1[45]:\d\d left$/);
  await visit.api(admin, "POST", `sessions/${session}/extend`, { ttl_s: 86_400 - 900 });
  await see(page.getByRole("timer"), /^23:\d\d:\d\d left$/);
  await button(page, "Extend").click();
  await page.getByLabel("Add").waitFor();
  assert.match(await page.getByLabel("Add").innerText(), /^\d+ minutes$/);
  await submit(page, "Extend");

  const cursor = page.locator("body > canvas");
  await until("the guest's cursor is drawn", async () => {
    await liveCanvas(page).hover({ position: { x: 100 + Math.random() * 50, y: 200 } });
    return cursor.isVisible();
  });
  // A finger leaves the screen without the event that a mouse would send.
  await page.evaluate(() =>
    document.addEventListener("mouseleave", (e) => e.isTrusted && e.stopPropagation(), true),
  );
  await press(button(page, "Hand back"));
  await see(page, "Agent in control");
  assert.equal(await cursor.isVisible(), false);
}
