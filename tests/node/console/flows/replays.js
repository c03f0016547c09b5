// Flows of an auditor: search, the player, and a replay that has been tampered with.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { currentEvent, download, frameOf, inkOf } from "../player.js";
import { press } from "../press.js";
import { button, see, seeColour, until } from "../visit.js";

const position = async (page) => Number(await page.getByLabel("Position").inputValue());

async function followRunningSession(visit, page, { admin, session, site, colour }) {
  await visit.agent("click", { x: 500, y: 420 });
  await visit.agent("type", { text: "zanzibar invoice", observe: true });
  await page.evaluate((id) => (location.hash = `replay=${id}`), session);
  await see(page, "Not sealed yet");
  await button(page, "Go live").click();
  await seeColour(frameOf(page), colour);
  await visit.agent("navigate", { url: `${site}/blue` });
  await seeColour(frameOf(page), [0, 0, 255]);
  await visit.agent("screenshot", { region: [0, 200, 300, 200] });
  await visit.api(admin, "DELETE", `sessions/${session}`);
  await page.getByText("Verified", { exact: true }).waitFor();
}

async function searchAndStep(visit, page, { colour }) {
  await page.getByRole("link", { name: "Replays" }).click();
  await page.getByLabel("Words").fill('"no* (such');
  await page.keyboard.press("Enter");
  await see(page, "No replay matches");
  await page.getByLabel("Words").fill("zanzibar");
  await page.getByLabel("Label").fill("name=Invoices");
  await page.getByLabel("From").fill(new Date().toLocaleDateString("sv"));
  await page.keyboard.press("Enter");
  await page.locator(".hit mark").first().waitFor();
  await visit.inspect(page, "replays");
  await page.locator("a.hit").first().click();
  await see(currentEvent(page), "Typed “zanzibar invoice”");
  await seeColour(frameOf(page), colour);
  await until("the typed text is in the field", async () => (await inkOf(frameOf(page))) > 1000);

  await page.getByLabel("Kind of event").selectOption("Actions");
  await button(page, "Previous event").click();
  await see(currentEvent(page), "Clicked at 500, 420");
  await page.locator(".overlay-click[cx='500'][cy='420']").waitFor();
  await until("the field is still empty", async () => (await inkOf(frameOf(page))) < 200);
  assert.equal(await page.getByText("The session started").count(), 0);
  await visit.inspect(page, "player");
  await button(page, "Copy a link to this moment").click();
  await see(page, "Copied");
  await page.keyboard.press("ArrowRight");
  await see(currentEvent(page), "Typed");

  await page.getByLabel("Filter events").fill("looked");
  await page.getByRole("button", { name: "Looked at the screen" }).last().click();
  await until("the agent's own crop shows", () =>
    frameOf(page).evaluate((image) => image.naturalWidth === 300),
  );
  return page.evaluate(() => navigator.clipboard.readText());
}

/** Plays from the start on a clock of its own, and gives the position after `ms` of that clock. */
async function positionAfter(page, ms) {
  await page.getByLabel("Position").fill("0");
  await button(page, "Play").click();
  await page.clock.runFor(ms);
  const reached = await position(page);
  if (await button(page, "Pause").count()) await button(page, "Pause").click();
  return reached;
}

async function play(page) {
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 10_000);
  const duration = Number(await page.getByLabel("Position").getAttribute("max"));
  await page.getByLabel("Skip idle").uncheck();
  assert.equal(await positionAfter(page, 200), 200);
  await page.getByLabel("Speed").selectOption("4");
  assert.equal(await positionAfter(page, 200), 800);
  assert.equal(await positionAfter(page, duration), duration);
  await seeColour(frameOf(page), [0, 0, 255]);
  await page.clock.resume();
}

export async function player(visit, args) {
  const page = await visit.open(`#token=${args.auditor}`);
  await followRunningSession(visit, page, args);
  const link = await searchAndStep(visit, page, args);
  // The address trails the player, and a link that equals it would lead nowhere.
  await until("the address moves on", async () => page.url() !== link);
  await page.goto(link);
  await see(currentEvent(page), "Clicked at 500, 420");
  const { items } = await visit.api(
    args.auditor,
    "GET",
    `replays/${args.session}/events?type=call`,
  );
  const clicked = new Date(items.find(({ data }) => data.method === "click").time);
  await see(page.locator(".transport"), clicked.toLocaleTimeString("en-GB"));
  await play(page);

  await button(page, "Export").click();
  await page.getByLabel("Format").selectOption("jsonl");
  const saved = await download(page, button(page.getByRole("dialog"), "Export"));
  assert.equal(saved.suggestedFilename(), `${args.session}.jsonl`);
  assert.match(await readFile(await saved.path(), "utf8"), /zanzibar invoice/);
  assert.equal(await button(page, "Delete replay").count(), 0);
}

/** The result of clipboard_get has no line of its own. */
async function eraseHit(visit, page) {
  await page.locator("a.hit", { hasText: "result" }).click();
  await see(currentEvent(page), "The result of clipboard_get");
  await see(currentEvent(page), "quokka");
  await frameOf(page).and(page.locator("[data-frame]")).waitFor();
  await visit.inspect(page, "player-hit");
  const duration = () => page.getByLabel("Position").getAttribute("max");
  const before = await duration();
  await button(page, "Show this event's record").click();
  await see(page.getByRole("dialog"), '"text": "quokka"');
  await visit.inspect(page, "player-record");
  await button(page, "Erase only this event").click();
  await visit.inspect(page, "player-erase-event");
  await press(button(page, "Erase this event"));
  await see(currentEvent(page), "An erased event");
  assert.equal(await duration(), before, "the erasure's note does not lengthen the replay");
}

async function filterFiles(visit, page, { sha256 }) {
  await page.getByLabel("Kind of event").selectOption("Files");
  assert.deepEqual(await page.locator(".line-text").allTextContents(), [
    "Wrote /home/user/note",
    "Copied 5 B to /home/user/note",
    "Read /home/user/note",
    "Copied 5 B from /home/user/note",
    "Deleted /home/user/note",
  ]);
  assert.equal(await page.getByText(`SHA-256 ${sha256}`).count(), 2);
  await visit.inspect(page, "player-files");
  await page.getByLabel("Kind of event").selectOption("All events");
}

/** A colleague places a hold while the page is open. */
async function holdAndLift(visit, page, { clerk, session }) {
  const dialog = page.getByRole("dialog");
  await visit.api(clerk, "PUT", `replays/${session}/hold`, { reason: "Case 17" });
  for (const name of ["Erase", "Delete replay", "Show this event's record"]) {
    await page.getByRole("button", { name: "The session started" }).click();
    await button(page, name).click();
    await see(dialog, /Held by clerk since .*: Case 17/);
    assert.deepEqual(await dialog.getByRole("button").allTextContents(), ["Close"]);
    await button(dialog, "Close").click();
  }
  await button(page, "Legal hold").click();
  await dialog.getByLabel("Reason").fill("Audit");
  await visit.inspect(page, "player-hold");
  await button(page, "Place hold").click();
  await see(page.locator(".page-title"), /Held by admin since .*: Audit/);
  await button(page, "Legal hold").click();
  await button(dialog, "Lift the hold of clerk").click();
  await see(page.getByRole("dialog", { name: "Lift clerk's hold?" }), "Case 17");
  await visit.inspect(page, "player-lift");
  await press(button(page, "Lift hold"));
  await page.locator(".page-title").getByText("Case 17").waitFor({ state: "detached" });
  await button(page, "Legal hold").click();
  await dialog.getByRole("link", { name: "audit log" }).click();
  await page.getByRole("heading", { name: "Audit log" }).waitFor();
  await see(page, "Case 17");
}

export async function keeping(visit, args) {
  const page = await visit.open(`#replays&q=quokka&token=${args.admin}`);
  await eraseHit(visit, page);
  await filterFiles(visit, page, args);
  await page.getByText("Verified", { exact: true }).waitFor();
  await holdAndLift(visit, page, args);
}

export async function altered(visit, { auditor, session }) {
  const page = await visit.open(`#replays&token=${auditor}`);
  const card = page.getByRole("article").filter({ has: page.locator(`[href$='${session}']`) });
  await card.getByRole("link").waitFor();
  assert.doesNotMatch(await card.innerText(), /sealed|verified|intact/i);
  await card.getByRole("link").click();
  await page.getByText("Altered", { exact: true }).waitFor();
  await see(page.getByRole("alert"), /record/i);
  await visit.inspect(page, "player-altered");
  await page.goBack();
  await see(card, "Altered or damaged");

  for (const address of ["replay", "replay=", "replay=.."]) {
    await page.evaluate(() => (location.hash = "replays"));
    await card.waitFor();
    await page.evaluate((hash) => (location.hash = hash), address);
    await see(page, "The address names no replay");
  }
}
