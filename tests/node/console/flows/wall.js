// Flows about watching: the wall, the feed, and hostile text in both.

import assert from "node:assert/strict";

import { button, liveCanvas, see, seeColour, until } from "../visit.js";

export async function wall(visit, { admin, site, colour }) {
  const page = await visit.open(`#token=${admin}`);
  await button(page, "New session").click();
  await page.getByLabel("Name", { exact: true }).fill("Quarterly report");
  await page.getByLabel("Start page").fill(site);
  await visit.inspect(page, "new-session");
  await button(page, "Start session").click();
  await seeColour(liveCanvas(page), colour);
  const session = new URLSearchParams(page.url().split("#")[1]).get("session");

  await page.getByRole("link", { name: "Sessions" }).click();
  const tile = page.getByRole("article", { name: "Quarterly report" });
  await see(tile, "Agent in control");
  await see(tile, "container");
  await seeColour(tile.locator("img"), colour);
  await visit.api(admin, "POST", `sessions/${session}/navigate`, { url: `${site}/blue` });
  await seeColour(tile.locator("img"), [0, 0, 255]);

  await page.getByLabel("Only waiting").check();
  await see(page, "No session matches");
  visit.api(admin, "POST", `sessions/${session}/request_help`, { message: "Which quarter?" });
  await see(tile, "Needs help");
  assert.match(await page.title(), /^\(1\) /);
  await visit.inspect(page, "wall");

  await button(tile, "End session").click();
  await button(page.getByRole("dialog"), "End session").click();
  await see(page, "No sessions are running");
  await page.evaluate((id) => (location.hash = `session=${id}`), session);
  await see(page, "This session has ended");
  await visit.inspect(page, "session-ended");
  const replay = page.getByRole("link", { name: "Open replay" });
  assert.equal(await replay.getAttribute("href"), `#replay=${session}`);
  await page.evaluate(() => (location.hash = "session=no/such"));
  await see(page, "This session cannot be shown");
  return session;
}

export async function feed(visit, { viewer, operator, blocked, colour }) {
  await visit.agent("click", { x: 300, y: 400 });
  const colleague = (await visit.watch(operator)).getByRole("log");
  const page = await visit.watch(viewer);
  const log = page.getByRole("log");
  await seeColour(liveCanvas(page), colour);
  await see(colleague, "Clicked at 300, 400");
  await until("the viewer's feed is connected", async () => {
    await visit.agent("move", { x: 10, y: 400 });
    return log.getByText("Moved the pointer").count();
  });

  await visit.agent("click", { x: 960, y: 600 });
  const ring = page.locator(".overlay-click[cx='960']");
  await ring.waitFor();
  const [mark, screen] = [await ring.boundingBox(), await liveCanvas(page).boundingBox()];
  assert.ok(screen.width < 1280, "the screen is scaled to fit");
  assert.ok(Math.abs(mark.x + mark.width / 2 - screen.x - screen.width * 0.75) < 2);
  assert.ok(Math.abs(mark.y + mark.height / 2 - screen.y - screen.height * 0.75) < 2);

  await liveCanvas(page).click({ force: true });
  await page.keyboard.type("from a viewer");
  await visit.agent("type", { text: "hello" });
  await visit.typed("hello");
  await see(colleague, "Typed “hello”");
  await see(log, "Typed some text");
  await visit.agent("exec", { command: "echo done; exit 3" });
  await see(colleague, "The command exited with 3");
  await visit.agent("navigate", { url: blocked });
  await see(colleague, "Blocked blocked.test");
  await see(log, "Went to a page");
  assert.doesNotMatch(await log.innerText(), /hello|done|blocked\.test|300|undefined/);
  await visit.inspect(page, "session-viewer");
}

export async function hostileText(visit, { admin, session, site, markup }) {
  const page = await visit.watch(admin);
  const holdsAsText = async (scope, text) => {
    await see(scope, text);
    assert.equal(await page.locator("img[src=x], #injected").count(), 0);
  };
  await holdsAsText(page.getByRole("heading", { level: 1 }), markup);

  await visit.agent("navigate", { url: `${site}/hostile?${markup}` });
  await holdsAsText(page.getByRole("log"), `Opened ${markup}`);
  await holdsAsText(page.getByRole("log"), `Went to ${site}/hostile?${markup}`);
  await page.getByRole("link", { name: "Sessions" }).click();
  await holdsAsText(page.locator(".tile-page"), markup);

  // Chromium would take the angle brackets out of the file's name; the proxy leaves them.
  await visit.agent("exec", { command: `curl -s ${site}/hostile.bin` });
  visit.agent("request_help", { message: `${markup} \u202Efdp.exe` });
  await page.getByRole("link", { name: "Inbox" }).click();
  await holdsAsText(page.locator("blockquote"), `${markup} ⟨U+202E⟩fdp.exe`);
  await holdsAsText(page.locator(".download h3"), markup);
  await visit.inspect(page, "hostile");

  await page.evaluate(() => (location.hash = "replays&q=onerror"));
  await holdsAsText(page.locator(".hit"), markup);
  await page.evaluate((id) => (location.hash = `replay=${id}`), session);
  await holdsAsText(page.getByRole("group", { name: "Events" }), `Opened ${markup}`);
}
