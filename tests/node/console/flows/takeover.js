// Flows in which a person takes control.

import assert from "node:assert/strict";

import { doubleTap, submit, takeOver } from "../control.js";
import { press } from "../press.js";
import { button, liveCanvas, see, seeColour, until } from "../visit.js";

/** The keys of a German and a Russian layout: what each gives, and where it lies. */
const FOREIGN_KEYS = [
  ["z", "KeyY"],
  ["ö", "Semicolon"],
  ["ß", "Minus"],
  ["ж", "Semicolon"],
];

/** Playwright's own keyboard knows only the US layout. */
async function pressForeignKeys(page) {
  const cdp = await page.context().newCDPSession(page);
  for (const [key, code] of FOREIGN_KEYS) {
    await cdp.send("Input.dispatchKeyEvent", { type: "keyDown", key, code, text: key });
    await cdp.send("Input.dispatchKeyEvent", { type: "keyUp", key, code });
  }
}

export async function answerHelp(visit, { operator, colleague }) {
  const page = await visit.open(`#inbox&token=${operator}`);
  const help = visit.agent("request_help", { message: "Please enter the code" });
  await see(page, "Please enter the code");
  await page.getByRole("link", { name: "Open session" }).click();
  await liveCanvas(page).waitFor();
  assert.equal(await doubleTap(button(page, "Take over"), "Hand back"), false);
  await page.locator(".stage.interactive").waitFor();
  assert.equal((await visit.agent("key", { keys: "x" })).error.code, "human_in_control");
  await see(page.getByRole("log"), "Not done: press x");

  await liveCanvas(page).click();
  await page.keyboard.type("Hunter2 ");
  await pressForeignKeys(page);
  await visit.typed("Hunter2 zößж");
  await page.keyboard.press("F8");
  await page.keyboard.press("Tab");
  await page.keyboard.insertText("日本é!");
  await page.keyboard.press("Enter");
  await button(page, "Backspace").dblclick({ delay: 20 });
  await visit.typed("Hunter2 zößж日本");
  await visit.inspect(page, "session-control");
  const { width: fitted } = await liveCanvas(page).boundingBox();
  await page.getByLabel("Actual size").check();
  const isUnscaled = (canvas) => canvas.width === canvas.clientWidth;
  assert.ok(fitted < 1280 && (await liveCanvas(page).evaluate(isUnscaled)));

  // Losing the page does not lose control, and a colleague can only take it on purpose.
  await page.reload();
  await button(page, "Hand back").waitFor();
  const other = await visit.watch(colleague);
  await see(other, "ada is in control");
  await press(button(other, "Take over"));
  await button(other, "Take control").click();
  await see(page, "grace is in control");
  await other.getByLabel("Note for the agent").fill("The code is in");
  // Enter is as inert as the button while that has only just come, so it may take several.
  await until("Enter in the note has handed back", () =>
    other.evaluate(() => {
      const note = document.querySelector(".control-bar > input");
      note?.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
      return note === null;
    }),
  );
  await see(page, "Agent in control");
  await see(page.getByRole("log"), "grace handed back");
  return help;
}

export async function tools(visit, { operator }) {
  const page = await visit.watch(operator);
  await takeOver(page);

  await page.getByRole("tab", { name: "Clipboard" }).click();
  await page.getByLabel("Clipboard text").fill("Grüße 🌍 مرحبا");
  await button(page, "Send to desktop").click();
  await see(page, "on the desktop's clipboard");
  await liveCanvas(page).click();
  await page.keyboard.press("Control+v");
  await page.keyboard.type(" back");
  await visit.typed("Grüße 🌍 مرحبا back");
  await page.keyboard.press("Control+a");
  await page.keyboard.press("Control+x");
  await visit.typed("");
  await button(page, "Get from desktop").click();
  const clipboard = page.getByLabel("Clipboard text");
  await until("the text is back", async () =>
    (await clipboard.inputValue()).endsWith("مرحبا back"),
  );
  await visit.inspect(page, "session-clipboard");

  await page.getByRole("tab", { name: "Clipboard" }).press("ArrowLeft");
  const file = { name: "Q3 résumé+&.txt", mimeType: "text/plain", buffer: Buffer.from("uploaded") };
  await page.getByLabel("Upload files").setInputFiles(file);
  await see(page, "is in the Uploads folder");
  await page.getByLabel("Upload files").setInputFiles({ ...file, buffer: Buffer.from("other") });
  await see(page.getByRole("dialog"), `Replace ${file.name}?`);
  await submit(page, "Cancel");

  await button(page, "Open terminal").click();
  const terminal = page.getByRole("region", { name: "Terminal" });
  await see(terminal, "Connected");
  // The terminal is a canvas, so the proof of its output is a colour: a screen of green.
  // It comes after more output than may wait to be drawn.
  await page.keyboard.type("stty size > ~/size; ");
  // A second press goes back to the same shell, whose line is still there.
  await button(page, "Open terminal").click();
  await page.keyboard.type("seq 200000; printf '\\e[48;5;46m\\e[2J'\n");
  await seeColour(terminal.locator("canvas.xterm-text-layer"), [0, 255, 0]);
  await page.keyboard.type("printf '\\e[0m'; clear; ls -l ~/Uploads\n");
  await visit.inspect(page, "session-terminal");

  await page.getByLabel("Text to type").fill("never sent");
  await press(button(page, "Hand back"));
  await see(page.getByRole("dialog"), "The text under the screen has not been typed");
  await submit(page, "Discard and hand back");
  await terminal.waitFor({ state: "hidden" });
  assert.equal(await page.getByLabel("Text to type").inputValue(), "");
  assert.equal(await clipboard.inputValue(), "");
}

export async function privateTakeover(visit, { operator, viewer, admin, session, site, colour }) {
  const watcher = await visit.watch(viewer);
  const page = await visit.watch(operator);
  await page.getByLabel("Private").check();
  await takeOver(page);
  await see(watcher, "The screen is hidden until ada hands back");
  await watcher.locator(".stage canvas").waitFor({ state: "detached" });
  await visit.inspect(watcher, "session-private");

  await seeColour(liveCanvas(page), colour);
  await liveCanvas(page).click();
  await page.keyboard.type("Hunter2");
  await visit.typed("Hunter2");
  const tile = (await visit.open(`#sessions&token=${operator}`)).locator(".tile-page");
  await visit.api(operator, "POST", `sessions/${session}/navigate`, { url: `${site}/blue` });
  await see(tile, "The page is hidden");
  await press(button(page, "Hand back"));
  await seeColour(liveCanvas(watcher), [0, 0, 255]);
  await see(tile, "Blue");

  await page.goto(`${page.url().split("#")[0]}#replay=${session}&token=${admin}`);
  await page.getByRole("button", { name: "ada took over privately" }).click();
  await see(page, "Nothing of the screen was recorded");
}
